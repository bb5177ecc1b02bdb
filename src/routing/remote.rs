//! One endpoint, reached with one set of credentials: its pooled connection and its health.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use http::Uri;
use parking_lot::Mutex;
use tokio::{
    sync::Semaphore,
    time::{Instant, timeout},
};
use tracing::{info, warn};

use super::{
    Dial, Endpoint,
    drain::Drains,
    health::{Health, Place},
    link::{Joint, Link, jointly},
    outcome::Outcome,
};
use crate::{ambient, tls::Expiry};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);

pub struct Remote {
    pub endpoint: Endpoint,
    /// Keeps one slow cluster from holding all of the gateway's places.
    pub places: Semaphore,
    /// While it is penalised, it takes one caller at a time.
    pub last_hope: tokio::sync::Mutex<()>,
    origin: Uri,
    dial: Box<dyn Dial>,
    link: Mutex<Option<Joint<Arc<Link>>>>,
    health: Mutex<Health>,
    is_being_probed: AtomicBool,
    has_been_usher: AtomicBool,
    /// That of the last connection, for judging how long the next may take to open.
    round_trip: Mutex<Duration>,
    /// As of its last health check.
    pub drains: Mutex<Drains>,
}

impl Remote {
    pub fn new(endpoint: Endpoint, dial: Box<dyn Dial>, places: usize) -> Result<Arc<Self>, String> {
        Ok(Arc::new(Self {
            origin: format!("https://{}", endpoint.authority())
                .parse()
                .map_err(|e| format!("{endpoint}: {e}"))?,
            endpoint,
            places: Semaphore::new(places),
            last_hope: tokio::sync::Mutex::new(()),
            dial,
            link: Mutex::new(None),
            health: Mutex::new(Health::new(Instant::now().into_std())),
            is_being_probed: AtomicBool::new(false),
            has_been_usher: AtomicBool::new(false),
            round_trip: Mutex::new(Duration::ZERO),
            drains: Mutex::default(),
        }))
    }

    /// The pooled connection. If it needs opening, that happens once for all who ask.
    pub fn link(self: &Arc<Self>) -> Joint<Arc<Link>> {
        let mut pooled = self.link.lock();
        let is_worth_waiting_for = |link: &&Joint<Arc<Link>>| match link.peek() {
            None => true,
            Some(opened) => opened.as_ref().is_ok_and(|link| link.is_usable()),
        };
        if let Some(link) = pooled.as_ref().filter(is_worth_waiting_for) {
            return link.clone();
        }
        let remote = self.clone();
        pooled.insert(jointly(async move { remote.open_link().await })).clone()
    }

    /// A connection outside the pool, which a load balancer may lead to another replica.
    pub async fn open_link(self: &Arc<Self>) -> Result<Arc<Link>, String> {
        let opening =
            async { Link::open(Arc::downgrade(self), self.dial.dial().await?, self.origin.clone()).await };
        let opened =
            timeout(CONNECT_TIMEOUT, opening).await.unwrap_or_else(|_| Err("it did not answer".to_owned()));
        let link = opened.map_err(|cause| format!("could not connect to {}: {cause}", self.endpoint))?;
        self.has_been_usher.fetch_or(link.is_usher, Relaxed);
        *self.round_trip.lock() = link.round_trip();
        Ok(link)
    }

    pub fn has_been_usher(&self) -> bool {
        self.has_been_usher.load(Relaxed)
    }

    pub fn round_trip(&self) -> Duration {
        *self.round_trip.lock()
    }

    pub fn expiries(&self) -> Vec<Expiry> {
        self.dial.expiries()
    }

    pub fn is_drained(&self, namespace: &str) -> bool {
        self.drains.lock().cover(namespace)
    }

    pub fn trouble(&self) -> Option<String> {
        self.health.lock().trouble().map(str::to_owned)
    }

    pub fn failing_for(&self) -> Option<Duration> {
        self.health.lock().failing_since().map(|since| Instant::from_std(since).elapsed())
    }

    /// Where it stands for one request, which must then report how its call went.
    pub fn take_place(self: &Arc<Self>) -> Visit {
        let place = self.health.lock().take_place();
        Visit { remote: self.clone(), place }
    }

    /// Starts a probe, if one is due. It also opens the connection ahead of need.
    pub fn tend(self: &Arc<Self>) {
        let is_closed = || {
            self.link
                .lock()
                .as_ref()
                .and_then(Joint::peek)
                .is_some_and(|opened| opened.as_ref().is_ok_and(|link| !link.is_usable()))
        };
        let is_due = {
            let health = self.health.lock();
            health.is_due_a_probe(Instant::now().into_std()) || (health.trouble().is_none() && is_closed())
        };
        if !is_due || self.is_being_probed.swap(true, Relaxed) {
            return;
        }
        let remote = self.clone();
        tokio::spawn(async move {
            match async { remote.link().await?.check().await }.await {
                Ok(()) => remote.update_health(Health::probe_passed),
                Err(reason) => remote.probe_failed(&reason),
            }
            remote.is_being_probed.store(false, Relaxed);
        });
    }

    pub fn probe_failed(&self, reason: &str) {
        self.update_health(|health, now| health.probe_failed(reason, now));
    }

    fn update_health(&self, update: impl FnOnce(&mut Health, std::time::Instant)) {
        let mut health = self.health.lock();
        let was_troubled = health.trouble().is_some();
        update(&mut health, Instant::now().into_std());
        match (was_troubled, health.trouble()) {
            (false, Some(reason)) => {
                warn!(endpoint = %self.endpoint, reason, "an endpoint is failing, and is now tried last");
            }
            (true, None) => info!(endpoint = %self.endpoint, "an endpoint is answering again"),
            _ => {}
        }
    }
}

/// One request's dealings with a remote. If it ends without a verdict, a trial that it held is handed back.
pub struct Visit {
    pub remote: Arc<Remote>,
    pub place: Place,
}

impl Visit {
    pub fn report(mut self, outcome: &Outcome) {
        match outcome {
            Outcome::Allocated(..) | Outcome::Full | Outcome::OnlySuspect | Outcome::KeyRefused { .. } => {
                self.remote.update_health(|health, _| health.served());
            }
            Outcome::NotWritten(failure) | Outcome::Unknown(failure) if failure.is_clusters_fault => {
                let jitter = 0.8 + 0.3 * ambient::random::<f64>();
                self.remote
                    .update_health(|health, now| health.failed(self.place, &failure.reason, jitter, now));
            }
            Outcome::NotWritten(_) | Outcome::Unknown(_) => return,
        }
        self.place = Place::Usual;
    }
}

impl Drop for Visit {
    fn drop(&mut self) {
        if self.place == Place::Trial {
            self.remote.health.lock().inconclusive(self.place);
        }
    }
}
