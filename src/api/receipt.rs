//! Receipts: what keyed allocations leave in an annotation of their GameServer.
//!
//! This is stored data. A change to the format needs a new `VERSION`, and a reader for every older one.

mod digest;
pub mod eviction;
#[cfg(test)]
mod tests;

use std::{collections::BTreeMap, time::Duration};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

pub use self::digest::Digest;
use super::{State, json::is_empty};

/// The annotation that holds a server's [`Ledger`].
pub const ANNOTATION: &str = "usher.dev/receipts";
const VERSION: u32 = 1;
/// A receipt with more holders forgets the oldest, and so can never be undone.
const MAX_HOLDERS: usize = 4;
/// A stored receipt's names, punctuation and two digests.
const FIXED_SIZE: usize = 64;
const HOLDER_SIZE: usize = 19;
const STANDING_SIZE: usize = r#","s":"s""#.len();
const UNKEYED_SIZE: usize = r#","u":true"#.len();

/// What an allocation did to a server's counters and lists: what it changed, not what it asked for.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Effect {
    #[serde(rename = "c", skip_serializing_if = "is_empty")]
    pub counted: BTreeMap<SmolStr, i64>,
    #[serde(rename = "a", skip_serializing_if = "is_empty")]
    pub added: BTreeMap<SmolStr, Vec<String>>,
    #[serde(rename = "d", skip_serializing_if = "is_empty")]
    pub deleted: BTreeMap<SmolStr, Vec<String>>,
}

impl Effect {
    /// An upper bound on its stored size.
    fn size(&self) -> usize {
        let quoted = |text: &str| 3 + text.bytes().map(escaped_size).sum::<usize>();
        let counters = self.counted.iter().map(|(name, by)| 9 + quoted(name) + decimal_size(*by));
        let lists = self.added.iter().chain(&self.deleted);
        let lists =
            lists.map(|(name, values)| 10 + quoted(name) + values.iter().map(|v| quoted(v)).sum::<usize>());
        counters.chain(lists).sum::<usize>() + 6
    }
}

fn escaped_size(byte: u8) -> usize {
    if byte < b' ' || byte == b'"' || byte == b'\\' { 6 } else { 1 }
}

fn decimal_size(number: i64) -> usize {
    2 + number.unsigned_abs().checked_ilog10().unwrap_or(0) as usize
}

/// What may still be done with a receipt. It only ever moves down this list.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Standing {
    /// It took the server from Ready, and nothing has been allocated there since. Undoing shuts it down.
    #[serde(rename = "a")]
    Alone,
    /// Undoing reverses its effect.
    #[default]
    #[serde(rename = "r")]
    Reversible,
    /// Something may depend on it. It replays, but is never undone.
    #[serde(rename = "s")]
    Sealed,
    /// Its match is over. It neither replays nor is undone.
    #[serde(rename = "e")]
    Ended,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Receipt {
    #[serde(rename = "k")]
    pub key: Digest,
    #[serde(rename = "q")]
    pub request: Digest,
    /// When it was written, in Unix milliseconds.
    #[serde(rename = "t")]
    pub issued: i64,
    /// In seconds. It is stored so that a replica with a shorter setting evicts nothing early.
    #[serde(rename = "x")]
    pub lifetime: u32,
    /// The attempts that may have been answered with this server.
    #[serde(rename = "h")]
    pub holders: Vec<Digest>,
    #[serde(rename = "s", default, skip_serializing_if = "is_empty")]
    pub standing: Standing,
    #[serde(rename = "e", default, skip_serializing_if = "is_empty")]
    pub effect: Effect,
    /// A gateway made up its key, so no caller can send that again.
    #[serde(rename = "u", default, skip_serializing_if = "is_empty")]
    pub is_unkeyed: bool,
    /// It would stand [alone](Standing::Alone) had the game not acted. This is not stored, so the next write of
    /// the receipts forgets it.
    #[serde(skip)]
    pub is_sole_occupant: bool,
}

impl Receipt {
    pub fn is_expired(&self, now: Timestamp) -> bool {
        now.as_millisecond().saturating_sub(self.issued) >= i64::from(self.lifetime) * 1000
    }

    fn is_younger(&self, than: SignedDuration, now: Timestamp) -> bool {
        i128::from(now.as_millisecond().saturating_sub(self.issued)) < than.as_millis()
    }

    /// An upper bound on its stored size, now and once it is sealed.
    fn size(&self) -> usize {
        match self.standing {
            _ if is_empty(&self.effect) => self.sealed_size(),
            Standing::Reversible => self.sealed_size() - STANDING_SIZE + self.effect.size(),
            _ => self.sealed_size() + self.effect.size(),
        }
    }

