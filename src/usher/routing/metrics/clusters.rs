//! The series that name a cluster or its Fleet. They go once no policy names the cluster, or it has no such Fleet.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
    time::Duration,
};

use opentelemetry::{
    KeyValue,
    metrics::{Counter, Histogram, Meter, UpDownCounter},
};
use smol_str::SmolStr;

use crate::{
    routing::{
        report::Fleets,
        table::{Policy, Route, RouteTable},
    },
    telemetry::{ObjectMeters, PerObject, counter, histogram},
};

/// Agones' bounds, which dashboards name, with finer ones below and wider ones above.
const SECONDS: [f64; 17] =
    [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.075, 0.1, 0.25, 0.5, 0.75, 1.0, 2.0, 3.0, 5.0, 10.0, 30.0];
/// How long a Fleet's series outlast its last request, where its cluster does not say which Fleets it has.
const UNLISTED_LIFETIME: Duration = Duration::from_hours(1);
const NONE: &str = "none";

/// The requests that one Fleet of one cluster served.
struct Requests {
    duration: Histogram<f64>,
    namespaces: BTreeSet<SmolStr>,
    /// Its cluster has listed the Fleet, and so will show its deletion.
    was_listed: bool,
}

impl Requests {
    fn new(meter: &Meter) -> Self {
        let (name, help) =
            ("agones_gameserver_allocations_duration_seconds", "Allocation requests, from end to end");
        Self {
            duration: histogram(meter, name, help, &SECONDS),
            namespaces: BTreeSet::new(),
            was_listed: false,
        }
    }
}

struct Calls {
    count: Counter<u64>,
    duration: Histogram<f64>,
}

impl Calls {
    fn new(meter: &Meter) -> Self {
        let help = "How long calls to each cluster took";
        Self {
            count: counter(
                meter,
                "usher_cluster_calls_total",
                "Calls to each cluster of a policy, by outcome",
            ),
            duration: histogram(meter, "usher_cluster_call_duration_seconds", help, &SECONDS),
        }
    }
}

pub struct Incidents {
    pub failovers: Counter<u64>,
    pub duplicates: Counter<u64>,
    pub served_twice: Counter<u64>,
    pub revocations: Counter<u64>,
    revocations_pending: UpDownCounter<i64>,
    pending: i64,
}

impl Incidents {
    fn new(meter: &Meter) -> Self {
        let counter = |name, help| counter(meter, name, help);
        Self {
            failovers: counter(
                "usher_failovers_total",
                "Requests served elsewhere because this cluster was failing",
            ),
            duplicates: counter(
                "usher_duplicate_keys_total",
                "Receipts left here because the key had a later one",
            ),
            served_twice: counter(
                "usher_keys_served_twice_total",
                "Keys served here although another cluster had their receipt, by cause",
            ),
            revocations: counter(
                "usher_revocations_total",
                "Attempts with an unknown outcome, by how they ended",
            ),
            revocations_pending: meter
                .i64_up_down_counter("usher_revocations_pending")
                .with_description("Attempts that a cluster has yet to confirm as revoked")
                .build(),
            pending: 0,
        }
    }
}

pub struct ClusterSeries {
    table: Arc<RouteTable>,
    /// By cluster and Fleet. Either is empty if there was none.
    requests: PerObject<(Arc<str>, SmolStr), Requests>,
    /// By cluster and region.
    calls: PerObject<(Arc<str>, Arc<str>), Calls>,
    incidents: PerObject<Arc<str>, Incidents>,
}

impl ClusterSeries {
    pub fn new(meters: &ObjectMeters, table: Arc<RouteTable>) -> Self {
        Self {
            table,
            requests: PerObject::new(meters, Requests::new),
            calls: PerObject::new(meters, Calls::new),
            incidents: PerObject::new(meters, Incidents::new),
        }
    }

