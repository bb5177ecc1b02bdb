//! The router as the status page shows it: where requests go, how each cluster is, and what has happened lately.

mod fleets;

use std::{cmp::Reverse, collections::BTreeMap};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use usher_allocation::FailureKind;
use usher_kube::clock;

pub use self::fleets::ReportedFleet;
use self::fleets::Reports;
use super::{
    WHOLE_CLUSTER,
    demand::{DemandTracker, Loss},
    recorder::Recorder,
    request_log::{Calls, Entry, Summary, Tally},
    table::{Route, RouteTable, ZERO_WEIGHT},
    upstream::Upstream,
};

const UNTIL_UNDONE: &str = "it takes no new match until `usher drain --undo`";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Overview {
    /// This one.
    pub cluster: String,
    pub in_flight: usize,
    pub waiting: usize,
    pub last_minute: Summary,
    /// What callers got in that minute. It leaves out other gateways' requests, which may be served elsewhere.
    pub callers: Tally,
    /// Those that callers asked for in that minute, and that no cluster has.
    pub missing_fleets: Vec<MissingFleet>,
    /// The clusters whose Fleets are not known.
    pub unreported: Vec<String>,
    /// The status lists these among its own, and calls this cluster by this name there.
    #[serde(skip)]
    pub fleets: Vec<ReportedFleet>,
    #[serde(skip)]
    pub local_name: String,
    pub regions: Vec<Region>,
    pub recent: Vec<Entry>,
    pub plot: Vec<Summary>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MissingFleet {
    pub namespace: String,
    pub name: String,
    pub requests: u32,
}

/// Where one policy leads or, with no policy, this cluster as it serves the requests that name none.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Region {
    pub region: String,
    pub cluster: String,
    pub namespace: String,
    pub policy: Option<String>,
    pub priority: Option<i32>,
    pub weight: Option<u64>,
    /// Empty for this cluster.
    pub endpoints: Vec<String>,
    pub state: State,
    pub reason: Option<String>,
    pub failing_since: Option<Timestamp>,
    pub last_minute: Tally,
    /// Of the servers that its namespace's policies gave out in the last minute, from 0 to 1.
    pub share: Option<f64>,
    /// Whether other clusters could take its traffic. None if it has had none from this replica, or is lost already.
    pub loss: Option<Loss>,
}

