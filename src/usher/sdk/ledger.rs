//! The GameServer as last stored, and the game's changes on their way there.
//!
//! One write is out at a time. It is conditional on the stored version and leaves a stamp, so the next version
//! to be seen settles it whether or not its answer ever came: with the stamp it was stored, and without the
//! stamp it never can be. Until then it may be sent any number of times.

#[cfg(test)]
mod tests;

use std::mem;

use jiff::Timestamp;
use serde_json::Value;
use usher_api::{GameServer, PodTemplate, State, keys};

use super::{
    changes::{Changes, Wish, allocation_time},
    patch::{self, Note},
};

pub struct Ledger {
    stored: GameServer,
    sent: Option<Sent>,
    /// Changes that no write has carried yet, relative to [`Self::base`].
    pub pending: Changes,
    /// Set by a refusal. Changes then go out one by one, so that only the one at fault is lost.
    one_by_one: bool,
}

struct Sent {
    changes: Changes,
    stamp: String,
    at: Timestamp,
    /// A try has failed in a way that leaves open whether it was stored, or will be.
    in_doubt: bool,
}

pub struct Write {
    pub patch: Value,
    pub notes: Vec<Note>,
}

/// What a new version of the object brought.
#[derive(Debug, PartialEq, Eq)]
pub struct Arrival {
    /// Someone other than the game has allocated the server, perhaps not for the first time.
    pub allocated: bool,
    /// What that allocation overtook.
    pub dropped: Option<Wish>,
}

/// The order of an object's versions. One that is not a number is taken to be the newest.
pub fn version(server: &GameServer) -> Option<u64> {
    server.metadata.resource_version.as_ref()?.parse().ok()
}

impl Ledger {
    pub fn new(stored: GameServer) -> Self {
        Self { stored: slim(stored), sent: None, pending: Changes::default(), one_by_one: false }
    }

    pub fn stored(&self) -> &GameServer {
        &self.stored
    }

    /// The object as it will be if the write that is out succeeds.
    pub fn base(&self) -> GameServer {
        let mut server = self.stored.clone();
        if let Some(sent) = &self.sent {
            sent.changes.apply(&mut server, sent.at);
        }
        server
    }

    /// The object as the game has asked for it to be.
    pub fn expected(&self, now: Timestamp) -> GameServer {
        let mut server = self.base();
        self.pending.apply(&mut server, now);
        server
    }

    /// The change of state that is on its way, if any.
    pub fn wish(&self) -> Option<Wish> {
        self.pending.wish.or(self.sent.as_ref().and_then(|sent| sent.changes.wish))
    }

    /// Replaces the wish that is on its way, unless that one is final. No further try will carry the old one.
    pub fn set_wish(&mut self, wish: Option<Wish>) {
        if self.wish().is_some_and(Wish::is_final) {
            return;
        }
        self.pending.wish = wish;
        if let Some(sent) = &mut self.sent {
            sent.changes.wish = None;
        }
    }

    /// Whether the stored state may still be changed.
    pub fn is_live(&self) -> bool {
        !matches!(self.stored.status.state, State::Shutdown | State::Unhealthy)
            && self.stored.metadata.deletion_timestamp.is_none()
    }

    pub fn is_settled(&self) -> bool {
        self.sent.is_none() && self.pending.is_empty()
    }

    pub fn has_write_out(&self) -> bool {
        self.sent.is_some()
    }

    /// The write to send now: the unsettled one again, or else a new one under `stamp`, which must be unique.
    pub fn next_write(&mut self, stamp: u64, now: Timestamp) -> Option<Write> {
        if self.sent.is_none() {
            self.pending.wish = self.pending.wish.filter(|_| self.is_live());
            let changes =
                if self.one_by_one { self.pending.take_one() } else { mem::take(&mut self.pending) };
            let stamp = format!("{stamp:016x}");
            self.sent = (!changes.is_empty()).then_some(Sent { changes, stamp, at: now, in_doubt: false });
        }
        let sent = self.sent.as_ref()?;
        let after = self.base();
        let mut patch = patch::between(&self.stored, &after);
        // A write that changes nothing goes unstamped. It then only proves that our copy is current, and
        // causes no event, which a game that sets a label from its watch would answer for ever.
        if patch::changes_anything(&patch) || sent.in_doubt {
            patch["metadata"]["annotations"][keys::SDK_WRITE] = sent.stamp.as_str().into();
        }
        Some(Write { patch, notes: patch::notes(&self.stored, &after, sent.changes.wish) })
    }

