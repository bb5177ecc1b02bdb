//! The API server's health: whether the cache can be believed and writes can be sent, and the monitor that
//! replaces a watch which has stalled.

mod prober;

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tracing::warn;
use usher_kube::{ApiError, Watch};

use super::{
    Failure,
    cache::{Cache, Id, Version},
    context::{API_TIMEOUT, Context},
};

/// The cache is stale once the watch has owed us a write, and shown nothing, for this long.
const STALE_AFTER: Duration = Duration::from_secs(2);
/// Calls already under way get a little longer before their callers are told to go elsewhere.
const UNRESPONSIVE_AFTER: Duration = Duration::from_secs(3);
/// A working watch that has not shown a write after this long never will.
const NEVER_SHOWN_AFTER: Duration = Duration::from_secs(30);
/// How long a request with nowhere else to go waits for a watch that is behind.
const LONGEST_LAG: Duration = Duration::from_secs(28);
/// "None" needs word from the watch this recent. At half this age, the watch is reopened in the background.
const FRESH_FOR: Duration = Duration::from_secs(4);
/// A watch that has just opened may still be bringing what the last one missed.
const CATCHING_UP: Duration = Duration::from_millis(20);
/// A cluster that has been stalled for longer is taken to be down, and delays no more calls.
const BRIEF_STALL: Duration = Duration::from_secs(10);
const RECOVERY_POLL: Duration = Duration::from_millis(50);
const TICK: Duration = Duration::from_millis(500);

pub struct Health {
    context: Arc<Context>,
    watch: Watch,
    unusable_since: Mutex<Option<Instant>>,
    /// The latest write that the watch was late to show, and when the wait for it began.
    overdue: Mutex<Option<(Id, Version, Instant)>>,
}

impl Health {
    pub(super) fn new(context: Arc<Context>, watch: Watch) -> Self {
        Self { context, watch, unusable_since: Mutex::default(), overdue: Mutex::default() }
    }

    /// That of the GameServers.
    pub fn watch(&self) -> &Watch {
        &self.watch
    }

    /// Whether a new request may select and write.
    pub fn usable(&self) -> Result<(), Failure> {
        self.check_watch(STALE_AFTER)?;
        self.context.gate.lock().check(Instant::now())
    }

    /// Whether requests that are under way can expect an answer. A pause that the API server asked for is one.
    pub fn responsive(&self) -> Result<(), Failure> {
        self.check_watch(UNRESPONSIVE_AFTER)?;
        let admitted = self.context.gate.lock().check(Instant::now());
        admitted.or_else(|failure| failure.retry_after.map(drop).ok_or(failure))
    }

    /// Whether others may rely on the cache, without waiting to find out. To keep asking keeps a quiet watch fresh.
    pub fn is_fresh(&self) -> bool {
        self.refresh_if_quiet() <= FRESH_FOR && self.responsive().is_ok()
    }

    /// Waits to find out, if it must.
    pub async fn until_fresh(&self) -> Result<(), Failure> {
        if !self.is_fresh() {
            self.until_current().await?;
        }
        self.responsive()
    }

    /// Returns how long the watch has been quiet.
    fn refresh_if_quiet(&self) -> Duration {
        let quiet_for = self.watch.condition().heard.map_or(Duration::MAX, |heard| heard.elapsed());
        if quiet_for > FRESH_FOR / 2 {
            self.watch.restart();
        }
        quiet_for
    }

    fn check_watch(&self, longest_silence: Duration) -> Result<(), Failure> {
        let reason = if let Some(task) = self.context.cluster.tasks().dead() {
            format!("the {task} task has died")
        } else if let Some(failure) = self.watch.condition().failure {
            format!("the watch of GameServers is failing: {failure}")
        } else if !self.watch.is_synced() {
            "GameServers have not been listed yet".to_owned()
        } else if self.context.watch_silence() >= longest_silence {
            "the API server has not confirmed recent writes".to_owned()
        } else {
            return Ok(());
        };
        Err(Failure::unavailable(reason))
    }

