//! Counters and lists, and the arithmetic that keeps them within their capacity.

use serde::{Deserialize, Serialize};

use super::json::or_empty;

/// The most values that a list can hold.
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

    /// Adds `amount`, which may be negative, stopping at zero and at the capacity.
    pub fn add(&mut self, amount: i64) {
        self.count = self.count.saturating_add(amount).min(self.capacity).max(0);
    }

    /// Sets the capacity, and lowers the count to fit it.
    pub fn set_capacity(&mut self, capacity: i64) {
        self.capacity = capacity.max(0);
        self.count = self.count.min(self.capacity);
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

    /// Sets the capacity, and drops the newest values to fit it.
    pub fn set_capacity(&mut self, capacity: i64) {
        self.capacity = capacity.max(0);
        self.values.truncate(usize::try_from(self.capacity).unwrap_or(usize::MAX));
    }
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
    fn a_list_refuses_repeats_and_overflow() {
        let mut list = List { capacity: 2, values: Vec::new() };
        assert_eq!(["a", "a", "b", "c"].map(|value| list.add(value)), [true, false, true, false]);
        list.set_capacity(1);
        assert_eq!(list.values, ["a"]);
        assert_eq!(["b", "a"].map(|value| list.remove(value)), [false, true]);
    }
}
