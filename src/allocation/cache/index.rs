//! The servers of a cluster, arranged so that selecting costs the same however many there are.
//!
//! A selector that names something rare, such as a player or a match, tests the few servers that [`Postings`] lists
//! for it. Any other is answered by [`Views`], which every change keeps in order.

mod census;
mod nodes;
mod postings;
mod range_tree;
mod ranking;
mod shape;
#[cfg(test)]
mod tests;
mod treap;
mod view;
mod views;

use std::{
    collections::{HashMap, HashSet},
    hash::BuildHasher as _,
    sync::Arc,
};

use hashbrown::HashTable;
use usher_api::node::{NodeHealth, NodeSigns};
use usher_kube::ObjectKey;

use self::{
    census::Census,
    nodes::{NodeId, Nodes, Placement, node_id},
    postings::{Clause, Postings},
    views::Views,
};
pub use self::{
    postings::Term,
    ranking::{Candidate, Ranking},
    views::Budget,
};
use super::Server;
use crate::{Selector, stable_hash};

/// So few servers are cheaper to test for each request than to keep in order.
const FEW: usize = 16;

/// Stands for one GameServer for its whole life, and is never used again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Id(u64);

#[cfg(test)]
impl Id {
    pub fn numbered(number: usize) -> Self {
        Self(number as u64)
    }
}

/// Which servers to find, and in what order.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Search<'a> {
    pub health: NodeHealth,
    pub namespace: &'a str,
    pub ranking: &'a Ranking<'a>,
    pub selector: &'a Selector,
}

impl Search<'_> {
    fn finds(&self, server: &Server, at: Placement) -> bool {
        at.health == Some(self.health)
            && self.selector.matches(server)
            && server.key().namespace == self.namespace
    }
}

type Servers = HashMap<Id, Arc<Server>>;

#[derive(Default)]
pub struct Index {
    /// Hashed by their servers' keys, which are not stored a second time.
    ids: HashTable<Id>,
    servers: Servers,
    last_id: u64,
    postings: Postings,
    derived: Derived,
}

/// What a server leaves before it changes, and enters afterwards.
#[derive(Default)]
struct Derived {
    nodes: Nodes,
    views: Views,
    census: Census,
}

impl Derived {
    fn enter(&mut self, id: Id, server: &Server) {
        self.census.count(server, 1);
        self.views.insert(id, server, self.nodes.count(server, 1));
    }

    fn leave(&mut self, id: Id, server: &Server) {
        self.census.count(server, -1);
        self.views.remove(id, server, self.nodes.count(server, -1));
    }

    /// For a node that a server has left for good.
    fn note_load(&mut self, node: NodeId) {
        self.views.note_load(self.nodes.placement(node));
    }
}

impl Index {
    pub fn id_of(&self, key: &ObjectKey) -> Option<Id> {
        let has_key = |id: &Id| self.servers.get(id).is_some_and(|server| server.key() == key);
        self.ids.find(self.servers.hasher().hash_one(key), has_key).copied()
    }

    pub fn get(&self, id: Id) -> Option<&Arc<Server>> {
        self.servers.get(&id)
    }

    /// In no fixed order.
    pub fn iter(&self) -> impl Iterator<Item = (Id, &Arc<Server>)> {
        self.servers.iter().map(|(id, server)| (*id, server))
    }

    /// No server may have its key already.
    pub fn insert(&mut self, server: Arc<Server>) -> Id {
        self.last_id += 1;
        let id = Id(self.last_id);
        let hash = |server: &Arc<Server>| self.servers.hasher().hash_one(server.key());
        self.ids.insert_unique(hash(&server), id, |id| self.servers.get(id).map_or(0, hash));
        self.postings.replace(id, Vec::new(), Term::all_of(&server).collect());
        self.derived.enter(id, &server);
        self.servers.insert(id, server);
        id
    }

    pub fn remove(&mut self, id: Id) {
        let Some(server) = self.servers.remove(&id) else { return };
        if let Ok(entry) =
            self.ids.find_entry(self.servers.hasher().hash_one(server.key()), |held| *held == id)
        {
            entry.remove();
        }
        self.postings.replace(id, Term::all_of(&server).collect(), Vec::new());
        self.derived.leave(id, &server);
        self.derived.note_load(node_id(&server));
    }

    /// Replaces a server with another state of itself. Most such states rank as the last one did, because a claim
    /// is seen four times: when it is queued, sent, stored and watched.
    pub fn replace(&mut self, id: Id, server: Arc<Server>) {
        match self.servers.get_mut(&id) {
            Some(held) if held.ranks_like(&server) => *held = server,
            _ => self.update(id, |held| *held = server),
        }
    }

    /// Changes a server, and moves it to where it then belongs.
    pub fn update(&mut self, id: Id, change: impl FnOnce(&mut Arc<Server>)) {
        let Some(server) = self.servers.get_mut(&id) else { return };
        self.derived.leave(id, server);
        let (labels, node) = (server.labels.clone(), node_id(server));
        let mut before: Vec<_> = Term::of_status(server).collect();
        change(server);
        let mut after: Vec<_> = Term::of_status(server).collect();
        if labels != server.labels {
            before.extend(Term::of_labels(&server.key().namespace, &labels));
            after.extend(Term::of_labels(&server.key().namespace, &server.labels));
        }
        if before != after {
            self.postings.replace(id, before, after);
        }
        if node != node_id(server) {
            self.derived.note_load(node);
        }
        self.derived.enter(id, server);
    }

