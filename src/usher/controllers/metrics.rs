//! The `agones_*` metrics that dashboards read. Only the leader reports, so that sums over Pods stay true, and
//! gauges are read from the cache when scraped, so that a deleted object takes only its own series with it.
//! Histograms are kept by Fleet for the same reason.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::Duration,
};

use opentelemetry::{
    KeyValue,
    metrics::{AsyncInstrument, Histogram, Meter},
};
use smol_str::SmolStr;
use usher_api::{
    BufferPolicy, BufferSize, Fleet, FleetAutoscaler, Gates, ScalingPolicy, ScalingPolicyKind, State, Totals,
    claim_window,
};
use usher_kube::{ObjectKey, clock};

use super::{
    cache::{Cache, Object as _, OwnerState, Stores},
    records::Server,
};
use crate::telemetry::{ObjectMeters, PerObject, histogram};

/// How often the servers on each node are sampled.
const SAMPLE_INTERVAL: Duration = Duration::from_secs(15);
/// How long the series of a namespace's standalone servers outlast their last change.
const STANDALONE_LIFETIME: Duration = Duration::from_hours(1);
/// The `fleet_name` of a standalone server.
const NO_FLEET: &str = "none";

type Gauge<'a> = &'a dyn AsyncInstrument<i64>;
/// An autoscaler's values of one gauge, each with its `type` label if the gauge has one.
type Samples = Vec<(Option<&'static str>, i64)>;

struct FleetHistograms {
    state_duration: Histogram<f64>,
    creation: Histogram<f64>,
}

impl FleetHistograms {
    fn new(meter: &Meter) -> Self {
        Self {
            state_duration: histogram(
                meter,
                "agones_gameserver_state_duration",
                "Seconds that a server spent in the state that it left",
                &Vec::from_iter((0..=14).map(|power| f64::from(1 << power))),
            ),
            creation: histogram(
                meter,
                "agones_gameserver_creation_duration",
                "Seconds that a set took to create a batch of servers",
                &[0.01, 0.025, 0.05, 0.075, 0.1, 0.25, 0.5, 0.75, 1.0, 2.0, 3.0],
            ),
        }
    }
}

/// The histograms, which unlike the other metrics cannot be read from the cache when scraped.
pub struct Instruments {
    per_node: Histogram<u64>,
    fleets: PerObject<ObjectKey, FleetHistograms>,
}

impl Instruments {
    pub fn new(meter: &Meter, objects: &ObjectMeters) -> Self {
        let counts = (0..=16).chain([32]).chain((40..=120).step_by(10));
        let per_node = meter
            .u64_histogram("agones_gameservers_node_count")
            .with_description("Servers on each node, sampled")
            .with_boundaries(counts.map(|count| f64::from(count) + 0.00001).collect());
        Self { per_node: per_node.build(), fleets: PerObject::new(objects, FleetHistograms::new) }
    }

    pub fn left_state(&self, old: &Server, new: &Server) {
        let seconds = new.entered.duration_since(old.entered).as_secs_f64().max(0.0);
        self.fleets.record(as_labelled(&new.fleet_key()), |fleet, histograms| {
            if old.state != State::New {
                histograms.state_duration.record(seconds, &by_state(fleet, old.state));
            }
        });
    }

    pub fn created(&self, fleet: &ObjectKey, took: Duration, failed: bool) {
        self.fleets.record(as_labelled(fleet), |fleet, histograms| {
            let [fleet, namespace] = by_fleet(fleet);
            let outcome = label("type", if failed { "error" } else { "none" });
            histograms.creation.record(took.as_secs_f64(), &[fleet, namespace, outcome]);
        });
    }

    pub fn forget(&self, fleet: &ObjectKey) {
        self.fleets.remove(fleet);
    }

    /// Also drops the series of Fleets whose last servers outlived them.
    fn sample(&self, stores: &mut Stores) {
        servers_per_node(stores).into_values().for_each(|count| self.per_node.record(count, &[]));
        self.fleets.retain(|fleet, _, unused_for| {
            stores.fleets.get(fleet).is_some() || (fleet.name == NO_FLEET && unused_for < STANDALONE_LIFETIME)
        });
        stores.transitions.retain(|(fleet, _), _| {
            stores.fleets.get(fleet).is_some() || self.fleets.has(&as_labelled(fleet))
        });
    }
}

pub async fn keep_sampling(cache: &Cache) {
    loop {
        cache.instruments.sample(&mut cache.lock());
        tokio::time::sleep(SAMPLE_INTERVAL).await;
    }
}

/// Registers the metrics that are read from the cache.
pub fn observe(meter: &Meter, cache: &Arc<Cache>, gates: Gates) {
    let registry = Registry { meter, cache };
    registry.fleets();
    registry.servers(gates);
    registry.match_ends();
    registry.autoscalers();
    registry.demand();
}

struct Registry<'a> {
    meter: &'a Meter,
    cache: &'a Arc<Cache>,
}

