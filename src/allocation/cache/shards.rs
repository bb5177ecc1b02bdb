//! Sharding servers among replicas that have no link to each other, by rendezvous hashing.
//!
//! Under Packed they all want the same few servers. Each replica puts its number in the last three digits of
//! the nanoseconds of `agones.dev/last-allocated`, so the watch tells it who else is allocating. Hashing
//! then gives each replica a bid for every server, and its shard is the servers for which it bids highest.
//! It takes those with its greatest lead first. One that has run out takes those that it lost most narrowly,
//! which their owners come to last. This only saves conflicts. Safety rests on the conditional write.

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use smol_str::{SmolStr, ToSmolStr as _};

use super::index::Candidate;
use crate::{mix, stable_hash};

const NUMBERS: i32 = 1000;
/// Agones' stamps end in arbitrary digits, so a number counts only once it keeps coming back.
const STAMPS_TO_COUNT: u32 = 3;
const FORGOTTEN_AFTER: SignedDuration = SignedDuration::from_secs(1);
/// How far down the ranking a replica looks for its shard. Packing is imperfect by at most this many servers.
const WIDEST_WINDOW: usize = 64;
/// How many equally good candidates it looks at beyond that.
const LONGEST_TIE: usize = 256;
/// The window holds this many times what the replicas are writing, which swings widely from moment to moment.
const HEADROOM: usize = 3;
/// Over one peer. No other replica comes to such a server soon, so the search for a greater lead can stop.
const CLEAR_LEAD: i64 = 1 << 31;

pub struct Shards {
    own: i32,
    /// Under a millisecond, and added to the time. On a coarse clock, replicas would often read the same microsecond.
    offset: SignedDuration,
    last_stamp: Timestamp,
    /// By number: how often in a row it was seen, and when last.
    peers: BTreeMap<i32, (u32, Timestamp)>,
}

impl Shards {
    pub fn new(draw: u64) -> Self {
        let offset = SignedDuration::from_micros(number_from(mix(draw)).into());
        Self { own: number_from(draw), offset, last_stamp: Timestamp::UNIX_EPOCH, peers: BTreeMap::new() }
    }

    /// A value for `last-allocated` by which this replica can recognise one write of its own.
    pub fn stamp(&mut self, now: Timestamp) -> SmolStr {
        let now = now + self.offset;
        let numbered =
            now + SignedDuration::from_nanos((self.own - now.subsec_nanosecond() % NUMBERS).into());
        let after_last = self.last_stamp + SignedDuration::from_nanos(NUMBERS.into());
        // A clock that was set back is followed, but one that stands still must not repeat a stamp.
        let stood_still = numbered < after_last && after_last.duration_since(numbered) < FORGOTTEN_AFTER;
        self.last_stamp = if stood_still { after_last } else { numbered };
        self.last_stamp.to_smolstr()
    }

    /// Notes a new stamp that the watch has shown.
    pub fn observe(&mut self, stamp: &str, now: Timestamp) {
        self.peers.retain(|_, (_, seen)| now.duration_since(*seen).abs() < FORGOTTEN_AFTER);
        let Ok(stamp) = stamp.parse::<Timestamp>() else { return };
        let number = stamp.subsec_nanosecond() % NUMBERS;
        // Another replica has our number. A write is known by its stamp, so the two must not go on sharing it.
        if number == self.own && stamp > self.last_stamp {
            self.own = number_from(mix(stamp.subsec_nanosecond().unsigned_abs().into()));
        }
        if number != self.own && number != 0 {
            let (stamps, seen) = self.peers.entry(number).or_insert((0, now));
            (*stamps, *seen) = (stamps.saturating_add(1), now);
        }
    }

    /// Chooses among `candidates`, which come best first, each with its server's name.
    ///
    /// `writing` counts the servers like these that this replica is writing to, as a guess at how many each
    /// other replica has already taken. With none, only ties are decided by shard.
    pub fn choose<'a>(
        &self,
        candidates: impl Iterator<Item = (Candidate, &'a str)>,
        writing: impl FnOnce() -> usize,
        conflicts: u32,
        now: Timestamp,
    ) -> Option<Candidate> {
        let active = self.peers.iter().filter(|(_, (stamps, seen))| {
            *stamps >= STAMPS_TO_COUNT && now.duration_since(*seen).abs() < FORGOTTEN_AFTER
        });
        let peers: Vec<i32> = active.map(|(number, _)| *number).collect();
        let spread = 1_usize << conflicts.saturating_sub(1).min(6);
        if peers.is_empty() {
            return candidates.take(spread).last().map(|(candidate, _)| candidate);
        }
        let window = (writing() * (peers.len() + 1) * HEADROOM).clamp(1, WIDEST_WINDOW) * spread;
        // Among the equally good candidates that were looked at last.
        let mut best: Option<(i64, Candidate)> = None;
        for (position, (candidate, name)) in candidates.take(window + LONGEST_TIE).enumerate() {
            if let Some((lead, last)) = best.take_if(|(_, last)| last.tier != candidate.tier)
                && (lead > 0 || position >= window)
            {
                return Some(last);
            }
            let lead = self.lead(name, &peers);
            if lead * peers.len() as i64 >= CLEAR_LEAD {
                return Some(candidate);
            }
            best = best.filter(|(greatest, _)| *greatest >= lead).or(Some((lead, candidate)));
        }
        best.map(|(_, candidate)| candidate)
    }

    /// By how much this replica outbids all of `peers` for a server. Bids have 32 bits.
    fn lead(&self, server: &str, peers: &[i32]) -> i64 {
        let hash = stable_hash(&[server]);
        let bid = |number: &i32| (mix(hash ^ mix(number.unsigned_abs().into())) >> 32).cast_signed();
        bid(&self.own) - peers.iter().map(bid).max().unwrap_or(0)
    }
}

fn number_from(draw: u64) -> i32 {
    1 + i32::try_from(draw % u64::from((NUMBERS - 1).unsigned_abs())).unwrap_or(0)
}
