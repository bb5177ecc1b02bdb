//! The nodes that are dead or leaving, and which of their Pods are to be replaced.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use jiff::Timestamp;
use smol_str::SmolStr;
use tracing::warn;
use usher_api::node::{NodeHealth, Sign, is_suspect};

use crate::controllers::{
    records::{Node, Pod},
    requeue::remaining,
};

/// Nodes are marked one at a time, so the first of many to look dead must not be acted on at once.
const SETTLE: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct UnhealthyNodes {
    by_name: BTreeMap<SmolStr, Arc<Node>>,
    dead: usize,
    /// Of any health.
    total: usize,
    /// When the view last stopped being suspect.
    trusted_since: Timestamp,
}

impl UnhealthyNodes {
    /// Applies a change to a node, and returns whether it can change which Pods are displaced.
    pub fn apply(&mut self, old: Option<&Node>, new: Option<&Arc<Node>>, now: Timestamp) -> bool {
        let was_suspect = self.is_suspect();
        let [before, after] = [old, new.map(Arc::as_ref)].map(|node| node.map(|node| node.signs.health()));
        if let Some(old) = old {
            self.by_name.remove(&old.key.name);
            self.total -= 1;
            self.dead -= usize::from(before == Some(NodeHealth::Dead));
        }
        if let Some(new) = new {
            if after != Some(NodeHealth::Healthy) {
                self.by_name.insert(new.key.name.clone(), new.clone());
            }
            self.total += 1;
            self.dead += usize::from(after == Some(NodeHealth::Dead));
        }
        match (was_suspect, self.is_suspect()) {
            (true, false) => self.trusted_since = now,
            (false, true) if old.is_some() => {
                warn!(
                    dead = self.dead,
                    total = self.total,
                    "most nodes look dead, so no server is replaced for its node"
                );
            }
            _ => {}
        }
        let signs = |node: Option<&Node>| {
            Vec::from_iter(node.iter().flat_map(|node| &node.signs.signs).map(Sign::id))
        };
        signs(old) != signs(new.map(Arc::as_ref)) || was_suspect != self.is_suspect()
    }

    pub fn contains(&self, node: &str) -> bool {
        self.by_name.contains_key(node)
    }

    /// Never while the view is suspect.
    pub fn is_dead(&self, node: &str) -> bool {
        self.by_name.get(node).is_some_and(|node| node.signs.health() == NodeHealth::Dead)
            && !self.is_suspect()
    }

    /// What is wrong with a node, for an event.
    pub fn describe(&self, node: &str) -> Option<String> {
        let sign = self.by_name.get(node)?.signs.signs.iter().max_by_key(|sign| sign.health)?;
        let health = if sign.health == NodeHealth::Dead { "dead" } else { "leaving" };
        Some(format!("node {node} is {health} ({})", sign.name))
    }

    /// All of them, or none while the view is suspect.
    pub fn trusted(&self) -> impl Iterator<Item = &Arc<Node>> {
        self.by_name.values().filter(|_| !self.is_suspect())
    }

    /// The health of the Pod's node, if that is a reason to replace the Pod.
    pub fn displaces(&self, pod: &Pod, now: Timestamp) -> Option<NodeHealth> {
        let node = self.by_name.get(&pod.node).filter(|_| !self.is_suspect())?;
        (self.unsettled(node, now).is_none() && came_first(pod, node)).then(|| node.signs.health())
    }

    /// How long until the next sign has lasted long enough to act on.
    pub fn settles_in(&self, now: Timestamp) -> Option<Duration> {
        self.trusted().filter_map(|node| self.unsettled(node, now)).min()
    }

    fn unsettled(&self, node: &Node, now: Timestamp) -> Option<Duration> {
        remaining(SETTLE, node.unhealthy_since.max(self.trusted_since), now)
    }

    fn is_suspect(&self) -> bool {
        is_suspect(self.dead, self.total)
    }
}

