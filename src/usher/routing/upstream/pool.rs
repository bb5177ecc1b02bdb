//! An endpoint's open connections: which one takes the next call, and when to open another.
//!
//! A TCP balancer spreads connections and not calls, so under load there is one for each replica that can be found.

use std::{sync::Arc, time::Duration};

use tokio::time::Instant;
use usher_kube::Backoff;

use super::Connection;

const MAX_CONNECTIONS: usize = 8;
/// With this many forwards on every connection, a second to the same replica is kept. One task drives each, and
/// proxies allow 100 to 128 calls on one.
const SATURATED: usize = 64;
/// After dials that failed, or found no new replica.
const REDIAL: Backoff = Backoff::new(Duration::from_millis(50), Duration::from_secs(30));

/// What the pool's decisions know of a connection.
#[derive(Clone, Copy, Debug)]
pub struct Condition<'a> {
    /// None if it has not said, and is then taken to be unlike any other.
    pub replica: Option<&'a str>,
    pub is_usher: bool,
    /// A call has just failed on it, or its health check is overdue.
    pub is_suspect: bool,
    pub forwards: usize,
}

impl Condition<'_> {
    pub fn shares_replica_with(&self, other: &Self) -> bool {
        self.replica.is_some() && self.replica == other.replica
    }
}

pub struct Pool {
    connections: Vec<Arc<Connection>>,
    turn: usize,
    last_dial: Instant,
    fruitless_dials: u32,
}

impl Pool {
    pub fn new(now: Instant) -> Self {
        Self { connections: Vec::new(), turn: 0, last_dial: now, fruitless_dials: 0 }
    }

    pub fn connections(&self) -> &[Arc<Connection>] {
        &self.connections
    }

    /// Lets go of those that have closed or failed. Returns whether there were any.
    pub fn prune(&mut self) -> bool {
        let has_shrunk = self.connections.extract_if(.., |connection| !connection.is_usable()).count() > 0;
        if has_shrunk {
            self.fruitless_dials = 0;
        }
        has_shrunk
    }

    pub fn pick(&mut self, now: Instant) -> Option<Arc<Connection>> {
        if let [only] = &self.connections[..] {
            return Some(only.clone());
        }
        self.turn = self.turn.wrapping_add(1);
        best(&self.conditions(now), self.turn).map(|at| self.connections[at].clone())
    }

    pub fn may_grow(&self, now: Instant) -> bool {
        self.connections.len() < MAX_CONNECTIONS && self.may_dial(now)
    }

    /// Whether one has expired. It serves until its successor is open, so an endpoint that cannot be dialled loses
    /// nothing.
    pub fn needs_successor(&self, now: Instant) -> bool {
        let mut expiries = self.connections.iter().map(|connection| connection.expires());
        expiries.any(|expiry| expiry <= now && (self.last_dial < expiry || self.may_dial(now)))
    }

    fn may_dial(&self, now: Instant) -> bool {
        self.fruitless_dials
            .checked_sub(1)
            .is_none_or(|retries| now >= self.last_dial + REDIAL.delay(retries))
    }

    /// Takes what a dial gave, if anything. It succeeds those that have expired.
    pub fn dialled(&mut self, new: Option<&Arc<Connection>>, now: Instant) {
        let (before, mut is_kept) = (self.connections.len(), false);
        if let Some(new) = new {
            self.connections.extract_if(.., |old| old.expires() <= now).for_each(|old| old.retire());
            is_kept = is_worth_keeping(&new.condition(now), &self.conditions(now));
            self.connections.extend(is_kept.then(|| new.clone()));
        }
        // One that only takes another's place says nothing of how many replicas there are.
        if self.connections.len() != before {
            self.fruitless_dials = 0;
        } else if !is_kept {
            self.fruitless_dials = self.fruitless_dials.saturating_add(1);
        }
        self.last_dial = now;
    }

    fn conditions(&self, now: Instant) -> Vec<Condition<'_>> {
        self.connections.iter().map(|connection| connection.condition(now)).collect()
    }
}

/// The replica with the fewest forwards in flight, and of equals each in turn. usher comes before stock Agones, where
/// a lost answer cannot be taken back.
fn best(all: &[Condition<'_>], turn: usize) -> Option<usize> {
    (0..all.len()).cycle().skip(turn.checked_rem(all.len())?).take(all.len()).min_by_key(|&at| {
        let own = &all[at];
        let alike = all.iter().filter(|other| other.shares_replica_with(own));
        let at_replica = own.forwards.max(alike.map(|other| other.forwards).sum());
        (own.is_suspect, !own.is_usher, at_replica, own.forwards)
    })
}

fn is_worth_keeping(new: &Condition<'_>, pooled: &[Condition<'_>]) -> bool {
    let is_duplicate = pooled.iter().any(|old| old.shares_replica_with(new) && !old.is_suspect);
    pooled.len() < MAX_CONNECTIONS && (!is_duplicate || pooled.iter().all(|old| old.forwards >= SATURATED))
}

#[cfg(test)]
mod tests {
    use super::*;

    const fn to(replica: &str, forwards: usize) -> Condition<'_> {
        Condition { replica: Some(replica), is_usher: true, is_suspect: false, forwards }
    }

    const AGONES: Condition<'_> =
        Condition { replica: None, is_usher: false, is_suspect: false, forwards: 0 };
    const SUSPECT: Condition<'_> = Condition { is_suspect: true, ..to("a", 0) };

    #[test]
    fn a_call_goes_to_the_least_loaded_replica_that_is_well() {
        for (all, expected) in [
            (&[to("a", 0), to("b", 0), to("c", 0)][..], [0, 1, 2]),
            (&[to("a", 2), to("b", 1)], [1; 3]),
            (&[to("a", 2), to("a", 2), to("b", 3)], [2; 3]),
            (&[to("a", 2), to("a", 1)], [1; 3]),
            (&[AGONES, to("a", 9)], [1; 3]),
            (&[Condition { forwards: 1, ..AGONES }, AGONES], [1; 3]),
            (&[SUSPECT, to("b", 9)], [1; 3]),
            (&[SUSPECT], [0; 3]),
        ] {
            assert_eq!([0, 1, 2].map(|turn| best(all, turn)), expected.map(Some), "{all:?}");
        }
        assert_eq!(best(&[], 0), None);
    }

    #[test]
    fn a_second_connection_to_a_replica_is_kept_only_if_the_first_will_not_do() {
        for (new, pooled, expected) in [
            (to("a", 0), &[][..], true),
            (to("b", 0), &[to("a", 1)], true),
            (to("a", 0), &[to("a", 1)], false),
            (to("a", 0), &[SUSPECT], true),
            (to("a", 0), &[to("a", SATURATED)], true),
            (to("a", 0), &[to("a", SATURATED), to("b", 1)], false),
            (AGONES, &[AGONES], true),
            (AGONES, &[AGONES; MAX_CONNECTIONS], false),
        ] {
            assert_eq!(is_worth_keeping(&new, pooled), expected, "{new:?} {pooled:?}");
        }
    }
}
