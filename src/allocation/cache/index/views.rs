//! The orders that the index keeps for recent searches: when each is built, and when it makes way.
//!
//! A selector gets a [`View`], which is small and quick but serves no other. Once several selectors differ only in
//! their values, one [`RangeTree`] replaces their views. Both are built a slice at a time, so that nothing waits long
//! for the lock.

use super::{
    Id, Search, Servers,
    nodes::{Nodes, Placement, node_id},
    postings::{Postings, Term},
    range_tree::RangeTree,
    ranking::Candidate,
    shape::{Region, Shape},
    view::View,
};
use crate::cache::Server;

/// Each costs memory, and a little time on every change, so the least recently used one makes way.
const MAX_VIEWS: usize = 64;
const MAX_TREES: usize = 8;
/// A tree takes about as much memory as three views of the same servers.
const MAX_VIEWS_OF_A_SHAPE: usize = 8;
const SLICE: usize = 256;

/// How many servers one caller may put in order before it must let go of the lock.
pub struct Budget {
    slice: usize,
    left: usize,
    has_evicted: bool,
}

impl Default for Budget {
    fn default() -> Self {
        Self { slice: SLICE, left: SLICE, has_evicted: false }
    }
}

impl Budget {
    /// A request that needs more views than are kept evicts its own, and can only finish with a larger slice.
    pub fn renew(&mut self) {
        if std::mem::take(&mut self.has_evicted) {
            self.slice = self.slice.saturating_mul(2);
        }
        self.left = self.slice;
    }

    /// None if it has run out.
    pub fn take_one(&mut self) -> Option<()> {
        self.left.checked_sub(1).map(|left| self.left = left)
    }
}

/// What a view or tree is built from.
#[derive(Clone, Copy)]
pub struct Source<'a, 'c> {
    pub servers: &'a Servers,
    pub postings: &'a Postings,
    pub nodes: &'a Nodes,
    /// The search's rarest.
    pub clause: &'c [Term],
}

struct Kept<T> {
    order: T,
    /// Servers that it has yet to be shown. One that changes meanwhile is shown twice, which does no harm.
    unseen: Vec<Id>,
}

impl<T> Kept<T> {
    /// None if `budget` ran out first.
    fn complete(
        &mut self,
        insert: impl Fn(&mut T, Id, &Server, Placement),
        source: Source<'_, '_>,
        budget: &mut Budget,
    ) -> Option<&T> {
        while let Some(&id) = self.unseen.last() {
            budget.take_one()?;
            self.unseen.pop();
            if let Some(server) = source.servers.get(&id) {
                insert(&mut self.order, id, server, source.nodes.placement(node_id(server)));
            }
        }
        self.unseen = Vec::new();
        Some(&self.order)
    }
}

/// In each list, the most recently used comes last.
#[derive(Default)]
pub struct Views {
    views: Vec<Kept<(View, Shape)>>,
    trees: Vec<Kept<RangeTree>>,
}

impl Views {
    pub fn insert(&mut self, id: Id, server: &Server, at: Placement) {
        self.views.iter_mut().for_each(|kept| kept.order.0.insert(id, server, at));
        self.trees.iter_mut().for_each(|kept| kept.order.insert(id, server, at));
    }

    /// Either [`Self::insert`] or [`Self::note_load`] must follow for the same node.
    pub fn remove(&mut self, id: Id, server: &Server, at: Placement) {
        self.views.iter_mut().for_each(|kept| kept.order.0.remove(id, server, at));
        self.trees.iter_mut().for_each(|kept| kept.order.remove(id, at.node));
    }

    pub fn note_load(&mut self, at: Placement) {
        self.trees.iter_mut().for_each(|kept| kept.order.note_load(at));
    }

    /// None if `budget` ran out first.
    pub fn candidates<'a>(
        &'a mut self,
        search: Search<'a>,
        source: Source<'a, '_>,
        draw: usize,
        budget: &mut Budget,
    ) -> Option<Box<dyn Iterator<Item = Candidate> + 'a>> {
        let Some(region) = self.choose(search, source, budget) else {
            let insert = |(view, _): &mut (View, _), id, server: &Server, at| view.insert(id, server, at);
            return Some(Box::new(self.views.last_mut()?.complete(insert, source, budget)?.0.iter(draw)));
        };
        let (tree, servers) =
            (self.trees.last_mut()?.complete(RangeTree::insert, source, budget)?, source.servers);
        let matches = move |id| {
            servers
                .get(&id)
                .is_some_and(|it| search.selector.matches(it) && it.key().namespace == search.namespace)
        };
        Some(tree.candidates(region, matches, draw))
    }

    /// Puts the view or tree for `search` last in its list. For a tree, it returns where to look.
    fn choose(&mut self, search: Search<'_>, source: Source<'_, '_>, budget: &mut Budget) -> Option<Region> {
        if reuse(&mut self.views, |(view, _)| view.search() == search) {
            return None;
        }
        let is_rare = |key: &str| source.postings.count(Term::label_key(search.namespace, key)).is_some();
        let (shape, region) = Shape::of(search, is_rare);
        if reuse(&mut self.trees, |tree| *tree.shape() == shape) {
            return Some(region);
        }
        // While views are evicted, none of their shapes may ever reach its limit.
        let limit =
            if self.views.len() < MAX_VIEWS { MAX_VIEWS_OF_A_SHAPE } else { MAX_VIEWS_OF_A_SHAPE / 4 };
        if self.views.iter().filter(|kept| kept.order.1 == shape).count() < limit {
            let mut unseen = source.postings.servers(source.clause);
            unseen.reverse();
            keep(&mut self.views, MAX_VIEWS, Kept { order: (View::new(search), shape), unseen }, budget);
            return None;
        }
        self.views.retain(|kept| kept.order.1 != shape);
        let unseen = source.servers.keys().copied().collect();
        keep(&mut self.trees, MAX_TREES, Kept { order: RangeTree::new(shape), unseen }, budget);
        Some(region)
    }

    #[cfg(test)]
    pub fn counts(&self) -> (usize, usize) {
        (self.views.len(), self.trees.len())
    }
}

fn reuse<T>(all: &mut [Kept<T>], is_meant: impl Fn(&T) -> bool) -> bool {
    all.iter().rposition(|kept| is_meant(&kept.order)).map(|at| all[at..].rotate_left(1)).is_some()
}

fn keep<T>(all: &mut Vec<Kept<T>>, most: usize, new: Kept<T>, budget: &mut Budget) {
    if all.len() == most {
        all.remove(0);
        budget.has_evicted = true;
    }
    all.push(new);
}
