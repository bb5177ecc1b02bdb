//! The servers of a cluster, arranged so that selecting costs the same however many there are.
//!
//! The first request with a given selector and ranking builds a [`View`] of the servers that match, from the
//! rarest of its labels. Every later change keeps the views in order, so later requests read the first entry.

mod nodes;
#[cfg(test)]
mod tests;
mod view;

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    hash::BuildHasher as _,
    sync::Arc,
};

use hashbrown::HashTable;
use usher_api::node::{NodeHealth, NodeSigns};
use usher_kube::ObjectKey;

pub use self::view::{Candidate, Ranking, ViewKey};
use self::{
    nodes::Nodes,
    view::{NodeId, View, node_id},
};
use super::Server;
use crate::stable_hash;

/// Each view costs a little on every change, so the least recently used one makes way.
const MAX_VIEWS: usize = 64;
/// A view from so few servers is cheaper to build again than to keep, as for a label that names one match.
const TOO_FEW_TO_KEEP: usize = 16;

/// Stands for one GameServer for its whole life, and is never used again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Id(u64);

#[cfg(test)]
impl Id {
    pub fn numbered(number: usize) -> Self {
        Self(number as u64)
    }
}

#[derive(Default)]
pub struct Index {
    /// Hashed by their servers' keys, which are not stored a second time.
    ids: HashTable<Id>,
    servers: HashMap<Id, Arc<Server>>,
    last_id: u64,
    /// The servers of each node, of each namespace, and of each label in that, by hash. A collision only lengthens a scan.
    postings: Postings,
    nodes: Nodes,
    /// The most recently used comes last.
    views: Vec<View>,
    passing_view: Option<View>,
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
        terms(&server).for_each(|term| post(&mut self.postings, term, id));
        enter(&mut self.views, &mut self.nodes, id, &server);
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
        terms(&server).for_each(|term| withdraw(&mut self.postings, term, id));
        leave(&mut self.views, &mut self.nodes, id, &server);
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
        leave(&mut self.views, &mut self.nodes, id, server);
        let (labels, node) = (server.labels.clone(), node_id(server));
        change(server);
        if node != node_id(server) {
            withdraw(&mut self.postings, node_term(node), id);
            post(&mut self.postings, node_term(node_id(server)), id);
        }
        if labels != server.labels {
            let namespace = &server.key().namespace;
            terms_only_in(namespace, &labels, &server.labels)
                .for_each(|term| withdraw(&mut self.postings, term, id));
            terms_only_in(namespace, &server.labels, &labels)
                .for_each(|term| post(&mut self.postings, term, id));
        }
        enter(&mut self.views, &mut self.nodes, id, server);
    }

    /// Returns whether the node's health has changed. None says that the Node is gone.
    pub fn set_node(&mut self, name: &str, health: Option<NodeHealth>) -> bool {
        self.move_servers(stable_hash(&[name]), health)
    }

    /// The nodes that are missing from `listed` are gone.
    pub fn set_nodes(&mut self, listed: &[NodeSigns]) {
        let kept: HashSet<NodeId> = listed.iter().map(|node| stable_hash(&[&node.name])).collect();
        for gone in self.nodes.ids().filter(|node| !kept.contains(node)).collect::<Vec<_>>() {
            self.move_servers(gone, None);
        }
        for node in listed {
            self.set_node(&node.name, Some(node.health()));
        }
    }

    /// Moves a node's servers to the views of its new health.
    fn move_servers(&mut self, node: NodeId, health: Option<NodeHealth>) -> bool {
        let changes = self.nodes.health(node) != health;
        let on_node = self.postings.get(&node_term(node)).filter(|_| changes).into_iter().flatten();
        let servers: Vec<_> = on_node.filter_map(|id| self.servers.get_key_value(id)).collect();
        for &(&id, server) in &servers {
            leave(&mut self.views, &mut self.nodes, id, server);
        }
        self.nodes.set(node, health);
        for (&id, server) in servers {
            enter(&mut self.views, &mut self.nodes, id, server);
        }
        changes
    }

    pub fn forget_deleted_nodes(&mut self) {
        self.nodes.retain_deleted(|node| self.postings.contains_key(&node_term(*node)));
    }

    /// The kinds of node to take a server from, best first.
    pub fn tiers(&self) -> impl Iterator<Item = NodeHealth> + use<> {
        self.nodes.tiers()
    }

    pub fn is_on_usable_node(&self, server: &Server) -> bool {
        let health = self.nodes.health(node_id(server));
        self.tiers().any(|tier| Some(tier) == health)
    }

    /// The servers that match on nodes of this health, best first. Where the ranking is random, `draw` says where to start.
    pub fn candidates(
        &mut self,
        key: ViewKey<'_>,
        draw: usize,
    ) -> impl Iterator<Item = (Candidate<'_>, &Server)> {
        let is_kept = match self.views.iter().rposition(|view| view.key() == key) {
            Some(at) => {
                self.views[at..].rotate_left(1);
                true
            }
            None => self.build_view(key),
        };
        let view = if is_kept { self.views.last() } else { self.passing_view.as_ref() };
        let candidates = view.into_iter().flat_map(move |view| view.iter(draw));
        candidates.filter_map(|candidate| Some((candidate, &**self.servers.get(&candidate.id)?)))
    }

    /// Returns whether the view was kept.
    fn build_view(&mut self, key: ViewKey<'_>) -> bool {
        let ViewKey { namespace, selector, .. } = key;
        let labels = selector.match_labels.iter().map(|(key, value)| stable_hash(&[namespace, key, value]));
        let postings = labels.chain([stable_hash(&[namespace])]).map(|term| self.postings.get(&term));
        let rarest = postings.min_by_key(|posting| posting.map_or(0, BTreeSet::len)).flatten();

        let mut view = View::new(key);
        for (&id, server) in rarest.into_iter().flatten().filter_map(|id| self.servers.get_key_value(id)) {
            view.insert(id, server, self.nodes.placement(server));
        }
        if rarest.is_none_or(|posting| posting.len() <= TOO_FEW_TO_KEEP) {
            self.passing_view = Some(view);
            return false;
        }
        if self.views.len() == MAX_VIEWS {
            self.views.remove(0);
        }
        self.views.push(view);
        true
    }
}

