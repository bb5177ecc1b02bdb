//! Which servers a request will take.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;
use usher_api::{
    Counter, List, State,
    demand::NewServer,
    go_json,
    json::{is_empty, or_empty},
    keys,
};

use crate::cache::Server;

go_json! {
    /// Conditions that a server must all meet. The default takes any Ready server.
    ///
    /// Bounds are inclusive, and a maximum of zero means no maximum.
    #[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
    #[non_exhaustive]
    pub struct Selector {
        /// Labels that the server must have, with these values.
        pub match_labels: BTreeMap<String, String> [omitempty],
        /// Further tests on its labels.
        pub match_expressions: Vec<Expression> [omitempty],
        /// The state that it must be in.
        pub game_server_state: WantedState [enum],
        /// Bounds on its free player slots. A server that does not track players passes.
        pub players: PlayerSelector [omitempty],
        /// Counters that it must have, by name.
        pub counters: BTreeMap<String, CounterSelector> [omitempty],
        /// Lists that it must have, by name.
        pub lists: BTreeMap<String, ListSelector> [omitempty],
    }
}

impl Selector {
    /// Any Ready server of a Fleet.
    pub fn fleet(name: impl Into<String>) -> Self {
        Self::default().with_label(keys::FLEET, name)
    }

    /// Also requires a label.
    #[must_use]
    pub fn with_label(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.match_labels.insert(key.into(), value.into());
        self
    }

    /// Also requires at least `room` to be left in a counter.
    #[must_use]
    pub fn with_room(mut self, counter: impl Into<String>, room: i64) -> Self {
        self.counters.entry(counter.into()).or_default().min_available = room;
        self
    }

    /// Takes a server that is already in use, instead of a Ready one.
    #[must_use]
    pub fn allocated(self) -> Self {
        Self { game_server_state: WantedState::Allocated, ..self }
    }

    #[doc(hidden)]
    pub fn tests_counts_or_lists(&self) -> bool {
        !(self.counters.is_empty() && self.lists.is_empty())
    }

    /// A match plays on while its Pod terminates, so a player who is in one of its lists can still reconnect.
    pub(crate) fn admits_deletion(&self, server: &Server) -> bool {
        !server.deleting && (!server.pod_terminating || self.names_a_member())
    }

    pub(super) fn names_a_member(&self) -> bool {
        self.lists.values().any(|list| !list.contains_value.is_empty())
    }

    /// Whether a server that has just become Ready could match. Its game may have set any `agones.dev/sdk-` label.
    #[doc(hidden)]
    pub fn could_match(&self, server: &NewServer) -> bool {
        let is_games = |key: &str| key.starts_with(keys::SDK_PREFIX);
        let has_room = |list: Option<&Counter>, wanted: &ListSelector| {
            list.is_some_and(|list| within(list.room(), wanted.min_available, wanted.max_available))
        };
        let PlayerSelector { min_available, max_available } = self.players;
        self.game_server_state == WantedState::Ready
            && self.match_labels.iter().all(|(key, value)| is_games(key) || server.label(key) == Some(value))
            && self
                .match_expressions
                .iter()
                .all(|test| is_games(&test.key) || test.admits(server.label(&test.key)))
            && server.free_players.is_none_or(|free| within(free, min_available, max_available))
            && self.counters.iter().all(|(name, wanted)| wanted.admits(server.counter(name)))
            && self.lists.iter().all(|(name, wanted)| has_room(server.list(name), wanted))
            && !self.names_a_member()
    }

    /// The first Fleet that it names by its label.
    #[doc(hidden)]
    pub fn named_fleet(&self) -> Option<&String> {
        let mut tests = self.match_expressions.iter();
        let listed = tests.find(|test| test.key == keys::FLEET && test.operator == Operator::In);
        self.match_labels.get(keys::FLEET).or_else(|| listed?.values.first())
    }

