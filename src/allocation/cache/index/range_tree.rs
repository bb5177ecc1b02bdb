//! The servers that any search of one [`Shape`] could find, for selectors whose values differ from request to request.

use std::{
    collections::{BTreeMap, HashSet, btree_map::Entry},
    iter,
};

use super::{
    Id,
    nodes::{NodeId, Placement},
    ranking::{Candidate, Position},
    shape::{Region, Shape},
    treap::{Slot, Treap},
};
use crate::cache::Server;

pub struct RangeTree {
    shape: Shape,
    treap: Treap,
    slots: BTreeMap<(NodeId, Id), Slot>,
}

impl RangeTree {
    pub fn new(shape: Shape) -> Self {
        Self { treap: Treap::new(shape.numbers()), shape, slots: BTreeMap::new() }
    }

    pub fn shape(&self) -> &Shape {
        &self.shape
    }

    /// Adds `server` if it belongs and is missing. Either way, its node is now as `at` says.
    pub fn insert(&mut self, id: Id, server: &Server, at: Placement) {
        self.note_load(at);
        if self.shape.covers(server, at)
            && let Entry::Vacant(vacant) = self.slots.entry((at.node, id))
        {
            vacant.insert(
                self.treap.insert(self.shape.point(server), self.shape.ranking.position(id, server, at)),
            );
        }
    }

    /// The node keeps its load for now, since the server mostly comes back with the same.
    pub fn remove(&mut self, id: Id, node: NodeId) {
        if let Some(slot) = self.slots.remove(&(node, id)) {
            self.treap.remove(slot);
        }
    }

    pub fn note_load(&mut self, at: Placement) {
        let (_, load) = self.shape.ranking.group(at);
        for slot in on_node(&self.slots, at.node) {
            // A node's servers all have the same.
            if self.treap.position(slot).load.0 == load {
                return;
            }
            self.treap.set_load(slot, load);
        }
    }

    /// The servers that `matches` accepts, which must all lie in `region`. The order is that of a view.
    pub fn candidates<'a>(
        &'a self,
        region: Region,
        matches: impl Fn(Id) -> bool + Copy + 'a,
        draw: usize,
    ) -> Box<dyn Iterator<Item = Candidate> + 'a> {
        let is_match = move |position: &&Position| matches(position.id);
        if self.shape.ranking.is_random() {
            return Box::new(
                self.treap
                    .starting_at(&region, draw)
                    .filter(is_match)
                    .map(|it| Candidate::new(it.id, 0, &[])),
            );
        }
        let best_first = self.treap.best_first(region);
        if !self.shape.ranking.is_packed() {
            return Box::new(best_first.filter(is_match).map(Position::candidate));
        }
        let mut nodes = HashSet::new();
        let firsts = best_first.filter(is_match).filter(move |position| nodes.insert(position.node));
        let with_its_node = move |first: &'a Position| {
            // Most requests take the first, and never pay for the rest.
            let rest = iter::once_with(move || {
                let all = on_node(&self.slots, first.node).map(|slot| self.treap.position(slot));
                let mut rest: Vec<_> = all.filter(|other| other.id != first.id).filter(is_match).collect();
                rest.sort_unstable();
                rest
            });
            iter::once(first).chain(rest.flatten())
        };
        Box::new(firsts.flat_map(with_its_node).map(Position::candidate))
    }
}

fn on_node(slots: &BTreeMap<(NodeId, Id), Slot>, node: NodeId) -> impl Iterator<Item = Slot> {
    slots.range((node, Id(0))..=(node, Id(u64::MAX))).map(|(_, slot)| *slot)
}
