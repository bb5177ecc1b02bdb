//! The controllers that keep game servers stocked.
//!
//! Watches fill one cache, which wakes a queue for each kind. A pass reads the cache, asks a pure function what to
//! do, and makes the writes. Each write is conditional on what was read, so a cache that lags, or a second
//! controller, costs a conflict and never a match.

mod autoscaler;
mod backoff;
mod cache;
mod fleet;
#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzz;
mod game_server;
mod holds;
mod metrics;
mod naming;
mod ports;
mod queue;
mod records;
mod scale_down;
mod set;
mod settings;
mod shell;

use std::sync::Arc;

use opentelemetry::metrics::Meter;
pub use settings::*;
use tokio_util::sync::CancellationToken;
use usher_api::{Fleet, FleetAutoscaler};
use usher_kube::{Cluster, Lease, ObjectKey, Watch};

use self::{autoscaler::Autoscalers, cache::Cache, metrics::Instruments, shell::Shell};
use crate::tls::Expiry;

pub struct Controllers {
    shell: Shell,
    autoscalers: Arc<Autoscalers>,
    watches: Vec<Watch>,
    _demand: Watch,
}

impl Controllers {
    /// Starts filling the caches. Nothing is written until [`Self::run`].
    pub fn start(cluster: &Cluster, settings: Settings, meter: &Meter) -> Self {
        let cache = Cache::new(&settings, meter);
        let autoscalers = Autoscalers::new(cluster, cache.clone(), settings.gates, meter);
        let watches = cache.watch(cluster).into_iter().chain(autoscalers.watch()).collect();
        let shell = Shell {
            cluster: cluster.clone(),
            instruments: Instruments::new(meter, &cache, settings.gates),
            server_events: cluster.events("gameserver-controller"),
            set_events: cluster.events("gameserverset-controller"),
            fleet_events: cluster.events("fleet-controller"),
            cache,
            settings,
        };
        Self { _demand: autoscalers.watch_demand(), shell, autoscalers, watches }
    }

    /// Ready once the caches are full, whether leading or standing by.
    pub fn readiness(&self) -> Result<(), String> {
        match self.watches.iter().find(|watch| !watch.is_synced()).map(Watch::condition) {
            Some(waiting) => {
                Err(waiting.failure.map_or("filling the caches".into(), |error| error.to_string()))
            }
            None => Ok(()),
        }
    }

    pub fn is_leading(&self) -> bool {
        self.shell.cache.lock().leading
    }

    pub fn autoscalers(&self) -> Vec<Arc<FleetAutoscaler>> {
        self.autoscalers.all()
    }

    /// Reads each Fleet, with the cache locked.
    pub fn map_fleets<T>(&self, read: impl Fn(&Fleet) -> T) -> Vec<T> {
        self.shell.cache.lock().fleets.all().map(|fleet| read(fleet)).collect()
    }

    /// By autoscaler, those of the certificates for its webhooks. Only the leader calls any.
    pub fn expiries(&self) -> Vec<(ObjectKey, Vec<Expiry>)> {
        if self.is_leading() { self.autoscalers.expiries() } else { Vec::new() }
    }

    /// Runs until `stop`: whenever this process holds `lease`, or all the time if there is none.
    pub async fn run(&self, lease: Option<Lease>, stop: &CancellationToken) {
        let synced = futures::future::join_all(self.watches.iter().map(Watch::synced));
        if stop.run_until_cancelled(synced).await.is_none() {
            return;
        }
        match lease {
            Some(lease) => lease.while_held(stop, |term| self.lead(term)).await,
            None => self.lead(stop.clone()).await,
        }
    }

    async fn lead(&self, term: CancellationToken) {
        let (shell, cache, workers) = (&self.shell, &self.shell.cache, self.shell.settings.workers);
        cache.lock().leading = true;
        tokio::join!(
            cache.server_queue.run(
                workers,
                &term,
                || cache.lock().servers.keys(),
                |key| game_server::pass(shell, key)
            ),
            cache.set_queue.run(workers, &term, || cache.lock().sets.keys(), |key| set::pass(shell, key)),
            cache.fleet_queue.run(
                workers,
                &term,
                || cache.lock().fleets.keys(),
                |key| fleet::pass(shell, key)
            ),
            self.autoscalers.run(&term),
            term.run_until_cancelled(shell.instruments.keep_sampling(cache)),
        );
        cache.lock().leading = false;
    }
}
