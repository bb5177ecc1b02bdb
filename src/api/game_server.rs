//! The GameServer and its spec. `schema` describes each field for users.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Counter, GameServerStatus, List, PodTemplate, Scheduling, go_json, keys, kind::kind};

/// The port range that a port draws from when it names none.
pub const DEFAULT_PORT_RANGE: &str = "default";

kind! {
    /// One dedicated game server, and the Pod that runs it.
    pub struct GameServer { spec: GameServerSpec, status: GameServerStatus }
    group = "agones.dev", plural = "gameservers"
}

impl GameServer {
    pub fn label(&self, key: &str) -> Option<&str> {
        self.metadata.labels.as_ref()?.get(key).map(String::as_str)
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.metadata.annotations.as_ref()?.get(key).map(String::as_str)
    }

    /// The address of a development server, which runs outside the cluster and has no Pod.
    pub fn dev_address(&self) -> Option<&str> {
        self.annotation(keys::DEV_ADDRESS)
    }
}

go_json! {
    /// Zero, an empty string and `None` all mean "not given": a template keeps them, and defaulting fills them.
    #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
    pub struct GameServerSpec {
        /// Which container is the game.
        pub container: String [omitempty],
        pub ports: Vec<Port> [omitempty],
        pub health: Health,
        pub scheduling: Option<Scheduling> [omitempty, enum],
        pub sdk_server: SdkServer,
        pub template: PodTemplate [omitempty],
        pub players: Option<PlayersSpec> [omitempty],
        /// Starting values. The live ones are in the status.
        pub counters: BTreeMap<String, Counter> [omitempty],
        pub lists: BTreeMap<String, List> [omitempty],
        pub eviction: Option<Eviction> [omitempty],
    }

    #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
    pub struct Port {
        pub name: String [omitempty],
        pub range: String [omitempty],
        pub port_policy: Option<PortPolicy> [omitempty, enum],
        pub container: String [omitempty],
        pub container_port: i32 [omitempty],
        pub host_port: i32 [omitempty],
        pub protocol: Option<Protocol> [omitempty, enum],
        /// A merge patch replaces the whole list of ports, so each must carry what usher does not know.
        #[serde(flatten)]
        pub unknown: Map<String, Value>,
    }

    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
    pub struct Health {
        pub disabled: bool [omitempty],
        pub period_seconds: i32 [omitempty],
        pub failure_threshold: i32 [omitempty],
        pub initial_delay_seconds: i32 [omitempty],
    }

    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
    pub struct SdkServer {
        pub log_level: Option<SdkLogLevel> [omitempty, enum],
        pub grpc_port: i32 [omitempty],
        pub http_port: i32 [omitempty],
    }

    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
    pub struct PlayersSpec {
        pub initial_capacity: i64 [omitempty],
    }

    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
    pub struct Eviction {
        pub safe: EvictionSafe [enum],
    }
}

impl Port {
    pub fn policy(&self) -> PortPolicy {
        self.port_policy.unwrap_or_default()
    }

    pub fn range_name(&self) -> &str {
        if self.range.is_empty() { DEFAULT_PORT_RANGE } else { &self.range }
    }

    /// Whether the controller chooses its host port.
    pub fn is_assigned(&self) -> bool {
        matches!(self.policy(), PortPolicy::Dynamic | PortPolicy::Passthrough)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum PortPolicy {
    /// The controller picks the host port.
    #[default]
    Dynamic,
    /// The user picks the host port.
    Static,
    /// The controller picks one number for both the host and the container.
    Passthrough,
    /// No host port: clients reach the Pod directly.
    None,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Protocol {
    #[default]
    Udp,
    Tcp,
    /// One number on both protocols. The controller splits it into two ports.
    TcpUdp,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum SdkLogLevel {
    Error,
    #[default]
    Info,
    Debug,
    Trace,
}

/// Which disruptions a game can bear.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum EvictionSafe {
    Always,
    OnUpgrade,
    #[default]
    Never,
}
