//! Supervision: a task that dies makes the process drain and exit, so that it never runs with a part missing.

use std::{panic::AssertUnwindSafe, sync::Arc};

use anyhow::anyhow;
use futures::FutureExt as _;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use usher_kube::Cluster;

use super::shutdown::Shutdown;

#[derive(Clone)]
pub struct Supervisor {
    /// Its background tasks, such as informers, are supervised too.
    cluster: Cluster,
    shutdown: Arc<Shutdown>,
    failure: Arc<Mutex<Option<anyhow::Error>>>,
    has_failed: CancellationToken,
}

impl Supervisor {
    pub fn new(cluster: Cluster, shutdown: Arc<Shutdown>) -> Self {
        Self { cluster, shutdown, failure: Arc::default(), has_failed: CancellationToken::new() }
    }

    /// Runs a task that the drain waits for. It fails if it panics, or ends before [`Shutdown::stop`].
    pub fn spawn(&self, name: &'static str, task: impl Future<Output = ()> + Send + 'static) {
        let this = self.clone();
        self.shutdown.track(async move {
            if AssertUnwindSafe(task).catch_unwind().await.is_err() || !this.shutdown.stop.is_cancelled() {
                this.fail(anyhow!("the {name} task ended unexpectedly"));
            }
        });
    }

    /// Asks for the process to drain and exit with `error`. The first error wins.
    pub fn fail(&self, error: anyhow::Error) {
        self.failure.lock().get_or_insert(error);
        self.has_failed.cancel();
    }

    pub async fn failed(&self) -> anyhow::Error {
        tokio::select! {
            () = self.has_failed.cancelled() => {}
            name = self.cluster.tasks().until_one_dies() => self.fail(anyhow!("the {name} task ended unexpectedly")),
        }
        self.failure.lock().take().unwrap_or_else(|| anyhow!("a task failed"))
    }
}
