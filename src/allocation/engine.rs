//! The desk behind its lock, with the means to wait on it and what is known of the API server's state.

use std::{collections::HashSet, sync::Arc, time::Duration};

use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::{runtime::Handle, sync::Notify, time::Instant};
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use tracing::{info, warn};

use super::{
    Error,
    desk::{Desk, Notice},
    metrics::Metrics,
    record::Watched,
    writer,
};
use crate::{
    ambient,
    cluster::{Change, Cluster},
    resources::receipt::Digest,
    telemetry::Throttle,
};

/// How long to wait for the API server to answer a write, or for the watch to show one.
pub const PATIENCE: Duration = Duration::from_secs(4);

#[derive(Clone, Copy, Debug)]
pub struct Settings {
    pub receipt_lifetime: Duration,
    /// Whether Packed prefers servers with fewer free player slots.
    pub rank_by_players: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self { receipt_lifetime: Duration::from_secs(600), rank_by_players: true }
    }
}

/// Signs that the API server is unwell, beyond what the watch itself reports.
#[derive(Clone, Default)]
pub struct Symptoms {
    /// Since when the watch has owed us a write, and shown nothing at all.
    pub silent_since: Option<Instant>,
    /// Until when the API server has asked not to be called.
    pub paused_until: Option<Instant>,
    /// Whether a write went unanswered, and no probe has been answered since.
    pub writes_hang: bool,
}

impl Symptoms {
    pub fn silence(&self) -> Duration {
        self.silent_since.map_or(Duration::ZERO, |since| since.elapsed())
    }

    pub fn allow_writes(&self) -> Result<(), Error> {
        match self.paused_until.map(|until| until.saturating_duration_since(Instant::now())) {
            Some(pause) if !pause.is_zero() => Err(Error::Throttled(pause)),
            _ if self.writes_hang => Err(Error::Unavailable("the API server is not answering writes".into())),
            _ => Ok(()),
        }
    }
}

pub struct Engine {
    pub cluster: Cluster,
    pub settings: Settings,
    pub metrics: Metrics,
    pub symptoms: Mutex<Symptoms>,
    /// Requests with the same key take turns, so that only replicas can race.
    pub keys_in_use: Mutex<HashSet<Digest>>,
    pub key_released: Notify,
    pub vacancy: Notify,
    /// For the log lines that a caller can cause.
    pub complaints: Throttle,
    pub writers: TaskTracker,
    pub stop: CancellationToken,
    desk: Mutex<Desk>,
    progress: Notify,
    /// Writers are also started from drop guards, which can run outside the runtime.
    runtime: Handle,
}

impl Engine {
    pub fn new(cluster: Cluster, settings: Settings, metrics: Metrics) -> Arc<Self> {
        Arc::new(Self {
            cluster,
            settings,
            metrics,
            symptoms: Mutex::default(),
            keys_in_use: Mutex::default(),
            key_released: Notify::new(),
            vacancy: Notify::new(),
            complaints: Throttle::default(),
            writers: TaskTracker::new(),
            stop: CancellationToken::new(),
            desk: Mutex::new(Desk::new(ambient::random(), settings.rank_by_players)),
            progress: Notify::new(),
            runtime: Handle::current(),
        })
    }

    pub fn read<T>(&self, read: impl FnOnce(&Desk) -> T) -> T {
        read(&self.desk.lock())
    }

    /// Changes the desk, and acts on what it asks for.
    pub fn update<T>(self: &Arc<Self>, change: impl FnOnce(&mut Desk, Timestamp) -> T) -> T {
        let mut desk = self.desk.lock();
        let result = change(&mut desk, ambient::now());
        {
            let silent_since = &mut self.symptoms.lock().silent_since;
            *silent_since = desk.awaits_watch().then(|| silent_since.unwrap_or_else(Instant::now));
        }
        let notices = desk.take_notices();
        drop(desk);
        notices.into_iter().for_each(|notice| self.act_on(notice));
        result
    }

    /// As [`Self::update`], for a change that others may be waiting for.
    pub fn advance<T>(self: &Arc<Self>, change: impl FnOnce(&mut Desk, Timestamp) -> T) -> T {
        let result = self.update(change);
        self.announce_progress();
        result
    }

    pub fn announce_progress(&self) {
        self.progress.notify_waiters();
    }

    /// Resolves at the first progress after this call, even if it is not yet being polled.
    pub fn next_progress(&self) -> impl Future<Output = ()> {
        self.progress.notified()
    }

    pub async fn until(&self, holds: impl Fn(&Desk) -> bool) {
        loop {
            let progress = self.next_progress();
            if self.read(&holds) {
                return;
            }
            progress.await;
        }
    }

    pub fn observe(self: &Arc<Self>, change: Change<Watched>) {
        self.advance(|desk, now| {
            self.symptoms.lock().silent_since = None;
            match change {
                Change::Listed(servers) => desk.listed(servers.into_iter().map(|server| server.0), now),
                Change::Applied(server) => desk.applied(&server.0, now),
                Change::Deleted(key) => desk.deleted(&key, now),
            }
        });
    }

    fn act_on(self: &Arc<Self>, notice: Notice) {
        match notice {
            Notice::StartWriter(server) => {
                let writer = self.stop.clone().run_until_cancelled_owned(writer::run(self.clone(), server));
                self.writers.spawn_on(writer, &self.runtime);
            }
            Notice::Undone(server) => {
                self.metrics.undo("done");
                info!(%server, "undid an allocation that no caller received");
            }
            Notice::Stranded(server) => {
                self.metrics.undo("impossible");
                warn!(%server, "an allocation that no caller received cannot be undone safely, and is left");
            }
            Notice::Evicted(eviction) => self.metrics.evicted(eviction),
            Notice::Vacancy => self.vacancy.notify_waiters(),
            Notice::UnreadableReceipts(server, why) => warn!(%server, why, "ignoring a server's receipts"),
        }
    }
}
