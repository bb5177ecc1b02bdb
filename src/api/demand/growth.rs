//! What a Fleet's autoscaler tells gateways, in an annotation of the Fleet.

use serde::{Deserialize, Serialize};

/// Annotation on Fleets: a [`Growth`], as JSON. A Fleet without it does not grow on request.
pub const GROWTH: &str = "usher.dev/growth";

/// In seconds: from an allocation until the server that replaces it is being made.
const REACTION: f64 = 1.0;

/// How far a Fleet can grow, and how fast.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Growth {
    pub max_replicas: i32,
    /// From the making of a server until it is Ready, without any wait for a new node. None until one has started.
    pub start_up_ms: Option<u32>,
    /// Whether requests that do not wait grow it too.
    pub follows_arrivals: bool,
    /// Whether it is being sized by its arrivals now. Otherwise gateways announce them only after a refusal.
    pub is_measuring: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub obstacle: Option<Obstacle>,
}

/// Why a Fleet's new servers do not come.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    derive_more::Display,
    strum::EnumString,
    strum::IntoStaticStr,
)]
pub enum Obstacle {
    /// That is how a cloud is asked for nodes, so the Fleet keeps its demand, and the next cluster grows too.
    #[display("its new Pods wait for a node")]
    Pending,
    #[display("its new Pods have found no node for five minutes")]
    Unschedulable,
    #[display("it is over quota")]
    Quota,
    #[display("its new servers keep failing")]
    Crashing,
    #[display("its autoscaler says that it cannot")]
    #[serde(other)]
    Unknown,
}

impl Growth {
    /// What is assumed until a server has been seen to start.
    const FIRST_START_UP_MS: u32 = 15_000;

    /// In seconds.
    pub fn start_up(&self) -> f64 {
        f64::from(self.start_up_ms.unwrap_or(Self::FIRST_START_UP_MS)) / 1000.0
    }

    /// In seconds: from an allocation until its replacement is Ready.
    pub fn lead_time(&self) -> f64 {
        self.start_up() + REACTION
    }

    pub fn is_blocked(&self) -> bool {
        self.obstacle.is_some_and(|obstacle| obstacle != Obstacle::Pending)
    }
}
