//! The servers that one selector matches on nodes of one health, kept in the order of one ranking.

use std::{
    cmp::Reverse,
    collections::{BTreeSet, HashMap, hash_map::Entry},
};

use indexmap::IndexSet;
use smol_str::SmolStr;
use usher_api::node::NodeHealth;

use super::{
    Id, Search,
    nodes::{Load, NodeId, Placement},
    ranking::{Candidate, Keys, Rank, Ranking},
};
use crate::{Selector, cache::Server};

/// A node's place: by its load, then by its best server.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    load: Reverse<Load>,
    best: Keys,
    node: NodeId,
}

#[derive(Default)]
struct Group {
    load: Load,
    ranks: BTreeSet<Rank>,
}

impl Group {
    fn place(&self, node: NodeId) -> Option<Place> {
        Some(Place { load: Reverse(self.load), best: self.ranks.first()?.keys.clone(), node })
    }
}

/// Servers grouped by node, so that a change in a node's load moves one entry and not all of its servers.
#[derive(Default)]
struct Groups {
    by_node: HashMap<NodeId, Group>,
    order: BTreeSet<Place>,
}

enum Edit {
    Insert(Rank),
    Remove(Rank),
    LoadOnly,
}

impl Groups {
    fn edit(&mut self, node: NodeId, load: Load, edit: Edit) {
        let mut group = match (self.by_node.entry(node), &edit) {
            (Entry::Occupied(group), Edit::LoadOnly) if group.get().load == load => return,
            (Entry::Occupied(group), _) => group,
            (Entry::Vacant(vacant), Edit::Insert(_)) => vacant.insert_entry(Group::default()),
            (Entry::Vacant(_), _) => return,
        };
        if let Some(place) = group.get().place(node) {
            self.order.remove(&place);
        }
        let Group { load: held, ranks } = group.get_mut();
        *held = load;
        match edit {
            Edit::Insert(rank) => drop(ranks.insert(rank)),
            Edit::Remove(rank) => drop(ranks.remove(&rank)),
            Edit::LoadOnly => {}
        }
        match group.get().place(node) {
            Some(place) => drop(self.order.insert(place)),
            None => drop(group.remove()),
        }
    }
}

pub struct View {
    namespace: SmolStr,
    selector: Selector,
    health: NodeHealth,
    ranking: Ranking<'static>,
    /// The members, unless the ranking is random.
    ranked: Groups,
    /// The members, if the ranking is random.
    unranked: IndexSet<Id>,
}

impl View {
    pub fn new(Search { health, namespace, selector, ranking }: Search<'_>) -> Self {
        Self {
            namespace: namespace.into(),
            selector: selector.clone(),
            health,
            ranking: ranking.to_static(),
            ranked: Groups::default(),
            unranked: IndexSet::new(),
        }
    }

    /// The one that it answers.
    pub fn search(&self) -> Search<'_> {
        Search {
            health: self.health,
            namespace: &self.namespace,
            selector: &self.selector,
            ranking: &self.ranking,
        }
    }

    /// Adds `server` if it matches. Either way, its node is now as `at` says.
    pub fn insert(&mut self, id: Id, server: &Server, at: Placement) {
        if !self.ranking.is_random() {
            self.edit(id, server, at, Edit::Insert);
        } else if self.search().finds(server, at) {
            self.unranked.insert(id);
        }
    }

    /// Removes `server`, which must be as it was when it was added, on a node of the same health.
    pub fn remove(&mut self, id: Id, server: &Server, at: Placement) {
        if self.ranking.is_random() {
            self.unranked.swap_remove(&id);
        } else {
            self.edit(id, server, at, Edit::Remove);
        }
    }

    pub fn iter(&self, draw: usize) -> impl Iterator<Item = Candidate> {
        let groups =
            self.ranked.order.iter().filter_map(|place| self.ranked.by_node.get_key_value(&place.node));
        let ranked = groups.flat_map(|(&node, group)| {
            group.ranks.iter().map(move |rank| Candidate::new(rank.id, node, &rank.keys))
        });
        let (before, after) =
            self.unranked.as_slice().split_at(draw.checked_rem(self.unranked.len()).unwrap_or(0));
        ranked.chain(after.iter().chain(before).map(|&id| Candidate::new(id, 0, &[])))
    }

    fn edit(&mut self, id: Id, server: &Server, at: Placement, edit: fn(Rank) -> Edit) {
        let edit = if self.search().finds(server, at) {
            edit(self.ranking.rank(id, server))
        } else {
            Edit::LoadOnly
        };
        let (node, load) = self.ranking.group(at);
        self.ranked.edit(node, load, edit);
    }
}
