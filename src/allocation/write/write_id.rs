//! Recognising our own write when it comes back through the watch.
//!
//! A reply can be lost, and a proxy or client that sends a write again gets a conflict with its own first copy.
//! So whatever the reply says, the watch has the last word. Only one write can follow the version that ours is
//! conditional on, and ours carries a stamp that no other does.

use std::collections::HashMap;

use smol_str::SmolStr;

use super::{Effects, Rollback};
use crate::cache::{Id, Server, Version};

/// What the watch says of a write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shown {
    NotYet,
    /// It was stored, no later than this version.
    Stored(Version),
    /// Another write took its place, or it has no stamp to be known by and is safe to send again.
    Superseded,
    /// The server has moved on, and the step that would tell was skipped.
    Hidden,
}

/// What identifies a write.
pub struct WriteId {
    /// The version that it is conditional on.
    pub base: Version,
    /// Its `last-allocated`, if it claims.
    pub stamp: Option<SmolStr>,
}

impl WriteId {
    /// `server` is None if it has been deleted.
    pub fn compare_with(&self, server: Option<&Server>, skipped_nothing: bool) -> Shown {
        match (server, &self.stamp) {
            (Some(server), _) if server.version <= self.base => Shown::NotYet,
            (Some(server), Some(stamp)) if server.last_allocated() == stamp => Shown::Stored(server.version),
            (_, Some(_)) if !skipped_nothing => Shown::Hidden,
            _ => Shown::Superseded,
        }
    }
}

/// A write whose unkeyed claims were given up before the watch had shown what became of it.
pub struct UnconfirmedWrite {
    pub id: WriteId,
    pub rollbacks: Vec<Rollback>,
    /// It had no reply at all, so it counts as a stray if the watch cannot tell either.
    pub was_unanswered: bool,
}

#[derive(Default)]
pub struct UnconfirmedWrites(HashMap<Id, Vec<UnconfirmedWrite>>);

impl UnconfirmedWrites {
    pub fn insert(&mut self, server: Id, write: UnconfirmedWrite) {
        self.0.entry(server).or_default().push(write);
    }

    pub fn remove(&mut self, server: Id) {
        self.0.remove(&server);
    }

    /// Returns the rollbacks of the write whose result is `shown`.
    pub fn resolve(
        &mut self,
        server: Id,
        shown: &Server,
        skipped_nothing: bool,
        effects: &mut Effects,
    ) -> Vec<Rollback> {
        let mut due = Vec::new();
        for write in self.0.remove(&server).into_iter().flatten() {
            match write.id.compare_with(Some(shown), skipped_nothing) {
                Shown::NotYet => self.insert(server, write),
                Shown::Stored(_) => due.extend(write.rollbacks),
                Shown::Hidden if write.was_unanswered => effects.strand(shown.key(), write.rollbacks.len()),
                Shown::Hidden | Shown::Superseded => {}
            }
        }
        due
    }
}
