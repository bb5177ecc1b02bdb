//! Servers as they are listed and watched, in this cluster or as another has described them.

use std::collections::VecDeque;

use smol_str::SmolStr;
use usher_api::{Counter, List, State, matches::EndReason};
use usher_kube::ObjectKey;

use crate::{
    Allocation, Selector, ValidRequest,
    cache::{Server, Version},
    request::Selectable,
    stable_hash,
};

/// How many ends of matches are remembered, for the watchers that were cut off when they happened.
const MAX_ENDS: usize = 4096;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Listed {
    pub server: Allocation,
    pub state: State,
    pub version: Version,
    pub free_players: Option<i64>,
    /// Empty if it never was.
    pub allocated_at: String,
    pub annotations_withheld: bool,
}

impl Listed {
    pub(crate) fn of(server: &Server) -> Self {
        Self {
            server: Allocation::of(server),
            state: server.state,
            version: server.version,
            free_players: server.free_players,
            allocated_at: server.last_allocated().to_owned(),
            annotations_withheld: false,
        }
    }

    /// About how many bytes it takes.
    pub fn size(&self) -> usize {
        let Allocation { metadata, counters, lists, .. } = &self.server;
        let entries =
            metadata.labels.iter().chain(&metadata.annotations).flat_map(|(key, value)| [key, value]);
        let texts = entries.chain(counters.keys()).chain(lists.keys());
        512 + texts
            .chain(lists.values().flat_map(|list| &list.values))
            .map(|text| text.len() + 16)
            .sum::<usize>()
    }

    /// Those of its labels and list values. See [`Selection::terms`].
    pub fn terms(&self) -> impl Iterator<Item = u64> {
        let Allocation { metadata, lists, .. } = &self.server;
        let members =
            lists.iter().flat_map(|(name, list)| list.values.iter().map(move |value| (name, value)));
        metadata.labels.iter().chain(members).map(|(key, value)| stable_hash(&[key, value]))
    }
}

impl Selectable for Listed {
    fn label(&self, key: &str) -> Option<&str> {
        self.server.metadata.labels.get(key).map(String::as_str)
    }

    fn counter(&self, name: &str) -> Option<&Counter> {
        self.server.counters.get(name)
    }

    fn list(&self, name: &str) -> Option<&List> {
        self.server.lists.get(name)
    }

    fn free_players(&self) -> Option<i64> {
        self.free_players
    }
}

/// Which servers to list. Unlike an allocation, it also finds those that are being deleted, since they may be in play.
#[derive(Clone, Debug)]
pub struct Selection {
    /// Only its selectors count. A server must match one of them.
    pub request: ValidRequest,
    /// Whether their states are ignored.
    pub any_state: bool,
    /// A server to find whatever they say. Empty for none.
    pub name: SmolStr,
}

impl Selection {
    pub fn admits(&self, listed: &Listed) -> bool {
        self.finds(&listed.server.name, listed.state, listed)
    }

    pub(crate) fn finds(&self, name: &str, state: State, server: &impl Selectable) -> bool {
        let matches = |selector: &Selector| {
            (self.any_state || state == selector.game_server_state.into()) && selector.describes(server)
        };
        self.request.selectors.iter().any(matches) || (self.name == name && !name.is_empty())
    }

    /// For each selector, the hashes of labels and list values that a server must all have to match it.
    pub fn terms(&self) -> impl Iterator<Item = impl Iterator<Item = u64>> {
        self.request.selectors.iter().map(|selector| {
            let members = selector.lists.iter().map(|(name, list)| (name, &list.contains_value));
            let members = members.filter(|(_, value)| !value.is_empty());
            members.chain(&selector.match_labels).map(|(key, value)| stable_hash(&[key, value]))
        })
    }
}

/// One change to a server. It has no `before` if it is new, and no `after` if it is gone.
#[derive(Clone, Debug)]
pub struct ServerChange<S = Listed> {
    pub before: Option<S>,
    pub after: Option<S>,
    /// Set if this ended its match.
    pub end: Option<EndReason>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct End {
    pub server: ObjectKey,
    /// The server's last version in play.
    pub version: Version,
    pub reason: EndReason,
}

/// The latest ends of matches, oldest first.
#[derive(Clone, Debug, Default, derive_more::Deref)]
pub struct Ends(VecDeque<End>);

impl Ends {
    pub fn push(&mut self, end: End) {
        if self.0.len() == MAX_ENDS {
            self.0.pop_front();
        }
        self.0.push_back(end);
    }
}
