//! The cache behind its lock, with the means to wait on it, and the writers that it asks for.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use opentelemetry::metrics::Meter;
use parking_lot::Mutex;
use tokio::{
    runtime::Handle,
    sync::{Notify, futures::Notified},
    time::Instant,
};
use tokio_util::{
    sync::{CancellationToken, DropGuard},
    task::TaskTracker,
};
use tracing::{info, warn};
use usher_api::matches::MatchIdLabels;
use usher_kube::{Change, Cluster, Observer, Throttle, clock, random};

use super::{
    cache::{Cache, Id, Notification, Server, Watched},
    metrics::Metrics,
    request::Selectable as _,
    write::{WriteGate, Writer},
};

/// How long to wait for the API server to answer a write, or for the watch to show one.
pub const API_TIMEOUT: Duration = Duration::from_secs(4);

#[derive(Clone, Debug)]
pub struct Settings {
    pub receipt_lifetime: Duration,
    /// Whether Packed prefers servers with fewer free player slots.
    pub rank_by_players: bool,
    pub match_id_labels: MatchIdLabels,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            receipt_lifetime: Duration::from_secs(600),
            rank_by_players: true,
            match_id_labels: MatchIdLabels::default(),
        }
    }
}

pub struct Context {
    pub cluster: Cluster,
    pub settings: Settings,
    pub metrics: Metrics,
    pub gate: Mutex<WriteGate>,
    /// For refused writes, which any caller can cause.
    pub log_throttle: Throttle,
    cache: Mutex<Cache>,
    /// Since when the watch has owed us a write, and shown nothing at all.
    silent_since: Mutex<Option<Instant>>,
    progress: Notify,
    vacancy: Notify,
    writers: TaskTracker,
    stop: CancellationToken,
    /// Writers are also started from drop guards, which can run outside the runtime.
    runtime: Handle,
}

impl Context {
    pub fn new(cluster: Cluster, settings: Settings, meter: &Meter) -> Arc<Self> {
        Arc::new(Self {
            cluster,
            metrics: Metrics::new(meter),
            gate: Mutex::default(),
            log_throttle: Throttle::default(),
            cache: Mutex::new(Cache::new(random::draw(), settings.rank_by_players)),
            settings,
            silent_since: Mutex::default(),
            progress: Notify::new(),
            vacancy: Notify::new(),
            writers: TaskTracker::new(),
            stop: CancellationToken::new(),
            runtime: Handle::current(),
        })
    }

    pub fn read<T>(&self, read: impl FnOnce(&Cache) -> T) -> T {
        read(&self.cache.lock())
    }

    /// Changes the cache, and then acts on its notifications outside the lock.
    pub fn update<T>(self: &Arc<Self>, change: impl FnOnce(&mut Cache, Timestamp) -> T) -> T {
        let mut cache = self.cache.lock();
        let result = change(&mut cache, clock::now());
        {
            let mut silent_since = self.silent_since.lock();
            *silent_since = cache.awaits_watch().then(|| silent_since.unwrap_or_else(Instant::now));
        }
        let notifications = cache.take_notifications();
        drop(cache);
        notifications.into_iter().for_each(|notification| self.act_on(notification));
        result
    }

    /// As [`Self::update`], for a change that others may be waiting for.
    pub fn advance<T>(self: &Arc<Self>, change: impl FnOnce(&mut Cache, Timestamp) -> T) -> T {
        let result = self.update(change);
        self.wake_waiters();
        result
    }

    /// For the watch of GameServers.
    pub fn observer(self: &Arc<Self>) -> impl Observer<Watched> + use<> {
        ServerObserver(self.clone())
    }

    /// The API server has answered a probe, so a write that it has yet to answer is slow by itself, and the watch
    /// owes nothing for it.
    pub fn excuse_slow_writes(&self) {
        let cache = self.cache.lock();
        if !cache.is_owed_an_event() {
            self.silent_since.lock().iter_mut().for_each(|since| *since = Instant::now());
        }
    }

    pub fn wake_waiters(&self) {
        self.progress.notify_waiters();
    }

    /// Resolves once a server may be of use to a waiting request, even if it is not yet being polled.
    pub fn next_vacancy(&self) -> Notified<'_> {
        self.vacancy.notified()
    }

    /// Looks again at every [advance](Self::advance), so it is only for a rare wait that cannot name its server.
    pub async fn until(&self, holds: impl Fn(&Cache) -> bool) {
        loop {
            let progress = self.progress.notified();
            if self.read(&holds) {
                return;
            }
            progress.await;
        }
    }

    /// For a condition on one server and its writes.
    pub async fn until_on(&self, server: Id, holds: impl Fn(&Cache) -> bool) {
        self.while_blocked(|cache| (!holds(cache)).then_some(server)).await;
    }

    /// Waits for as long as `blocker` names a server, and looks again only when that one changes.
    pub async fn while_blocked(&self, blocker: impl Fn(&Cache) -> Option<Id>) {
        let next_change = || {
            let mut cache = self.cache.lock();
            blocker(&cache).map(|server| cache.wakeup_on(server))
        };
        while let Some(wakeup) = next_change() {
            wakeup.await;
        }
    }

    /// How long the watch has owed us a write, and shown nothing at all.
    pub fn watch_silence(&self) -> Duration {
        self.silent_since.lock().map_or(Duration::ZERO, |since| since.elapsed())
    }

    pub async fn flush(&self) {
        self.writers.close();
        self.writers.wait().await;
    }

    pub fn stop_writers_on_drop(&self) -> DropGuard {
        self.stop.clone().drop_guard()
    }

    pub fn match_id(&self, server: &Server) -> Option<String> {
        self.settings.match_id_labels.identify(|key| server.label(key))
    }

    fn act_on(self: &Arc<Self>, notification: Notification) {
        match notification {
            Notification::NeedsWriter(server) => {
                let writer =
                    self.cluster.tasks().supervised("writer", Writer::new(self.clone(), server).run());
                self.writers.spawn_on(self.stop.clone().run_until_cancelled_owned(writer), &self.runtime);
            }
            Notification::Undone(server) => {
                self.metrics.undo("done");
                info!(%server, "undid an allocation that no caller received");
            }
            Notification::Stranded(server) => {
                self.metrics.undo("impossible");
                warn!(%server, "an allocation that no caller received cannot be undone safely, and is left");
            }
            Notification::MatchEnded(server, reason) => {
                if let Some(id) = self.match_id(&server) {
                    info!(server = %server.key(), r#match = id, %reason, "match ended");
                }
            }
            Notification::Evicted(eviction) => self.metrics.evicted(eviction),
            Notification::Vacancy => self.vacancy.notify_waiters(),
            Notification::UnreadableReceipts(server, why) => {
                warn!(%server, why, "ignoring a server's receipts");
            }
        }
    }
}

struct ServerObserver(Arc<Context>);

impl Observer<Watched> for ServerObserver {
    fn observe(&mut self, change: Change<Watched>) {
        self.0.advance(|cache, now| {
            *self.0.silent_since.lock() = None;
            cache.observe(change, now);
        });
    }

    fn list_begins(&mut self) {
        self.0.update(|cache, _| cache.list_begins());
    }

    fn reuse(&mut self, Watched(listed): Watched) -> Watched {
        Watched(self.0.read(|cache| cache.reuse(listed)))
    }
}
