//! A concurrency limiter, with a fair share for each caller.

use std::{
    collections::{HashMap, hash_map::Entry},
    hash::{DefaultHasher, Hash, Hasher},
    sync::Arc,
};

use parking_lot::Mutex;

/// Who is asking, for the sake of fairness only.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Caller(u64);

impl Caller {
    pub fn new(identity: impl Hash) -> Self {
        let mut hasher = DefaultHasher::new();
        identity.hash(&mut hasher);
        Self(hasher.finish())
    }
}

#[derive(Default)]
struct InFlight {
    total: usize,
    by_caller: HashMap<Caller, usize>,
}

pub struct Limiter {
    limit: usize,
    in_flight: Mutex<InFlight>,
}

impl Limiter {
    pub fn new(limit: usize) -> Arc<Self> {
        Arc::new(Self { limit, in_flight: Mutex::default() })
    }

    /// The last quarter of the permits is kept for callers that hold less than a sixteenth.
    pub fn acquire(self: &Arc<Self>, caller: Caller) -> Option<Permit> {
        let mut in_flight = self.in_flight.lock();
        let is_modest = in_flight.by_caller.get(&caller).is_none_or(|held| *held < self.limit / 16);
        if in_flight.total >= self.limit - if is_modest { 0 } else { self.limit / 4 } {
            return None;
        }
        in_flight.total += 1;
        *in_flight.by_caller.entry(caller).or_default() += 1;
        Some(Permit { limiter: self.clone(), caller })
    }

    pub fn in_flight(&self) -> usize {
        self.in_flight.lock().total
    }
}

/// Held by one request until it is dropped.
pub struct Permit {
    limiter: Arc<Limiter>,
    caller: Caller,
}

impl Permit {
    pub fn caller(&self) -> Caller {
        self.caller
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        let mut in_flight = self.limiter.in_flight.lock();
        in_flight.total -= 1;
        if let Entry::Occupied(mut held) = in_flight.by_caller.entry(self.caller) {
            *held.get_mut() -= 1;
            if *held.get() == 0 {
                held.remove();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_greedy_caller_leaves_room_for_others() {
        let limiter = Limiter::new(64);
        let take_all =
            |name: &str| std::iter::from_fn(|| limiter.acquire(Caller::new(name))).collect::<Vec<_>>();
        let held = ["greedy", "a", "b", "c", "d", "e"].map(take_all);
        assert_eq!(held.each_ref().map(Vec::len), [48, 4, 4, 4, 4, 0]);
        drop(held);
        assert_eq!(take_all("e").len(), 48);
    }
}
