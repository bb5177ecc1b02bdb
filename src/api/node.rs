//! What a Node's conditions and taints say about its future. Allocation and the controllers judge it alike.

use jiff::Timestamp;
use serde::Deserialize;
use smol_str::{SmolStr, format_smolstr};

use super::go_json;
use NodeHealth::{Dead, Healthy, Leaving};

/// The taint that mirrors `spec.unschedulable`.
const CORDON: &str = "node.kubernetes.io/unschedulable";
/// The cluster autoscaler's taints, whose value is the Unix time at which it added them.
const SCALE_DOWN: [&str; 2] = ["ToBeDeletedByClusterAutoscaler", "DeletionCandidateOfClusterAutoscaler"];

const DEAD_TAINTS: [&str; 5] = [
    "node.kubernetes.io/not-ready",
    "node.kubernetes.io/unreachable",
    "node.kubernetes.io/network-unavailable",
    "node.kubernetes.io/out-of-service",
    "node.cloudprovider.kubernetes.io/shutdown",
];

const LEAVING_TAINTS: [&str; 16] = [
    CORDON,
    SCALE_DOWN[0],
    SCALE_DOWN[1],
    "karpenter.sh/disrupted",
    "karpenter.sh/disruption",
    "karpenter.sh/rebooting",
    "cloud.google.com/impending-node-termination",
    "aws-node-termination-handler/spot-itn",
    "aws-node-termination-handler/rebalance-recommendation",
    "aws-node-termination-handler/scheduled-maintenance",
    "aws-node-termination-handler/asg-lifecycle-termination",
    "remediator.kubernetes.azure.com/unschedulable",
    "remediator.aks.microsoft.com/unschedulable",
    "cloudprovider.azure.microsoft.com/draining",
    "node.cluster.x-k8s.io/outdated-revision",
    "weave.works/kured-node-reboot",
];

/// Azure's scheduled events, as AKS reports them. A freeze is left out: it lasts seconds, and ends no process.
const LEAVING_CONDITIONS: [&str; 5] =
    ["PreemptScheduled", "PreemptionScheduled", "TerminateScheduled", "RedeployScheduled", "RebootScheduled"];

/// From best to worst. A node that nothing is known of is healthy.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum NodeHealth {
    #[default]
    Healthy,
    /// It still serves, but is about to be drained, restarted or taken away.
    Leaving,
    /// Players are unlikely to reach it.
    Dead,
}

/// Whether so many nodes look dead that the fault is more likely in the control plane's view of them.
///
/// Count every Node, with or without games: Packed servers may all be on the one node that did die. One dead node of
/// two is trusted. The only node of a cluster is not, since something there is still running to ask.
pub fn is_suspect(dead: usize, total: usize) -> bool {
    dead > total / 2
}

/// One reason to think that a node is dead or about to go.
#[derive(Clone, Debug, PartialEq)]
pub struct Sign {
    pub health: NodeHealth,
    /// The taint's key, or the condition as `Ready=Unknown`.
    pub name: SmolStr,
    /// When it began, if the Node says. Most `NoSchedule` taints do not.
    pub since: Option<Timestamp>,
    /// What a Pod must tolerate to be scheduled in spite of it.
    pub taint: Option<Taint>,
}