    fn sealed_size(&self) -> usize {
        let numbers = decimal_size(self.issued) + decimal_size(self.lifetime.into());
        let marks = STANDING_SIZE + if self.is_unkeyed { UNKEYED_SIZE } else { 0 };
        FIXED_SIZE + numbers + self.holders.len().max(1) * HOLDER_SIZE + marks
    }

    pub fn lifetime_of(duration: Duration) -> u32 {
        u32::try_from(duration.as_secs()).unwrap_or(u32::MAX)
    }

    pub fn lower_to(&mut self, standing: Standing) {
        self.is_sole_occupant = false;
        self.standing = self.standing.max(standing);
        if self.standing >= Standing::Sealed {
            self.effect = Effect::default();
        }
    }
}

/// The parts of a GameServer that show whether anyone else has acted on it since usher's last write.
#[derive(Clone, Copy, Debug)]
pub struct Fingerprint<'a> {
    pub generation: i64,
    pub last_allocated: &'a str,
    pub state: State,
    pub deleting: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unreadable {
    #[error("its receipts are in format {0}, from a newer usher")]
    Newer(u32),
    #[error("its receipts are damaged: {0}")]
    Damaged(String),
}

#[derive(Serialize, Deserialize)]
struct Stored<Receipts> {
    v: u32,
    #[serde(rename = "g")]
    generation: i64,
    #[serde(rename = "a")]
    last_allocated: String,
    #[serde(rename = "r")]
    receipts: Receipts,
}

/// One server's receipts, oldest first.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Ledger {
    pub receipts: Vec<Receipt>,
}

impl Ledger {
    /// Reads the annotation, and lowers each receipt's standing by what has happened to the server since.
    pub fn read(annotation: &str, server: Fingerprint<'_>) -> Result<Self, Unreadable> {
        let stored = match serde_json::from_str::<Stored<Vec<Receipt>>>(annotation) {
            Ok(stored) if stored.v == VERSION => stored,
            other => {
                #[derive(Deserialize)]
                struct Versioned {
                    v: u32,
                }
                return Err(match (serde_json::from_str(annotation), other) {
                    (Ok(Versioned { v }), _) if v > VERSION => Unreadable::Newer(v),
                    // The parser's own message would quote the annotation, which must not be logged.
                    (_, Err(error)) => {
                        Unreadable::Damaged(format!("the fault is at column {}", error.column()))
                    }
                    (_, Ok(stored)) => Unreadable::Damaged(format!("there is no format {}", stored.v)),
                });
            }
        };
        let mut ledger = Self { receipts: stored.receipts };
        if server.state != State::Allocated
            || server.deleting
            || server.last_allocated != stored.last_allocated
        {
            ledger.lower_to(Standing::Ended);
        } else if server.generation != stored.generation {
            for receipt in &mut ledger.receipts {
                let was_alone = receipt.standing == Standing::Alone;
                receipt.lower_to(Standing::Sealed);
                receipt.is_sole_occupant = was_alone;
            }
        }
        Ok(ledger)
    }

    /// The annotation for a write that leaves the server as `server`. None if there is nothing to keep.
    pub fn write(&self, server: Fingerprint<'_>) -> Option<String> {
        let Fingerprint { generation, last_allocated, .. } = server;
        let last_allocated = last_allocated.to_owned();
        let stored = Stored { v: VERSION, generation, last_allocated, receipts: &self.receipts };
        serde_json::to_string(&stored).ok().filter(|_| !self.receipts.is_empty())
    }

    /// Records a replay. Without room for another holder, the receipt forgets its oldest, and is sealed.
    pub fn add_holder(&mut self, key: Digest, issued: i64, attempt: Digest) {
        let has_room = eviction::has_room_for_holder(self);
        let is_replayed = |receipt: &&mut Receipt| receipt.key == key && receipt.issued == issued;
        let Some(receipt) = self.receipts.iter_mut().find(is_replayed) else { return };
        if receipt.holders.contains(&attempt) {
            return;
        }
        if !receipt.holders.is_empty() && (receipt.holders.len() >= MAX_HOLDERS || !has_room) {
            receipt.holders.remove(0);
            receipt.lower_to(Standing::Sealed);
        }
        receipt.holders.push(attempt);
    }

    pub fn find(&self, key: Digest, now: Timestamp) -> Option<&Receipt> {
        self.receipts.iter().find(|receipt| receipt.key == key && !receipt.is_expired(now))
    }

    /// Lowers every receipt that stands higher than `standing`.
    pub fn lower_to(&mut self, standing: Standing) {
        self.receipts.iter_mut().for_each(|receipt| receipt.lower_to(standing));
    }
}
