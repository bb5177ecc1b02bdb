//! The Fleet, and the GameServerSets through which it runs each version of its template.

use std::collections::BTreeMap;

pub use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::core::ObjectMeta;
use serde::{Deserialize, Serialize};

use super::json::{is_empty, or_empty, or_unset};
use super::kind::kind;
use super::{GameServerSpec, Priority, Scheduling, Verbatim};

kind! {
    /// A stock of like game servers, kept at a size and rolled from one version to the next.
    pub struct Fleet { spec: FleetSpec, status: FleetStatus }
    group = "agones.dev", plural = "fleets"
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct FleetSpec {
    #[serde(deserialize_with = "or_empty")]
    pub replicas: i32,
    #[serde(skip_serializing_if = "is_empty")]
    pub allocation_overflow: Option<AllocationOverflow>,
    #[serde(deserialize_with = "or_empty")]
    pub strategy: Strategy,
    #[serde(deserialize_with = "or_unset", skip_serializing_if = "is_empty")]
    pub scheduling: Option<Scheduling>,
    #[serde(deserialize_with = "or_empty", skip_serializing_if = "is_empty")]
    pub priorities: Vec<Priority>,
    #[serde(deserialize_with = "or_empty")]
    pub template: Verbatim<GameServerTemplate>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct GameServerTemplate {
    #[serde(deserialize_with = "or_empty")]
    pub metadata: ObjectMeta,
    #[serde(deserialize_with = "or_empty")]
    pub spec: GameServerSpec,
}

/// Marks for Allocated servers in excess of `replicas`.
pub type AllocationOverflow = Metadata;

/// Labels and annotations.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Metadata {
    /// Labels, by key.
    #[serde(deserialize_with = "or_empty", skip_serializing_if = "is_empty")]
    pub labels: BTreeMap<String, String>,
    /// Annotations, by key.
    #[serde(deserialize_with = "or_empty", skip_serializing_if = "is_empty")]
    pub annotations: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Strategy {
    #[serde(rename = "type", deserialize_with = "or_unset", skip_serializing_if = "is_empty")]
    pub kind: Option<StrategyKind>,
    #[serde(skip_serializing_if = "is_empty")]
    pub rolling_update: Option<RollingUpdate>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum StrategyKind {
    #[default]
    RollingUpdate,
    Recreate,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RollingUpdate {
    #[serde(skip_serializing_if = "is_empty")]
    pub max_surge: Option<IntOrString>,
    #[serde(skip_serializing_if = "is_empty")]
    pub max_unavailable: Option<IntOrString>,
}

/// The plain numbers are always written, so that `kubectl get` shows no blank column.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct FleetStatus {
    pub replicas: i32,
    pub ready_replicas: i32,
    pub reserved_replicas: i32,
    pub allocated_replicas: i32,
    /// A running total of transitions into Allocated.
    pub allocations: i64,
    #[serde(skip_serializing_if = "is_empty")]
    pub players: Option<PlayerTotals>,
    #[serde(deserialize_with = "or_empty", skip_serializing_if = "is_empty")]
    pub counters: BTreeMap<String, Totals>,
    #[serde(deserialize_with = "or_empty", skip_serializing_if = "is_empty")]
    pub lists: BTreeMap<String, Totals>,
    /// For the scale subresource. Agones' own CRDs prune it.
    #[serde(deserialize_with = "or_empty", skip_serializing_if = "is_empty")]
    pub label_selector: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct PlayerTotals {
    pub count: i64,
    pub capacity: i64,
}

/// One counter or list, summed over all servers and over the Allocated ones.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Totals {
    pub count: i64,
    pub capacity: i64,
    pub allocated_count: i64,
    pub allocated_capacity: i64,
}

kind! {
    /// A number of game servers made from one template, which never changes.
    pub struct GameServerSet { spec: GameServerSetSpec, status: GameServerSetStatus }
    group = "agones.dev", plural = "gameserversets"
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct GameServerSetSpec {
    #[serde(deserialize_with = "or_empty")]
    pub replicas: i32,
    #[serde(skip_serializing_if = "is_empty")]
    pub allocation_overflow: Option<AllocationOverflow>,
    #[serde(deserialize_with = "or_unset", skip_serializing_if = "is_empty")]
    pub scheduling: Option<Scheduling>,
    #[serde(deserialize_with = "or_empty", skip_serializing_if = "is_empty")]
    pub priorities: Vec<Priority>,
    #[serde(deserialize_with = "or_empty")]
    pub template: Verbatim<GameServerTemplate>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct GameServerSetStatus {
    pub replicas: i32,
    pub ready_replicas: i32,
    pub reserved_replicas: i32,
    pub allocated_replicas: i32,
    /// Servers in Shutdown or being deleted. They are in none of the other numbers.
    pub shutdown_replicas: i32,
    #[serde(skip_serializing_if = "is_empty")]
    pub players: Option<PlayerTotals>,
    #[serde(deserialize_with = "or_empty", skip_serializing_if = "is_empty")]
    pub counters: BTreeMap<String, Totals>,
    #[serde(deserialize_with = "or_empty", skip_serializing_if = "is_empty")]
    pub lists: BTreeMap<String, Totals>,
    /// For the scale subresource. Agones' own CRDs prune it.
    #[serde(deserialize_with = "or_empty", skip_serializing_if = "is_empty")]
    pub label_selector: String,
}
