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
use super::IntOrString;
use super::json::{is_empty, or_empty, or_unset};
use super::kind::kind;

kind! {
    /// Sets the size of one Fleet.
    pub struct FleetAutoscaler { spec: FleetAutoscalerSpec, status: FleetAutoscalerStatus }
    group = "autoscaling.agones.dev", plural = "fleetautoscalers"
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct FleetAutoscalerSpec {
    #[serde(deserialize_with = "or_empty")]
    pub fleet_name: String,
    #[serde(deserialize_with = "or_empty")]
    pub policy: ScalingPolicy,
    #[serde(skip_serializing_if = "is_empty")]
    pub sync: Option<AutoscalerSync>,
}

/// `kind` selects the block of the same name. The others are ignored.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ScalingPolicy {
    #[serde(rename = "type", deserialize_with = "or_unset", skip_serializing_if = "is_empty")]
    pub kind: Option<ScalingPolicyKind>,
    #[serde(skip_serializing_if = "is_empty")]
    pub buffer: Option<BufferPolicy>,
    #[serde(skip_serializing_if = "is_empty")]
    pub webhook: Option<Endpoint>,
    #[serde(skip_serializing_if = "is_empty")]
    pub counter: Option<CapacityPolicy>,
    #[serde(skip_serializing_if = "is_empty")]
    pub list: Option<CapacityPolicy>,
    #[serde(skip_serializing_if = "is_empty")]
    pub schedule: Option<Box<SchedulePolicy>>,
    #[serde(deserialize_with = "or_empty", skip_serializing_if = "is_empty")]
    pub chain: Vec<ChainEntry>,
    #[serde(skip_serializing_if = "is_empty")]
    pub wasm: Option<WasmPolicy>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum ScalingPolicyKind {
    Buffer,
    Webhook,
    Counter,
    List,
    Schedule,
    Chain,
    Wasm,
}

impl std::fmt::Display for ScalingPolicyKind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        std::fmt::Debug::fmt(self, f)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct BufferPolicy {
    #[serde(deserialize_with = "or_empty")]
    pub buffer_size: IntOrString,
    #[serde(deserialize_with = "or_empty")]
    pub min_replicas: i32,
    #[serde(deserialize_with = "or_empty")]
    pub max_replicas: i32,
}

/// A Counter or List policy.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CapacityPolicy {
    #[serde(deserialize_with = "or_empty")]
    pub key: String,
    #[serde(deserialize_with = "or_empty")]
    pub buffer_size: IntOrString,
    #[serde(deserialize_with = "or_empty")]
    pub min_capacity: i64,
    #[serde(deserialize_with = "or_empty")]
    pub max_capacity: i64,
}

/// Where a webhook is called or a Wasm module is fetched.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Endpoint {
    #[serde(skip_serializing_if = "is_empty")]
    pub url: Option<String>,
    #[serde(skip_serializing_if = "is_empty")]
    pub service: Option<ServiceReference>,
    /// A PEM bundle, still in base64.
    #[serde(deserialize_with = "or_empty", skip_serializing_if = "is_empty")]
    pub ca_bundle: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct ServiceReference {
    #[serde(deserialize_with = "or_empty")]
    pub name: String,
    #[serde(deserialize_with = "or_empty")]
    pub namespace: String,
    #[serde(deserialize_with = "or_empty", skip_serializing_if = "is_empty")]
    pub path: String,
    #[serde(skip_serializing_if = "is_empty")]
    pub port: Option<i32>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SchedulePolicy {
    #[serde(deserialize_with = "or_empty", skip_serializing_if = "is_empty")]
    pub between: Between,
    #[serde(deserialize_with = "or_empty", skip_serializing_if = "is_empty")]
    pub active_period: ActivePeriod,
    #[serde(deserialize_with = "or_empty")]
    pub policy: ScalingPolicy,
}

/// RFC 3339 times. An empty one leaves that end open.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Between {
    #[serde(deserialize_with = "or_empty", skip_serializing_if = "is_empty")]
    pub start: String,
    #[serde(deserialize_with = "or_empty", skip_serializing_if = "is_empty")]
    pub end: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ActivePeriod {
    #[serde(deserialize_with = "or_empty", skip_serializing_if = "is_empty")]
    pub timezone: String,
    #[serde(deserialize_with = "or_empty", skip_serializing_if = "is_empty")]
    pub start_cron: String,
    #[serde(deserialize_with = "or_empty", skip_serializing_if = "is_empty")]
    pub duration: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ChainEntry {
    #[serde(default, deserialize_with = "or_empty", skip_serializing_if = "is_empty")]
    pub id: String,
    #[serde(flatten)]
    pub policy: ScalingPolicy,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct WasmPolicy {
    #[serde(deserialize_with = "or_empty")]
    pub from: WasmSource,
    /// Empty means `scale`.
    #[serde(deserialize_with = "or_empty", skip_serializing_if = "is_empty")]
    pub function: String,
    #[serde(deserialize_with = "or_empty", skip_serializing_if = "is_empty")]
    pub config: BTreeMap<String, String>,
    #[serde(deserialize_with = "or_empty", skip_serializing_if = "is_empty")]
    pub hash: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct WasmSource {
    #[serde(skip_serializing_if = "is_empty")]
    pub url: Option<Endpoint>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AutoscalerSync {
    /// Only `FixedInterval` exists.
    #[serde(rename = "type", deserialize_with = "or_empty")]
    pub kind: String,
    #[serde(deserialize_with = "or_empty")]
    pub fixed_interval: FixedInterval,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct FixedInterval {
    #[serde(deserialize_with = "or_empty")]
    pub seconds: i32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct FleetAutoscalerStatus {
    pub current_replicas: i32,
    pub desired_replicas: i32,
    pub last_scale_time: Option<Time>,
    pub able_to_scale: bool,
    pub scaling_limited: bool,
    #[serde(deserialize_with = "or_empty")]
    pub last_applied_policy: String,
}
