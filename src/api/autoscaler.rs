//! The FleetAutoscaler. Times, durations and certificates stay text here, so that a bad one is refused by
//! validation, with its path.

mod endpoint;
mod settings;
mod timetable;

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde::{Deserialize, Serialize};

pub use self::settings::*;
pub use self::timetable::Timetable;
use super::json::{is_empty, or_empty};
use super::{IntOrString, go_json, kind::kind};

kind! {
    /// Sets the size of one Fleet.
    pub struct FleetAutoscaler { spec: FleetAutoscalerSpec, status: FleetAutoscalerStatus }
    group = "autoscaling.agones.dev", plural = "fleetautoscalers"
}

go_json! {
    #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
    pub struct FleetAutoscalerSpec {
        pub fleet_name: String,
        pub policy: ScalingPolicy,
        pub sync: Option<AutoscalerSync> [omitempty],
    }

    /// `kind` selects the block of the same name. The others are ignored.
    #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
    pub struct ScalingPolicy {
        #[serde(rename = "type")]
        pub kind: Option<ScalingPolicyKind> [omitempty, enum],
        pub buffer: Option<BufferPolicy> [omitempty],
        pub webhook: Option<Endpoint> [omitempty],
        pub counter: Option<CapacityPolicy> [omitempty],
        pub list: Option<CapacityPolicy> [omitempty],
        pub schedule: Option<Box<SchedulePolicy>> [omitempty],
        pub chain: Vec<ChainEntry> [omitempty],
        pub wasm: Option<WasmPolicy> [omitempty],
    }

    #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
    pub struct BufferPolicy {
        pub buffer_size: IntOrString,
        pub min_replicas: i32,
        pub max_replicas: i32,
    }

    /// A Counter or List policy.
    #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
    pub struct CapacityPolicy {
        pub key: String,
        pub buffer_size: IntOrString,
        pub min_capacity: i64,
        pub max_capacity: i64,
    }

    /// Where a webhook is called or a Wasm module is fetched.
    #[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
    pub struct Endpoint {
        pub url: Option<String> [omitempty],
        pub service: Option<ServiceReference> [omitempty],
        /// A PEM bundle, still in base64.
        pub ca_bundle: String [omitempty],
    }

    #[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
    pub struct ServiceReference {
        pub name: String,
        pub namespace: String,
        pub path: String [omitempty],
        pub port: Option<i32> [omitempty],
    }

    #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
    pub struct SchedulePolicy {
        pub between: Between [omitempty],
        pub active_period: ActivePeriod [omitempty],
        pub policy: ScalingPolicy,
    }

    /// RFC 3339 times. An empty one leaves that end open.
    #[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
    pub struct Between {
        pub start: String [omitempty],
        pub end: String [omitempty],
    }

    #[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
    pub struct ActivePeriod {
        pub timezone: String [omitempty],
        pub start_cron: String [omitempty],
        pub duration: String [omitempty],
    }

    #[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
    pub struct WasmPolicy {
        pub from: WasmSource,
        /// Empty means `scale`.
        pub function: String [omitempty],
        pub config: BTreeMap<String, String> [omitempty],
        pub hash: String [omitempty],
    }

    #[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
    pub struct WasmSource {
        pub url: Option<Endpoint> [omitempty],
    }

    #[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
    pub struct AutoscalerSync {
        /// Only `FixedInterval` exists.
        #[serde(rename = "type")]
        pub kind: String,
        pub fixed_interval: FixedInterval,
    }

    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
    pub struct FixedInterval {
        pub seconds: i32,
    }

    #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
    pub struct FleetAutoscalerStatus {
        pub current_replicas: i32,
        pub desired_replicas: i32,
        pub last_scale_time: Option<Time>,
        pub able_to_scale: bool,
        pub scaling_limited: bool,
        pub last_applied_policy: String,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, strum::Display)]
pub enum ScalingPolicyKind {
    Buffer,
    Webhook,
    Counter,
    List,
    Schedule,
    Chain,
    Wasm,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ChainEntry {
    #[serde(default, deserialize_with = "or_empty", skip_serializing_if = "is_empty")]
    pub id: String,
    #[serde(flatten)]
    pub policy: ScalingPolicy,
}
