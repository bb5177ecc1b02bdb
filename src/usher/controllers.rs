//! The controllers that keep game servers stocked.
//!
//! Informers fill one cache, which feeds a work queue for each kind. A reconciler reads the cache, asks a pure function
//! what to do, and makes the writes. Each write is conditional on `resourceVersion`, so a stale cache, or a second
//! controller, costs a conflict and never a match.

mod autoscaler;
mod cache;
mod context;
mod crash_loop;
mod fleet;
#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzz;
mod game_server;
mod holds;
mod match_ends;
mod metrics;
mod naming;
mod ports;
mod problems;
mod queue;
mod records;
mod requeue;
mod scale_down;
mod set;
mod settings;
mod start_up;

use std::sync::Arc;

use opentelemetry::metrics::Meter;
pub use settings::*;
use tokio_util::sync::CancellationToken;
use usher_api::{Fleet, FleetAutoscaler};
use usher_kube::{Cluster, Lease, ObjectKey, Watch};

use self::{
    cache::{Cache, Object as _, scale_target},
    context::Context,
    match_ends::MatchEvents,
};
use crate::{telemetry::ObjectMeters, tls::Expiry};

pub struct Controllers {
    ctx: Arc<Context>,
    watches: Vec<Watch>,
    _demand: Watch,
}

impl Controllers {
    /// Starts filling the caches. Nothing is written until [`Self::run`].
    pub fn start(cluster: &Cluster, settings: Settings, meter: &Meter, objects: &ObjectMeters) -> Self {
        let (labels, events) = (settings.match_id_labels.clone(), cluster.events("match-controller"));
        let cache = Cache::new(&settings, MatchEvents { labels, events }, meter, objects);
        metrics::observe(meter, &cache, settings.gates);
        let (watches, _demand) = (cache.watch(cluster), cache.watch_demand(cluster));
        let ctx = Context {
            cluster: cluster.clone(),
            server_events: cluster.events("gameserver-controller"),
            set_events: cluster.events("gameserverset-controller"),
            fleet_events: cluster.events("fleet-controller"),
            autoscaler_events: cluster.events("fleetautoscaler-controller"),
            autoscalers: autoscaler::Autoscalers::default(),
            cache,
            settings,
        };
        Self { ctx: Arc::new(ctx), watches, _demand }
    }

    /// Ready once the caches are full, whether leading or standing by.
    pub fn readiness(&self) -> Result<(), String> {
        let Some(waiting) = self.watches.iter().find(|watch| !watch.is_synced()) else { return Ok(()) };
        Err(waiting.condition().failure.map_or("filling the caches".into(), |error| error.to_string()))
    }

    pub fn is_leading(&self) -> bool {
        self.ctx.cache.lock().leading
    }

    pub fn autoscalers(&self) -> Vec<Arc<FleetAutoscaler>> {
        let mut all: Vec<_> = self.ctx.cache.lock().autoscalers.objects.all().cloned().collect();
        all.sort_by_cached_key(|autoscaler| autoscaler.key());
        all
    }

    /// Reads each Fleet, with the cache locked.
    pub fn map_fleets<T>(&self, read: impl Fn(&Fleet) -> T) -> Vec<T> {
        self.ctx.cache.lock().fleets.all().map(|fleet| read(fleet)).collect()
    }

    /// Why an autoscaler's Fleet has more spare servers than its policy asks for, or cannot grow. Only the leader knows.
    pub fn explanation(&self, autoscaler: &FleetAutoscaler) -> Option<String> {
        let stores = self.ctx.cache.lock();
        let fleet = stores.fleets.get(&scale_target(autoscaler))?;
        let sizing = stores.owner(fleet.uid())?.sizing.as_ref().map(ToString::to_string);
        let obstacle = autoscaler::stored_growth(fleet).and_then(|growth| growth.obstacle);
        sizing
            .into_iter()
            .chain(obstacle.map(|it| it.to_string()))
            .reduce(|why, but| format!("{why}, but {but}"))
    }

    /// By autoscaler, those of the certificates for its webhooks. Only the leader calls any.
    pub fn expiries(&self) -> Vec<(ObjectKey, Vec<Expiry>)> {
        if self.is_leading() { self.ctx.autoscalers.expiries() } else { Vec::new() }
    }

    /// Runs until `stop`: whenever this process holds `lease`, or all the time if there is none.
    pub async fn run(&self, lease: Option<Lease>, stop: &CancellationToken) {
        let synced = futures::future::join_all(self.watches.iter().map(Watch::synced));
        if stop.run_until_cancelled(synced).await.is_none() {
            return;
        }
        let lead = |term| lead(self.ctx.clone(), term);
        match lease {
            Some(lease) => lease.while_held(stop, lead).await,
            None => lead(stop.clone()).await,
        }
    }
}

/// Dispatches the work queues until `term` ends. Each reconcile runs on a task of its own.
async fn lead(ctx: Arc<Context>, term: CancellationToken) {
    let (cache, workers) = (&ctx.cache, ctx.settings.workers);
    cache.lock().leading = true;
    let servers = |key| game_server::reconcile(ctx.clone(), key);
    let sets = |key| set::reconcile(ctx.clone(), key);
    let fleets = |key| fleet::reconcile(ctx.clone(), key);
    tokio::join!(
        cache.server_queue.run(workers, &term, || cache.lock().servers.keys(), servers),
        cache.set_queue.run(workers, &term, || cache.lock().sets.keys(), sets),
        cache.fleet_queue.run(workers, &term, || cache.lock().fleets.keys(), fleets),
        autoscaler::run(&ctx, &term),
        term.run_until_cancelled(metrics::keep_sampling(cache)),
        term.run_until_cancelled(problems::keep_publishing(&ctx)),
    );
    cache.lock().leading = false;
}
