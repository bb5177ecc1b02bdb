//! Which parts of a request a stock Agones remote honours.
//!
//! Agones ignores the fields that its version or feature gates lack, and what it then allocates cannot be taken
//! back. So a field is first probed with an invalid value, in a request that no server matches. A remote that
//! knows the field calls that invalid, and one that ignores it answers "full".

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use tokio::sync::OnceCell;
use tonic::Status;
use usher_allocation::{Allocation, Failure, FailureKind, ListAction, PlayerSelector, Request};

use super::Connection;
use crate::{
    routing::ATTEMPT_LABEL,
    wire::{
        failure::read_failure,
        pb::allocation::{self as pb, allocation_service_client::AllocationServiceClient},
    },
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Feature {
    MatchExpressions,
    CountsAndLists,
    Players,
    DeleteValues,
}

impl Feature {
    const ALL: [Self; 4] = [Self::MatchExpressions, Self::CountsAndLists, Self::Players, Self::DeleteValues];

    /// The failure of a request that needs it, at a remote that lacks it.
    pub fn missing(self) -> Failure {
        let fields = match self {
            Self::MatchExpressions => "matchExpressions",
            Self::CountsAndLists => "counters and lists",
            Self::Players => "players",
            Self::DeleteValues => "deleteValues",
        };
        Failure::declined(format!("its Agones ignores {fields}"))
    }

    pub fn is_used_by(self, request: &Request) -> bool {
        let mut selectors = request.selectors.iter();
        match self {
            Self::MatchExpressions => selectors.any(|selector| !selector.match_expressions.is_empty()),
            Self::CountsAndLists => request.uses_counts_or_lists(),
            Self::Players => selectors.any(|selector| selector.players != PlayerSelector::default()),
            Self::DeleteValues => request.lists.values().any(|action| !action.delete_values.is_empty()),
        }
    }

    /// A selector that no server matches, with an invalid use of the feature. No deletion is invalid.
    fn probe(self) -> Option<pb::GameServerSelector> {
        let match_labels = [(ATTEMPT_LABEL.to_owned(), "probe".to_owned())].into();
        let mut selector = pb::GameServerSelector { match_labels, ..Default::default() };
        match self {
            // The operator `In`, with no values.
            Self::MatchExpressions => selector
                .match_expressions
                .push(pb::LabelMatchExpressions { key: "probe".to_owned(), ..Default::default() }),
            Self::CountsAndLists => {
                let negative = pb::CounterSelector { min_count: -1, ..Default::default() };
                selector.counters.insert("probe".to_owned(), negative);
            }
            Self::Players => {
                selector.players = Some(pb::PlayerSelector { min_available: 2, max_available: 1 });
            }
            Self::DeleteValues => return None,
        }
        Some(selector)
    }

    /// Whether a reply shows that the feature was ignored. It has the server as the request left it.
    fn was_ignored(self, request: &Request, reply: &Allocation) -> bool {
        let mut selectors = request.selectors.iter();
        match self {
            Self::MatchExpressions => !selectors.any(|selector| {
                let mut tests = selector.match_expressions.iter();
                tests.all(|test| {
                    request.metadata.labels.contains_key(&test.key)
                        || test.admits(reply.metadata.labels.get(&test.key).map(String::as_str))
                })
            }),
            Self::CountsAndLists => !selectors.any(|selector| {
                selector.counters.keys().all(|name| reply.counters.contains_key(name))
                    && selector.lists.keys().all(|name| reply.lists.contains_key(name))
            }),
            Self::Players => false,
            Self::DeleteValues => request.lists.iter().any(|(name, ListAction { delete_values, .. })| {
                let list = reply.lists.get(name);
                list.is_some_and(|list| delete_values.iter().any(|value| list.contains(value)))
            }),
        }
    }
}

/// What probes have found of the Agones at the end of one connection.
#[derive(Default)]
pub struct Capabilities([OnceCell<bool>; Feature::ALL.len()]);

impl Capabilities {
    /// The first feature of `request` that the remote would ignore. Each is probed once.
    pub async fn lacking(
        &self,
        connection: &Connection,
        namespace: &str,
        request: &Request,
    ) -> Result<Option<Feature>, Status> {
        for (feature, probed) in used_by(request, &self.0) {
            if !*probed.get_or_try_init(|| probe(connection, namespace, feature)).await? {
                return Ok(Some(feature));
            }
        }
        Ok(None)
    }
}

/// The features that an endpoint's replies have shown it to ignore, as when a proxy leads to several versions. Each
/// such reply costs a server, so its connections share them.
#[derive(Default)]
pub struct Ignored([AtomicBool; Feature::ALL.len()]);

impl Ignored {
    pub fn lacking(&self, request: &Request) -> Option<Feature> {
        used_by(request, &self.0)
            .find_map(|(feature, is_ignored)| is_ignored.load(Relaxed).then_some(feature))
    }

    /// A feature that `reply` shows to have been ignored. It is lacking from then on.
    pub fn check(&self, request: &Request, reply: &Allocation) -> Option<Feature> {
        let (feature, is_ignored) = used_by(request, &self.0).find(|(f, _)| f.was_ignored(request, reply))?;
        is_ignored.store(true, Relaxed);
        Some(feature)
    }

    pub fn forget(&self) {
        self.0.iter().for_each(|is_ignored| is_ignored.store(false, Relaxed));
    }
}

fn used_by<'a, T>(request: &Request, by_feature: &'a [T]) -> impl Iterator<Item = (Feature, &'a T)> {
    Feature::ALL.into_iter().zip(by_feature).filter(|(feature, _)| feature.is_used_by(request))
}

