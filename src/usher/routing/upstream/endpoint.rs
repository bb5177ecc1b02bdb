//! One endpoint, reached with one set of credentials: its pooled connection and its circuit breaker.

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
    sync::{MutexGuard, Semaphore, SemaphorePermit},
    time::{Instant, timeout},
};
use tracing::{info, warn};
use usher_allocation::{Failure, FailureKind, Request};
use usher_kube::{Tasks, random};

use super::{
    Dial,
    breaker::{Breaker, State},
    connection::{Connection, SingleFlight, single_flight},
};
use crate::{
    routing::{EndpointAddress, table::drain::Drains},
    tls::Expiry,
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);

pub struct Endpoint {
    address: EndpointAddress,
    /// Keeps one slow cluster from holding all of the gateway's permits.
    permits: Semaphore,
    /// While its breaker is open, it takes one caller at a time.
    one_at_a_time: tokio::sync::Mutex<()>,
    origin: Uri,
    dial: Box<dyn Dial>,
    connection: Mutex<Option<SingleFlight<Arc<Connection>>>>,
    breaker: Mutex<Breaker>,
    is_being_probed: AtomicBool,
    has_been_usher: AtomicBool,
    /// That of the last connection, for judging how long the next may take to open.
    round_trip: Mutex<Duration>,
    /// As of its last health check.
    drains: Mutex<Drains>,
}

impl Endpoint {
    pub fn new(address: EndpointAddress, dial: Box<dyn Dial>, permits: usize) -> Result<Arc<Self>, String> {
        let origin = format!("https://{}", address.authority()).parse();
        Ok(Arc::new(Self {
            origin: origin.map_err(|error| format!("{address}: {error}"))?,
            address,
            permits: Semaphore::new(permits),
            one_at_a_time: tokio::sync::Mutex::new(()),
            dial,
            connection: Mutex::new(None),
            breaker: Mutex::new(Breaker::new(Instant::now().into_std())),
            is_being_probed: AtomicBool::new(false),
            has_been_usher: AtomicBool::new(false),
            round_trip: Mutex::new(Duration::ZERO),
            drains: Mutex::default(),
        }))
    }

    pub fn address(&self) -> &EndpointAddress {
        &self.address
    }

    pub fn try_acquire(&self) -> Option<SemaphorePermit<'_>> {
        self.permits.try_acquire().ok()
    }

    pub async fn take_turn(&self) -> MutexGuard<'_, ()> {
        self.one_at_a_time.lock().await
    }

    pub fn set_drains(&self, drains: Drains) {
        *self.drains.lock() = drains;
    }

    /// The pooled connection. If it needs opening, that happens once for all who ask.
    pub fn connection(self: &Arc<Self>) -> SingleFlight<Arc<Connection>> {
        let mut pooled = self.connection.lock();
        let is_live = |flight: &&SingleFlight<Arc<Connection>>| {
            flight.peek().is_none_or(|opened| opened.as_ref().is_ok_and(|it| it.is_usable()))
        };
        if let Some(connection) = pooled.as_ref().filter(is_live) {
            return connection.clone();
        }
        let endpoint = self.clone();
        pooled.insert(single_flight(async move { endpoint.open_connection().await })).clone()
    }

    /// The pooled connection, if it is open.
    pub fn open_pooled(&self) -> Option<Arc<Connection>> {
        self.connection.lock().as_ref()?.peek()?.as_ref().ok().filter(|it| it.is_usable()).cloned()
    }

    /// A connection outside the pool, which a load balancer may lead to another replica.
    pub async fn open_connection(self: &Arc<Self>) -> Result<Arc<Connection>, String> {
        let opening = async {
            let transport = self.dial.dial().await.map_err(|error| error.to_string())?;
            Connection::open(Arc::downgrade(self), transport, self.origin.clone()).await
        };
        let opened =
            timeout(CONNECT_TIMEOUT, opening).await.unwrap_or_else(|_| Err("it did not answer".to_owned()));
        let connection = opened.map_err(|cause| format!("could not connect to {}: {cause}", self.address))?;
        self.has_been_usher.fetch_or(connection.is_usher(), Relaxed);
        *self.round_trip.lock() = connection.round_trip();
        Ok(connection)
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

    pub fn last_error(&self) -> Option<String> {
        self.breaker.lock().last_error().map(str::to_owned)
    }

    pub fn failing_for(&self) -> Option<Duration> {
        self.breaker.lock().failing_since().map(|since| Instant::from_std(since).elapsed())
    }

    /// Passes the breaker for one request, which must then report how its call went.
    pub(super) fn admit(&self) -> Admitted<'_> {
        Admitted { state: self.breaker.lock().admit(), endpoint: self }
    }

    /// Starts a probe, if one is due. It also opens the connection ahead of need.
    pub fn probe_if_due(self: &Arc<Self>, tasks: &Tasks) {
        let is_closed = || {
            let pooled = self.connection.lock();
            matches!(pooled.as_ref().and_then(SingleFlight::peek), Some(Ok(opened)) if !opened.is_usable())
        };
        let is_due = {
            let breaker = self.breaker.lock();
            breaker.is_due_a_probe(Instant::now().into_std())
                || (breaker.last_error().is_none() && is_closed())
        };
        if !is_due || self.is_being_probed.swap(true, Relaxed) {
            return;
        }
        let endpoint = self.clone();
        tokio::spawn(tasks.supervised("health check", async move {
            match async { endpoint.connection().await?.check().await }.await {
                Ok(()) => endpoint.update_breaker(Breaker::probe_passed),
                Err(reason) => endpoint.probe_failed(&reason),
            }
            endpoint.is_being_probed.store(false, Relaxed);
        }));
    }

    pub fn probe_failed(&self, reason: &str) {
        self.update_breaker(|breaker, now| breaker.probe_failed(reason, now));
    }

    fn update_breaker(&self, update: impl FnOnce(&mut Breaker, std::time::Instant)) {
        let mut breaker = self.breaker.lock();
        let was_failing = breaker.last_error().is_some();
        update(&mut breaker, Instant::now().into_std());
        match (was_failing, breaker.last_error()) {
            (false, Some(reason)) => {
                warn!(endpoint = %self.address, reason, "an endpoint is failing, and is now tried last");
            }
            (true, None) => info!(endpoint = %self.address, "an endpoint is answering again"),
            _ => {}
        }
    }
}

/// One request's passage through the breaker. If it ends without a verdict, a trial that it held is handed back.
pub(super) struct Admitted<'a> {
    endpoint: &'a Endpoint,
    state: State,
}

impl Admitted<'_> {
    pub fn state(&self) -> State {
        self.state
    }

    pub fn report(mut self, failure: Option<&Failure>, request: &Request) {
        match failure {
            Some(Failure { kind: FailureKind::Declined | FailureKind::Drained, .. }) => return,
            Some(failure @ Failure { kind: FailureKind::Unavailable, .. }) => {
                // The reason is logged, and shown to other callers for as long as the breaker is open.
                let (reason, jitter) = (failure.redacted(Some(request)), 0.8 + 0.3 * random::draw::<f64>());
                self.endpoint.update_breaker(|breaker, now| breaker.failed(self.state, &reason, jitter, now));
            }
            _ => self.endpoint.update_breaker(|breaker, _| breaker.served()),
        }
        self.state = State::Closed;
    }
}

impl Drop for Admitted<'_> {
    fn drop(&mut self) {
        if self.state == State::HalfOpen {
            self.endpoint.breaker.lock().inconclusive();
        }
    }
}
