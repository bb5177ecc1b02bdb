//! Graceful shutdown: its phases, and the work that each waits for.

use std::{
    any::Any,
    mem,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::Duration,
};

use anyhow::anyhow;
use futures::{
    FutureExt as _,
    future::{BoxFuture, join_all},
};
use parking_lot::Mutex;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

/// The chart allows five seconds beyond the drain.
const EXIT_LIMIT: Duration = Duration::from_secs(3);

#[derive(Default)]
pub struct Shutdown {
    /// Cancelled first: fail readiness, but keep serving.
    pub draining: CancellationToken,
    /// Cancelled second: accept no new work, and finish what is in flight.
    pub stop: CancellationToken,
    /// Cancelled third, once `tasks` have ended.
    drained: CancellationToken,
    started: AtomicBool,
    tasks: TaskTracker,
    hooks: TaskTracker,
    exit_hooks: Mutex<Vec<BoxFuture<'static, ()>>>,
    kept: Mutex<Vec<Box<dyn Any + Send>>>,
}

impl Shutdown {
    /// Every role has registered its readiness checks.
    pub fn mark_started(&self) {
        self.started.store(true, Relaxed);
    }

    pub fn readiness(&self) -> Result<(), String> {
        match (self.started.load(Relaxed), self.draining.is_cancelled()) {
            (_, true) => Err("shutting down".to_owned()),
            (false, _) => Err("starting".to_owned()),
            _ => Ok(()),
        }
    }

    /// Spawns a task that the drain waits for.
    pub(super) fn track(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.tasks.spawn(task);
    }

    /// Runs `hook` once every tracked task has ended. Shutdown waits for it too.
    pub fn after_drain(&self, hook: impl Future<Output = ()> + Send + 'static) {
        self.hooks.spawn(self.drained.clone().cancelled_owned().then(|()| hook));
    }

    /// Keeps `hook` for [`Self::run_exit_hooks`].
    pub fn before_exit(&self, hook: impl Future<Output = ()> + Send + 'static) {
        self.exit_hooks.lock().push(hook.boxed());
    }

    /// They get a few seconds, even after a drain that timed out or was cut short.
    pub async fn run_exit_hooks(&self) {
        let hooks = mem::take(&mut *self.exit_hooks.lock());
        if tokio::time::timeout(EXIT_LIMIT, join_all(hooks)).await.is_err() {
            tracing::warn!("exiting before the last Events were stored");
        }
    }

    /// Drops `value` when shutdown is over.
    pub fn keep(&self, value: impl Send + 'static) {
        self.kept.lock().push(Box::new(value));
    }

    /// Fails readiness, keeps serving for `notice`, stops accepting, and waits up to `limit` for work in flight.
    pub async fn run(&self, notice: Duration, limit: Duration) -> anyhow::Result<()> {
        self.draining.cancel();
        if self.started.load(Relaxed) {
            tracing::info!(?notice, "draining");
            tokio::time::sleep(notice).await;
        }
        self.stop.cancel();
        let finished = tokio::time::timeout(limit, async {
            self.tasks.close();
            self.tasks.wait().await;
            self.drained.cancel();
            self.hooks.close();
            self.hooks.wait().await;
        });
        let finished = finished.await;
        self.kept.lock().clear();
        finished.map_err(|_| anyhow!("work was still in flight after a drain of {limit:?}"))
    }
}
