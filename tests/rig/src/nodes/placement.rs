//! A scheduler that knows two rules: a node's Pod limit, and that a host port has one owner.

use std::collections::{BTreeMap, HashMap};

use super::objects::each;
use crate::Value;

pub struct Placement {
    pods_per_node: usize,
    /// For each node, the host ports of each Pod on it, by UID.
    nodes: Vec<(String, HashMap<String, Vec<u64>>)>,
    waiting: BTreeMap<String, Value>,
}

impl Placement {
    pub fn new(count: usize, pods_per_node: usize) -> Self {
        let nodes = (0..count).map(|index| (format!("node-{index}"), HashMap::new())).collect();
        Self { pods_per_node, nodes, waiting: BTreeMap::new() }
    }

    pub fn observe(&mut self, pod: &Value) {
        let uid = uid(pod);
        if let Some(bound) = pod["spec"]["nodeName"].as_str() {
            self.remove(pod);
            if let Some((_, pods)) = self.nodes.iter_mut().find(|(name, _)| name == bound) {
                pods.insert(uid, host_ports(pod));
            }
        } else if !self.nodes.iter().any(|(_, pods)| pods.contains_key(&uid)) {
            self.waiting.insert(uid, pod.clone());
        }
    }

    pub fn remove(&mut self, pod: &Value) {
        let uid = uid(pod);
        self.waiting.remove(&uid);
        for (_, pods) in &mut self.nodes {
            pods.remove(&uid);
        }
    }

    /// Gives each waiting Pod the first node that it fits on, if there is one.
    pub fn place(&mut self) -> Vec<(Value, String)> {
        let mut placed = Vec::new();
        self.waiting.retain(|uid, pod| {
            let ports = host_ports(pod);
            let fits = |pods: &HashMap<_, Vec<_>>| {
                pods.len() < self.pods_per_node && !pods.values().flatten().any(|port| ports.contains(port))
            };
            let Some((node, pods)) = self.nodes.iter_mut().find(|(_, pods)| fits(pods)) else { return true };
            pods.insert(uid.clone(), ports);
            placed.push((pod.take(), node.clone()));
            false
        });
        placed
    }
}

fn uid(pod: &Value) -> String {
    pod["metadata"]["uid"].as_str().unwrap_or_default().to_owned()
}

fn host_ports(pod: &Value) -> Vec<u64> {
    let ports = each(&pod["spec"]["containers"]).flat_map(|container| each(&container["ports"]));
    ports.filter_map(|port| port["hostPort"].as_u64()).collect()
}