    pub(crate) fn matches(&self, server: &Server) -> bool {
        server.state == self.game_server_state.into()
            && self.admits_deletion(server)
            && self.describes(server)
    }

    /// Whatever its state.
    pub(crate) fn describes(&self, server: &impl Selectable) -> bool {
        labels_match(&self.match_labels, &self.match_expressions, |key| server.label(key))
            && self.players.admits(server)
            && self.counters.iter().all(|(name, wanted)| wanted.admits(server.counter(name)))
            && self.lists.iter().all(|(name, wanted)| wanted.admits(server.list(name)))
    }
}

/// What a [`Selector`] tests, besides the state.
pub trait Selectable {
    fn label(&self, key: &str) -> Option<&str>;
    fn counter(&self, name: &str) -> Option<&Counter>;
    fn list(&self, name: &str) -> Option<&List>;
    /// None if it does not track players.
    fn free_players(&self) -> Option<i64>;
}

impl Selectable for Server {
    fn label(&self, key: &str) -> Option<&str> {
        self.labels.get(key).map(SmolStr::as_str)
    }

    fn counter(&self, name: &str) -> Option<&Counter> {
        self.counters.get(name)
    }

    fn list(&self, name: &str) -> Option<&List> {
        self.lists.get(name)
    }

    fn free_players(&self) -> Option<i64> {
        self.free_players
    }
}

/// The states that a server can be allocated from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum WantedState {
    /// Not in use.
    #[default]
    Ready,
    /// In use, and so shared with earlier allocations.
    Allocated,
}

impl From<WantedState> for State {
    fn from(wanted: WantedState) -> Self {
        match wanted {
            WantedState::Ready => Self::Ready,
            WantedState::Allocated => Self::Allocated,
        }
    }
}

go_json! {
    /// A Kubernetes label selector. The default matches everything.
    #[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
    #[doc(hidden)]
    pub struct LabelSelector {
        pub match_labels: BTreeMap<String, String> [omitempty],
        pub match_expressions: Vec<Expression> [omitempty],
    }
}

#[doc(hidden)]
impl LabelSelector {
    pub fn matches(&self, labels: &BTreeMap<String, String>) -> bool {
        labels_match(&self.match_labels, &self.match_expressions, |key| labels.get(key).map(String::as_str))
    }
}

fn labels_match<'a>(
    equalities: &BTreeMap<String, String>,
    expressions: &[Expression],
    label: impl Fn(&str) -> Option<&'a str>,
) -> bool {
    equalities.iter().all(|(key, value)| label(key) == Some(value))
        && expressions.iter().all(|expression| expression.admits(label(&expression.key)))
}

/// A set-based test on one label.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Expression {
    /// The label's key.
    #[serde(default)]
    pub key: String,
    /// The test.
    pub operator: Operator,
    /// The operands of `In` and `NotIn`.
    #[serde(default, deserialize_with = "or_empty", skip_serializing_if = "is_empty")]
    pub values: Vec<String>,
}

impl Expression {
    #[doc(hidden)]
    pub fn admits(&self, label: Option<&str>) -> bool {
        let is_listed = || label.is_some_and(|label| self.values.iter().any(|value| value == label));
        match self.operator {
            Operator::In => is_listed(),
            Operator::NotIn => !is_listed(),
            Operator::Exists => label.is_some(),
            Operator::DoesNotExist => label.is_none(),
        }
    }
}

/// The test of an [`Expression`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Operator {
    /// The label has one of the values.
    In,
    /// The label is missing, or has none of the values.
    NotIn,
    /// The label is present.
    Exists,
    /// The label is missing.
    DoesNotExist,
}

go_json! {
    /// Bounds on a server's free player slots.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
    pub struct PlayerSelector {
        /// The fewest free slots.
        pub min_available: i64,
        /// The most free slots.
        pub max_available: i64,
    }
}

impl PlayerSelector {
    pub(crate) fn admits(self, server: &impl Selectable) -> bool {
        server.free_players().is_none_or(|free| within(free.max(0), self.min_available, self.max_available))
    }
}

