//! The health of the cluster's nodes, as the watch shows it.

use std::collections::{HashMap, HashSet};

use usher_api::node::{NodeHealth, is_suspect};

use super::view::NodeId;

#[derive(Default)]
pub struct Nodes {
    health: HashMap<NodeId, NodeHealth>,
    /// Their servers outlast them by a minute or so, and must not pass for those of an unknown node.
    deleted: HashSet<NodeId>,
    /// By health.
    counts: [usize; 3],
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
