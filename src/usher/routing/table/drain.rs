//! The marks by which an operator keeps new matches off a cluster.
//!
//! A mark is a GameServerAllocationPolicy of weight 0. Every gateway already watches those, Agones' role for its
//! allocator included, and lists them before it turns ready.

use serde_json::{Value, json};

use super::Policy;

pub const MARK_NAME: &str = "usher-drain";
pub const MARK_LABEL: &str = "usher.dev/drain";
/// A mark here drains the whole cluster, and a mark elsewhere its own namespace. So no tenant can drain another.
pub const WHOLE_CLUSTER: &str = "kube-system";

pub fn mark(namespace: &str) -> Value {
    json!({
        "apiVersion": "multicluster.agones.dev/v1",
        "kind": "GameServerAllocationPolicy",
        "metadata": { "name": MARK_NAME, "namespace": namespace, "labels": { MARK_LABEL: "true" } },
        "spec": { "priority": i32::MAX, "weight": 0, "connectionInfo": {
            "namespace": namespace, "clusterName": MARK_NAME, "secretName": "",
        } },
    })
}

pub fn is_mark(policy: &Policy) -> bool {
    policy.key.name == MARK_NAME && policy.labels.contains_key(MARK_LABEL)
}

/// The namespaces that hold a mark. As text, they are joined by commas.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Drains(String);

impl Drains {
    pub fn of<'a>(policies: impl Iterator<Item = &'a Policy>) -> Self {
        let marked: Vec<_> = policies.filter(|p| is_mark(p)).map(|p| p.key.namespace.as_str()).collect();
        Self(marked.join(","))
    }

    pub fn parse(text: &str) -> Self {
        Self(text.to_owned())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn cover(&self, namespace: &str) -> bool {
        !self.is_empty() && self.0.split(',').any(|marked| marked == WHOLE_CLUSTER || marked == namespace)
    }
}
