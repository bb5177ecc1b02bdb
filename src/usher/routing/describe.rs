//! Routes and regions as `usher.v1` describes them, from what this gateway already knows.

use std::{collections::BTreeMap, sync::Arc};

use usher_allocation::FailureKind;

use super::table::{Route, ZERO_WEIGHT};
use crate::wire::pb::usher::{self as pb, Health};

pub fn cluster(route: &Route) -> pb::Cluster {
    let policy = &route.policy;
    let (health, reason) = match route.failure() {
        _ if policy.is_disabled() => (Health::Disabled, ZERO_WEIGHT.to_owned()),
        None => (Health::Healthy, String::new()),
        Some(failure) if failure.kind == FailureKind::Drained => (Health::Drained, failure.to_string()),
        Some(failure) => (Health::Failing, failure.to_string()),
    };
    pb::Cluster {
        name: policy.cluster.to_string(),
        region: policy.region.to_string(),
        priority: policy.priority,
        weight: policy.weight.try_into().unwrap_or(i64::MAX),
        health: health.into(),
        reason,
    }
}

/// By name.
pub fn regions(routes: &[Arc<Route>]) -> Vec<pb::Region> {
    let mut regions: BTreeMap<&str, pb::Region> = BTreeMap::new();
    for route in routes {
        let (cluster, name) = (cluster(route), &*route.policy.region);
        let first = || pb::Region { name: name.to_owned(), health: cluster.health, ..pb::Region::default() };
        let region = regions.entry(name).or_insert_with(first);
        // The values are numbered from the best.
        region.health = region.health.min(cluster.health);
        region.clusters.push(cluster);
        for address in &route.policy.ping_addresses {
            if !region.ping_addresses.contains(address) {
                region.ping_addresses.push(address.clone());
            }
        }
    }
    regions.into_values().collect()
}
