//! What a front door receives around a request.

use serde::{Deserialize, Serialize};
use usher_allocation::{LabelSelector, Request};
use usher_api::json::{is_empty, or_empty};

/// Whether a request is routed by policy, and by which policies.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct MultiClusterSetting {
    #[serde(deserialize_with = "or_empty", skip_serializing_if = "is_empty")]
    pub enabled: bool,
    #[serde(deserialize_with = "or_empty")]
    pub policy_selector: LabelSelector,
}

/// A request with the namespace and routing that a front door receives with it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Envelope {
    pub namespace: String,
    pub multi_cluster: Option<MultiClusterSetting>,
    pub request: Request,
}