    /// Returns whether the node's health has changed. None says that the Node is gone.
    pub fn set_node(&mut self, name: &str, health: Option<NodeHealth>) -> bool {
        self.move_servers(stable_hash(&[name]), health)
    }

    /// The nodes that are missing from `listed` are gone.
    pub fn set_nodes(&mut self, listed: &[NodeSigns]) {
        let kept: HashSet<NodeId> = listed.iter().map(|node| stable_hash(&[&node.name])).collect();
        for gone in self.derived.nodes.ids().filter(|node| !kept.contains(node)).collect::<Vec<_>>() {
            self.move_servers(gone, None);
        }
        for node in listed {
            self.set_node(&node.name, Some(node.health()));
        }
    }

    /// Moves a node's servers to the views of its new health.
    fn move_servers(&mut self, node: NodeId, health: Option<NodeHealth>) -> bool {
        let changes = self.derived.nodes.health(node) != health;
        let on_node = if changes { self.postings.servers(&[Term::node(node)]) } else { Vec::new() };
        let servers = || on_node.iter().filter_map(|id| self.servers.get_key_value(id));
        servers().for_each(|(&id, server)| self.derived.leave(id, server));
        self.derived.nodes.set(node, health);
        servers().for_each(|(&id, server)| self.derived.enter(id, server));
        changes
    }

    pub fn forget_deleted_nodes(&mut self) {
        self.derived.nodes.retain_deleted(|node| self.postings.count(Term::node(*node)) != Some(0));
    }

    /// The kinds of node to take a server from, best first.
    pub fn tiers(&self) -> impl Iterator<Item = NodeHealth> + use<> {
        self.derived.nodes.tiers()
    }

    pub fn is_on_usable_node(&self, server: &Server) -> bool {
        let health = self.derived.nodes.health(node_id(server));
        self.tiers().any(|tier| Some(tier) == health)
    }

    /// Whether its node is dead or has been deleted.
    pub fn is_on_lost_node(&self, server: &Server) -> bool {
        matches!(self.derived.nodes.health(node_id(server)), None | Some(NodeHealth::Dead))
    }

    /// How many servers of each Fleet are Ready, and how many Allocated.
    pub fn census(&self) -> Vec<(ObjectKey, [i32; 2])> {
        self.derived.census.by_fleet()
    }

    /// Oldest first.
    pub fn in_namespace(&self, namespace: &str) -> Vec<Id> {
        self.postings.servers(&[Term::namespace(namespace)])
    }

    /// Some servers, among which are all that one of `selectors` describes.
    pub fn possible_matches(&self, namespace: &str, selectors: &[Selector]) -> Vec<Id> {
        let clauses =
            selectors.iter().flat_map(|selector| self.rarest_terms(namespace, selector, usize::MAX));
        let mut terms: Vec<_> = clauses.collect();
        terms.sort_unstable();
        terms.dedup();
        self.postings.servers(&terms)
    }

    /// At most `longest` terms, of which few servers have any, and every server that `selector` matches has one.
    pub fn rarest_terms(&self, namespace: &str, selector: &Selector, longest: usize) -> Clause {
        self.postings.rarest(namespace, selector, longest).0
    }

    /// Whether any server of the namespace has a counter or list of this name.
    pub fn knows_name(&self, namespace: &str, name: &str) -> bool {
        self.postings.count(Term::name(namespace, name)) != Some(0)
    }

    /// The servers that `search` finds, best first. Where the ranking is random, `draw` says where to start.
    ///
    /// None if they have yet to be put in order, and that took all of `budget`. The next call goes on from there.
    pub fn candidates<'a>(
        &'a mut self,
        search: Search<'a>,
        draw: usize,
        budget: &mut Budget,
    ) -> Option<impl Iterator<Item = (Candidate, &'a Server)> + use<'a>> {
        let Self { servers, postings, derived: Derived { nodes, views, .. }, .. } = self;
        let (clause, count) = postings.rarest(search.namespace, search.selector, usize::MAX);
        let candidates: Box<dyn Iterator<Item = Candidate>> = if count == 0 {
            Box::new(std::iter::empty())
        } else if count < FEW + clause.len() {
            let found = postings.servers(&clause).into_iter().filter_map(|id| {
                let server = servers.get(&id)?;
                let at = nodes.placement(node_id(server));
                search.finds(server, at).then(|| search.ranking.position(id, server, at))
            });
            Box::new(search.ranking.sort(found.collect(), draw))
        } else {
            views.candidates(
                search,
                views::Source { servers, postings, nodes, clause: &clause },
                draw,
                budget,
            )?
        };
        let servers = &*servers;
        Some(candidates.filter_map(move |candidate| Some((candidate, &**servers.get(&candidate.id)?))))
    }
}
