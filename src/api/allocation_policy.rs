//! The GameServerAllocationPolicy: one place that an allocation may be sent.

use serde::{Deserialize, Serialize};

use super::json::{is_empty, or_empty};
use super::kind::kind;

kind! {
    pub struct GameServerAllocationPolicy { spec: GameServerAllocationPolicySpec }
    group = "multicluster.agones.dev", plural = "gameserverallocationpolicies"
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct GameServerAllocationPolicySpec {
    /// Lower is tried first.
    #[serde(deserialize_with = "or_empty")]
    pub priority: i32,
    /// The share within one priority.
    #[serde(deserialize_with = "or_empty")]
    pub weight: i64,
    #[serde(skip_serializing_if = "is_empty")]
    pub connection_info: Option<ConnectionInfo>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ConnectionInfo {
    #[serde(deserialize_with = "or_empty")]
    pub namespace: String,
    #[serde(deserialize_with = "or_empty", skip_serializing_if = "is_empty")]
    pub cluster_name: String,
    /// None means this cluster.
    #[serde(deserialize_with = "or_empty", skip_serializing_if = "is_empty")]
    pub allocation_endpoints: Vec<String>,
    #[serde(deserialize_with = "or_empty", skip_serializing_if = "is_empty")]
    pub secret_name: String,
    /// A PEM bundle, still in base64.
    #[serde(deserialize_with = "or_empty", skip_serializing_if = "is_empty")]
    pub server_ca: String,
}
