//! A GameServer's status.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde::{Deserialize, Serialize};
use strum::IntoEnumIterator as _;

use super::{Counter, Eviction, List, go_json};

go_json! {
    /// Go clients patch with `replace`, which needs its path to exist. So the fields that Go always writes are
    /// always written here too, even when empty.
    #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
    pub struct GameServerStatus {
        pub state: State,
        pub ports: Vec<StatusPort>,
        pub address: String,
        pub addresses: Vec<Address>,
        pub node_name: String,
        pub reserved_until: Option<Time>,
        pub players: Option<Players>,
        pub counters: BTreeMap<String, Counter> [omitempty],
        pub lists: BTreeMap<String, List> [omitempty],
        pub eviction: Option<Eviction> [omitempty],
    }
}

/// Where a game server is in its life.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Hash,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumIter,
    strum::IntoStaticStr,
)]
pub enum State {
    /// Just created, and not yet defaulted. Stored as the empty string.
    #[default]
    #[serde(rename = "")]
    #[strum(serialize = "")]
    New,
    /// Waiting for host ports.
    PortAllocation,
    /// Waiting for its Pod to be created.
    Creating,
    /// Its Pod exists, and has no node yet.
    Starting,
    /// Its Pod has a node. The game has not said that it is ready.
    Scheduled,
    /// The game has said that it is ready, and the controller has yet to confirm.
    RequestReady,
    /// Free to be allocated.
    Ready,
    /// Held by the game itself: neither allocated nor removed.
    Reserved,
    /// In use.
    Allocated,
    /// The game or its Pod has failed.
    Unhealthy,
    /// Its Pod could not be created.
    Error,
    /// Finished, and about to be deleted.
    Shutdown,
}

impl State {
    /// Every state but [`Self::New`], which has no name.
    pub fn named() -> impl Iterator<Item = Self> {
        Self::iter().filter(|state| *state != Self::New)
    }

    /// The name as it is stored.
    pub fn as_str(self) -> &'static str {
        self.into()
    }

    /// Whether the server is still on its way to Ready.
    pub fn is_before_ready(self) -> bool {
        self < Self::Ready
    }

    /// Whether players may be on the server, so that nothing may remove it.
    pub fn is_in_use(self) -> bool {
        matches!(self, Self::Allocated | Self::Reserved)
    }

    /// Whether the server will never be Ready again.
    pub fn is_terminal(self) -> bool {
        matches!(self, Self::Unhealthy | Self::Error | Self::Shutdown)
    }
}

go_json! {
    /// A port that players connect to.
    #[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
    pub struct StatusPort {
        /// Its name in the GameServer's spec.
        pub name: String [omitempty],
        /// Its number.
        pub port: i32,
    }

    /// One address of a game server's node or Pod.
    #[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
    pub struct Address {
        /// A node address type such as `ExternalIP`, or `PodIP`.
        #[serde(rename = "type")]
        pub kind: String,
        /// The IP address or DNS name.
        pub address: String,
    }

    #[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
    pub struct Players {
        pub count: i64,
        pub capacity: i64,
        pub ids: Vec<String>,
    }
}

impl Address {
    #[doc(hidden)]
    pub fn is_external(&self) -> bool {
        self.kind.starts_with("External")
    }
}
