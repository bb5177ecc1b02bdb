//! What the controllers find wrong with a Fleet. They store it on the Fleet, where gateways read it for their reports.

use serde::{Deserialize, Serialize};

/// Annotation on Fleets: a list of [`FleetProblem`], as JSON. A Fleet with none does not have it.
pub const PROBLEMS: &str = "usher.dev/problems";

const MAX_PROBLEMS: usize = 6;
/// In bytes.
const LONGEST_REASON: usize = 400;

/// One thing that is wrong with a Fleet.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FleetProblem {
    /// What sort of thing.
    pub kind: ProblemKind,
    /// For a person to read.
    pub reason: String,
}

/// The sorts of [`FleetProblem`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::EnumString)]
pub enum ProblemKind {
    /// New servers do not become Ready.
    NotStarting,
    /// Games fail in play.
    Crashing,
    /// Servers are past their claim window.
    Overdue,
    /// Allocated servers have long been empty.
    Idle,
    /// One that a newer usher reports.
    #[serde(other)]
    Unknown,
}

impl FleetProblem {
    /// As many of `problems`, and as much of each, as are stored and reported.
    pub fn bounded(problems: impl IntoIterator<Item = Self>) -> Vec<Self> {
        let shorten = |Self { kind, reason }| Self {
            kind,
            reason: reason[..reason.floor_char_boundary(LONGEST_REASON)].to_owned(),
        };
        problems.into_iter().take(MAX_PROBLEMS).map(shorten).collect()
    }

    /// Reads [`PROBLEMS`]. A damaged one holds none.
    pub fn read(annotation: Option<&str>) -> Vec<Self> {
        Self::bounded(
            annotation.and_then(|text| serde_json::from_str::<Vec<_>>(text).ok()).unwrap_or_default(),
        )
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_annotation_from_anyone_is_read_within_bounds() {
        let long =
            json!(vec![json!({"kind": "Haunted", "reason": "€".repeat(999), "new": 1}); 99]).to_string();
        let expected = FleetProblem { kind: ProblemKind::Unknown, reason: "€".repeat(133) };
        assert_eq!(FleetProblem::read(Some(&long)), vec![expected; MAX_PROBLEMS]);
        assert_eq!(FleetProblem::read(Some("[{")), []);
    }
}
