//! The GameServer and its spec. `schema` describes each field for users.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::json::{is_empty, or_empty, or_unset};
use super::kind::kind;
use super::{Counter, GameServerStatus, List, PodTemplate, Scheduling, keys};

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

/// Zero, an empty string and `None` all mean "not given": a template keeps them, and defaulting fills them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct GameServerSpec {
    /// Which container is the game.
    #[serde(deserialize_with = "or_empty", skip_serializing_if = "is_empty")]
    pub container: String,
    #[serde(deserialize_with = "or_empty", skip_serializing_if = "Vec::is_empty")]
    pub ports: Vec<Port>,
    #[serde(deserialize_with = "or_empty")]
    pub health: Health,
    #[serde(deserialize_with = "or_unset", skip_serializing_if = "is_empty")]
    pub scheduling: Option<Scheduling>,
    #[serde(deserialize_with = "or_empty")]
    pub sdk_server: SdkServer,
    #[serde(skip_serializing_if = "is_empty")]
    pub template: PodTemplate,
    #[serde(skip_serializing_if = "is_empty")]
    pub players: Option<PlayersSpec>,
    /// Starting values. The live ones are in the status.
    #[serde(deserialize_with = "or_empty", skip_serializing_if = "is_empty")]
    pub counters: BTreeMap<String, Counter>,
    #[serde(deserialize_with = "or_empty", skip_serializing_if = "is_empty")]
    pub lists: BTreeMap<String, List>,
    #[serde(skip_serializing_if = "is_empty")]
    pub eviction: Option<Eviction>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Port {
    #[serde(deserialize_with = "or_empty", skip_serializing_if = "is_empty")]
    pub name: String,
    #[serde(deserialize_with = "or_empty", skip_serializing_if = "is_empty")]
    pub range: String,
    #[serde(deserialize_with = "or_unset", skip_serializing_if = "is_empty")]
    pub port_policy: Option<PortPolicy>,
    #[serde(deserialize_with = "or_empty", skip_serializing_if = "is_empty")]
    pub container: String,
    #[serde(deserialize_with = "or_empty", skip_serializing_if = "is_empty")]
    pub container_port: i32,
    #[serde(deserialize_with = "or_empty", skip_serializing_if = "is_empty")]
    pub host_port: i32,
    #[serde(deserialize_with = "or_unset", skip_serializing_if = "is_empty")]
    pub protocol: Option<Protocol>,
    /// A merge patch replaces the whole list of ports, so each must carry what usher does not know.
    #[serde(flatten)]
    pub unknown: Map<String, Value>,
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
#[serde(default, rename_all = "camelCase")]
pub struct Health {
    #[serde(deserialize_with = "or_empty", skip_serializing_if = "is_empty")]
    pub disabled: bool,
    #[serde(deserialize_with = "or_empty", skip_serializing_if = "is_empty")]
    pub period_seconds: i32,
    #[serde(deserialize_with = "or_empty", skip_serializing_if = "is_empty")]
    pub failure_threshold: i32,
    #[serde(deserialize_with = "or_empty", skip_serializing_if = "is_empty")]
    pub initial_delay_seconds: i32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SdkServer {
    #[serde(deserialize_with = "or_unset", skip_serializing_if = "is_empty")]
    pub log_level: Option<SdkLogLevel>,
    #[serde(deserialize_with = "or_empty", skip_serializing_if = "is_empty")]
    pub grpc_port: i32,
    #[serde(deserialize_with = "or_empty", skip_serializing_if = "is_empty")]
    pub http_port: i32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum SdkLogLevel {
    Error,
    #[default]
    Info,
    Debug,
    Trace,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PlayersSpec {
    #[serde(deserialize_with = "or_empty", skip_serializing_if = "is_empty")]
    pub initial_capacity: i64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Eviction {
    #[serde(deserialize_with = "or_unset")]
    pub safe: EvictionSafe,
}

/// Which disruptions a game can bear.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum EvictionSafe {
    Always,
    OnUpgrade,
    #[default]
    Never,
}
