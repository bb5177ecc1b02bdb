//! What a caller asks of one server: whether it can still be done, and what it does to the server.

use std::sync::Arc;

use jiff::Timestamp;
use usher_api::{
    State,
    receipt::{Digest, Effect, Ledger, Receipt, Standing, Unreadable, eviction},
    syntax::MAX_ANNOTATIONS_SIZE,
};

use super::release::{self, Finding};
use crate::{ValidRequest, cache::Server, request::actions};

/// Receipts leave this much of the annotations' size limit to the game and to unkeyed requests.
const HEADROOM: usize = 8 * 1024;

/// What a keyed request's receipt is made from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NewReceipt {
    pub key: Digest,
    pub request: Digest,
    pub attempt: Digest,
    pub lifetime: u32,
    pub is_unkeyed: bool,
}

impl NewReceipt {
    pub fn has_room_on(&self, server: &Server, request: &ValidRequest, now: Timestamp) -> bool {
        // A newer usher's receipts are left whole for as long as they could matter.
        let is_newer = server.receipts.as_ref().is_err_and(|why| matches!(**why, Unreadable::Newer(_)));
        if is_newer && server.state != State::Ready {
            return false;
        }
        let no_receipts = Ledger::default();
        let ledger = server.ledger().map_or(&no_receipts, Arc::as_ref);
        let patch = request.metadata.annotations.iter().map(|(key, value)| (key.as_str(), value.as_str()));
        let kept =
            server.annotations.iter().filter(|(key, _)| !request.metadata.annotations.contains_key(*key));
        let largest = self.receipt(Standing::Alone, actions::largest_effect(request), now);
        eviction::has_room(ledger, &largest, bytes_for_receipts(kept.chain(patch)), now)
    }

    fn receipt(&self, standing: Standing, effect: Effect, now: Timestamp) -> Receipt {
        Receipt {
            key: self.key,
            request: self.request,
            issued: now.as_millisecond(),
            lifetime: self.lifetime,
            holders: vec![self.attempt],
            standing,
            effect,
            is_unkeyed: self.is_unkeyed,
            is_sole_occupant: false,
        }
    }
}

/// An operation that a caller waits for.
#[derive(Clone, Debug)]
pub enum Op {
    /// Allocates the server, if it still matches the selector at this position in the request.
    Claim { request: ValidRequest, selector: usize, receipt: Option<NewReceipt> },
    /// Adds an attempt to the holders of the receipt that was issued at this time.
    Replay { receipt: NewReceipt, issued: i64 },
    /// Gives back what this attempt holds, if no player has come.
    Release { attempt: Digest },
}

impl Op {
    /// The attempt that it would add to a receipt.
    pub fn attempt(&self) -> Option<Digest> {
        match self {
            Self::Claim { receipt, .. } => receipt.map(|receipt| receipt.attempt),
            Self::Replay { receipt, .. } => Some(receipt.attempt),
            Self::Release { .. } => None,
        }
    }

    /// Whether it can still be done on `server`.
    pub fn fits(&self, server: &Server, now: Timestamp) -> bool {
        let stored = |new: &NewReceipt| server.ledger()?.find(new.key, now);
        match self {
            Self::Claim { request, selector, receipt: new } => {
                request.selectors.get(*selector).is_some_and(|selector| selector.matches(server))
                    && request.actions_fit(server)
                    && new
                        .as_ref()
                        .is_none_or(|new| stored(new).is_none() && new.has_room_on(server, request, now))
            }
            Self::Replay { receipt: new, issued } => stored(new)
                .is_some_and(|receipt| receipt.issued == *issued && receipt.standing < Standing::Ended),
            Self::Release { attempt } => release::by_object_and_sidecar(server, *attempt) == Finding::Allowed,
        }
    }

    /// Applies an operation that [fits](Self::fits).
    pub fn apply(&self, server: &mut Server, now: Timestamp) -> actions::Applied {
        match self {
            Self::Claim { request, receipt: new, .. } => return claim(server, request, new.as_ref(), now),
            Self::Replay { receipt: new, issued } => {
                if let Some(ledger) = server.ledger_mut() {
                    ledger.add_holder(new.key, *issued, new.attempt);
                }
            }
            Self::Release { attempt } => release::apply(server, *attempt),
        }
        actions::Applied::default()
    }
}

/// What a server's receipts may take beside its other annotations.
pub fn bytes_for_receipts<'a>(annotations: impl Iterator<Item = (&'a str, &'a str)>) -> usize {
    let taken: usize = annotations.map(|(key, value)| key.len() + value.len()).sum();
    eviction::MAX_BYTES.min(MAX_ANNOTATIONS_SIZE.saturating_sub(taken + HEADROOM))
}

fn claim(
    server: &mut Server,
    request: &ValidRequest,
    new: Option<&NewReceipt>,
    now: Timestamp,
) -> actions::Applied {
    let was_ready = server.state == State::Ready;
    server.state = State::Allocated;
    for (key, value) in &request.metadata.labels {
        Arc::make_mut(&mut server.labels).insert(key, value.into());
    }
    server.annotations.extend(&request.metadata.annotations);
    let applied = actions::apply(request, server);

    if new.is_some() && server.ledger().is_none() {
        server.receipts = Ok(Some(Arc::default()));
    }
    if let Some(ledger) = server.ledger_mut() {
        ledger.lower_to(match (was_ready, applied.entangled) {
            (true, _) => Standing::Ended,
            (false, true) => Standing::Sealed,
            (false, false) => Standing::Reversible,
        });
        let standing = if was_ready { Standing::Alone } else { Standing::Reversible };
        ledger.receipts.extend(new.map(|new| new.receipt(standing, applied.effect.clone(), now)));
    }
    applied
}
