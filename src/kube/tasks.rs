//! Supervision of background tasks, so that a panic ends the process.

use std::{
    panic::{AssertUnwindSafe, resume_unwind},
    sync::{Arc, OnceLock},
};

use futures::FutureExt as _;
use tokio::task::JoinError;
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

/// Notices the first panic among the tasks that work for one cluster.
#[derive(Clone, Default)]
pub struct Tasks {
    dead: Arc<OnceLock<&'static str>>,
    has_dead: CancellationToken,
}

impl Tasks {
    /// Runs `task` until the handle is dropped.
    pub fn spawn(
        &self,
        name: &'static str,
        task: impl Future<Output = ()> + Send + 'static,
    ) -> AbortOnDropHandle<()> {
        AbortOnDropHandle::new(tokio::spawn(self.supervised(name, task)))
    }

    /// For a task that its owner spawns.
    pub fn supervised<F: Future<Output = ()>>(
        &self,
        name: &'static str,
        task: F,
    ) -> impl Future<Output = ()> + use<F> {
        let tasks = self.clone();
        AssertUnwindSafe(task).catch_unwind().map(move |ended| {
            if ended.is_err() {
                tasks.dead.get_or_init(|| name);
                tasks.has_dead.cancel();
            }
        })
    }

    /// The name of the first task that died.
    pub fn dead(&self) -> Option<&'static str> {
        self.dead.get().copied()
    }

    pub async fn until_one_dies(&self) -> &'static str {
        self.has_dead.cancelled().await;
        self.dead().unwrap_or_default()
    }
}

/// Continues a child task's panic in its owner, whose supervisor then sees it. `None` if the task was aborted.
pub fn resume_panic<T>(joined: Result<T, JoinError>) -> Option<T> {
    joined.map_err(|error| error.try_into_panic().map(resume_unwind)).ok()
}
