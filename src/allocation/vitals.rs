//! Whether the index can be believed and the API server written to, and nursing both back when not.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use serde::de::IgnoredAny;
use serde_json::json;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tracing::{info, warn};

use super::{
    Error,
    engine::{Engine, PATIENCE},
    index::Id,
    record::Version,
};
use crate::{
    ambient,
    cluster::{ApiError, ObjectPath, Watch},
    resources::GameServer,
};

/// The index is stale once the watch has owed us a write, and shown nothing, for this long.
const STALE_AFTER: Duration = Duration::from_secs(2);
/// Calls already under way get a little longer before their callers are told to go elsewhere.
const HOPELESS_AFTER: Duration = Duration::from_secs(3);
/// A working watch that has not shown a write after this long never will.
const NEVER_SHOWN_AFTER: Duration = Duration::from_secs(30);
/// How long a patient request waits for a watch that is behind.
const LONGEST_LAG: Duration = Duration::from_secs(28);
/// "None" needs word from the watch this recent. At half this age, a new one is asked for in the background.
const CONTACT: Duration = Duration::from_secs(4);
/// A watch that has just opened may still be bringing what the last one missed.
const CATCHING_UP: Duration = Duration::from_millis(20);
/// A cluster that has been stalled for longer is taken to be down, and delays no more calls.
const BRIEF_STALL: Duration = Duration::from_secs(10);
const RECOVERY_POLL: Duration = Duration::from_millis(50);
const TICK: Duration = Duration::from_millis(500);

pub struct Vitals {
    pub engine: Arc<Engine>,
    pub watch: Watch,
    unusable_since: Mutex<Option<Instant>>,
    /// The latest write that the watch was late to show, and when the wait for it began.
    overdue: Mutex<Option<(Id, Version, Instant)>>,
}

impl Vitals {
    pub fn new(engine: Arc<Engine>, watch: Watch) -> Self {
        Self { engine, watch, unusable_since: Mutex::default(), overdue: Mutex::default() }
    }

    /// Whether a new request may select and write.
    pub fn usable(&self) -> Result<(), Error> {
        self.check(STALE_AFTER)?;
        self.engine.symptoms.lock().allow_writes()
    }

    /// Whether requests that are under way can expect an answer.
    pub fn responsive(&self) -> Result<(), Error> {
        self.check(HOPELESS_AFTER)?;
        match self.engine.symptoms.lock().allow_writes() {
            Err(Error::Throttled(_)) => Ok(()),
            other => other,
        }
    }

    /// Waits until the watch shows a write. One that is patient waits on while the watch moves, since giving up
    /// would cost a busy API server another write.
    pub async fn shows(&self, server: Id, version: Version, is_patient: bool) -> Result<(), Error> {
        let began = Instant::now();
        while timeout(PATIENCE, self.engine.until(|desk| desk.has_watched(server, version))).await.is_err() {
            *self.overdue.lock() = Some((server, version, began));
            if !is_patient || self.responsive().is_err() || began.elapsed() >= LONGEST_LAG {
                return Err(Error::Unconfirmed("the watch did not show the write in time".into()));
            }
        }
        Ok(())
    }

    /// Whether a new write can be expected to show in time, so that only the first few requests wait to find out.
    pub fn keeps_up(&self) -> Result<(), Error> {
        let overdue = self.overdue.lock().filter(|(.., began)| began.elapsed() < NEVER_SHOWN_AFTER);
        match overdue {
            Some((server, version, _)) if !self.engine.read(|desk| desk.has_watched(server, version)) => {
                Err(Error::Unavailable("the watch of GameServers is too far behind".into()))
            }
            _ => Ok(()),
        }
    }

    /// If the cluster is unusable in a way that tends to pass, waits for that. Returns whether it did pass in time.
    ///
    /// This is for a request that has nowhere else to go.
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
        matches!(self.usable(), Err(Error::Unavailable(_)))
            && self.watch.is_synced()
            && matches!(condition.failure, None | Some(ApiError::TimedOut))
            && since.is_none_or(|since| since.elapsed() < BRIEF_STALL)
    }

    fn check(&self, longest_silence: Duration) -> Result<(), Error> {
        let reason = if let Some(failure) = self.watch.condition().failure {
            format!("the watch of GameServers is failing: {failure}")
        } else if !self.watch.is_synced() {
            "GameServers have not been listed yet".to_owned()
        } else if self.engine.symptoms.lock().silence() >= longest_silence {
            "the API server has not confirmed recent writes".to_owned()
        } else {
            return Ok(());
        };
        Err(Error::Unavailable(reason))
    }

    /// Whether the absence of something from the index can be believed now.
    ///
    /// A quiet watch looks just like a stalled one, so the way to find out is to open it again. That takes a
    /// moment, and then the answer is false: look again.
    pub async fn is_current(&self) -> Result<bool, Error> {
        let (asked, condition) = (Instant::now(), self.watch.condition());
        let quiet_for = condition.heard.map_or(Duration::MAX, |heard| asked - heard);
        if quiet_for > CONTACT / 2 {
            self.watch.restart();
        }
        let opened = if quiet_for > CONTACT {
            let reopened = self.watch.until(|watch| {
                let now = watch.condition();
                now.heard >= Some(asked) || now.failure.is_some()
            });
            let silent = |_| Error::Unavailable("the API server is not answering".into());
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

    /// Runs for as long as the allocator does.
    pub async fn nurse(self: Arc<Self>) {
        let mut last_restart = Instant::now();
        loop {
            sleep(TICK).await;
            self.engine.update(super::desk::Desk::forget_expired);
            let symptoms = self.engine.symptoms.lock().clone();
            {
                let (is_unusable, mut since) = (self.usable().is_err(), self.unusable_since.lock());
                *since = is_unusable.then(|| since.unwrap_or_else(Instant::now));
            }
            // A stream that was slow to open still gets its full time to deliver.
            last_restart = last_restart.max(self.watch.condition().opened.unwrap_or(last_restart));
            if symptoms.silence() >= NEVER_SHOWN_AFTER && self.watch.condition().failure.is_none() {
                self.engine.advance(|desk, _| desk.stop_awaiting_watch());
            } else if symptoms.silence() >= STALE_AFTER && last_restart.elapsed() >= STALE_AFTER {
                warn!("restarting the watch of GameServers, which has not shown our writes");
                last_restart = Instant::now();
                self.watch.restart();
            }
            if symptoms.writes_hang {
                warn!("the API server is not answering writes; refusing to allocate here until it does");
                while !self.answers_a_write().await {}
                info!("the API server is answering writes again");
                self.engine.symptoms.lock().writes_hang = false;
            }
        }
    }

    /// Probes with a write that changes nothing, so that no caller has to wait to find out. It takes any
    /// server, in case the trouble is with just one.
    async fn answers_a_write(&self) -> bool {
        let draw = ambient::random::<u32>() as usize;
        let Some(server) = self.engine.read(|desk| desk.any_server(draw)) else { return true };
        let nothing = json!({ "metadata": { "resourceVersion": server.version.to_string() } });
        let turn = self.engine.cluster.turn().await.within(PATIENCE).metadata_only();
        let reply =
            turn.merge_patch::<IgnoredAny>(&ObjectPath::of::<GameServer>(server.key()), &nothing).await;
        !matches!(reply, Err(ApiError::TimedOut))
    }
}