impl Sign {
    /// What stays the same for as long as it lasts: its name, and a taint's effect.
    pub fn id(&self) -> (SmolStr, Option<SmolStr>) {
        (self.name.clone(), self.taint.as_ref().map(|taint| taint.effect.clone()))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Taint {
    key: SmolStr,
    value: SmolStr,
    pub effect: SmolStr,
    time_added: Option<Timestamp>,
}

go_json! {
    /// One of a Pod's `tolerations`.
    #[derive(Clone, Debug, Default, PartialEq, Deserialize)]
    pub struct Toleration {
        key: SmolStr,
        operator: SmolStr,
        value: SmolStr,
        pub effect: SmolStr,
    }

    #[derive(Default, Deserialize)]
    struct Spec {
        unschedulable: bool,
        taints: Vec<Taint>,
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Condition {
    #[serde(rename = "type")]
    kind: SmolStr,
    status: SmolStr,
    message: SmolStr,
    last_transition_time: Option<Timestamp>,
}

/// A Node, read for its signs alone.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(from = "Stored")]
pub struct NodeSigns {
    pub name: SmolStr,
    pub signs: Vec<Sign>,
}

impl NodeSigns {
    pub fn health(&self) -> NodeHealth {
        self.signs.iter().map(|sign| sign.health).max().unwrap_or_default()
    }
}

impl Taint {
    pub fn is_tolerated(&self, tolerations: &[Toleration]) -> bool {
        tolerations.iter().any(|Toleration { key, operator, value, effect }| {
            (key.is_empty() || *key == self.key)
                && (effect.is_empty() || *effect == self.effect)
                && (operator == "Exists" || *value == self.value)
        })
    }

    fn sign(&self) -> Sign {
        let key = self.key.as_str();
        let health = match key {
            _ if DEAD_TAINTS.contains(&key) => Dead,
            _ if LEAVING_TAINTS.contains(&key) => Leaving,
            _ => Healthy,
        };
        let in_value = self.value.parse().ok().filter(|_| SCALE_DOWN.contains(&key));
        let since = self.time_added.or_else(|| Timestamp::from_second(in_value?).ok());
        Sign { health, name: self.key.clone(), since, taint: Some(self.clone()) }
    }
}

impl Condition {
    fn sign(&self) -> Sign {
        let health = match (self.kind.as_str(), self.status.as_str()) {
            // A graceful node shutdown begins with Ready=False too.
            ("Ready", "False" | "Unknown") | ("NetworkUnavailable", "True") => Dead,
            // One condition for every kind of event, which only the message tells apart.
            ("VMEventScheduled", "True") if !self.message.contains("Freeze") => Leaving,
            (kind, "True") if LEAVING_CONDITIONS.contains(&kind) => Leaving,
            _ => Healthy,
        };
        Sign {
            health,
            name: format_smolstr!("{}={}", self.kind, self.status),
            since: self.last_transition_time,
            taint: None,
        }
    }
}

go_json! {
    #[derive(Default, Deserialize)]
    struct Stored {
        metadata: Metadata,
        spec: Spec,
        status: Status,
    }

    #[derive(Default, Deserialize)]
    struct Metadata {
        name: SmolStr,
        deletion_timestamp: Option<Timestamp>,
    }

    #[derive(Default, Deserialize)]
    struct Status {
        conditions: Vec<Condition>,
    }
}

impl From<Stored> for NodeSigns {
    fn from(Stored { metadata, spec, status }: Stored) -> Self {
        let deleted = metadata.deletion_timestamp;
        let deletion =
            deleted.map(|_| Sign { health: Leaving, name: "deletion".into(), since: deleted, taint: None });
        // The node lifecycle controller adds the taint a moment after the cordon.
        let cordon = (spec.unschedulable && spec.taints.iter().all(|taint| taint.key != CORDON))
            .then(|| Taint { key: CORDON.into(), effect: "NoSchedule".into(), ..Taint::default() });
        let taints = spec.taints.iter().chain(&cordon).map(Taint::sign);
        let all = status.conditions.iter().map(Condition::sign).chain(taints).chain(deletion);
        Self { name: metadata.name, signs: all.filter(|sign| sign.health != Healthy).collect() }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn read(node: &Value) -> NodeSigns {
        NodeSigns::deserialize(node).unwrap()
    }

    fn tainted(key: &str) -> Value {
        json!({"spec": {"taints": [{"key": key, "value": "1700000000", "effect": "NoSchedule"}]}})
    }

    fn reporting(kind: &str, status: &str, message: &str) -> Value {
        json!({"status": {"conditions": [{"type": kind, "status": status, "message": message}]}})
    }

    #[test]
    fn a_node_is_as_bad_as_its_worst_sign() {
        let mut cordoned_and_lost = reporting("Ready", "Unknown", "");
        cordoned_and_lost["spec"] = json!({"unschedulable": true});
        for (node, health) in [
            (json!({}), Healthy),
            (json!({"spec": {"taints": null}, "status": null}), Healthy),
            (reporting("Ready", "True", ""), Healthy),
            (reporting("NetworkUnavailable", "False", ""), Healthy),
            (reporting("MemoryPressure", "True", ""), Healthy),
            (reporting("PreemptScheduled", "False", ""), Healthy),
            (reporting("VMEventScheduled", "True", "Freeze Scheduled: soon"), Healthy),
            (tainted("kubernetes.azure.com/scalesetpriority"), Healthy),
            (json!({"spec": {"unschedulable": true}}), Leaving),
            (json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}}), Leaving),
            (reporting("PreemptScheduled", "True", ""), Leaving),
            (reporting("VMEventScheduled", "True", "Redeploy Scheduled: soon"), Leaving),
            (tainted("karpenter.sh/disrupted"), Leaving),
            (tainted("DeletionCandidateOfClusterAutoscaler"), Leaving),
            (reporting("Ready", "False", "node is shutting down"), Dead),
            (reporting("NetworkUnavailable", "True", ""), Dead),
            (tainted("node.kubernetes.io/out-of-service"), Dead),
            (cordoned_and_lost, Dead),
        ] {
            assert_eq!(read(&node).health(), health, "{node}");
        }
    }

    #[test]
    fn only_the_cluster_autoscalers_taints_have_their_time_as_their_value() {
        let since = |key| read(&tainted(key)).signs[0].since.map(Timestamp::as_second);
        assert_eq!(since("ToBeDeletedByClusterAutoscaler"), Some(1_700_000_000));
        assert_eq!(since("aws-node-termination-handler/spot-itn"), None);
    }

    #[test]
    fn a_toleration_matches_by_key_value_and_effect() {
        let taint = read(&tainted(CORDON)).signs.remove(0).taint.unwrap();
        for (toleration, matches) in [
            (json!({"operator": "Exists"}), true),
            (json!({"key": CORDON, "value": "1700000000", "effect": "NoSchedule"}), true),
            (json!({"key": CORDON}), false),
            (json!({"key": "other", "operator": "Exists"}), false),
            (json!({"operator": "Exists", "effect": "NoExecute"}), false),
        ] {
            let tolerations = [Toleration::deserialize(&toleration).unwrap()];
            assert_eq!(taint.is_tolerated(&tolerations), matches, "{toleration}");
        }
    }

    #[test]
    fn the_view_is_suspect_once_more_than_half_of_the_nodes_look_dead() {
        for (dead, total, suspect) in
            [(0, 0, false), (0, 1, false), (1, 1, true), (1, 2, false), (2, 3, true), (5, 10, false)]
        {
            assert_eq!(is_suspect(dead, total), suspect, "{dead} of {total}");
        }
    }
}
