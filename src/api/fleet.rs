//! The Fleet, and the GameServerSets through which it runs each version of its template.

use std::collections::BTreeMap;

pub use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::core::ObjectMeta;
use serde::{Deserialize, Serialize};

use super::{GameServerSpec, Priority, Scheduling, Verbatim, go_json, kind::kind};

kind! {
    /// A stock of like game servers, kept at a size and rolled from one version to the next.
    pub struct Fleet { spec: FleetSpec, status: FleetStatus }
    group = "agones.dev", plural = "fleets"
}

go_json! {
    #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
    pub struct FleetSpec {
        pub replicas: i32,
        pub allocation_overflow: Option<AllocationOverflow> [omitempty],
        pub strategy: Strategy,
        pub scheduling: Option<Scheduling> [omitempty, enum],
        pub priorities: Vec<Priority> [omitempty],
        pub template: Verbatim<GameServerTemplate>,
    }

    #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
    pub struct GameServerTemplate {
        pub metadata: ObjectMeta,
        pub spec: GameServerSpec,
    }

    /// Labels and annotations.
    #[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
    pub struct Metadata {
        /// Labels, by key.
        pub labels: BTreeMap<String, String> [omitempty],
        /// Annotations, by key.
        pub annotations: BTreeMap<String, String> [omitempty],
    }

    #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
    pub struct Strategy {
        #[serde(rename = "type")]
        pub kind: Option<StrategyKind> [omitempty, enum],
        pub rolling_update: Option<RollingUpdate> [omitempty],
    }

    #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
    pub struct RollingUpdate {
        pub max_surge: Option<IntOrString> [omitempty],
        pub max_unavailable: Option<IntOrString> [omitempty],
    }

    /// The plain numbers are always written, so that `kubectl get` shows no blank column.
    #[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
    pub struct FleetStatus {
        pub replicas: i32,
        pub ready_replicas: i32,
        pub reserved_replicas: i32,
        pub allocated_replicas: i32,
        /// A running total of transitions into Allocated.
        pub allocations: i64,
        pub players: Option<PlayerTotals> [omitempty],
        pub counters: BTreeMap<String, Totals> [omitempty],
        pub lists: BTreeMap<String, Totals> [omitempty],
        /// For the scale subresource. Agones' own CRDs prune it.
        pub label_selector: String [omitempty],
    }
}

/// Marks for Allocated servers in excess of `replicas`.
pub type AllocationOverflow = Metadata;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum StrategyKind {
    #[default]
    RollingUpdate,
    Recreate,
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

go_json! {
    #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
    pub struct GameServerSetSpec {
        pub replicas: i32,
        pub allocation_overflow: Option<AllocationOverflow> [omitempty],
        pub scheduling: Option<Scheduling> [omitempty, enum],
        pub priorities: Vec<Priority> [omitempty],
        pub template: Verbatim<GameServerTemplate>,
    }

    #[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
    pub struct GameServerSetStatus {
        pub replicas: i32,
        pub ready_replicas: i32,
        pub reserved_replicas: i32,
        pub allocated_replicas: i32,
        /// Servers in Shutdown or being deleted. They are in none of the other numbers.
        pub shutdown_replicas: i32,
        pub players: Option<PlayerTotals> [omitempty],
        pub counters: BTreeMap<String, Totals> [omitempty],
        pub lists: BTreeMap<String, Totals> [omitempty],
        /// For the scale subresource. Agones' own CRDs prune it.
        pub label_selector: String [omitempty],
    }
}
