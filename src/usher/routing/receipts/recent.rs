//! The keys that this replica is serving or has just served, which no report shows yet.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{
    sync::OwnedMutexGuard,
    time::{Instant, sleep, timeout_at},
};
use usher_allocation::{Failure, FailureKind, Key};
use usher_api::receipt::Digest;

use crate::routing::{
    Routed,
    metrics::Metrics,
    report::Hint,
    request::Request,
    table::{Plan, Route, RouteTable},
};

/// Longer than a report can lag without being stale.
const REMEMBERED_FOR: Duration = Duration::from_secs(5);
const SWEEP_INTERVAL: Duration = Duration::from_secs(1);

type Slot = Arc<tokio::sync::Mutex<Option<Answer>>>;

struct Answer {
    route: Arc<Route>,
    at: Instant,
    /// For a key that seemed new: the clusters that were not asked, to see later whether one had served it too.
    unasked: Option<(Key, Vec<Arc<Route>>)>,
}

pub struct RecentKeys {
    slots: Mutex<HashMap<Digest, Slot>>,
    table: Arc<RouteTable>,
    metrics: Arc<Metrics>,
}

impl RecentKeys {
    pub fn new(table: Arc<RouteTable>, metrics: Arc<Metrics>) -> Arc<Self> {
        Arc::new(Self { slots: Mutex::default(), table, metrics })
    }

    /// Waits for any pass with the same key to end, and then puts the key's cluster first in `plan`. None if the
    /// request has no key, or only one cluster to choose from.
    pub async fn lock<'a>(
        &'a self,
        request: &'a Request<'_>,
        plan: &mut Plan,
    ) -> Result<Option<KeyLock<'a>>, Failure> {
        let Some(key) = request.options.key.as_ref().filter(|_| request.is_routed()) else { return Ok(None) };
        let (mut routes, mut seen) =
            (self.table.routes_in(request.namespace).await?.to_vec(), HashSet::new());
        routes.retain(|route| seen.insert(route.policy.destination));
        if routes.len() < 2 && !plan.is_empty() {
            return Ok(None);
        }
        let slot = self.slots.lock().entry(key.digest(request.namespace)).or_default().clone();
        let slot =
            timeout_at(request.deadline, slot.lock_owned()).await.or(Err(FailureKind::KeyContended))?;
        let hint = |route: &Arc<Route>| match &*slot {
            Some(answer) if answer.route.is_like(route) => Hint::Present,
            _ => route.hint(key),
        };
        let hints = routes.iter().map(|route| (route, hint(route))).collect();
        let holder = super::put_holder_first(plan, hints, request, &self.metrics).await;
        Ok(Some(KeyLock { slot, key, routes, holder, metrics: &self.metrics }))
    }

    pub async fn keep_sweeping(self: Arc<Self>) {
        loop {
            sleep(SWEEP_INTERVAL).await;
            let mut expired = Vec::new();
            self.slots.lock().retain(|_, slot| {
                // A slot that is shared is locked, or about to be.
                let Some(answer) = Arc::get_mut(slot).map(tokio::sync::Mutex::get_mut) else { return true };
                expired.extend(answer.take_if(|answer| answer.at.elapsed() >= REMEMBERED_FOR));
                answer.is_some()
            });
            for Answer { route, unasked, .. } in expired {
                let has_receipt = |(key, others): (Key, Vec<Arc<Route>>)| {
                    others.iter().any(|other| other.hint(&key) == Hint::Present)
                };
                if unasked.is_some_and(has_receipt) {
                    self.metrics.served_twice(&route.policy, "lag");
                }
            }
        }
    }
}

/// One pass's turn with its key.
pub struct KeyLock<'a> {
    slot: OwnedMutexGuard<Option<Answer>>,
    key: &'a Key,
    routes: Vec<Arc<Route>>,
    holder: Option<Arc<Route>>,
    metrics: &'a Metrics,
}

impl KeyLock<'_> {
    /// Whether some cluster is known to have served the key.
    pub fn is_repeat(&self) -> bool {
        self.holder.is_some()
    }

    pub fn answered(self, routed: &Routed) {
        let Self { mut slot, key, mut routes, holder, metrics } = self;
        let Some(route) = routes.extract_if(.., |route| routed.came_by(route)).next() else { return };
        if holder.as_ref().is_some_and(|holder| !holder.is_like(&route)) {
            metrics.served_twice(&route.policy, "unreachable");
        }
        routes.retain(|other| routed.passed_over.iter().all(|passed| passed.cluster != other.policy.cluster));
        let unasked = holder.is_none().then(|| (key.clone(), routes));
        *slot = Some(Answer { route, at: Instant::now(), unasked });
    }
}