type Labels = super::table::Table<smol_str::SmolStr>;
type Postings = HashMap<u64, BTreeSet<Id>>;

fn terms(server: &Server) -> impl Iterator<Item = u64> {
    let namespace = server.key().namespace.as_str();
    let labels = server.labels.iter().map(move |(key, value)| stable_hash(&[namespace, key, value]));
    labels.chain([stable_hash(&[namespace]), node_term(node_id(server))])
}

/// Set apart from the term of a namespace that has the node's name.
fn node_term(node: NodeId) -> u64 {
    !node
}

/// The terms of the `labels` that `other` lacks.
fn terms_only_in(namespace: &str, labels: &Labels, other: &Labels) -> impl Iterator<Item = u64> {
    let differing = labels.iter().filter(|(key, value)| other.get(key) != Some(value));
    differing.map(move |(key, value)| stable_hash(&[namespace, key, value]))
}

fn post(postings: &mut Postings, term: u64, id: Id) {
    postings.entry(term).or_default().insert(id);
}

fn withdraw(postings: &mut Postings, term: u64, id: Id) {
    if postings.get_mut(&term).is_some_and(|posting| posting.remove(&id) && posting.is_empty()) {
        postings.remove(&term);
    }
}

fn enter(views: &mut [View], nodes: &mut Nodes, id: Id, server: &Server) {
    let at = nodes.count(server, 1);
    views.iter_mut().for_each(|view| view.insert(id, server, at));
}

fn leave(views: &mut [View], nodes: &mut Nodes, id: Id, server: &Server) {
    let at = nodes.count(server, -1);
    views.iter_mut().for_each(|view| view.remove(id, server, at));
}
