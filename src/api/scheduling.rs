//! How servers are ranked, for allocation and for scale-down.

use serde::{Deserialize, Serialize};

use super::json::or_unset;

/// Whether servers gather on few nodes or spread over many.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, strum::Display)]
pub enum Scheduling {
    /// Fill the busiest nodes first, so that empty ones can be removed.
    #[default]
    Packed,
    /// Spread the load, for a cluster of fixed size.
    Distributed,
}

/// Ranks servers by the room left in one counter or list.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Priority {
    /// Whether `key` names a counter or a list.
    #[serde(rename = "type")]
    pub kind: PriorityKind,
    /// The name of the counter or list.
    #[serde(default)]
    pub key: String,
    /// Which end comes first.
    #[serde(default, deserialize_with = "or_unset")]
    pub order: Order,
}

/// What a [`Priority`] looks at.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum PriorityKind {
    /// A counter.
    Counter,
    /// A list.
    List,
}

/// The direction of a [`Priority`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Order {
    /// The least room first.
    #[default]
    Ascending,
    /// The most room first.
    Descending,
}
