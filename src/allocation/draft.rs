//! The next write to one server: the operations that go into it, and the patch that they add up to.

use std::sync::Arc;

use jiff::Timestamp;
use serde_json::{Map, Value, json};
use smol_str::SmolStr;

use super::{
    ValidRequest, actions,
    record::Server,
    release,
    table::Table,
    task::{Task, bytes_for_receipts},
};
use crate::{
    cluster::no_managed_fields,
    resources::{
        State, keys,
        receipt::{
            self, Digest, Effect, Receipt, Standing,
            eviction::{self, Eviction},
        },
    },
    safeguard::Safeguard,
};

/// An operation that no caller waits for, and that is tried until it is stored.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Chore {
    /// Removes an attempt from the holders of its receipt.
    Revoke(Digest),
    /// The same, by the attempt that wrote the receipt and has answered no one. If it is the only holder, the
    /// receipt goes even where the allocation cannot be undone, so that the key can have another server.
    Withdraw(Digest),
    /// Undoes an unkeyed allocation, whose receipt is only in memory. It holds only until the next write.
    TakeBack { stamp: SmolStr, generation: i64, standing: Standing, effect: Effect },
}

impl Chore {
    pub fn gives_up(&self, attempt: Digest) -> bool {
        matches!(self, Self::Revoke(given_up) | Self::Withdraw(given_up) if *given_up == attempt)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ChoreOutcome {
    /// There is nothing to give up here.
    Needless,
    /// The allocation stays, for its other holders.
    Released,
    Undone,
    /// No one holds the allocation, but it cannot be undone safely.
    Stranded,
    /// The same, and its receipt is erased.
    Abandoned,
}

impl ChoreOutcome {
    pub fn needs_a_write(self) -> bool {
        !matches!(self, Self::Needless | Self::Stranded)
    }
}

/// A server as its next write will leave it.
pub struct Draft {
    base: Arc<Server>,
    server: Server,
    now: Timestamp,
    /// The first request that this write allocates.
    first_claim: Option<ValidRequest>,
    claims: usize,
    entangled: bool,
}

impl Draft {
    pub fn new(base: Arc<Server>, now: Timestamp) -> Self {
        let mut server = Server::clone(&base);
        if let Some(ledger) = server.ledger_mut() {
            ledger.receipts.retain(|receipt| !receipt.is_expired(now));
        }
        Self { base, server, now, first_claim: None, claims: 0, entangled: false }
    }

    /// Chores go in before any task.
    pub fn do_chore(&mut self, chore: &Chore) -> ChoreOutcome {
        match chore {
            Chore::Revoke(attempt) => self.revoke(*attempt),
            Chore::Withdraw(attempt) => self.withdraw(*attempt),
            Chore::TakeBack { stamp, generation, standing, effect } => {
                let base = self.base.witness();
                if base.state != State::Allocated || base.deleting {
                    ChoreOutcome::Needless
                } else if base.last_allocated != stamp
                    || (base.generation != *generation && Safeguard::Seal.is_on())
                {
                    ChoreOutcome::Stranded
                } else {
                    self.undo(*standing, effect)
                }
            }
        }
    }

    fn revoke(&mut self, attempt: Digest) -> ChoreOutcome {
        let may_be_in_play = release::shows_signal(&self.server);
        let Some(ledger) = self.server.ledger_mut() else { return ChoreOutcome::Needless };
        let Some(at) = ledger.receipts.iter().position(|receipt| receipt.holders.contains(&attempt)) else {
            return ChoreOutcome::Needless;
        };
        let receipt = &mut ledger.receipts[at];
        match receipt.standing {
            Standing::Ended => ChoreOutcome::Needless,
            _ if receipt.holders.len() > 1 && Safeguard::LastHolder.is_on() => {
                receipt.holders.retain(|holder| *holder != attempt);
                ChoreOutcome::Released
            }
            Standing::Sealed => ChoreOutcome::Stranded,
            Standing::Alone if may_be_in_play => ChoreOutcome::Stranded,
            Standing::Alone | Standing::Reversible => {
                let Receipt { standing, effect, .. } = ledger.receipts.remove(at);
                self.undo(standing, &effect)
            }
        }
    }

    fn withdraw(&mut self, attempt: Digest) -> ChoreOutcome {
        let outcome = self.revoke(attempt);
        let Some(ledger) = self.server.ledger_mut() else { return outcome };
        let erased = ledger.receipts.extract_if(.., |receipt| receipt.holders == [attempt]).next();
        match erased.map(|receipt| receipt.standing) {
            None => outcome,
            Some(Standing::Ended) => ChoreOutcome::Released,
            Some(_) => ChoreOutcome::Abandoned,
        }
    }

    fn undo(&mut self, standing: Standing, effect: &Effect) -> ChoreOutcome {
        match standing {
            Standing::Alone if release::shows_signal(&self.server) => return ChoreOutcome::Stranded,
            // It may have begun to load the match, so it is replaced and not put back.
            Standing::Alone => self.server.state = State::Shutdown,
            Standing::Reversible => actions::reverse(effect, &mut self.server),
            Standing::Sealed | Standing::Ended => return ChoreOutcome::Stranded,
        }
        ChoreOutcome::Undone
    }

    /// Whether `task` may go out in this write, or must wait for the next.
    pub fn has_place_for(&self, task: &Task) -> bool {
        match (task, &self.first_claim) {
            (Task::Claim { request, .. }, Some(first)) => first.can_share_a_write(request),
            _ => true,
        }
    }

    /// Returns the task's effect, or None if it no longer fits.
    pub fn do_task(&mut self, task: &Task) -> Option<Effect> {
        let applied = task.fits(&self.server, self.now).then(|| task.apply(&mut self.server, self.now))?;
        if let Task::Claim { request, .. } = task {
            self.entangled |= applied.entangled && self.claims > 0;
            self.claims += 1;
            self.first_claim.get_or_insert_with(|| request.clone());
        }
        Some(applied.effect)
    }

    /// How the unkeyed claims of this write could be undone.
    pub fn standing(&self) -> Standing {
        if self.base.state == State::Ready && (self.claims == 1 || !Safeguard::SoleOccupant.is_on()) {
            Standing::Alone
        } else if self.entangled {
            Standing::Sealed
        } else {
            Standing::Reversible
        }
    }

    /// Makes room among the receipts. It comes after the last task.
    pub fn evict(&mut self) -> Vec<Eviction> {
        let limit = bytes_for_receipts(self.server.annotations.iter());
        self.server.ledger_mut().map(|ledger| eviction::trim(ledger, limit, self.now)).unwrap_or_default()
    }

    /// Returns the server as it will be, and the merge patch that makes it so.
    pub fn finish(self, stamp: impl FnOnce() -> SmolStr) -> (Server, Value) {
        let Self { base, mut server, .. } = self;
        if self.claims > 0 {
            server.annotations.insert(keys::LAST_ALLOCATED, &stamp());
        }
        let mut status = Map::new();
        status.extend((server.state != base.state).then(|| ("state".to_owned(), json!(server.state))));
        add_object(&mut status, "counters", changes(&base.counters, &server.counters));
        add_object(&mut status, "lists", changes(&base.lists, &server.lists));
        // GameServers have no status subresource, so a change of status raises the generation.
        server.generation = server.generation.saturating_add((!status.is_empty()).into());

        let changed =
            server.annotations.iter().filter(|(key, value)| base.annotations.get(key) != Some(value));
        let mut annotations: Map<_, _> = changed.map(|(key, value)| (key.to_owned(), value.into())).collect();
        if let Some(ledger) = server.ledger() {
            annotations.insert(receipt::ANNOTATION.to_owned(), json!(ledger.write(server.witness())));
        }
        let mut metadata = Map::new();
        if Safeguard::ConditionalWrite.is_on() {
            metadata.insert("resourceVersion".to_owned(), base.version.to_string().into());
        }
        if std::mem::take(&mut server.has_idle_managers) {
            metadata.insert("managedFields".to_owned(), no_managed_fields());
        }
        add_object(&mut metadata, "labels", changes(&base.labels, &server.labels));
        add_object(&mut metadata, "annotations", annotations);

        let mut patch = Map::new();
        add_object(&mut patch, "metadata", metadata);
        add_object(&mut patch, "status", status);
        (server, patch.into())
    }
}

/// The entries that differ. No operation removes one.
fn changes<V: PartialEq + serde::Serialize>(before: &Table<V>, after: &Table<V>) -> Map<String, Value> {
    let changed = after.iter().filter(|(key, value)| before.get(key) != Some(value));
    changed.map(|(key, value)| (key.to_owned(), json!(value))).collect()
}

fn add_object(parent: &mut Map<String, Value>, name: &str, object: Map<String, Value>) {
    if !object.is_empty() {
        parent.insert(name.to_owned(), object.into());
    }
}
