//! What `/status.json` holds. The page and `usher status` both draw it, and neither judges for itself.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::fleets::FleetCondition;
use crate::routing::Overview;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    pub version: String,
    pub time: Timestamp,
    /// The worst first.
    pub problems: Vec<Problem>,
    /// None in a process that does not allocate.
    pub allocation: Option<Overview>,
    /// `leads` or `stands by`. None in a process without that role.
    pub controllers: Option<String>,
    /// Of every cluster, the troubled ones first.
    pub fleets: Vec<Fleet>,
    pub autoscalers: Vec<Autoscaler>,
    /// The first to expire first.
    pub certificates: Vec<Certificate>,
    pub checks: Vec<Check>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub dev: Option<Dev>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Problem {
    pub severity: Severity,
    pub summary: String,
    pub reason: String,
    pub since: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Severity {
    Critical,
    Warning,
    /// Someone meant it to be so, or no caller suffers by it.
    Notice,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Fleet {
    /// None in a process that does not allocate.
    pub cluster: Option<String>,
    pub is_remote: bool,
    /// Its cluster has stopped reporting, and these are its last counts.
    pub is_stale: bool,
    pub namespace: String,
    /// Empty for the servers that are in no Fleet.
    pub name: String,
    pub ready: i32,
    pub allocated: i32,
    /// None if it is known only by its servers.
    pub desired: Option<i32>,
    /// The worst first.
    pub problems: Vec<Problem>,
    #[serde(skip)]
    pub condition: FleetCondition,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Autoscaler {
    pub namespace: String,
    pub name: String,
    pub fleet: String,
    pub policy: String,
    pub desired: i32,
    /// `able`, `limited` or `unable`.
    pub state: String,
    /// What demand adds to the policy, and why the Fleet cannot grow if it cannot.
    #[serde(default)]
    pub demand: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Certificate {
    /// With `name`, what uses it.
    pub kind: String,
    pub name: String,
    pub role: String,
    pub subject: String,
    pub begins: Timestamp,
    pub expires: Timestamp,
}

/// One condition for readiness.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Check {
    pub name: String,
    pub failure: Option<String>,
}

/// The state of `usher dev`'s controls.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Dev {
    /// Requests a second that are being sent to this region.
    pub rate: u32,
    pub regions: Vec<DevRegion>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DevRegion {
    pub name: String,
    /// The fault that is in force: `heal`, `cut` or `silence`.
    pub order: String,
    pub page: String,
}
