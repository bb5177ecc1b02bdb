//! Whether an allocation may be given back, and what that does to its server.
//!
//! The stored object lags behind the game, so it cannot show that no player has come. usher's sidecar can, and is
//! asked. Beside any other sidecar, only a server that nothing has touched since its allocation is released.

use usher_api::{
    State,
    claim_window::{self, Signal},
    keys,
    matches::{END_REASON, EndReason},
    receipt::{Digest, Receipt, Standing},
};

use crate::{cache::Server, request::actions};

/// Why an allocation stays.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Obstacle {
    #[error("its Fleet names no player signal in the annotation {}", claim_window::SIGNAL)]
    NoSignal,
    #[error("a player may have reached it")]
    Claimed,
    #[error("it has changed since the allocation, which can no longer be undone safely")]
    Changed,
}

/// How far a stored server allows a release.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Finding {
    /// The attempt holds nothing here.
    NotHeld,
    Over,
    Refused(Obstacle),
    /// The sidecar has yet to answer the latest question.
    Unanswered,
    Allowed,
}

pub fn has_our_sidecar(server: &Server) -> bool {
    server.annotations.get(keys::SDK_WRITE).is_some()
}

/// What the object alone says, before the sidecar is asked.
pub fn by_object(server: &Server, attempt: Digest) -> Finding {
    let Some(receipt) = server.receipt_held_by(attempt) else { return Finding::NotHeld };
    match receipt.standing {
        Standing::Ended => Finding::Over,
        _ if signal(server).is_none() => Finding::Refused(Obstacle::NoSignal),
        Standing::Alone if has_our_sidecar(server) || !shows_signal(server) => Finding::Allowed,
        _ if !has_our_sidecar(server) => Finding::Refused(Obstacle::Claimed),
        Standing::Sealed if !receipt.is_sole_occupant => Finding::Refused(Obstacle::Changed),
        _ => Finding::Allowed,
    }
}

fn signal(server: &Server) -> Option<Signal> {
    server.annotations.get(claim_window::SIGNAL)?.parse().ok()
}

/// Whether it has the label by which its game signals a player. Unlike the other signals, that seals no receipt.
/// It may be left from an earlier match, since no SDK can remove a label.
pub fn shows_signal(server: &Server) -> bool {
    matches!(signal(server), Some(Signal::Label(key)) if server.labels.get(&format!("{}{key}", keys::SDK_PREFIX)).is_some())
}

/// The same, with the sidecar's answer to the latest question.
pub fn by_object_and_sidecar(server: &Server, attempt: Digest) -> Finding {
    match by_object(server, attempt) {
        Finding::Allowed if has_our_sidecar(server) => {
            let [question, answer] =
                [claim_window::QUESTION, claim_window::ANSWER].map(|key| server.annotations.get(key));
            match question
                .zip(answer)
                .and_then(|(question, answer)| claim_window::read_answer(question, answer))
            {
                None => Finding::Unanswered,
                Some(true) => Finding::Allowed,
                Some(false) => Finding::Refused(Obstacle::Claimed),
            }
        }
        finding => finding,
    }
}

/// Undoes an allocation that is [allowed](Finding::Allowed) to go. Its receipt stays, ended, so that a late retry
/// of the key takes no new server.
pub fn apply(server: &mut Server, attempt: Digest) {
    let receipts = server.ledger_mut().into_iter().flat_map(|ledger| &mut ledger.receipts);
    let Some(receipt) = receipts.into_iter().find(|receipt| receipt.holders.contains(&attempt)) else {
        return;
    };
    let Receipt { standing, is_sole_occupant, effect, .. } = receipt.clone();
    receipt.lower_to(Standing::Ended);
    if standing == Standing::Alone || is_sole_occupant {
        shut_down(server);
    } else {
        actions::reverse(&effect, server);
    }
}

pub fn shut_down(server: &mut Server) {
    server.state = State::Shutdown;
    server.annotations.insert(END_REASON, EndReason::Released.into());
}
