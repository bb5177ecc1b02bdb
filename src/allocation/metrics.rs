//! What the allocator reports about its own cluster.

use std::sync::Weak;

use opentelemetry::{
    KeyValue,
    metrics::{Counter, Histogram, Meter},
};
use usher_api::{State, receipt::eviction::Eviction};

use super::{cache::Cache, context::Context, write::WriteOutcome};

pub struct Metrics {
    writes: Counter<u64>,
    batch_size: Histogram<u64>,
    tries: Histogram<u64>,
    replays: Counter<u64>,
    evictions: Counter<u64>,
    undos: Counter<u64>,
    acknowledgements: Counter<u64>,
    releases: Counter<u64>,
}

impl Metrics {
    pub fn new(meter: &Meter) -> Self {
        let counter = |name, help| meter.u64_counter(name).with_description(help).build();
        let histogram = |name, help, bounds: &[f64]| {
            meter.u64_histogram(name).with_description(help).with_boundaries(bounds.to_vec()).build()
        };
        Self {
            writes: counter("usher_allocation_writes_total", "Writes to GameServers, by outcome"),
            batch_size: histogram(
                "usher_allocation_batch_size",
                "Requests served by one stored write",
                &[1.0, 2.0, 5.0, 10.0, 25.0, 50.0, 100.0, 250.0],
            ),
            tries: histogram(
                "agones_gameserver_allocations_retry_total",
                "Selections that a successful allocation took",
                &[1.0, 2.0, 3.0, 4.0, 5.0],
            ),
            replays: counter("usher_replays_total", "Keyed requests answered from a receipt"),
            evictions: counter(
                "usher_receipts_evicted_total",
                "Receipts that were cut short to make room on a busy server, by kind",
            ),
            acknowledgements: counter(
                "usher_acknowledgements_total",
                "Waits for a game to acknowledge, by outcome",
            ),
            releases: counter("usher_releases_total", "Requests to give back an allocation here, by outcome"),
            undos: counter(
                "usher_undos_total",
                "Allocations that no caller received, by whether they were undone",
            ),
        }
    }

    pub fn write(&self, outcome: &WriteOutcome, ops: usize) {
        self.writes.add(1, &[KeyValue::new("outcome", <&str>::from(outcome))]);
        if matches!(outcome, WriteOutcome::Stored(_)) && ops > 0 {
            self.batch_size.record(ops as u64, &[]);
        }
    }

    pub fn allocated(&self, conflicts: u32) {
        self.tries.record(u64::from(conflicts) + 1, &[KeyValue::new("status", "Success")]);
    }

    pub fn replayed(&self) {
        self.replays.add(1, &[]);
    }

    pub fn evicted(&self, eviction: Eviction) {
        self.evictions.add(1, &[KeyValue::new("kind", <&str>::from(eviction))]);
    }

    pub fn acknowledgement(&self, outcome: &'static str) {
        self.acknowledgements.add(1, &[KeyValue::new("outcome", outcome)]);
    }

    pub fn release(&self, outcome: &'static str) {
        self.releases.add(1, &[KeyValue::new("outcome", outcome)]);
    }

    pub fn undo(&self, outcome: &'static str) {
        self.undos.add(1, &[KeyValue::new("outcome", outcome)]);
    }
}

/// Registers the gauges that are read from the cache when they are scraped.
pub fn observe(meter: &Meter, context: Weak<Context>) {
    let for_undos = context.clone();
    meter
        .u64_observable_gauge("usher_undos_pending")
        .with_description("Undos and revocations that are waiting to be written")
        .with_callback(move |gauge| {
            if let Some(context) = for_undos.upgrade() {
                gauge.observe(context.read(Cache::rollbacks_pending) as u64, &[]);
            }
        })
        .build();
    meter
        .u64_observable_gauge("usher_indexed_servers")
        .with_description("GameServers that can be allocated, as this replica's index has them")
        .with_callback(move |gauge| {
            let Some(context) = context.upgrade() else { return };
            let census = context.read(Cache::census);
            for (at, state) in [State::Ready, State::Allocated].into_iter().enumerate() {
                let count = census.iter().map(|(_, counts)| u64::from(counts[at].unsigned_abs())).sum();
                gauge.observe(count, &[KeyValue::new("state", state.as_str())]);
            }
        })
        .build();
}
