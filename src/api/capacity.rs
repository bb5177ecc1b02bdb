//! Counters and lists, and the arithmetic that keeps them within their capacity.
//!
//! A game and an allocation can each take the last place before seeing the other. Both are kept, so a counter or
//! list may be *overfull*. It then has no room, and nothing here cuts it back.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use super::json::or_empty;

/// The highest capacity that a list can have.
pub const MAX_LIST_CAPACITY: i64 = 1000;

/// The capacity of a counter or list that names none.
pub(super) const fn default_capacity() -> i64 {
    1000
}

/// A number that a game server keeps, such as its rooms in use.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counter {
    /// The current value.
    #[serde(default, deserialize_with = "or_empty")]
    pub count: i64,
    /// The most that `count` may reach.
    #[serde(default = "default_capacity")]
    pub capacity: i64,
}

impl Counter {
    /// How much can still be added. Never negative.
    pub fn room(&self) -> i64 {
        self.capacity.saturating_sub(self.count).max(0)
    }

    /// Whether the count is above the capacity.
    pub fn is_overfull(&self) -> bool {
        self.count > self.capacity
    }

    /// Adds as much of `amount` as there is room for. It may be negative, and the count then stops at zero.
    pub fn add(&mut self, amount: i64) {
        self.force_add(amount.min(self.room()));
    }

    /// Adds an amount that was accepted earlier, with room or without.
    #[doc(hidden)]
    pub fn force_add(&mut self, amount: i64) {
        self.count = self.count.saturating_add(amount).max(0);
    }

    /// Sets the capacity, and lowers the count to fit it unless the counter is overfull already.
    pub fn set_capacity(&mut self, capacity: i64) {
        if !self.is_overfull() {
            self.count = self.count.min(capacity.max(0));
        }
        self.capacity = capacity.max(0);
    }
}

/// Distinct strings that a game server keeps, such as its players, in the order they were added.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct List {
    /// The most values that it may hold.
    #[serde(default = "default_capacity")]
    pub capacity: i64,
    /// The current values.
    #[serde(default, deserialize_with = "or_empty")]
    pub values: Vec<String>,
}

impl List {
    /// How many values it holds.
    pub fn count(&self) -> i64 {
        i64::try_from(self.values.len()).unwrap_or(i64::MAX)
    }

    /// How many values can still be added. Never negative.
    pub fn room(&self) -> i64 {
        self.capacity.saturating_sub(self.count()).max(0)
    }

    /// Whether it holds more values than its capacity.
    pub fn is_overfull(&self) -> bool {
        self.count() > self.capacity
    }

    /// Whether it holds `value`.
    pub fn contains(&self, value: &str) -> bool {
        self.values.iter().any(|held| held == value)
    }

    /// Appends `value`, unless it is there already or the list is full. Returns whether it did.
    pub fn add(&mut self, value: &str) -> bool {
        let fits = self.room() > 0 && !self.contains(value);
        if fits {
            self.values.push(value.to_owned());
        }
        fits
    }

    /// Removes `value`, and returns whether it was there.
    pub fn remove(&mut self, value: &str) -> bool {
        let before = self.values.len();
        self.values.retain(|held| held != value);
        self.values.len() < before
    }

    /// Sets the capacity, and drops the newest values to fit it unless the list is overfull already.
    pub fn set_capacity(&mut self, capacity: i64) {
        if !self.is_overfull() {
            self.values.truncate(usize::try_from(capacity.max(0)).unwrap_or(usize::MAX));
        }
        self.capacity = capacity.max(0);
    }
}

/// Appends each of `more` that `values` lacks, once.
pub fn append_missing(values: &mut Vec<String>, more: &[String]) {
    let mut held: HashSet<&String> = values.iter().collect();
    let missing: Vec<String> = more.iter().filter(|value| held.insert(value)).cloned().collect();
    values.extend(missing);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_counter_stays_between_zero_and_its_capacity() {
        let mut counter = Counter { count: 4, capacity: 10 };
        counter.add(i64::MAX);
        assert_eq!((counter.count, counter.room()), (10, 0));
        counter.set_capacity(3);
        assert_eq!(counter, Counter { count: 3, capacity: 3 });
        counter.add(i64::MIN);
        assert_eq!(counter.count, 0);
    }

    #[test]
    fn what_is_overfull_takes_no_more_and_is_never_cut() {
        let mut counter = Counter { count: 18, capacity: 16 };
        counter.add(1);
        counter.set_capacity(15);
        counter.add(-1);
        assert_eq!((counter.count, counter.room()), (17, 0));

        let mut list = List { capacity: 2, values: ["a", "b", "c"].map(String::from).into() };
        list.set_capacity(1);
        assert_eq!((list.add("d"), list.count(), list.room()), (false, 3, 0));
    }

    #[test]
    fn a_list_refuses_repeats_and_overflow() {
        let mut list = List { capacity: 2, values: Vec::new() };
        assert_eq!(["a", "a", "b", "c"].map(|value| list.add(value)), [true, false, true, false]);
        list.set_capacity(1);
        assert_eq!(list.values, ["a"]);
        assert_eq!(["b", "a"].map(|value| list.remove(value)), [false, true]);
    }
}