    /// Waits until the watch shows a write. With `outlast_lag` it waits on while the watch moves, since giving up
    /// would cost a busy API server another write.
    pub(super) async fn shows(&self, server: Id, version: Version, outlast_lag: bool) -> Result<(), Failure> {
        let began = Instant::now();
        let is_shown = |cache: &Cache| cache.has_watched(server, version);
        while timeout(API_TIMEOUT, self.context.until_on(server, is_shown)).await.is_err() {
            *self.overdue.lock() = Some((server, version, began));
            if !outlast_lag || self.responsive().is_err() || began.elapsed() >= LONGEST_LAG {
                return Err(Failure::unconfirmed("the watch did not show the write in time"));
            }
        }
        Ok(())
    }

    /// Whether a new write can be expected to show in time, so that only the first few requests wait to find out.
    pub(super) fn keeps_up(&self) -> Result<(), Failure> {
        let overdue = self.overdue.lock().filter(|(.., began)| began.elapsed() < NEVER_SHOWN_AFTER);
        match overdue {
            Some((server, version, _)) if !self.context.read(|cache| cache.has_watched(server, version)) => {
                Err(Failure::unavailable("the watch of GameServers is too far behind"))
            }
            _ => Ok(()),
        }
    }

    /// If the cluster is unusable in a way that tends to pass, waits for that. Returns whether it did pass in time.
    pub async fn recovers_by(&self, deadline: Instant) -> bool {
        while self.is_briefly_stalled() && Instant::now() + RECOVERY_POLL < deadline {
            sleep(RECOVERY_POLL).await;
            if self.usable().is_ok() {
                return true;
            }
        }
        false
    }

    /// Whether the API server has lately stopped answering, or is partway through listing its servers again.
    fn is_briefly_stalled(&self) -> bool {
        let condition = self.watch.condition();
        let since = self.unusable_since.lock().map(|since| since.max(condition.paged.unwrap_or(since)));
        self.usable().is_err_and(|failure| failure.retry_after.is_none())
            && self.watch.is_synced()
            && matches!(condition.failure, None | Some(ApiError::TimedOut))
            && since.is_none_or(|since| since.elapsed() < BRIEF_STALL)
    }

    /// Whether the absence of something from the cache can be believed now.
    ///
    /// A quiet watch looks just like a stalled one, so the way to find out is to open it again. That takes a
    /// moment, and then the answer is false: look again.
    pub(super) async fn is_current(&self) -> Result<bool, Failure> {
        let (asked, condition) = (Instant::now(), self.watch.condition());
        let opened = if self.refresh_if_quiet() > FRESH_FOR {
            let reopened = self.watch.until(|watch| {
                let now = watch.condition();
                now.heard >= Some(asked) || now.failure.is_some()
            });
            let silent = |_| Failure::unavailable("the API server is not answering");
            timeout(STALE_AFTER, reopened).await.map_err(silent)?;
            Instant::now()
        } else {
            match condition.opened {
                Some(opened) if asked - opened < CATCHING_UP => opened,
                _ => return Ok(true),
            }
        };
        sleep_until(opened + CATCHING_UP).await;
        Ok(false)
    }

    pub(super) async fn until_current(&self) -> Result<(), Failure> {
        loop {
            self.responsive()?;
            if self.is_current().await? {
                return Ok(());
            }
        }
    }

    /// Runs for as long as the allocator does.
    pub(super) async fn monitor(self: Arc<Self>) {
        tokio::join!(self.monitor_watch(), prober::run(&self.context));
    }

    async fn monitor_watch(&self) {
        let mut last_restart = Instant::now();
        loop {
            sleep(TICK).await;
            self.context.update(Cache::forget_expired);
            {
                let (is_unusable, mut since) = (self.usable().is_err(), self.unusable_since.lock());
                *since = is_unusable.then(|| since.unwrap_or_else(Instant::now));
            }
            // A stream that was slow to open still gets its full time to deliver.
            last_restart = last_restart.max(self.watch.condition().opened.unwrap_or(last_restart));
            let silence = self.context.watch_silence();
            if silence >= NEVER_SHOWN_AFTER && self.watch.condition().failure.is_none() {
                self.context.advance(|cache, _| cache.stop_awaiting_watch());
            } else if silence >= STALE_AFTER && last_restart.elapsed() >= STALE_AFTER {
                warn!("restarting the watch of GameServers, which has not shown our writes");
                last_restart = Instant::now();
                self.watch.reconnect();
            }
        }
    }
}