impl Region {
    /// Its cluster, and its region if that has another name.
    pub fn title(&self) -> String {
        let Self { region, cluster, .. } = self;
        if region == cluster { cluster.clone() } else { format!("{cluster} ({region})") }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum State {
    Healthy,
    /// It works, but has no server for most of what it is asked.
    Full,
    /// Some of its endpoints are failing, or most of its calls, or it keeps declining them.
    Degraded,
    Failing,
    Drained,
    /// Its weight is 0.
    Unused,
    #[default]
    #[serde(other)]
    Unknown,
}

pub fn overview(
    table: &RouteTable,
    demand: &DemandTracker,
    recorder: &Recorder,
    in_flight: usize,
    waiting: usize,
) -> Overview {
    let mut losses: BTreeMap<_, _> =
        demand.losses().into_iter().map(|(route, loss)| (route.policy.key.clone(), loss)).collect();
    let routes = table.all_routes();
    let reports = Reports::new(table, &routes);
    let region = |route: &Route| region(route, recorder, &reports);
    let with_loss = |route: &Route| Region { loss: losses.remove(&route.policy.key), ..region(route) };
    let mut regions: Vec<_> = routes.iter().map(AsRef::as_ref).map(with_loss).collect();
    set_shares(&mut regions);
    regions.sort_by_cached_key(|r| (r.namespace.clone(), r.priority, Reverse(r.weight)));
    let direct = region(&table.direct(WHOLE_CLUSTER));
    if regions.is_empty() || direct.last_minute.total() > 0 {
        let region = direct.cluster.clone();
        regions.push(Region { region, policy: None, priority: None, weight: None, ..direct });
    }
    let (last_minute, recent, plot) =
        recorder.read(|log, now| (log.last_minute(now), log.entries(), log.plot(now)));
    let (callers, refusals) = recorder.read(|log, now| (log.of_callers(now), log.refusals(now)));
    let missing =
        refusals.into_iter().filter(|(fleet, _)| reports.is_nowhere(fleet)).map(|(fleet, requests)| {
            MissingFleet { namespace: fleet.namespace.into(), name: fleet.name.into(), requests }
        });
    Overview {
        cluster: table.local().name().to_string(),
        in_flight,
        waiting,
        last_minute,
        callers,
        missing_fleets: missing.collect(),
        unreported: reports.unreported(),
        fleets: reports.fleets(),
        local_name: reports.local_name().to_string(),
        regions,
        recent,
        plot,
    }
}

fn region(route: &Route, recorder: &Recorder, reports: &Reports<'_>) -> Region {
    let (policy, endpoints) = (&route.policy, route.endpoints());
    let (mut calls, refusals) =
        recorder.read(|log, now| (log.calls(&policy.key, now), log.refusals_of(&policy.key, now)));
    // A cluster is not full for lacking a Fleet altogether.
    let lacking = refusals.iter().filter(|(fleet, _)| reports.is_not_at(route, fleet));
    calls.lately.full = calls.lately.full.saturating_sub(lacking.map(|(_, count)| count).sum());
    let last_minute = calls.last_minute;
    let (state, reason) = match (&route.upstream, route.failure()) {
        _ if policy.is_disabled() => (State::Unused, Some(ZERO_WEIGHT.to_owned())),
        (_, Some(failure)) if failure.kind == FailureKind::Drained => {
            (State::Drained, Some(UNTIL_UNDONE.to_owned()))
        }
        (Upstream::Pending, failure) => (State::Unknown, failure.map(|failure| failure.to_string())),
        (Upstream::Remote(..), _) => {
            state_of(endpoints.iter().filter_map(|e| e.last_error()).collect(), endpoints.len(), calls)
        }
        (_, failure) => state_of(failure.iter().map(ToString::to_string).collect(), 1, calls),
    };
    let failing_for = endpoints.iter().filter_map(|endpoint| endpoint.failing_for()).min();
    Region {
        region: policy.region.to_string(),
        cluster: policy.cluster.to_string(),
        namespace: policy.key.namespace.to_string(),
        policy: Some(policy.key.name.to_string()),
        priority: Some(policy.priority),
        weight: Some(policy.weight),
        endpoints: policy.connection.allocation_endpoints.clone(),
        state,
        reason,
        failing_since: failing_for.and_then(|time| clock::now().checked_sub(time).ok()),
        last_minute,
        share: None,
        loss: None,
    }
}

/// `errors` has a reason for each of the cluster's `endpoints` that is failing.
fn state_of(mut errors: Vec<String>, endpoints: usize, calls: Calls) -> (State, Option<String>) {
    let (failing, Calls { lately, failure, declining, .. }) = (errors.len(), calls);
    let is_most = |count: u32| count * 2 > lately.total();
    errors.dedup();
    if failing >= endpoints {
        (State::Failing, Some(errors.join("; ")))
    } else if failing > 0 {
        let reason = format!("{failing} of {endpoints} endpoints failing: {}", errors.join("; "));
        (State::Degraded, Some(reason))
    } else if failure.is_some() && is_most(lately.failed) {
        (State::Degraded, failure)
    } else if let Some(why) = declining {
        (State::Degraded, Some(format!("it keeps declining calls: {why}")))
    } else if is_most(lately.full) {
        (State::Full, Some(format!("no server for {} of its last {} calls", lately.full, lately.total())))
    } else {
        (State::Healthy, None)
    }
}

fn set_shares(regions: &mut [Region]) {
    let mut totals = BTreeMap::<String, f64>::new();
    for region in &*regions {
        *totals.entry(region.namespace.clone()).or_default() += f64::from(region.last_minute.allocated);
    }
    for region in regions {
        let total = totals.get(&region.namespace).filter(|total| **total > 0.0);
        region.share = total.map(|total| f64::from(region.last_minute.allocated) / total);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cluster_is_judged_by_its_endpoints_and_then_by_most_of_its_calls() {
        for (failing, (allocated, full, failed), last_failed, expected) in [
            (0, (0, 0, 0), false, State::Healthy),
            (0, (9, 0, 1), true, State::Healthy),
            (0, (1, 0, 9), false, State::Healthy),
            (0, (1, 0, 9), true, State::Degraded),
            (0, (1, 9, 0), false, State::Full),
            (1, (9, 0, 0), false, State::Degraded),
            (2, (9, 0, 0), false, State::Failing),
        ] {
            let lately = Tally { allocated, full, failed, refused: 0 };
            let calls =
                Calls { lately, failure: last_failed.then(|| "forbidden".into()), ..Calls::default() };
            let (state, reason) = state_of(vec!["refused".into(); failing], 2, calls);
            assert_eq!(
                (state, reason.is_some()),
                (expected, expected != State::Healthy),
                "{failing} {lately:?}"
            );
        }
    }
}
