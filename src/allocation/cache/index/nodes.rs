//! The health and the load of the cluster's nodes.

use std::collections::{HashMap, HashSet};

use usher_api::{
    State,
    node::{NodeHealth, is_suspect},
};

use crate::{cache::Server, stable_hash};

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

#[derive(Default)]
pub struct Nodes {
    health: HashMap<NodeId, NodeHealth>,
    /// Their servers outlast them by a minute or so, and must not pass for those of an unknown node.
    deleted: HashSet<NodeId>,
    /// By health.
    counts: [usize; 3],
    loads: HashMap<NodeId, Load>,
}

impl Nodes {
    /// None if it has been deleted.
    pub fn health(&self, node: NodeId) -> Option<NodeHealth> {
        (!self.deleted.contains(&node)).then(|| self.health.get(&node).copied().unwrap_or_default())
    }

    /// None says that the Node is gone.
    pub fn set(&mut self, node: NodeId, health: Option<NodeHealth>) {
        if let Some(before) = self.health.remove(&node) {
            self.counts[before as usize] -= 1;
            self.deleted.insert(node);
        }
        if let Some(health) = health {
            self.counts[health as usize] += 1;
            self.deleted.remove(&node);
            self.health.insert(node, health);
        }
    }

    pub fn placement(&self, node: NodeId) -> Placement {
        Placement {
            node,
            load: self.loads.get(&node).copied().unwrap_or_default(),
            health: self.health(node),
        }
    }

    /// Adds `server` to its node's load or takes it off, and returns the node as it then is.
    pub fn count(&mut self, server: &Server, by: i32) -> Placement {
        let mut at = self.placement(node_id(server));
        match server.state {
            _ if server.identity.host.node.is_empty() => return at,
            State::Allocated => at.load.allocated += by,
            State::Ready => at.load.ready += by,
            _ => return at,
        }
        if at.load == Load::default() {
            self.loads.remove(&at.node);
        } else {
            self.loads.insert(at.node, at.load);
        }
        at
    }

    pub fn ids(&self) -> impl Iterator<Item = NodeId> {
        self.health.keys().copied()
    }

    pub fn retain_deleted(&mut self, keep: impl FnMut(&NodeId) -> bool) {
        self.deleted.retain(keep);
    }

    /// The kinds of node to take a server from, best first. Dead ones count only when their deaths are in doubt.
    pub fn tiers(&self) -> impl Iterator<Item = NodeHealth> + use<> {
        let [_, leaving, dead] = self.counts;
        let leaving = (leaving > 0).then_some(NodeHealth::Leaving);
        let dead = is_suspect(dead, self.health.len()).then_some(NodeHealth::Dead);
        [Some(NodeHealth::Healthy), leaving, dead].into_iter().flatten()
    }
}
