//! The next write to one server: the operations that go into it, and the patch that they add up to.

use std::sync::Arc;

use jiff::Timestamp;
use serde_json::{Map, Value, json};
use smol_str::SmolStr;
use usher_api::{
    State, keys,
    receipt::{
        self, Digest, Effect, Receipt, Standing,
        eviction::{self, Eviction},
    },
};
use usher_kube::no_managed_fields;

use super::{Op, op::bytes_for_receipts, release};
use crate::{
    ValidRequest,
    cache::{Server, Table},
    request::actions,
};

/// An operation that no caller waits for, and that is tried until it is stored.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Rollback {
    /// Removes an attempt from the holders of its receipt.
    Revoke(Digest),
    /// The same, by the attempt that wrote the receipt and has answered no one. If it is the only holder, the
    /// receipt goes even where the allocation cannot be undone, so that the key can have another server.
    Withdraw(Digest),
    /// Undoes an unkeyed allocation, whose receipt is only in memory. It holds only until the next write.
    TakeBack { stamp: SmolStr, generation: i64, standing: Standing, effect: Effect },
}

impl Rollback {
    pub fn gives_up(&self, attempt: Digest) -> bool {
        matches!(self, Self::Revoke(given_up) | Self::Withdraw(given_up) if *given_up == attempt)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RollbackOutcome {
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

impl RollbackOutcome {
    pub fn needs_a_write(self) -> bool {
        !matches!(self, Self::Needless | Self::Stranded)
    }
}

/// A server as its next write will leave it.
pub struct Patch {
    base: Arc<Server>,
    server: Server,
    now: Timestamp,
    /// The first request that this write allocates.
    first_claim: Option<ValidRequest>,
    claims: usize,
    entangled: bool,
}

impl Patch {
    pub fn new(base: Arc<Server>, now: Timestamp) -> Self {
        let mut server = Server::clone(&base);
        if let Some(ledger) = server.ledger_mut() {
            ledger.receipts.retain(|receipt| !receipt.is_expired(now));
        }
        Self { base, server, now, first_claim: None, claims: 0, entangled: false }
    }

    /// Rollbacks go in before any other operation.
    pub fn roll_back(&mut self, rollback: &Rollback) -> RollbackOutcome {
        match rollback {
            Rollback::Revoke(attempt) => self.revoke(*attempt),
            Rollback::Withdraw(attempt) => self.withdraw(*attempt),
            Rollback::TakeBack { stamp, generation, standing, effect } => {
                let base = self.base.fingerprint();
                if base.state != State::Allocated || base.deleting {
                    RollbackOutcome::Needless
                } else if base.last_allocated != stamp || base.generation != *generation {
                    RollbackOutcome::Stranded
                } else {
                    self.undo(*standing, effect)
                }
            }
        }
    }

    fn revoke(&mut self, attempt: Digest) -> RollbackOutcome {
        let may_be_in_play = release::shows_signal(&self.server);
        let Some(ledger) = self.server.ledger_mut() else { return RollbackOutcome::Needless };
        let Some(at) = ledger.receipts.iter().position(|receipt| receipt.holders.contains(&attempt)) else {
            return RollbackOutcome::Needless;
        };
        let receipt = &mut ledger.receipts[at];
        match receipt.standing {
            Standing::Ended => RollbackOutcome::Needless,
            _ if receipt.holders.len() > 1 => {
                receipt.holders.retain(|holder| *holder != attempt);
                RollbackOutcome::Released
            }
            Standing::Sealed => RollbackOutcome::Stranded,
            Standing::Alone if may_be_in_play => RollbackOutcome::Stranded,
            Standing::Alone | Standing::Reversible => {
                let Receipt { standing, effect, .. } = ledger.receipts.remove(at);
                self.undo(standing, &effect)
            }
        }
    }

    fn withdraw(&mut self, attempt: Digest) -> RollbackOutcome {
        let outcome = self.revoke(attempt);
        let Some(ledger) = self.server.ledger_mut() else { return outcome };
        let erased = ledger.receipts.extract_if(.., |receipt| receipt.holders == [attempt]).next();
        match erased.map(|receipt| receipt.standing) {
            None => outcome,
            Some(Standing::Ended) => RollbackOutcome::Released,
            Some(_) => RollbackOutcome::Abandoned,
        }
    }

    fn undo(&mut self, standing: Standing, effect: &Effect) -> RollbackOutcome {
        match standing {
            Standing::Alone if release::shows_signal(&self.server) => return RollbackOutcome::Stranded,
            // It may have begun to load the match, so it is replaced and not put back.
            Standing::Alone => release::shut_down(&mut self.server),
            Standing::Reversible => actions::reverse(effect, &mut self.server),
            Standing::Sealed | Standing::Ended => return RollbackOutcome::Stranded,
        }
        RollbackOutcome::Undone
    }

    /// Whether `op` may go out in this write, or must wait for the next.
    pub fn has_place_for(&self, op: &Op) -> bool {
        match (op, &self.first_claim) {
            (Op::Claim { request, .. }, Some(first)) => first.can_share_a_write(request),
            _ => true,
        }
    }

    /// Returns the operation's effect, or None if it no longer fits.
    pub fn apply(&mut self, op: &Op) -> Option<Effect> {
        let applied = op.fits(&self.server, self.now).then(|| op.apply(&mut self.server, self.now))?;
        if let Op::Claim { request, .. } = op {
            self.entangled |= applied.entangled && self.claims > 0;
            self.claims += 1;
            self.first_claim.get_or_insert_with(|| request.clone());
        }
        Some(applied.effect)
    }

    /// Whether it allocates, and so needs a stamp.
    pub fn claims(&self) -> bool {
        self.claims > 0
    }

    /// How the unkeyed claims of this write could be undone.
    pub fn standing(&self) -> Standing {
        if self.base.state == State::Ready && self.claims == 1 {
            Standing::Alone
        } else if self.entangled {
            Standing::Sealed
        } else {
            Standing::Reversible
        }
    }

    /// Makes room among the receipts. It comes after the last operation.
    pub fn evict(&mut self) -> Vec<Eviction> {
        let limit = bytes_for_receipts(self.server.annotations.iter());
        self.server.ledger_mut().map(|ledger| eviction::trim(ledger, limit, self.now)).unwrap_or_default()
    }

    /// Returns the server as it will be, and the merge patch that makes it so.
    pub fn finish(self, stamp: Option<&str>) -> (Server, Value) {
        let Self { base, mut server, .. } = self;
        if let Some(stamp) = stamp {
            server.annotations.insert(keys::LAST_ALLOCATED, stamp);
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
            annotations.insert(receipt::ANNOTATION.to_owned(), json!(ledger.write(server.fingerprint())));
        }
        let mut metadata = Map::new();
        metadata.insert("resourceVersion".to_owned(), base.version.to_string().into());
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