    /// The write was answered with `object`.
    pub fn write_succeeded(&mut self, object: GameServer) -> Option<Arrival> {
        if let Some(sent) = &mut self.sent {
            sent.changes = Changes::default();
        }
        let arrival = self.observe(object);
        self.sent = None;
        self.one_by_one &= !self.pending.is_empty();
        arrival
    }

    /// The write failed for now. Unless some try of it is in doubt, it can be combined with later changes.
    pub fn write_failed(&mut self, in_doubt: bool) {
        if let Some(sent) = &mut self.sent {
            sent.in_doubt |= in_doubt;
        }
        if let Some(sent) = self.sent.take_if(|sent| !sent.in_doubt) {
            self.requeue(sent.changes);
        }
    }

    /// The write is invalid, as every try of it must have been. Returns the change at fault, once it is known
    /// and has been given up. A change of state never is.
    pub fn write_refused(&mut self) -> Option<Changes> {
        let mut changes = self.sent.take()?.changes;
        let first = changes.take_one();
        if changes.is_empty() && first.wish.is_none() {
            self.one_by_one &= !self.pending.is_empty();
            return Some(first);
        }
        self.one_by_one = true;
        self.requeue(first.then(changes));
        None
    }

    /// Takes in `object` if it is newer than ours. A write's answer and the watch race, so it may not be.
    pub fn observe(&mut self, object: GameServer) -> Option<Arrival> {
        let is_old = version(&object).zip(version(&self.stored)).is_some_and(|(new, ours)| new < ours);
        if is_old { None } else { self.adopt(object) }
    }

    /// Takes in `object` as the current version, whatever its number.
    pub fn adopt(&mut self, object: GameServer) -> Option<Arrival> {
        if object.metadata.resource_version == self.stored.metadata.resource_version {
            return None;
        }
        let previous = mem::replace(&mut self.stored, slim(object));
        let sent = self.sent.take();
        let allocation = self.stored.annotation(keys::LAST_ALLOCATED);
        let allocated = self.stored.status.state == State::Allocated
            && (previous.status.state != State::Allocated
                || allocation != previous.annotation(keys::LAST_ALLOCATED))
            && sent.as_ref().is_none_or(|sent| allocation != Some(&allocation_time(sent.at)));

        if let Some(sent) = sent.filter(|sent| self.stored.annotation(keys::SDK_WRITE) != Some(&sent.stamp)) {
            self.requeue(sent.changes);
        }
        let dropped = self.pending.wish.take_if(|wish| allocated && wish.yields_to_allocation());
        Some(Arrival { allocated, dropped })
    }

    /// Stands in for Kubernetes and the controller where there is neither. Returns whether anything changed.
    pub fn store_locally(&mut self, now: Timestamp) -> bool {
        if self.pending.is_empty() {
            return false;
        }
        let mut after = self.expected(now);
        if after.status.state == State::RequestReady {
            after.status.state = State::Ready;
        }
        // A game under development waits to see each change of state that it asks for, even one that is none.
        let changed =
            self.pending.wish.is_some() || patch::changes_anything(&patch::between(&self.stored, &after));
        (self.stored, self.pending) = (after, Changes::default());
        changed
    }

    fn requeue(&mut self, earlier: Changes) {
        self.pending = earlier.then(mem::take(&mut self.pending));
    }
}

/// Drops the bulk of the object, which no call reads.
fn slim(mut server: GameServer) -> GameServer {
    server.spec.template = PodTemplate::default();
    server.metadata.managed_fields = None;
    server
}
