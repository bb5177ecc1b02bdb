//! A picture of the router for people: where requests go, how each cluster is, and what has happened lately.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    Reason, Router, WHOLE_CLUSTER,
    directory::{Target, Way},
    journal::{Calls, Entry, Summary, Tally},
    survey::Condition,
};
use crate::{ambient, cluster::ObjectKey, tls::Expiry};

const UNTIL_UNDONE: &str = "it takes no new match until `usher drain --undo`";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Overview {
    /// This one.
    pub cluster: String,
    pub in_flight: usize,
    pub waiting: usize,
    pub last_minute: Summary,
    pub regions: Vec<Region>,
    pub recent: Vec<Entry>,
    pub plot: Vec<Summary>,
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

impl Router {
    pub fn overview(&self) -> Overview {
        let mut regions: Vec<_> = self.0.directory.all_targets().iter().map(|to| self.region(to)).collect();
        share_out(&mut regions);
        let rank = |r: &Region| (r.namespace.clone(), r.priority, std::cmp::Reverse(r.weight));
        regions.sort_by_cached_key(rank);

        let cluster = self.0.settings.cluster_name.to_string();
        let direct = self.calls(&ObjectKey::default());
        if regions.is_empty() || direct.last_minute.total() > 0 {
            let last_minute = direct.last_minute;
            let (state, reason) = match self.condition_here(WHOLE_CLUSTER) {
                Condition::Drained => (State::Drained, Some(UNTIL_UNDONE.to_owned())),
                _ => judge(self.trouble_here().into_iter().collect(), 1, direct),
            };
            let (region, cluster) = (cluster.clone(), cluster.clone());
            regions.push(Region { region, cluster, state, reason, last_minute, ..Region::default() });
        }
        let (last_minute, recent, plot) = (self.0.metrics.recorder)
            .read(|journal, now| (journal.last_minute(now), journal.entries(), journal.plot(now)));
        let in_flight = self.0.admission.in_flight();
        Overview { cluster, in_flight, waiting: self.waiting(), last_minute, regions, recent, plot }
    }

    /// By policy, those of the certificates by which its cluster is reached.
    pub fn expiries(&self) -> Vec<(ObjectKey, Vec<Expiry>)> {
        let of = |target: &Target| target.remotes().iter().flat_map(|remote| remote.expiries()).collect();
        self.0.directory.all_targets().iter().map(|target| (target.policy.key.clone(), of(target))).collect()
    }

    fn calls(&self, policy: &ObjectKey) -> Calls {
        self.0.metrics.recorder.read(|journal, now| journal.calls(policy, now))
    }

    fn region(&self, target: &Target) -> Region {
        let (policy, remotes) = (&target.policy, target.remotes());
        let calls = self.calls(&policy.key);
        let last_minute = calls.last_minute;
        let (state, reason) = match &target.way {
            _ if policy.weight == 0 => (State::Unused, Some(Reason::UNUSED.to_owned())),
            _ if self.condition(target) == Condition::Drained => {
                (State::Drained, Some(UNTIL_UNDONE.to_owned()))
            }
            Way::Pending => (State::Unknown, Some(Reason::PENDING.to_owned())),
            Way::Broken(reason) => (State::Failing, Some(reason.clone())),
            Way::Local => judge(self.trouble_here().into_iter().collect(), 1, calls),
            Way::Remote(_) => {
                judge(remotes.iter().filter_map(|r| r.trouble()).collect(), remotes.len(), calls)
            }
        };
        let failing_for = remotes.iter().filter_map(|remote| remote.failing_for()).min();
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
            failing_since: failing_for.and_then(|time| ambient::now().checked_sub(time).ok()),
            last_minute,
            share: None,
        }
    }
}

/// `troubles` has a reason for each of the cluster's `endpoints` that is failing.
fn judge(mut troubles: Vec<String>, endpoints: usize, calls: Calls) -> (State, Option<String>) {
    let (failing, Calls { lately, failure, declining, .. }) = (troubles.len(), calls);
    let is_most = |count: u32| count * 2 > lately.total();
    troubles.dedup();
    if failing >= endpoints {
        (State::Failing, Some(troubles.join("; ")))
    } else if failing > 0 {
        let reason = format!("{failing} of {endpoints} endpoints failing: {}", troubles.join("; "));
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

fn share_out(regions: &mut [Region]) {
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
            let (state, reason) = judge(vec!["refused".into(); failing], 2, calls);
            assert_eq!(
                (state, reason.is_some()),
                (expected, expected != State::Healthy),
                "{failing} {lately:?}"
            );
        }
    }
}