impl Registry<'_> {
    /// Runs `read` at each scrape, while leading.
    fn callback<T>(
        &self,
        read: impl Fn(&Stores, &dyn AsyncInstrument<T>) + Send + Sync + 'static,
    ) -> impl Fn(&dyn AsyncInstrument<T>) + Send + Sync + 'static {
        let cache = Arc::downgrade(self.cache);
        move |instrument| {
            let Some(cache) = cache.upgrade() else { return };
            let stores = cache.lock();
            if stores.leading {
                read(&stores, instrument);
            }
        }
    }

    fn gauge(&self, name: &str, help: &'static str, read: impl Fn(&Stores, Gauge) + Send + Sync + 'static) {
        let gauge = self.meter.i64_observable_gauge(name.to_owned());
        gauge.with_description(help).with_callback(self.callback(read)).build();
    }

    fn counter(&self, name: &'static str, help: &'static str, read: fn(&Stores, &dyn AsyncInstrument<u64>)) {
        let counter = self.meter.u64_observable_counter(name);
        counter.with_description(help).with_callback(self.callback(read)).build();
    }

    fn fleets(&self) {
        self.gauge("agones_fleets_replicas_count", "The servers of each Fleet", |stores, gauge| {
            for fleet in stores.fleets.all() {
                let status = &fleet.status;
                for (kind, count) in [
                    ("total", status.replicas),
                    ("allocated", status.allocated_replicas),
                    ("ready", status.ready_replicas),
                    ("reserved", status.reserved_replicas),
                    ("desired", fleet.spec.replicas),
                ] {
                    gauge.observe(count.into(), &of_fleet(fleet, kind));
                }
            }
        });
        let help = "Servers of the newest template, and wanted";
        self.gauge("agones_fleet_rollout_percent", help, |stores, gauge| {
            for fleet in stores.fleets.all() {
                let sets = stores.sets.owned_by(fleet.uid());
                let active = sets.filter(|set| set.spec.template.is_equivalent(&fleet.spec.template));
                let current = active.map(|set| i64::from(set.status.replicas)).sum();
                gauge.observe(current, &of_fleet(fleet, "current_replicas"));
                gauge.observe(fleet.spec.replicas.into(), &of_fleet(fleet, "desired_replicas"));
            }
        });
        self.gauge("agones_fleet_counters", "The totals of each counter of each Fleet", |stores, gauge| {
            stores.fleets.all().for_each(|fleet| totals(gauge, fleet, "counter", &fleet.status.counters));
        });
        self.gauge("agones_fleet_lists", "The totals of each list of each Fleet", |stores, gauge| {
            stores.fleets.all().for_each(|fleet| totals(gauge, fleet, "list", &fleet.status.lists));
        });
    }

    fn servers(&self, gates: Gates) {
        self.gauge("agones_gameservers_count", "Servers in each state", |stores, gauge| {
            for (fleet, servers) in servers_per_fleet(stores) {
                for state in State::named() {
                    let in_state = servers.iter().filter(|server| server.state == state);
                    gauge.observe(count(in_state), &by_state(&fleet, state));
                }
            }
        });
        self.counter("agones_gameservers_total", "Transitions into each state", |stores, counter| {
            for ((fleet, state), &total) in &stores.transitions {
                counter.observe(total, &by_state(fleet, *state));
            }
        });
        let help = "Transitions into Allocated";
        self.counter("agones_gameservers_allocations_total", help, |stores, counter| {
            let allocations = stores.transitions.iter().filter(|((_, state), _)| *state == State::Allocated);
            allocations.for_each(|((fleet, _), &total)| counter.observe(total, &by_fleet(fleet)));
        });
        let help = "Allocated servers that are past their claim window with no sign of a player";
        self.gauge("usher_gameservers_overdue", help, move |stores, gauge| {
            let now = clock::now();
            for (fleet, servers) in servers_per_fleet(stores) {
                let claims = servers.iter().filter_map(|server| server.claim.as_ref());
                let overdue = claims.filter(|server| claim_window::is_overdue(server, gates, now));
                gauge.observe(count(overdue), &by_fleet(&fleet));
            }
        });
        self.gauge("agones_gameserver_player_connected_total", "Players on each server", |stores, gauge| {
            players(stores, gauge, |count, _| count);
        });
        let help = "Free places on each server";
        self.gauge("agones_gameserver_player_capacity_total", help, |stores, gauge| {
            players(stores, gauge, |count, capacity| capacity.saturating_sub(count));
        });
        self.gauge("agones_nodes_count", "Nodes without and with game servers", |stores, gauge| {
            let nodes = servers_per_node(stores);
            for empty in [true, false] {
                let matching = nodes.values().filter(|&&servers| (servers == 0) == empty);
                gauge.observe(count(matching), &[label("empty", &empty.to_string())]);
            }
        });
    }

    fn match_ends(&self) {
        let help = "Matches that have ended, by reason";
        self.counter("usher_gameserver_matches_ended_total", help, |stores, counter| {
            for (labels, owner) in versions(stores) {
                for (reason, total) in owner.ends.totals() {
                    counter.observe(total, &[&labels[..], &[label("reason", reason.into())]].concat());
                }
            }
        });
        let help = "Servers that failed while Ready or Reserved";
        self.counter("usher_gameserver_idle_crashes_total", help, |stores, counter| {
            versions(stores).for_each(|(labels, owner)| counter.observe(owner.ends.idle_crashes, &labels));
        });
    }

    fn demand(&self) {
        let gauge = |name: &'static str, help: &'static str, read: fn(&OwnerState) -> Option<f64>| {
            let observe = move |stores: &Stores, gauge: &dyn AsyncInstrument<f64>| {
                for fleet in stores.fleets.all() {
                    let value = stores.owner(fleet.uid()).and_then(read);
                    value.inspect(|value| gauge.observe(*value, &by_fleet(&fleet.key())));
                }
            };
            let gauge = self.meter.f64_observable_gauge(name);
            gauge.with_description(help).with_callback(self.callback(observe)).build();
        };
        gauge("usher_fleet_start_up_seconds", "How long a Fleet's latest servers took to start", |owner| {
            Some(owner.start_up.mean()?.as_secs_f64())
        });
        gauge("usher_fleet_demand_per_second", "The requests that a Fleet is being sized for", |owner| {
            Some(owner.sizing.as_ref()?.stock.rate)
        });
        gauge(
            "usher_fleet_headroom_per_second",
            "The requests that the loss of a cluster would add",
            |owner| Some(owner.sizing.as_ref()?.stock.headroom.as_ref()?.1),
        );
        gauge("usher_fleet_spare_needed", "The spare servers that those requests need", |owner| {
            Some(owner.sizing.as_ref()?.stock.spare)
        });
    }

    fn autoscalers(&self) {
        let gauge = |suffix: &str, help, read: fn(&FleetAutoscaler) -> Samples| {
            self.gauge(&format!("agones_fleet_autoscalers_{suffix}"), help, move |stores, gauge| {
                for autoscaler in stores.autoscalers.objects.all() {
                    for (kind, value) in read(autoscaler) {
                        gauge.observe(value, &of_autoscaler(autoscaler, kind));
                    }
                }
            });
        };
        gauge("current_replicas_count", "The Fleet's size at the last evaluation", |a| {
            one(a.status.current_replicas)
        });
        gauge("desired_replicas_count", "The size last decided on", |a| one(a.status.desired_replicas));
        gauge("able_to_scale", "1 if the Fleet exists and its policy works", |a| one(a.status.able_to_scale));
        gauge("limited", "1 if a minimum or maximum shaped the size", |a| one(a.status.scaling_limited));
        gauge("buffer_limits", "The bounds of a Buffer policy", |a| match buffer(a) {
            Some(b) => vec![(Some("min"), b.min_replicas.into()), (Some("max"), b.max_replicas.into())],
            None => vec![],
        });
        gauge("buffer_size", "The size of a Buffer policy", |a| {
            match buffer(a).map(|b| BufferSize::parse(&b.buffer_size)) {
                Some(Ok(BufferSize::Fixed(count))) => vec![(Some("count"), count)],
                Some(Ok(BufferSize::Percent(percent))) => vec![(Some("percentage"), percent)],
                _ => vec![],
            }
        });
    }
}