    /// `served` is the cluster, the Fleet and the request's namespace.
    pub fn request(&self, served: Option<(&Arc<str>, &str, &str)>, took: Duration, labels: [KeyValue; 3]) {
        let key = served
            .map(|(cluster, fleet, _)| (cluster.clone(), if fleet == NONE { "" } else { fleet }.into()));
        self.requests.record(key.unwrap_or_default(), |(cluster, fleet), requests| {
            if let Some((.., namespace)) =
                served.filter(|(.., namespace)| !requests.namespaces.contains(*namespace))
            {
                requests.namespaces.insert(namespace.into());
                let routes =
                    self.table.all_routes().into_iter().filter(|route| route.policy.cluster == *cluster);
                requests.was_listed |=
                    self.is_listed(cluster, fleet, &routes.collect::<Vec<_>>(), requests) == Some(true);
            }
            let name = |label, name: &str| {
                KeyValue::new(label, if name.is_empty() { NONE } else { name }.to_owned())
            };
            let [routed, scheduling, status] = labels;
            let labels =
                [name("cluster_name", cluster), name("fleet_name", fleet), routed, scheduling, status];
            requests.duration.record(took.as_secs_f64(), &labels);
        });
    }

    pub fn call(&self, policy: &Policy, outcome: &'static str, took: Duration) {
        self.calls.record((policy.cluster.clone(), policy.region.clone()), |(cluster, region), calls| {
            let labels =
                [label(cluster), KeyValue::new("region", region.clone()), KeyValue::new("outcome", outcome)];
            calls.count.add(1, &labels);
            calls.duration.record(took.as_secs_f64(), &labels[..2]);
        });
    }

    pub fn count(&self, policy: &Policy, counter: fn(&Incidents) -> &Counter<u64>, detail: Option<KeyValue>) {
        self.incidents.record(policy.cluster.clone(), |cluster, incidents| {
            counter(incidents).add(1, &Vec::from_iter([label(cluster)].into_iter().chain(detail)));
        });
    }

    pub fn revocations_pending(&self, policy: &Policy, change: i64) {
        self.incidents.record(policy.cluster.clone(), |cluster, incidents| {
            incidents.pending += change;
            incidents.revocations_pending.add(change, &[label(cluster)]);
        });
    }

    pub fn forget_deleted(&self) {
        let mut clusters = HashMap::from([(self.table.local().name().clone(), Vec::new())]);
        for route in self.table.all_routes() {
            clusters.entry(route.policy.cluster.clone()).or_default().push(route);
        }
        self.incidents
            .retain(|cluster, incidents, _| clusters.contains_key(cluster) || incidents.pending > 0);
        self.calls.retain(|(cluster, region), _, _| {
            clusters
                .get(cluster)
                .is_some_and(|routes| routes.iter().any(|route| route.policy.region == *region))
        });
        self.requests.retain(|(cluster, fleet), requests, unused_for| {
            let Some(routes) = clusters.get(cluster) else { return cluster.is_empty() };
            let is_listed = self.is_listed(cluster, fleet, routes, requests);
            requests.was_listed |= is_listed == Some(true);
            fleet.is_empty()
                || is_listed.filter(|_| requests.was_listed).unwrap_or(unused_for < UNLISTED_LIFETIME)
        });
    }

    /// None if it may be in a namespace whose Fleets are not known.
    fn is_listed(
        &self,
        cluster: &Arc<str>,
        fleet: &str,
        routes: &[Arc<Route>],
        requests: &Requests,
    ) -> Option<bool> {
        let local = self.table.local();
        let direct =
            requests.namespaces.iter().filter(|_| cluster == local.name()).map(|it| local.fleets(it));
        let lists: Vec<Option<Fleets>> = routes.iter().map(|route| route.fleets()).chain(direct).collect();
        let is_listed = lists.iter().flatten().any(|fleets| fleets.contains_key(fleet));
        (is_listed || lists.iter().all(Option::is_some)).then_some(is_listed)
    }
}

fn label(cluster: &Arc<str>) -> KeyValue {
    KeyValue::new("cluster", cluster.clone())
}
