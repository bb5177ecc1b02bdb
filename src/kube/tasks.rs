//! Supervision of background tasks, so that a panic ends the process.

use std::{
    panic::{AssertUnwindSafe, resume_unwind},
    sync::Arc,
};

use futures::FutureExt as _;
use tokio::{sync::SetOnce, task::JoinError};
use tokio_util::task::AbortOnDropHandle;

/// Notices the first panic among the tasks that work for one cluster.
#[derive(Clone, Default)]
pub struct Tasks {
    dead: Arc<SetOnce<&'static str>>,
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
        let dead = self.dead.clone();
        AssertUnwindSafe(task).catch_unwind().map(move |ended| {
            if ended.is_err() {
                let _ = dead.set(name);
            }
        })
    }

    /// The name of the first task that died.
    pub fn dead(&self) -> Option<&'static str> {
        self.dead.get().copied()
    }

    pub async fn until_one_dies(&self) -> &'static str {
        self.dead.wait().await
    }
}

/// Continues a child task's panic in its owner, whose supervisor then sees it. `None` if the task was aborted.
pub fn resume_panic<T>(joined: Result<T, JoinError>) -> Option<T> {
    joined.map_err(|error| error.try_into_panic().map(resume_unwind)).ok()
}
