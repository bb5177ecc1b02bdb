//! What a request does to a server's counters and lists, and how that is reversed.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};
use usher_api::{Counter, List, State, append_missing, go_json, receipt::Effect};

use super::{Request, Selector};
use crate::cache::Server;

go_json! {
    /// A change to one counter: first the capacity, then the step. The step stops at zero and at the capacity.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
    pub struct CounterAction {
        /// The direction of the step. It is given together with `amount`.
        pub action: Option<Step> [omitempty],
        /// The size of the step.
        pub amount: Option<i64> [omitempty],
        /// A new capacity.
        pub capacity: Option<i64> [omitempty],
    }
}

/// The direction of a [`CounterAction`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::IntoStaticStr)]
pub enum Step {
    /// Upwards.
    Increment,
    /// Downwards.
    Decrement,
}

impl CounterAction {
    /// Raises the count by `amount`.
    pub fn increment(amount: i64) -> Self {
        Self { action: Some(Step::Increment), amount: Some(amount), capacity: None }
    }

    /// Lowers the count by `amount`.
    pub fn decrement(amount: i64) -> Self {
        Self { action: Some(Step::Decrement), ..Self::increment(amount) }
    }

    pub(crate) fn step(&self) -> i64 {
        let amount = self.amount.unwrap_or(0);
        if self.action == Some(Step::Decrement) { amount.saturating_neg() } else { amount }
    }

    /// Returns how far the step went, and whether all went exactly as asked.
    fn apply(&self, counter: &mut Counter) -> (i64, bool) {
        let original = counter.count;
        counter.set_capacity(self.capacity.unwrap_or(counter.capacity));
        let before = counter.count;
        counter.add(self.step());
        let moved = counter.count.saturating_sub(before);
        (moved, moved == self.step() && before == original)
    }
}

go_json! {
    /// A change to one list: first the capacity, then the deletions, then the additions that fit.
    #[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
    pub struct ListAction {
        /// Values to append. Those that it holds already, or that are also to be deleted, are skipped.
        pub add_values: Vec<String> [omitempty],
        /// A new capacity, of at most 1,000.
        pub capacity: Option<i64> [omitempty],
        /// Values to remove, if it holds them.
        pub delete_values: Vec<String> [omitempty],
    }
}

impl ListAction {
    pub(crate) fn additions(&self) -> i64 {
        i64::try_from(self.add_values.len()).unwrap_or(i64::MAX)
    }

    /// Returns the values added and deleted, and whether it only added, and added all that was asked.
    fn apply(&self, list: &mut List) -> (Vec<String>, Vec<String>, bool) {
        let original = list.count();
        if let Some(capacity) = self.capacity {
            list.set_capacity(capacity);
        }
        let uncut = list.count() == original;
        let unwanted: HashSet<&String> = self.delete_values.iter().collect();
        let deleted = list.values.extract_if(.., |value| unwanted.contains(value)).collect();
        let wanted = self.add_values.iter().filter(|value| !unwanted.contains(value));
        let added: Vec<_> = wanted.filter(|value| list.add(value)).cloned().collect();
        let exact = uncut && unwanted.is_empty() && added.len() == self.add_values.len();
        (added, deleted, exact)
    }
}

/// The result of a request's actions on one server.
#[derive(Debug, Default)]
pub struct Applied {
    pub effect: Effect,
    /// The request now relies on what earlier ones did: it was clamped, found its value there already, or
    /// removed something. Reversing an earlier effect could then take away what this caller was promised.
    pub entangled: bool,
}

/// Applies a request's actions. Those on a counter or list that the server lacks are skipped.
pub fn apply(request: &Request, server: &mut Server) -> Applied {
    let mut applied = Applied::default();
    for (name, action) in &request.counters {
        let Some(counter) = server.counters.get_mut(name) else { continue };
        let (moved, exact) = action.apply(counter);
        applied.entangled |= !exact;
        applied.effect.counted.extend((moved != 0).then(|| (name.into(), moved)));
    }
    for (name, action) in &request.lists {
        let Some(list) = server.lists.get_mut(name) else { continue };
        let (added, deleted, exact) = action.apply(list);
        applied.entangled |= !exact;
        applied.effect.added.extend((!added.is_empty()).then(|| (name.into(), added)));
        applied.effect.deleted.extend((!deleted.is_empty()).then(|| (name.into(), deleted)));
    }
    applied
}

/// Whether no step would be clamped, no value left out, and nothing cut by a lower capacity.
pub fn apply_in_full(request: &Request, server: &Server) -> bool {
    let counter_fits = |(name, action): (&String, &CounterAction)| {
        server.counters.get(name).is_some_and(|counter| action.apply(&mut counter.clone()).1)
    };
    let list_fits = |(name, action): (&String, &ListAction)| {
        server.lists.get(name).is_some_and(|before| {
            let mut after = before.clone();
            action.apply(&mut after);
            let mut wanted = before.values.iter().chain(&action.add_values);
            wanted.all(|value| after.contains(value) || action.delete_values.contains(value))
        })
    };
    request.counters.iter().all(counter_fits) && request.lists.iter().all(list_fits)
}

