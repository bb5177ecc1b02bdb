//! What routing reports: each request as a whole, and each cluster that it tried.

mod clusters;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use opentelemetry::{
    KeyValue,
    metrics::{Counter, Meter},
};
use tokio::time::{Instant, sleep};
use tracing::{Span, debug};
use usher_allocation::{Failure, FailureKind, Scheduling, ValidRequest};
use usher_api::{keys, matches::MatchIdLabels};

use self::clusters::ClusterSeries;
use super::{
    Routed,
    demand::{Absorbed, DemandTracker},
    limiter::Limiter,
    queue::Queue,
    recorder::{Ended, Recorder, outcome_label},
    reply::Reason,
    table::{Policy, RouteTable},
    upstream::Upstream,
};
use crate::{
    telemetry::{ObjectMeters, Series, counter, gauge},
    wire::failure::code_of,
};

/// How often the series of deleted clusters and Fleets are looked for.
const SWEEP_INTERVAL: Duration = Duration::from_secs(5);

pub struct Metrics {
    pub recorder: Recorder,
    match_id_labels: MatchIdLabels,
    clusters: ClusterSeries,
    shed: Counter<u64>,
    answers: Counter<u64>,
}

impl Metrics {
    pub fn new(
        meter: &Meter,
        objects: &ObjectMeters,
        table: Arc<RouteTable>,
        match_id_labels: MatchIdLabels,
    ) -> Self {
        let shed =
            counter(meter, "usher_requests_shed_total", "Requests refused because too many were in flight");
        // Prometheus sees no increase in a series that begins above zero.
        shed.add(0, &[]);
        let answers =
            counter(meter, "usher_answers_total", "Requests that no gateway forwarded, by their end");
        for status in ["Allocated", "UnAllocated", "error"] {
            answers.add(0, &[KeyValue::new("status", status)]);
        }
        Self {
            recorder: Recorder::new(),
            match_id_labels,
            clusters: ClusterSeries::new(objects, table),
            shed,
            answers,
        }
    }

    pub async fn keep_sweeping(self: Arc<Self>) {
        loop {
            sleep(SWEEP_INTERVAL).await;
            self.clusters.forget_deleted();
        }
    }

    pub fn time_request(&self, is_routed: bool, forwarded: bool, scheduling: Scheduling) -> RequestTimer<'_> {
        RequestTimer {
            metrics: self,
            began: Instant::now(),
            is_routed,
            forwarded,
            scheduling,
            is_finished: false,
        }
    }

    pub fn call(
        &self,
        span: &Span,
        policy: &Policy,
        request: &ValidRequest,
        failure: Option<&Failure>,
        duration: Duration,
    ) {
        self.recorder.call(span, &policy.key, request, failure);
        self.clusters.call(policy, outcome_label(failure), duration);
    }

    pub fn failover(&self, policy: &Policy) {
        self.clusters.count(policy, |it| &it.failovers, None);
    }

    pub fn duplicate(&self, policy: &Policy) {
        self.clusters.count(policy, |it| &it.duplicates, None);
    }

    pub fn served_twice(&self, policy: &Policy, cause: &'static str) {
        self.clusters.count(policy, |it| &it.served_twice, Some(KeyValue::new("cause", cause)));
    }

    pub fn revocation(&self, policy: &Policy, outcome: &'static str) {
        self.clusters.count(policy, |it| &it.revocations, Some(KeyValue::new("outcome", outcome)));
    }

    pub fn revocations_pending(&self, policy: &Policy, change: i64) {
        self.clusters.revocations_pending(policy, change);
    }

    pub fn shed(&self) {
        self.shed.add(1, &[]);
        self.unanswered("the gateway is overloaded", false, None);
    }

    pub fn unanswered(&self, reason: &str, forwarded: bool, took: Option<Duration>) {
        let result = Err(&Failure::unavailable(reason));
        self.recorder.request(&Ended {
            result,
            namespace: "",
            request: None,
            forwarded,
            match_id: None,
            took,
        });
    }
}

/// Records when dropped, so that a request whose caller left is counted too.
pub struct RequestTimer<'a> {
    metrics: &'a Metrics,
    began: Instant,
    is_routed: bool,
    forwarded: bool,
    scheduling: Scheduling,
    is_finished: bool,
}

impl RequestTimer<'_> {
    pub fn finish(
        &mut self,
        result: &Result<Routed, Failure>,
        namespace: &str,
        request: Option<&ValidRequest>,
    ) {
        let (took, forwarded) = (self.began.elapsed(), self.forwarded);
        // A backfill selects by the labels that a new match sets.
        let match_id = self.metrics.match_id_labels.identify(|key| {
            let selected = || request?.selectors.iter().find_map(|selector| selector.match_labels.get(key));
            let found = || result.as_ref().ok()?.allocation.metadata.labels.get(key);
            request?.metadata.labels.get(key).or_else(found).or_else(selected).map(String::as_str)
        });
        let ended =
            Ended { result: result.as_ref(), namespace, request, forwarded, match_id, took: Some(took) };
        ended.describe_span();
        ended.log_match();
        self.metrics.recorder.request(&ended);
        if !self.is_routed {
            self.metrics.recorder.direct_request(&ended);
        }
        self.is_finished = true;
        let elapsed_ms = took.as_secs_f64() * 1000.0;
        match result {
            Ok(routed @ Routed { allocation, cluster, passed_over, .. }) => {
                self.record("Allocated", Some((routed, namespace)));
                debug!(
                    forwarded,
                    served_by = &**cluster,
                    server = allocation.name,
                    address =
                        allocation.ports.first().map(|port| format!("{}:{}", allocation.address, port.port)),
                    passed_over = Reason::summary(passed_over).as_str(),
                    elapsed_ms,
                    "allocation"
                );
            }
            Err(error) => {
                let status = match error.kind {
                    FailureKind::Full => "UnAllocated",
                    FailureKind::Invalid(_) => "none",
                    FailureKind::KeyContended => "Contention",
                    _ => "error",
                };
                self.record(status, None);
                debug!(forwarded, code = ?code_of(error), reason = %error, elapsed_ms, "allocation");
            }
        }
    }

    /// `served` comes with the request's namespace.
    fn record(&self, status: &'static str, served: Option<(&Routed, &str)>) {
        let served = served.map(|(Routed { cluster, allocation, .. }, namespace)| {
            (cluster, allocation.metadata.labels.get(keys::FLEET).map_or("", String::as_str), namespace)
        });
        let labels = [
            KeyValue::new("is_multicluster", if self.is_routed { "true" } else { "false" }),
            KeyValue::new("scheduling_strategy", self.scheduling.to_string()),
            KeyValue::new("status", status),
        ];
        self.metrics.clusters.request(served, self.began.elapsed(), labels);
        if !self.forwarded {
            self.metrics.answers.add(1, &[KeyValue::new("status", status)]);
        }
    }
}