/// Returns whether the remote knows `feature`, or may.
async fn probe(connection: &Connection, namespace: &str, feature: Feature) -> Result<bool, Status> {
    let Some(selector) = feature.probe() else { return Ok(true) };
    let request = pb::AllocationRequest {
        namespace: namespace.to_owned(),
        multi_cluster_setting: Some(pb::MultiClusterSetting::default()),
        required_game_server_selector: Some(selector.clone()),
        game_server_selectors: vec![selector],
        ..Default::default()
    };
    // Agones can be set to answer "full" with an empty success.
    let Err(status) = connection.client(AllocationServiceClient::with_origin).allocate(request).await else {
        return Ok(false);
    };
    match read_failure(&status).kind {
        FailureKind::Full => Ok(false),
        FailureKind::Declined => Ok(true),
        _ => Err(status),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;
    use usher_allocation::List;

    #[test]
    fn a_reply_that_no_selector_could_have_matched_is_noticed() {
        let mut reply = Allocation::default();
        reply.metadata.labels.insert("tier".into(), "canary".into());
        reply.lists.insert("players".into(), List { capacity: 4, values: vec!["p1".into()] });
        let tier = |operator| json!({"matchExpressions": [{"key": "tier", "operator": operator, "values": ["canary"]}]});
        for (request, ignored) in [
            (json!({"selectors": [tier("In")]}), None),
            (json!({"selectors": [tier("NotIn")]}), Some(Feature::MatchExpressions)),
            (json!({"selectors": [tier("NotIn"), {}]}), None),
            (json!({"selectors": [tier("NotIn")], "metadata": {"labels": {"tier": "canary"}}}), None),
            (json!({"selectors": [{"lists": {"players": {}}}]}), None),
            (json!({"selectors": [{"counters": {"rooms": {}}}]}), Some(Feature::CountsAndLists)),
            (json!({"selectors": [{}], "lists": {"players": {"deleteValues": ["p2"]}}}), None),
            (
                json!({"selectors": [{}], "lists": {"players": {"deleteValues": ["p1"]}}}),
                Some(Feature::DeleteValues),
            ),
        ] {
            let found = Ignored::default().check(&from_value(request.clone()).unwrap(), &reply);
            assert_eq!(found, ignored, "{request}");
        }
    }
}