fn one(value: impl Into<i64>) -> Samples {
    vec![(None, value.into())]
}

fn buffer(autoscaler: &FleetAutoscaler) -> Option<&BufferPolicy> {
    buffer_in(&autoscaler.spec.policy, &autoscaler.status.last_applied_policy)
}

/// Of a chain's Buffers, the one that was `applied`, or else the last, which is its fallback.
fn buffer_in<'a>(policy: &'a ScalingPolicy, applied: &str) -> Option<&'a BufferPolicy> {
    match policy.kind? {
        ScalingPolicyKind::Buffer => policy.buffer.as_ref(),
        ScalingPolicyKind::Schedule => buffer_in(&policy.schedule.as_ref()?.policy, ""),
        ScalingPolicyKind::Chain => {
            let in_force = policy.chain.iter().enumerate().find_map(|(index, entry)| {
                buffer_in(&entry.policy, applied.strip_prefix(&format!("Chain:{}:", entry.name(index)))?)
            });
            in_force.or_else(|| policy.chain.iter().rev().find_map(|entry| buffer_in(&entry.policy, "")))
        }
        _ => None,
    }
}

fn totals(gauge: Gauge, fleet: &Fleet, of: &'static str, all: &BTreeMap<String, Totals>) {
    for (name, totals) in all {
        for (kind, value) in [
            ("total_count", totals.count),
            ("total_capacity", totals.capacity),
            ("allocated_count", totals.allocated_count),
            ("allocated_capacity", totals.allocated_capacity),
        ] {
            gauge.observe(value, &[&of_fleet(fleet, kind)[..], &[label(of, name)]].concat());
        }
    }
}