/// Whether the Pod was on the node before one of its signs. One that came after them all would be replaced by another
/// that does the same.
fn came_first(pod: &Pod, node: &Node) -> bool {
    node.signs.signs.iter().any(|sign| match (node.appeared.get(&sign.id()), &sign.taint) {
        (Some(&appeared), _) => pod.seen_bound <= appeared,
        // The sign is older than this process, so only the objects can tell.
        _ if pod.scheduled > node.first_seen => false,
        (_, Some(taint)) if taint.effect == "NoSchedule" && !taint.is_tolerated(&pod.tolerations) => true,
        _ => sign.since.is_some_and(|since| pod.scheduled < since),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use NodeHealth::{Dead, Leaving};

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    fn cordoned() -> Value {
        json!({"spec": {"unschedulable": true}})
    }

    fn lost(since: i64) -> Value {
        json!({"status": {"conditions": [{"type": "Ready", "status": "Unknown", "lastTransitionTime": at(since)}]}})
    }

    /// Three nodes, of which the Pods are on the first.
    #[derive(Default)]
    struct Watched(UnhealthyNodes, [Option<Arc<Node>>; 3]);

    impl Watched {
        fn from(first: Value, second: i64) -> Self {
            let mut watched = Self::default();
            for (index, node) in [(2, json!({})), (1, json!({})), (0, first)] {
                watched.see(index, node, second);
            }
            watched
        }

        fn see(&mut self, index: usize, mut node: Value, second: i64) {
            node["metadata"]["name"] = index.to_string().into();
            let node = Node::read(&node.to_string()).unwrap();
            let mut node = Node { first_seen: at(second), unhealthy_since: at(second), ..node };
            let old = self.1[index].take();
            old.iter().for_each(|old| node.succeed(old));
            self.0.apply(old.as_deref(), Some(self.1[index].insert(Arc::new(node))), at(second));
        }

        fn displaces(&self, placed: i64, second: i64) -> Option<NodeHealth> {
            self.0.displaces(&pod(placed), at(second))
        }
    }

    fn pod(placed: i64) -> Pod {
        Pod { node: "0".into(), scheduled: at(placed), seen_bound: at(placed), ..Pod::default() }
    }

    #[test]
    fn a_sign_that_lasts_displaces_the_pods_that_were_there_before_it() {
        let mut nodes = Watched::from(json!({}), 0);
        nodes.see(0, cordoned(), 10);
        assert_eq!(
            (nodes.displaces(5, 11), nodes.0.settles_in(at(11))),
            (None, Some(Duration::from_secs(1)))
        );
        nodes.see(0, cordoned(), 12);
        assert_eq!([nodes.displaces(5, 12), nodes.displaces(11, 19)], [Some(Leaving), None]);

        nodes.see(0, lost(0), 20);
        assert_eq!([5, 11, 21].map(|placed| nodes.displaces(placed, 21)), [Some(Dead), Some(Dead), None]);
        nodes.see(0, json!({}), 30);
        assert_eq!(nodes.displaces(5, 40), None);
    }

    #[test]
    fn each_new_sign_displaces_the_pods_that_came_since_the_last_and_no_later_ones() {
        let tainted = |taints: &[(&str, &str)]| {
            let taints = taints.iter().map(|(key, effect)| json!({"key": key, "effect": effect}));
            json!({"spec": {"taints": Value::from_iter(taints)}})
        };
        let soft = ("karpenter.sh/disrupted", "PreferNoSchedule");
        let spot = ("aws-node-termination-handler/spot-itn", "NoSchedule");
        for (first, second, is_new) in [
            (tainted(&[soft]), tainted(&[soft, spot]), true),
            (tainted(&[soft]), tainted(&[(soft.0, "NoSchedule")]), true),
            (tainted(&[soft]), cordoned(), true),
            (tainted(&[soft]), tainted(&[("example.com/other", "NoSchedule"), soft]), false),
            (tainted(&[soft, spot]), tainted(&[soft]), false),
            (cordoned(), tainted(&[("node.kubernetes.io/unschedulable", "NoSchedule")]), false),
        ] {
            // The first sign is older than the process, or is seen to come.
            for start in [first.clone(), json!({})] {
                let mut nodes = Watched::from(start, 0);
                nodes.see(0, first.clone(), 10);
                nodes.see(0, second.clone(), 20);
                nodes.see(0, second.clone(), 30);
                let displaced = [15, 25].map(|placed| nodes.displaces(placed, 40).is_some());
                assert_eq!(displaced, [is_new, false], "{first} then {second}");
            }
        }
    }

    #[test]
    fn nothing_is_displaced_while_most_nodes_look_dead_or_just_after() {
        let mut nodes = Watched::from(json!({}), 0);
        nodes.see(0, lost(10), 10);
        nodes.see(1, lost(10), 11);
        assert_eq!((nodes.displaces(5, 19), nodes.0.trusted().count()), (None, 0));
        assert!(!nodes.0.is_dead("0"));
        nodes.see(1, json!({}), 20);
        assert!(nodes.0.is_dead("0"));
        assert_eq!([nodes.displaces(5, 21), nodes.displaces(5, 22)], [None, Some(Dead)]);
    }

    #[test]
    fn a_sign_from_before_a_restart_goes_by_its_time_or_by_what_the_pod_tolerates() {
        let nodes = Watched::from(lost(10), 100);
        assert_eq!([nodes.displaces(5, 200), nodes.displaces(15, 200)], [Some(Dead), None]);

        let nodes = Watched::from(cordoned(), 100);
        assert_eq!([nodes.displaces(5, 200), nodes.displaces(101, 200)], [Some(Leaving), None]);
        let tolerations = serde_json::from_value(json!([{"operator": "Exists"}])).unwrap();
        assert_eq!(nodes.0.displaces(&Pod { tolerations, ..pod(5) }, at(200)), None);
    }
}
