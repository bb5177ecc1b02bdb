//! What can be asked of one cluster. Each operation waits on the cache and the writers, and decides nothing
//! about other clusters.

mod acknowledge;
mod allocate;
mod explain;
mod key_locks;
mod list;
mod peek;
mod release;
mod revoke;

use std::sync::Arc;

use futures::channel::oneshot;
use tokio::time::Instant;
use usher_kube::Events;

pub use self::{
    acknowledge::ACKNOWLEDGEMENT_TRIES,
    allocate::{Options, allocate},
    explain::{Funnel, explain},
    list::{Page, PageRequest, list},
    peek::is_full,
    release::{ReleaseError, Released, release},
    revoke::{Revoked, revoke},
};
use self::{key_locks::KeyLocks, list::Pace};
use super::{
    Failure,
    cache::Id,
    context::Context,
    health::Health,
    write::{Op, Reply},
};

/// What every operation runs on.
pub struct Backend {
    pub context: Arc<Context>,
    pub health: Arc<Health>,
    keys: KeyLocks,
    listing: Pace,
    events: Events,
}

impl Backend {
    pub fn new(context: Arc<Context>, health: Arc<Health>) -> Self {
        let events = context.cluster.events("GameServerAllocation-Allocator");
        Self { context, health, keys: KeyLocks::default(), listing: Pace::new(Instant::now()), events }
    }

    /// Queues an operation on a known server, and waits for its write.
    async fn write(&self, server: Id, op: Op) -> Reply {
        let reply = self.context.update(|cache, now| cache.assume(server, op, now));
        self.reply_to(server, reply).await
    }

    /// If this future is dropped just as a claim is stored, it takes the claim back.
    async fn reply_to(&self, server: Id, reply: oneshot::Receiver<Reply>) -> Reply {
        let mut pending = Pending { context: &self.context, server, reply };
        let stopped = |_| Reply::Failed(Failure::unconfirmed("the allocator has stopped"));
        (&mut pending.reply).await.unwrap_or_else(stopped)
    }
}

struct Pending<'a> {
    context: &'a Arc<Context>,
    server: Id,
    reply: oneshot::Receiver<Reply>,
}

impl Drop for Pending<'_> {
    fn drop(&mut self) {
        // From here on the queue's send fails, and the queue takes the claim back itself.
        self.reply.close();
        if let Ok(Some(Reply::Stored { rollback: Some(rollback), .. })) = self.reply.try_recv() {
            self.context.update(|cache, _| cache.roll_back(self.server, rollback));
        }
    }
}
