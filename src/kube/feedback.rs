//! What the reader of a reply can tell the connection that it came on.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use http::Extensions;
use tokio::sync::Notify;

/// A transport that manages its connections puts one in each reply's extensions. With any other, it has no effect.
#[derive(Clone, Default)]
pub struct Feedback(Arc<Signals>);

#[derive(Default)]
struct Signals {
    is_retired: AtomicBool,
    suspected: Notify,
}

impl Feedback {
    pub(super) fn of(reply: &Extensions) -> Self {
        reply.get().cloned().unwrap_or_default()
    }

    /// Later requests are to take a new connection, which a balancer may give to another API server.
    pub fn retire(&self) {
        self.0.is_retired.store(true, Relaxed);
    }

    pub fn is_retired(&self) -> bool {
        self.0.is_retired.load(Relaxed)
    }

    /// Asks for a health check of the API server behind the connection.
    pub fn suspect(&self) {
        self.0.suspected.notify_waiters();
    }

    pub async fn suspected(&self) {
        self.0.suspected.notified().await;
    }
}
