//! The order in which servers are offered: node by node, each in the place of its load and its best server.

use std::{borrow::Cow, cmp::Reverse, collections::BTreeMap};

use smallvec::SmallVec;
use usher_api::{Counter, List, Order, Priority, PriorityKind, Scheduling};

use super::{
    Id,
    nodes::{Load, NodeId, Placement},
};
use crate::{cache::Server, mix, stable_hash};

/// What a ranking compares, in order. Most compare only one thing.
pub type Keys = SmallVec<[u64; 1]>;

/// A server's place within its node.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Rank {
    pub keys: Keys,
    tie: u64,
    pub id: Id,
}

/// A server's place among all. The best comes first, and a node's first server gives the node its place.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    pub load: Reverse<Load>,
    keys: Keys,
    pub node: NodeId,
    tie: u64,
    pub id: Id,
}

impl Position {
    pub fn candidate(&self) -> Candidate {
        Candidate::new(self.id, self.node, &self.keys)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Candidate {
    pub id: Id,
    /// Equal for candidates that are equally good and on one node.
    pub tier: u64,
}

impl Candidate {
    pub fn new(id: Id, node: NodeId, keys: &[u64]) -> Self {
        Self { id, tier: keys.iter().fold(node, |tier, key| mix(tier) ^ key) }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ranking<'a> {
    is_packed: bool,
    is_random: bool,
    /// Whether it prefers fewer free player slots.
    by_players: bool,
    /// Orders servers that are otherwise equal.
    salt: u64,
    priorities: Cow<'a, [Priority]>,
}

impl<'a> Ranking<'a> {
    pub fn new(scheduling: Scheduling, priorities: &'a [Priority], by_players: bool, salt: u64) -> Self {
        let is_packed = scheduling == Scheduling::Packed;
        let (is_random, by_players) = (!is_packed && priorities.is_empty(), is_packed && by_players);
        Self { is_packed, is_random, by_players, salt, priorities: priorities.into() }
    }

    /// Drops priorities that tell no servers apart. That never makes it random.
    pub fn retain(&mut self, matters: impl Fn(&Priority) -> bool) {
        if !self.priorities.iter().all(&matters) {
            self.priorities.to_mut().retain(matters);
        }
    }

    pub(super) fn to_static(&self) -> Ranking<'static> {
        let Self { is_packed, is_random, by_players, salt, .. } = *self;
        Ranking { is_packed, is_random, by_players, salt, priorities: self.priorities.to_vec().into() }
    }

    pub(super) fn is_packed(&self) -> bool {
        self.is_packed
    }

    pub(super) fn is_random(&self) -> bool {
        self.is_random
    }

    /// Distributed takes all nodes for one.
    pub(super) fn group(&self, at: Placement) -> (NodeId, Load) {
        if self.is_packed { (at.node, at.load) } else { Default::default() }
    }

    pub(super) fn rank(&self, id: Id, server: &Server) -> Rank {
        // What a server lacks sorts last, in either direction.
        let key = |room: Option<i64>, order| match (room.map(|room| room.max(0)), order) {
            (None, _) => u64::MAX,
            (Some(room), Order::Ascending) => room.unsigned_abs(),
            (Some(room), Order::Descending) => (i64::MAX - room).unsigned_abs(),
        };
        let players = self.by_players.then(|| key(server.free_players, Order::Ascending));
        let priorities = self.priorities.iter().map(|priority| match priority.kind {
            PriorityKind::Counter => {
                key(server.counters.get(&priority.key).map(Counter::room), priority.order)
            }
            PriorityKind::List => key(server.lists.get(&priority.key).map(List::room), priority.order),
        });
        let tie = mix(stable_hash(&[&server.key().name]) ^ self.salt);
        Rank { keys: players.into_iter().chain(priorities).collect(), tie, id }
    }

    pub(super) fn position(&self, id: Id, server: &Server, at: Placement) -> Position {
        let (Rank { keys, tie, id }, (node, load)) = (self.rank(id, server), self.group(at));
        Position { load: Reverse(load), keys, node, tie, id }
    }

    /// Puts a few servers in order. If that is random, `draw` says where to start.
    pub(super) fn sort(
        &self,
        mut few: Vec<Position>,
        draw: usize,
    ) -> impl Iterator<Item = Candidate> + use<> {
        if self.is_random {
            let start = draw.checked_rem(few.len()).unwrap_or(0);
            few.rotate_left(start);
        } else if few.len() > 1 {
            few.sort_unstable();
            let mut places = BTreeMap::new();
            for (at, it) in few.iter().enumerate() {
                places.entry(it.node).or_insert(at);
            }
            few.sort_by_key(|it| places.get(&it.node).copied());
        }
        few.into_iter().map(|it| it.candidate())
    }
}
