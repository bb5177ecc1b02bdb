//! The servers that one selector matches on nodes of one health, kept in the order of one ranking.

use std::{
    cmp::Reverse,
    collections::{BTreeSet, HashMap, hash_map::Entry},
};

use indexmap::IndexSet;
use smallvec::SmallVec;
use smol_str::SmolStr;
use usher_api::{Counter, List, Order, Priority, PriorityKind, Scheduling, node::NodeHealth};

use super::Id;
use crate::{Selector, cache::Server, mix, stable_hash};

/// A hash of the node's name. It also breaks ties between nodes, alike on every replica, so that they all
/// fill the same one.
pub type NodeId = u64;

pub fn node_id(server: &Server) -> NodeId {
    stable_hash(&[&server.identity.host.node])
}

/// A server's node, as it is now.
#[derive(Clone, Copy)]
pub struct Placement {
    pub node: NodeId,
    pub load: Load,
    /// None if the node has been deleted.
    pub health: Option<NodeHealth>,
}

/// A node's servers, across all namespaces.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Load {
    pub allocated: i32,
    pub ready: i32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ranking<'a> {
    pub scheduling: Scheduling,
    pub priorities: &'a [Priority],
    /// Whether Packed prefers fewer free player slots.
    pub by_players: bool,
    /// Orders servers that are otherwise equal.
    pub salt: u64,
}

impl Ranking<'_> {
    fn rank(self, id: Id, server: &Server) -> Rank {
        // What a server lacks sorts last, in either direction.
        let key = |room: Option<i64>, order| match (room.map(|room| room.max(0)), order) {
            (None, _) => u64::MAX,
            (Some(room), Order::Ascending) => room.unsigned_abs(),
            (Some(room), Order::Descending) => (i64::MAX - room).unsigned_abs(),
        };
        let by_players = self.by_players && self.scheduling == Scheduling::Packed;
        let players = by_players.then(|| key(server.free_players, Order::Ascending));
        let priorities = self.priorities.iter().map(|priority| match priority.kind {
            PriorityKind::Counter => {
                key(server.counters.get(&priority.key).map(Counter::room), priority.order)
            }
            PriorityKind::List => key(server.lists.get(&priority.key).map(List::room), priority.order),
        });
        let tie = mix(stable_hash(&[&server.key().name]) ^ self.salt);
        Rank { keys: players.into_iter().chain(priorities).collect(), tie, id }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Candidate<'a> {
    pub id: Id,
    /// Equal for candidates that are equally good and on one node.
    pub tier: (NodeId, &'a [u64]),
}

/// What a ranking compares, in order. Most compare only one thing.
type Keys = SmallVec<[u64; 1]>;

/// A server's place within its node.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    keys: Keys,
    tie: u64,
    id: Id,
}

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

/// What a view holds, and in what order.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct ViewKey<'a> {
    pub health: NodeHealth,
    pub namespace: &'a str,
    pub selector: &'a Selector,
    pub ranking: Ranking<'a>,
}

pub struct View {
    namespace: SmolStr,
    selector: Selector,
    health: NodeHealth,
    scheduling: Scheduling,
    priorities: Vec<Priority>,
    by_players: bool,
    salt: u64,
    /// The members, unless the ranking is random.
    ranked: Groups,
    /// The members, if the ranking is random.
    unranked: IndexSet<Id>,
}

impl View {
    pub fn new(ViewKey { health, namespace, selector, ranking }: ViewKey<'_>) -> Self {
        let Ranking { scheduling, priorities, by_players, salt } = ranking;
        Self {
            namespace: namespace.into(),
            selector: selector.clone(),
            health,
            scheduling,
            priorities: priorities.to_vec(),
            by_players,
            salt,
            ranked: Groups::default(),
            unranked: IndexSet::new(),
        }
    }

    pub fn key(&self) -> ViewKey<'_> {
        let Self { health, scheduling, by_players, salt, .. } = *self;
        let ranking = Ranking { scheduling, priorities: &self.priorities, by_players, salt };
        ViewKey { health, namespace: &self.namespace, selector: &self.selector, ranking }
    }

    /// Adds `server` if it matches. Either way, its node is now as `at` says.
    pub fn insert(&mut self, id: Id, server: &Server, at: Placement) {
        if !self.is_random() {
            self.edit(id, server, at, Edit::Insert);
        } else if self.matches(server, at) {
            self.unranked.insert(id);
        }
    }

    /// Removes `server`, which must be as it was when it was added, on a node of the same health.
    pub fn remove(&mut self, id: Id, server: &Server, at: Placement) {
        if self.is_random() {
            self.unranked.swap_remove(&id);
        } else {
            self.edit(id, server, at, Edit::Remove);
        }
    }

    pub fn iter(&self, draw: usize) -> impl Iterator<Item = Candidate<'_>> {
        let groups =
            self.ranked.order.iter().filter_map(|place| self.ranked.by_node.get_key_value(&place.node));
        let ranked = groups.flat_map(|(&node, group)| {
            group.ranks.iter().map(move |rank| Candidate { id: rank.id, tier: (node, &rank.keys[..]) })
        });
        let (before, after) =
            self.unranked.as_slice().split_at(draw.checked_rem(self.unranked.len()).unwrap_or(0));
        ranked.chain(after.iter().chain(before).map(|&id| Candidate { id, tier: (0, &[]) }))
    }

    fn edit(&mut self, id: Id, server: &Server, at: Placement, edit: fn(Rank) -> Edit) {
        let edit =
            if self.matches(server, at) { edit(self.key().ranking.rank(id, server)) } else { Edit::LoadOnly };
        match self.scheduling {
            Scheduling::Packed => self.ranked.edit(at.node, at.load, edit),
            Scheduling::Distributed => self.ranked.edit(0, Load::default(), edit),
        }
    }

    fn matches(&self, server: &Server, at: Placement) -> bool {
        at.health == Some(self.health)
            && self.selector.matches(server)
            && server.key().namespace == self.namespace
    }

    fn is_random(&self) -> bool {
        self.scheduling == Scheduling::Distributed && self.priorities.is_empty()
    }
}