fn players(stores: &Stores, gauge: Gauge, value: fn(i64, i64) -> i64) {
    for (server, players) in stores.servers.all().filter_map(|server| Some((server, server.players?))) {
        let [fleet, namespace] = by_fleet(&server.fleet_key());
        let labels = [label("name", &server.key.name), fleet, namespace];
        gauge.observe(value(players.count, players.capacity), &labels);
    }
}

/// Each set is one version of its Fleet.
fn versions(stores: &Stores) -> impl Iterator<Item = ([KeyValue; 3], &OwnerState)> {
    stores.sets.all().filter_map(|set| {
        let key = set.key();
        let fleet = super::cache::fleet_of(set).map_or_else(|| ObjectKey::new(&key.namespace, ""), |it| it.0);
        let [fleet, namespace] = by_fleet(&fleet);
        Some(([fleet, namespace, label("version", &key.name)], stores.owner(set.uid())?))
    })
}

/// Empty Fleets are listed too, so that their series read zero.
fn servers_per_fleet(stores: &Stores) -> HashMap<ObjectKey, Vec<&Server>> {
    let mut fleets: HashMap<_, Vec<&Server>> =
        stores.fleets.all().map(|fleet| (fleet.key(), Vec::new())).collect();
    stores.servers.all().for_each(|server| fleets.entry(server.fleet_key()).or_default().push(server));
    fleets
}

fn servers_per_node(stores: &Stores) -> HashMap<SmolStr, u64> {
    let for_games = stores.nodes.all().filter(|node| !node.is_system);
    let mut nodes: HashMap<_, _> = for_games.map(|node| (node.key.name.clone(), 0)).collect();
    for server in stores.servers.all() {
        nodes.entry(server.node.clone()).and_modify(|servers| *servers += 1);
    }
    nodes
}

fn count(items: impl Iterator) -> i64 {
    items.count().try_into().unwrap_or(i64::MAX)
}

fn label(name: &'static str, value: &str) -> KeyValue {
    KeyValue::new(name, value.to_owned())
}

fn as_labelled(fleet: &ObjectKey) -> ObjectKey {
    if fleet.name.is_empty() { ObjectKey::new(&fleet.namespace, NO_FLEET) } else { fleet.clone() }
}

fn by_fleet(fleet: &ObjectKey) -> [KeyValue; 2] {
    [label("fleet_name", &as_labelled(fleet).name), label("namespace", &fleet.namespace)]
}

fn by_state(fleet: &ObjectKey, state: State) -> [KeyValue; 3] {
    let [fleet, namespace] = by_fleet(fleet);
    [KeyValue::new("type", state.as_str()), fleet, namespace]
}

fn of_fleet(fleet: &Fleet, kind: &'static str) -> [KeyValue; 3] {
    let key = fleet.key();
    [label("name", &key.name), label("namespace", &key.namespace), KeyValue::new("type", kind)]
}

fn of_autoscaler(autoscaler: &FleetAutoscaler, kind: Option<&str>) -> Vec<KeyValue> {
    let (key, fleet) = (autoscaler.key(), &autoscaler.spec.fleet_name);
    let named = [label("name", &key.name), label("namespace", &key.namespace), label("fleet_name", fleet)];
    named.into_iter().chain(kind.map(|kind| label("type", kind))).collect()
}