go_json! {
    /// Bounds on one counter.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
    pub struct CounterSelector {
        /// The lowest count.
        pub min_count: i64,
        /// The highest count.
        pub max_count: i64,
        /// The least room, which is the capacity less the count.
        pub min_available: i64,
        /// The most room.
        pub max_available: i64,
    }
}

impl CounterSelector {
    pub(crate) fn admits(&self, counter: Option<&Counter>) -> bool {
        let Some(counter) = counter else { return false };
        within(counter.count, self.min_count, self.max_count)
            && within(counter.room(), self.min_available, self.max_available)
    }
}

go_json! {
    /// Conditions on one list.
    #[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
    pub struct ListSelector {
        /// A value that it must hold, unless this is empty.
        pub contains_value: String [omitempty],
        /// The least room, which is the capacity less the length.
        pub min_available: i64,
        /// The most room.
        pub max_available: i64,
    }
}

impl ListSelector {
    pub(crate) fn admits(&self, list: Option<&List>) -> bool {
        let Some(list) = list else { return false };
        within(list.room(), self.min_available, self.max_available)
            && (self.contains_value.is_empty() || list.contains(&self.contains_value))
    }
}

fn within(value: i64, min: i64, max: i64) -> bool {
    value >= min && (max == 0 || value <= max)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::bench::read;

    #[test]
    fn a_new_server_could_match_by_its_template_and_by_whatever_its_game_sets() {
        let room = vec![("rooms".into(), Counter { count: 0, capacity: 4 })];
        let labels = vec![("mode".into(), "duel".into())];
        let server = NewServer { labels, counters: room.clone(), lists: room, free_players: Some(8) };
        for (selector, expected) in [
            (json!({}), true),
            (json!({"matchLabels": {"mode": "duel", "agones.dev/sdk-map": "dust"}}), true),
            (json!({"matchExpressions": [{"key": "agones.dev/sdk-map", "operator": "Exists"}]}), true),
            (
                json!({"counters": {"rooms": {"minAvailable": 4}}, "lists": {"rooms": {"minAvailable": 4}}}),
                true,
            ),
            (json!({"gameServerState": "Allocated"}), false),
            (json!({"matchLabels": {"mode": "raid"}}), false),
            (json!({"matchExpressions": [{"key": "mode", "operator": "DoesNotExist"}]}), false),
            (json!({"counters": {"rooms": {"minAvailable": 5}}}), false),
            (json!({"counters": {"rooms": {"minCount": 1}}}), false),
            (json!({"lists": {"seats": {}}}), false),
            (json!({"lists": {"rooms": {"containsValue": "ann"}}}), false),
            (json!({"players": {"minAvailable": 9}}), false),
        ] {
            assert_eq!(
                Selector::deserialize(&selector).unwrap().could_match(&server),
                expected,
                "{selector}"
            );
        }
    }

    #[test]
    fn a_server_whose_pod_is_terminating_matches_only_for_a_value_that_it_holds() {
        let server = |annotations| {
            let status =
                json!({"state": "Allocated", "lists": {"players": {"capacity": 8, "values": ["ann"]}}});
            read(json!({"metadata": {"resourceVersion": "1", "annotations": annotations}, "status": status}))
        };
        let (running, terminating) = (server(json!({})), server(json!({keys::POD_TERMINATING: "true"})));
        assert!(!running.ranks_like(&terminating));
        for (lists, expected) in [
            (json!({}), [true, false]),
            (json!({"players": {"minAvailable": 1}}), [true, false]),
            (json!({"players": {"containsValue": "ann"}}), [true, true]),
            (json!({"players": {"containsValue": "bob"}}), [false, false]),
        ] {
            let selector = Selector::deserialize(json!({"lists": lists})).unwrap().allocated();
            assert_eq!([&running, &terminating].map(|server| selector.matches(server)), expected, "{lists}");
        }
    }
}
