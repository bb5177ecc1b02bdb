//! The way from an assumed operation to a stored one.
//!
//! Each server has one queue and one writer. The writer sends a merge patch that is conditional on the server's
//! `resourceVersion`, which is all that keeps replicas safe from each other. Operations that arrive meanwhile go
//! out together in the next patch.

mod gate;
mod op;
mod patch;
mod queue;
pub mod release;
mod trace;
mod write_id;
mod writer;

use std::sync::Arc;

use usher_kube::ObjectKey;

use self::patch::RollbackOutcome;
pub use self::{
    gate::WriteGate,
    op::{NewReceipt, Op},
    patch::Rollback,
    queue::{Write, WriteQueue},
    write_id::UnconfirmedWrites,
    writer::Writer,
};
use super::{
    Failure, Message,
    cache::{Notification, Server, Version},
};

/// What the API server made of a write.
#[derive(strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum WriteOutcome {
    Stored(Version),
    /// The server has changed or gone.
    Conflict,
    /// The API server will not have it.
    Rejected(Message),
    /// Not stored, through no fault of this server or these requests.
    Failed(Failure),
    /// It may have been stored, or may yet be.
    Unknown(Failure),
}

/// How one operation ended.
#[derive(Debug)]
pub enum Reply {
    /// `server` is as the write left it. `rollback` takes back an unkeyed claim.
    Stored {
        server: Arc<Server>,
        rollback: Option<Rollback>,
    },
    /// It did not fit the server as of this version, or conflicted with a later one. If the watch has yet to
    /// show whose write that was, it may be a copy of our own.
    Conflict {
        version: Version,
        maybe_written: bool,
    },
    Rejected(Message),
    Failed(Failure),
}

impl Reply {
    /// For an operation that was never sent.
    pub fn conflict(version: Version) -> Self {
        Self::Conflict { version, maybe_written: false }
    }
}

/// What the queues leave for the cache's other parts.
#[derive(Default)]
pub struct Effects {
    pub notifications: Vec<Notification>,
    /// How often an assumed operation has come to nothing, and so may have freed what it had reserved.
    pub forgotten: u64,
}

impl Effects {
    fn report(&mut self, server: &ObjectKey, outcome: RollbackOutcome) {
        match outcome {
            RollbackOutcome::Undone => self.notifications.push(Notification::Undone(server.clone())),
            RollbackOutcome::Stranded | RollbackOutcome::Abandoned => self.strand(server, 1),
            RollbackOutcome::Needless | RollbackOutcome::Released => {}
        }
    }

    /// Reports that `count` allocations on `server` cannot be undone.
    fn strand(&mut self, server: &ObjectKey, count: usize) {
        self.notifications.extend((0..count).map(|_| Notification::Stranded(server.clone())));
    }
}
