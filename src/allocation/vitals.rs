//! Whether the index can be believed and the API server written to, and nursing both back when not.

use std::{sync::Arc, time::Duration};

use serde::de::IgnoredAny;
use serde_json::json;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tracing::{info, warn};

use super::{
    Error,
    engine::{Engine, PATIENCE},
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
/// "None" needs word from the watch this recent. At half this age, a new one is asked for in the background.
const CONTACT: Duration = Duration::from_secs(4);
/// A watch that has just opened may still be bringing what the last one missed.
const CATCHING_UP: Duration = Duration::from_millis(20);
const TICK: Duration = Duration::from_millis(500);

pub struct Vitals {
    pub engine: Arc<Engine>,
    pub watch: Watch,
}

impl Vitals {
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
