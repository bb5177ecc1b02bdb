//! The gateway's own cluster, as an upstream.

use std::{sync::Arc, time::Duration};

use smol_str::SmolStr;
use tokio::{
    sync::Semaphore,
    time::{Instant, timeout_at},
};
use tokio_util::sync::CancellationToken;
use usher_allocation::{Allocator, Attempt, Failure, FailureKind, Key, SelectorKey};

use super::{Allocated, UpstreamRequest, too_busy};
use crate::routing::{
    report::{Fleets, LocalFleets},
    table::Policies,
};

/// How long a long poll for vacancies is held while there are none.
pub const LONG_POLL: Duration = Duration::from_secs(10);

pub struct Local {
    name: Arc<str>,
    allocator: Allocator,
    fleets: LocalFleets,
    policies: Arc<Policies>,
    /// For requests that are routed by policy.
    permits: Semaphore,
    stop: CancellationToken,
}

impl Local {
    pub fn new(
        name: Arc<str>,
        allocator: Allocator,
        fleets: LocalFleets,
        policies: Arc<Policies>,
        permits: usize,
        stop: CancellationToken,
    ) -> Arc<Self> {
        Arc::new(Self { name, allocator, fleets, policies, permits: Semaphore::new(permits), stop })
    }

    /// What it is called when no policy names it.
    pub fn name(&self) -> &Arc<str> {
        &self.name
    }

    pub fn allocator(&self) -> &Allocator {
        &self.allocator
    }

    /// None if they cannot be listed.
    pub fn fleets(&self, namespace: &str) -> Option<Fleets> {
        self.fleets.in_namespace(namespace)
    }

    /// By namespace.
    pub fn all_fleets(&self) -> impl Iterator<Item = (SmolStr, Fleets)> {
        self.fleets.by_namespace().into_iter()
    }

    pub fn last_error(&self) -> Option<String> {
        self.allocator.health().usable().err().map(|failure| failure.to_string())
    }

    /// Why it takes no new match in `namespace`.
    pub fn failure(&self, namespace: &str) -> Option<Failure> {
        let drained = || self.policies.drains().cover(namespace).then(|| FailureKind::Drained.into());
        self.allocator.health().usable().err().or_else(drained)
    }

    pub async fn allocate(&self, call: UpstreamRequest<'_>, key: Option<&Key>) -> Result<Allocated, Failure> {
        let UpstreamRequest { namespace, request, deadline, live_nodes_only } = call;
        let permit = request.is_routed().then(|| self.permits.try_acquire());
        let _permit = permit.transpose().map_err(|_| too_busy())?;
        let options = request.options;
        let allocating = async {
            let attempt = key.map(|_| options.forwarded.unwrap_or_else(Attempt::random));
            let options = usher_allocation::Options {
                key: key.zip(attempt),
                is_forwarded: options.forwarded.is_some(),
                is_drained: self.policies.settled_drains().await.cover(namespace),
                // So that the breakers do not blame the game for a caller who is in a hurry.
                acknowledge: options.acknowledge.map(|limit| limit.min(deadline - Instant::now())),
                outlast_lag: request.has_nowhere_else(),
                live_nodes_only,
            };
            let allocation = self.allocator.allocate_with(namespace, &request.spec, options).await?;
            Ok(Allocated { allocation, attempt })
        };
        timeout_at(deadline, allocating).await.unwrap_or_else(|_| {
            let reason = match options.acknowledge {
                None => "the API server did not confirm in time",
                Some(_) => "no game acknowledged in time",
            };
            Err(Failure::declined(reason).maybe_written(true))
        })
    }

    /// For each of `keys`, some servers that match. It waits up to [`LONG_POLL`] for there to be any.
    pub async fn vacancies(
        &self,
        namespace: &str,
        keys: &[SelectorKey],
    ) -> Result<Vec<Vec<SmolStr>>, Failure> {
        let is_drained = || self.policies.drains().cover(namespace);
        let vacancies = self.allocator.vacancies(namespace, keys, Instant::now() + LONG_POLL);
        let vacancies = if is_drained() { None } else { self.stop.run_until_cancelled(vacancies).await };
        match vacancies {
            _ if is_drained() => Err(FailureKind::Drained.into()),
            None => Err(Failure::unavailable("its gateway is shutting down")),
            Some(vacancies) => vacancies,
        }
    }
}
