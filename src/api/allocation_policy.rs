//! The GameServerAllocationPolicy: one place that an allocation may be sent.

use serde::{Deserialize, Serialize};

use super::{go_json, kind::kind};

kind! {
    pub struct GameServerAllocationPolicy { spec: GameServerAllocationPolicySpec }
    group = "multicluster.agones.dev", plural = "gameserverallocationpolicies"
}

go_json! {
    #[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
    pub struct GameServerAllocationPolicySpec {
        /// Lower is tried first.
        pub priority: i32,
        /// The share within one priority.
        pub weight: i64,
        pub connection_info: Option<ConnectionInfo> [omitempty],
    }

    #[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
    pub struct ConnectionInfo {
        pub namespace: String,
        pub cluster_name: String [omitempty],
        /// None means this cluster.
        pub allocation_endpoints: Vec<String> [omitempty],
        pub secret_name: String [omitempty],
        /// A PEM bundle, still in base64.
        pub server_ca: String [omitempty],
    }
}
