//! The order in which a request tries clusters.

use std::{
    borrow::Cow,
    collections::{BTreeMap, HashSet},
    sync::Arc,
};

use usher_allocation::{Cause, Failure, FailureKind, LabelSelector, Violation, mix};

use super::{Policy, Route};
use crate::routing::{
    regions::{Preference, Rank},
    reply::Reason,
    request::Request,
};

pub const ZERO_WEIGHT: &str = "its weight is 0";

/// A namespace's routes, as one request sees them. Every rule about where a request may go is here.
pub struct Ranked {
    /// In the order to try them.
    pub tried: Vec<(Arc<Route>, Rank)>,
    /// Each with the reason.
    pub left_out: Vec<(Arc<Route>, Cow<'static, str>)>,
}

impl Ranked {
    pub fn only(route: Arc<Route>) -> Self {
        Self { tried: vec![(route, Rank::default())], left_out: Vec::new() }
    }

    pub fn new(
        routes: &[Arc<Route>],
        selector: &LabelSelector,
        regions: &Preference,
        seed: u64,
    ) -> Result<Self, Failure> {
        let is_selected = |route: &Arc<Route>| selector.matches(&route.policy.labels);
        let (selected, unselected): (Vec<_>, Vec<_>) = routes.iter().cloned().partition(is_selected);
        if selected.is_empty() {
            return Err(FailureKind::NoPolicy.into());
        }
        let ratings = regions.rate(&routes.iter().map(|route| &*route.policy.region).collect())?;

        let because = |reason: &'static str| move |route| (route, Cow::from(reason));
        let unused = selected.iter().filter(|route| route.policy.weight == 0).cloned();
        let unselected = unselected.into_iter().map(because("policySelector rules it out"));
        let mut left_out: Vec<_> = unselected.chain(unused.map(because(ZERO_WEIGHT))).collect();
        let mut rated = Vec::new();
        for route in selected {
            match ratings.get(&*route.policy.region) {
                Some(Ok(rank)) => rated.push((route, *rank)),
                Some(Err(reason)) if route.policy.weight > 0 => left_out.push((route, reason.clone().into())),
                _ => {}
            }
        }
        let mut tried = plan(rated, |(route, _)| &route.policy, seed);
        tried.sort_by_key(|(_, rank)| *rank);
        Ok(Self { tried, left_out })
    }

    /// A request whose own choice of regions leaves no route is at fault.
    pub fn refusal(&self, request: &Request<'_>) -> Option<Violation> {
        let field = request.options.regions.field().filter(|_| self.tried.is_empty())?;
        let reasons: Vec<_> =
            self.left_out.iter().map(|(route, why)| Reason::new(&route.policy.region, &**why)).collect();
        let message = format!("no region can be tried: {}", Reason::summary(&reasons));
        Some(Violation::new(field, Cause::Invalid, message))
    }
}

/// Priorities ascending, a weighted draw within each, and every destination once.
///
/// Each destination makes its own draw from `seed`, so the same seed gives the same order on every replica,
/// and a change to one policy leaves the order of the others alone.
fn plan<T>(entries: Vec<T>, policy: fn(&T) -> &Policy, seed: u64) -> Vec<T> {
    // Policies for one destination at one priority count as one, with their mean weight.
    let mut merged: BTreeMap<(i32, u64), (T, u128, u128)> = BTreeMap::new();
    for entry in entries {
        let Policy { priority, destination, weight, .. } = *policy(&entry);
        let (_, total, count) = merged.entry((priority, destination)).or_insert((entry, 0, 0));
        *total += u128::from(weight);
        *count += 1;
    }
    let mut drawn: Vec<_> = merged
        .into_iter()
        .filter(|(_, (_, total, count))| total >= count)
        .map(|((priority, destination), (entry, total, count))| {
            (priority, waiting_time(seed ^ destination, total / count), entry)
        })
        .collect();
    drawn.sort_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)));
    let mut tried = HashSet::new();
    drawn.retain(|(_, _, entry)| tried.insert(policy(entry).destination));
    drawn.into_iter().map(|(_, _, entry)| entry).collect()
}

/// An exponential variate. Of several, each is the least with a chance in proportion to its rate.
fn waiting_time(seed: u64, rate: u128) -> f64 {
    let uniform = ((mix(seed) >> 11) + 1) as f64 / (1_u64 << 53) as f64;
    -uniform.ln() / rate as f64
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use usher_api::GameServerAllocationPolicy;

    fn policy(name: &str, cluster: &str, namespace: &str, priority: i32, weight: i64) -> Policy {
        let info = json!({ "clusterName": cluster, "namespace": namespace, "allocationEndpoints": [name] });
        let spec = json!({ "priority": priority, "weight": weight, "connectionInfo": info });
        let object = json!({ "metadata": { "name": name }, "spec": spec });
        serde_json::from_value::<GameServerAllocationPolicy>(object).unwrap().into()
    }

    fn order(policies: &[Policy], seed: u64) -> String {
        plan(policies.iter().collect(), |policy| policy, mix(seed))
            .iter()
            .map(|policy| policy.key.name.as_str())
            .collect()
    }

    fn share_of(first: char, policies: &[Policy]) -> f64 {
        (0..20_000).filter(|seed| order(policies, *seed).starts_with(first)).count() as f64 / 20_000.0
    }

    #[test]
    fn weights_split_the_first_place_and_a_lower_priority_always_comes_after() {
        let policies = [
            policy("c", "asia", "", 2, i64::MAX),
            policy("a", "eu", "", 1, 80),
            policy("b", "us", "", 1, 20),
        ];
        assert!((share_of('a', &policies) - 0.8).abs() < 0.01);
        assert!((0..1000).all(|seed| order(&policies, seed).ends_with('c')));
    }

    #[test]
    fn policies_for_one_destination_share_their_mean_weight() {
        let policies =
            [policy("a", "eu", "", 1, 10), policy("b", "eu", "", 1, 50), policy("c", "us", "", 1, 10)];
        assert!((share_of('a', &policies) - 0.75).abs() < 0.01);
    }

    #[test]
    fn each_destination_is_tried_once_and_weight_zero_never() {
        for (policies, expected) in [
            (vec![policy("a", "eu", "x", 1, 1), policy("b", "eu", "x", 2, 1)], "a"),
            (vec![policy("a", "eu", "x", 1, 1), policy("b", "eu", "y", 2, 1)], "ab"),
            (vec![policy("a", "", "x", 1, 1), policy("b", "", "x", 2, 1)], "ab"),
            (vec![policy("a", "eu", "x", 1, 0), policy("b", "eu", "x", 2, 1)], "b"),
            (vec![policy("a", "eu", "x", 1, 0), policy("b", "us", "x", 1, -1)], ""),
        ] {
            assert_eq!(order(&policies, 7), expected);
        }
    }

    #[test]
    fn removing_a_policy_keeps_the_order_of_the_rest() {
        let policies = ["a", "b", "c", "d"].map(|name| policy(name, name, "", 1, 5));
        for seed in 0..200 {
            assert_eq!(order(&policies[1..], seed), order(&policies, seed).replace('a', ""));
        }
    }
}
