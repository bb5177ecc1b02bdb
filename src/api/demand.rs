//! Demand: what gateways tell autoscalers in Leases that expire, what they hear back, and the sizes that follow.
//!
//! This is stored data, though mostly for seconds. A reader ignores fields that it does not know.

mod arrivals;
mod growth;
mod rate;
mod report;
mod sizing;

use std::{collections::BTreeMap, time::Duration};

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;
use serde::{Deserialize, Serialize};

pub use self::{
    arrivals::{ArrivalCounts, ArrivalMeter, Arrivals},
    growth::{GROWTH, Growth, Obstacle},
    rate::{MovingRate, RateMeter},
    report::{FleetReport, NewServer},
    sizing::{Goal, Observation, Sizer, Stock, erlang_servers},
};
use super::{Counter, GameServerSpec, List, json::is_empty};

/// Label on the Leases that hold demand.
pub const LABEL: &str = "usher.dev/demand";
/// Annotations on them: the two parts of an [`Announcement`], as JSON.
pub const WAITING: &str = "usher.dev/wanted";
pub const ARRIVALS: &str = "usher.dev/arrivals";
/// How long a Lease counts after it was last written.
pub const LIFETIME: Duration = Duration::from_secs(15);
/// How far the clocks of two processes may differ.
const SKEW: Duration = Duration::from_secs(60);

/// Of counters, and of lists, in one Fleet's demand. With short names, it then always fits in an annotation.
const MAX_NAMES: usize = 4;

/// What one gateway has to say of the Fleets of one namespace, by Fleet.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Announcement {
    pub waiting: BTreeMap<String, Demand>,
    pub arrivals: BTreeMap<String, Arrivals>,
}

impl Announcement {
    /// A part that is missing or unreadable is empty.
    pub fn read(annotations: &BTreeMap<String, String>) -> Self {
        let text = |key| annotations.get(key).map_or("", String::as_str);
        Self {
            waiting: serde_json::from_str(text(WAITING)).unwrap_or_default(),
            arrivals: serde_json::from_str(text(ARRIVALS)).unwrap_or_default(),
        }
    }

    pub fn fleets(&self) -> impl Iterator<Item = &String> {
        self.waiting.keys().chain(self.arrivals.keys())
    }

    pub fn is_empty(&self) -> bool {
        self.fleets().next().is_none()
    }
}

/// Whether a Lease is past its lifetime on any clock.
pub fn is_long_expired(lease: &Lease, now: Timestamp) -> bool {
    let renewed = lease.spec.as_ref().and_then(|spec| spec.renew_time.as_ref());
    renewed.and_then(|at| at.0.checked_add(LIFETIME + SKEW).ok()).is_none_or(|end| end < now)
}

/// What the requests that wait for one Fleet need.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
pub struct Demand {
    /// Requests that need a server to themselves.
    #[serde(skip_serializing_if = "is_empty")]
    pub servers: i64,
    /// The room that the others need in each counter.
    #[serde(skip_serializing_if = "is_empty")]
    pub counters: BTreeMap<String, i64>,
    #[serde(skip_serializing_if = "is_empty")]
    pub lists: BTreeMap<String, i64>,
}

impl Demand {
    pub fn add(&mut self, other: &Self, times: i64) {
        let raise = |total: &mut i64, by: i64| *total = total.saturating_add(by.max(0).saturating_mul(times));
        raise(&mut self.servers, other.servers);
        for (totals, amounts) in [(&mut self.counters, &other.counters), (&mut self.lists, &other.lists)] {
            for (name, amount) in amounts {
                if totals.len() < MAX_NAMES || totals.contains_key(name) {
                    raise(totals.entry(name.clone()).or_default(), *amount);
                }
            }
        }
    }

    /// How many new servers of this `spec` would meet it. Room that none of them has asks for one.
    pub fn in_servers(&self, spec: &GameServerSpec) -> i64 {
        let counters = self.counters.iter().map(|(name, n)| (n, spec.counters.get(name).map(Counter::room)));
        let lists = self.lists.iter().map(|(name, n)| (n, spec.lists.get(name).map(List::room)));
        let shared = counters
            .chain(lists)
            .filter(|(wanted, _)| **wanted > 0)
            .map(|(wanted, room)| room.filter(|room| *room > 0).map_or(1, |room| (wanted - 1) / room + 1));
        self.servers.max(0).saturating_add(shared.max().unwrap_or(0))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn requests_that_share_servers_ask_for_only_as_many_as_would_hold_them() {
        let spec =
            json!({"counters": {"rooms": {"count": 1, "capacity": 5}}, "lists": {"seats": {"capacity": 10}}});
        let spec: GameServerSpec = from_value(spec).unwrap();
        for (demand, servers) in [
            (json!({}), 0),
            (json!({"servers": 3}), 3),
            (json!({"counters": {"rooms": 4}}), 1),
            (json!({"counters": {"rooms": 5}}), 2),
            (json!({"servers": 1, "counters": {"rooms": 4}, "lists": {"seats": 21}}), 4),
            (json!({"counters": {"unknown": 50}, "later": true}), 1),
            (json!({"servers": -4, "counters": {"rooms": -9}}), 0),
            (json!({"servers": i64::MAX, "counters": {"rooms": i64::MAX}}), i64::MAX),
        ] {
            assert_eq!(from_value::<Demand>(demand.clone()).unwrap().in_servers(&spec), servers, "{demand}");
        }
    }
}
