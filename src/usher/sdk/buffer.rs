//! A write-behind buffer: the GameServer as last stored, and the game's changes that are not stored yet.
//!
//! One write is in flight at a time. It is conditional on the stored version and leaves a stamp, so the next version to
//! be seen settles it whether or not its answer ever came: with the stamp it was stored, and without the stamp it never
//! can be. Until then it may be sent any number of times.

#[cfg(test)]
mod tests;

use std::mem;

use jiff::Timestamp;
use serde_json::Value;
use usher_api::{GameServer, PodTemplate, State, keys};

use super::{
    changes::{Changes, Transition, allocation_time},
    patch::{self, Event},
};

pub struct WriteBuffer {
    stored: GameServer,
    in_flight: Option<InFlight>,
    /// Changes that no write has carried yet, relative to [`Self::base`].
    pub pending: Changes,
    /// Set by a refusal. Changes then go out one by one, so that only the one at fault is lost.
    one_by_one: bool,
}

struct InFlight {
    changes: Changes,
    stamp: String,
    at: Timestamp,
    /// A try has failed in a way that leaves open whether it was stored, or will be.
    unconfirmed: bool,
}

pub struct Write {
    pub patch: Value,
    pub events: Vec<Event>,
}

/// What a new version of the object brought.
#[derive(Debug, PartialEq, Eq)]
pub struct Observation {
    /// Someone other than the game has allocated the server, perhaps not for the first time.
    pub allocated: bool,
    /// The pending transition that the allocation cancelled.
    pub dropped: Option<Transition>,
}

/// The order of an object's versions. One that is not a number is taken to be the newest.
pub fn version(server: &GameServer) -> Option<u64> {
    server.metadata.resource_version.as_ref()?.parse().ok()
}

impl WriteBuffer {
    pub fn new(stored: GameServer) -> Self {
        Self { stored: slim(stored), in_flight: None, pending: Changes::default(), one_by_one: false }
    }

    pub fn stored(&self) -> &GameServer {
        &self.stored
    }

    /// The object as it will be if the in-flight write succeeds.
    pub fn base(&self) -> GameServer {
        let mut server = self.stored.clone();
        if let Some(in_flight) = &self.in_flight {
            in_flight.changes.apply(&mut server, in_flight.at);
        }
        server
    }

    /// The object as the game has asked for it to be.
    pub fn expected(&self) -> GameServer {
        self.preview(&self.pending)
    }

    /// The object as it would be if `pending` followed the in-flight write. A change of state that is not written
    /// yet has no time, and shows the epoch.
    pub fn preview(&self, pending: &Changes) -> GameServer {
        let mut server = self.base();
        pending.apply(&mut server, Timestamp::UNIX_EPOCH);
        server
    }

    /// The pending or in-flight transition, if any.
    pub fn transition(&self) -> Option<Transition> {
        self.pending.transition.or(self.in_flight.as_ref().and_then(|in_flight| in_flight.changes.transition))
    }

    /// Replaces the pending transition, unless that one is final. No further try will carry the old one.
    pub fn set_transition(&mut self, transition: Option<Transition>) {
        if self.transition().is_some_and(Transition::is_final) {
            return;
        }
        self.pending.transition = transition;
        if let Some(in_flight) = &mut self.in_flight {
            in_flight.changes.transition = None;
        }
    }

    /// Whether the stored state may still be changed.
    pub fn is_live(&self) -> bool {
        !matches!(self.stored.status.state, State::Shutdown | State::Unhealthy)
            && self.stored.metadata.deletion_timestamp.is_none()
    }

    pub fn is_settled(&self) -> bool {
        self.in_flight.is_none() && self.pending.is_empty()
    }

    pub fn has_write_in_flight(&self) -> bool {
        self.in_flight.is_some()
    }