impl Drop for RequestTimer<'_> {
    fn drop(&mut self) {
        if !self.is_finished {
            self.metrics.unanswered(
                "the caller left before its answer",
                self.forwarded,
                Some(self.began.elapsed()),
            );
            self.record("error", None);
        }
    }
}

/// Registers the gauges that are read when they are scraped.
pub fn observe(
    meter: &Meter,
    limiter: &Arc<Limiter>,
    queue: &Arc<Queue>,
    table: &Arc<RouteTable>,
    demand: &Arc<DemandTracker>,
) {
    let one = |value: usize| vec![(value as i64, Vec::new())];
    gauge(meter, "usher_requests_in_flight", "Requests that hold a place", limiter, move |it| {
        one(it.in_flight())
    });
    gauge(meter, "usher_requests_waiting", "Requests that wait for a server", queue, move |it| one(it.len()));
    gauge(meter, "usher_api_server_healthy", "Whether this cluster can allocate", table, move |table| {
        one(table.local().last_error().is_none().into())
    });
    let help = "Whether a cluster takes no new match because it is drained";
    gauge(meter, "usher_cluster_drained", help, table, drained_clusters);
    let help = "Whether an endpoint has passed a probe since it last failed";
    gauge(meter, "usher_cluster_healthy", help, table, healthy_endpoints);
    let help = "Whether a remote cluster's report is current";
    gauge(meter, "usher_cluster_report_current", help, table, current_reports);
    let help = "Whether other clusters could take a cluster's traffic: 2 at once, 1 after growing, 0 not";
    gauge(meter, "usher_cluster_loss_absorbed", help, demand, absorbed_losses);
}

/// The least value of each cluster, since several policies can lead to one.
fn least_by_cluster(values: impl Iterator<Item = (Arc<str>, i64)>) -> Series {
    let mut least = BTreeMap::new();
    for (cluster, value) in values {
        least.entry(cluster).and_modify(|least| *least = value.min(*least)).or_insert(value);
    }
    least.into_iter().map(|(name, value)| (value, vec![KeyValue::new("cluster", name)])).collect()
}

fn current_reports(table: &RouteTable) -> Series {
    least_by_cluster(table.all_routes().iter().filter_map(|route| match &route.upstream {
        Upstream::Remote(_, report) => Some((route.policy.cluster.clone(), report.is_current().into())),
        _ => None,
    }))
}

fn absorbed_losses(demand: &DemandTracker) -> Series {
    least_by_cluster(demand.losses().into_iter().map(|(route, loss)| {
        let value = match loss.absorbed {
            Absorbed::AtOnce => 2,
            Absorbed::AfterGrowing => 1,
            Absorbed::No => 0,
        };
        (route.policy.cluster.clone(), value)
    }))
}

fn drained_clusters(table: &RouteTable) -> Series {
    let mut drained = BTreeMap::from([(table.local().name().clone(), !table.policies().drains().is_empty())]);
    for route in table.all_routes() {
        *drained.entry(route.policy.cluster.clone()).or_default() |=
            route.failure().is_some_and(|failure| failure.kind == FailureKind::Drained);
    }
    let labels = |name| vec![KeyValue::new("cluster", name)];
    drained.into_iter().map(|(name, is_drained)| (is_drained.into(), labels(name))).collect()
}

fn healthy_endpoints(table: &RouteTable) -> Series {
    // Policies in several namespaces can name the same endpoint.
    let mut healthy = BTreeMap::new();
    for route in table.all_routes() {
        let mut add = |endpoint: String, is_healthy: bool| {
            *healthy.entry((route.policy.cluster.clone(), endpoint)).or_insert(true) &= is_healthy;
        };
        match &route.upstream {
            Upstream::Local(local) => add("local".into(), local.last_error().is_none()),
            Upstream::Remote(endpoints, _) => {
                endpoints.iter().for_each(|e| add(e.address().to_string(), e.last_error().is_none()));
            }
            Upstream::Pending => {}
            Upstream::Broken(_) => add("none".into(), false),
        }
    }
    let labelled =
        |(cluster, endpoint)| vec![KeyValue::new("cluster", cluster), KeyValue::new("endpoint", endpoint)];
    healthy.into_iter().map(|(key, is_healthy)| (is_healthy.into(), labelled(key))).collect()
}