/// Whether a server in use has a counter, a list or players above capacity. A Ready one does not count, since a
/// template may start that way.
pub fn is_overfull(server: &Server) -> bool {
    server.state == State::Allocated
        && (server.free_players.is_some_and(i64::is_negative)
            || server.counters.iter().any(|(_, counter)| counter.is_overfull())
            || server.lists.iter().any(|(_, list)| list.is_overfull()))
}

/// An overfull server takes no one new: only a request for a value that it holds, such as a player who
/// reconnects, or one that has actions and adds no one, such as a player who leaves.
pub fn is_barred_by_overfill(request: &Request, server: &Server) -> bool {
    let names_a_member = |selector: &Selector| selector.names_a_member() && selector.matches(server);
    let concerns_a_member = || request.has_actions() || request.selectors.iter().any(names_a_member);
    is_overfull(server) && (adds_someone(request, server) || !concerns_a_member())
}

/// A selector can reach a terminating Pod by naming one of its players, who may not bring another.
pub fn is_barred_by_termination(request: &Request, server: &Server) -> bool {
    server.pod_terminating && adds_someone(request, server)
}

/// A request that adds values is judged by those, since the step beside them counts the same players.
fn adds_someone(request: &Request, server: &Server) -> bool {
    if request.lists.values().all(|action| action.add_values.is_empty()) {
        return request.counters.values().any(|action| action.step() > 0);
    }
    request.lists.iter().any(|(name, action)| {
        action.add_values.iter().any(|value| !server.lists.get(name).is_some_and(|list| list.contains(value)))
    })
}

/// What a request would do if nothing were clamped or skipped.
pub fn largest_effect(request: &Request) -> Effect {
    let lists = |values: fn(&ListAction) -> &Vec<String>| {
        let named = request.lists.iter().map(|(name, action)| (name.into(), values(action).clone()));
        named.filter(|(_, values)| !values.is_empty()).collect()
    };
    Effect {
        counted: request.counters.iter().map(|(name, action)| (name.into(), action.step())).collect(),
        added: lists(|action| &action.add_values),
        deleted: lists(|action| &action.delete_values),
    }
}

/// Capacities stay as they are: later allocations may have been admitted on the strength of them. What was
/// taken away comes back even if others have used its room since.
pub fn reverse(effect: &Effect, server: &mut Server) {
    for (name, moved) in &effect.counted {
        if let Some(counter) = server.counters.get_mut(name) {
            counter.force_add(moved.saturating_neg());
        }
    }
    for (name, values) in &effect.added {
        if let Some(list) = server.lists.get_mut(name) {
            list.values.retain(|value| !values.contains(value));
        }
    }
    for (name, values) in &effect.deleted {
        if let Some(list) = server.lists.get_mut(name) {
            append_missing(&mut list.values, values);
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;
    use crate::bench::read;

    #[test]
    fn an_undo_restores_what_it_took_even_to_a_server_that_has_filled_since() {
        let mut server = Server::clone(&read(json!({"metadata": {"resourceVersion": "1"}, "status": {
            "counters": {"heads": {"count": 1, "capacity": 1}}, "lists": {"seats": {"values": ["a"], "capacity": 1}},
        }})));
        let mut act = |step: &str, edit: &str, value: &str| {
            let request = json!({"counters": {"heads": {"action": step, "amount": 1}}, "lists": {"seats": {edit: [value]}}});
            apply(&from_value(request).unwrap(), &mut server).effect
        };
        let leaving = act("Decrement", "deleteValues", "a");
        act("Increment", "addValues", "b");
        reverse(&leaving, &mut server);
        assert_eq!(server.counters.get("heads").unwrap().count, 2);
        assert_eq!(server.lists.get("seats").unwrap().values, ["b", "a"]);
    }

    #[test]
    fn a_counter_takes_its_capacity_first_and_is_clamped() {
        let resized = |capacity, action| CounterAction { capacity: Some(capacity), ..action };
        for (action, count, moved, exact) in [
            (CounterAction::increment(3), 7, 3, true),
            (CounterAction::decrement(4), 0, -4, true),
            (CounterAction::decrement(5), 0, -4, false),
            (CounterAction::increment(i64::MAX), 10, 6, false),
            (resized(20, CounterAction::increment(12)), 16, 12, true),
            (resized(2, CounterAction::decrement(1)), 1, -1, false),
        ] {
            let mut counter = Counter { count: 4, capacity: 10 };
            assert_eq!((action.apply(&mut counter), counter.count), ((moved, exact), count), "{action:?}");
        }
    }

    #[test]
    fn a_list_deletes_before_it_adds_so_that_a_swap_fits() {
        let letters = |text: &str| text.chars().map(String::from).collect::<Vec<_>>();
        for (add, delete, capacity, after, exact) in [
            ("c", "", None, "abc", true),
            ("ac", "", None, "abc", false),
            ("cd", "", None, "abc", false),
            ("c", "a", Some(2), "bc", false),
            ("c", "c", None, "ab", false),
            ("", "", Some(1), "a", false),
        ] {
            let mut list = List { capacity: 3, values: letters("ab") };
            let action = ListAction { add_values: letters(add), capacity, delete_values: letters(delete) };
            assert_eq!((action.apply(&mut list).2, list.values), (exact, letters(after)), "{action:?}");
        }
    }
}