    /// The write to send now: the unsettled one again, or else a new one under `stamp`, which must be unique.
    pub fn next_write(&mut self, stamp: u64, now: Timestamp) -> Option<Write> {
        if self.in_flight.is_none() {
            self.pending.transition = self.pending.transition.filter(|_| self.is_live());
            let changes =
                if self.one_by_one { self.pending.take_one() } else { mem::take(&mut self.pending) };
            let stamp = format!("{stamp:016x}");
            self.in_flight =
                (!changes.is_empty()).then_some(InFlight { changes, stamp, at: now, unconfirmed: false });
        }
        let in_flight = self.in_flight.as_ref()?;
        let after = self.base();
        let mut patch = patch::between(&self.stored, &after);
        // A write that changes nothing goes unstamped. It then only proves that our copy is current, and
        // causes no event, which a game that sets a label from its watch would answer for ever.
        if patch::changes_anything(&patch) || in_flight.unconfirmed {
            patch["metadata"]["annotations"][keys::SDK_WRITE] = in_flight.stamp.as_str().into();
        }
        Some(Write { patch, events: patch::events(&self.stored, &after, in_flight.changes.transition) })
    }

    /// The write was answered with `object`.
    pub fn write_succeeded(&mut self, object: GameServer) -> Option<Observation> {
        if let Some(in_flight) = &mut self.in_flight {
            in_flight.changes = Changes::default();
        }
        let observation = self.observe(object);
        self.in_flight = None;
        self.one_by_one &= !self.pending.is_empty();
        observation
    }

    /// The write failed for now. Unless some try of it is unconfirmed, it can be combined with later changes.
    pub fn write_failed(&mut self, unconfirmed: bool) {
        if let Some(in_flight) = &mut self.in_flight {
            in_flight.unconfirmed |= unconfirmed;
        }
        if let Some(in_flight) = self.in_flight.take_if(|in_flight| !in_flight.unconfirmed) {
            self.requeue(in_flight.changes);
        }
    }

    /// The write is invalid, as every try of it must have been. Returns the change at fault, once it is known
    /// and has been given up. A change of state never is.
    pub fn write_refused(&mut self) -> Option<Changes> {
        let mut changes = self.in_flight.take()?.changes;
        let first = changes.take_one();
        if changes.is_empty() && first.transition.is_none() {
            self.one_by_one &= !self.pending.is_empty();
            return Some(first);
        }
        self.one_by_one = true;
        self.requeue(first.then(changes));
        None
    }

    /// Stores `object` if it is newer than ours. A write's answer and the watch race, so it may not be.
    pub fn observe(&mut self, object: GameServer) -> Option<Observation> {
        let is_old = version(&object).zip(version(&self.stored)).is_some_and(|(new, ours)| new < ours);
        if is_old { None } else { self.adopt(object) }
    }

    /// Stores `object` as the current version, whatever its number.
    pub fn adopt(&mut self, object: GameServer) -> Option<Observation> {
        if object.metadata.resource_version == self.stored.metadata.resource_version {
            return None;
        }
        let previous = mem::replace(&mut self.stored, slim(object));
        let in_flight = self.in_flight.take();
        let allocation = self.stored.annotation(keys::LAST_ALLOCATED);
        let allocated = self.stored.status.state == State::Allocated
            && (previous.status.state != State::Allocated
                || allocation != previous.annotation(keys::LAST_ALLOCATED))
            && in_flight.as_ref().is_none_or(|in_flight| allocation != Some(&allocation_time(in_flight.at)));

        if let Some(in_flight) =
            in_flight.filter(|in_flight| self.stored.annotation(keys::SDK_WRITE) != Some(&in_flight.stamp))
        {
            self.requeue(in_flight.changes);
        }
        let dropped =
            self.pending.transition.take_if(|transition| allocated && transition.yields_to_allocation());
        Some(Observation { allocated, dropped })
    }

    /// Stands in for Kubernetes and the controller where there is neither. Returns whether anything changed.
    pub fn store_locally(&mut self, now: Timestamp) -> bool {
        if self.pending.is_empty() {
            return false;
        }
        let mut after = self.base();
        self.pending.apply(&mut after, now);
        if after.status.state == State::RequestReady {
            after.status.state = State::Ready;
        }
        // A game under development waits to see each change of state that it asks for, even one that is none.
        let changed = self.pending.transition.is_some()
            || patch::changes_anything(&patch::between(&self.stored, &after));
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
