//! Telling autoscalers what is being waited for.
//!
//! Each request counts in one location only, the first of its plan that is healthy, so a queue never grows the
//! Fleets of every region at once.

use std::{
    collections::{BTreeMap, btree_map::Entry},
    sync::Arc,
    time::Duration,
};

use futures::future::join_all;
use parking_lot::Mutex;
use tokio::{
    sync::Notify,
    time::{Instant, sleep, timeout},
};
use tracing::warn;
use usher_api::demand::{ByFleet, Demand};
use usher_kube::random;

use super::{Location, Queue, WatcherStatus, store_demand};
use crate::wire::{
    matchmaking::write_demand,
    pb::usher::{AnnounceRequest, capacity_client::CapacityClient},
};

/// The least time between two announcements.
const DEBOUNCE: Duration = Duration::from_millis(250);
/// How often to look whether a request's location has changed with a cluster's health.
const TICK: Duration = Duration::from_secs(1);
const RENEW: Duration = Duration::from_secs(5);
const CALL_TIMEOUT: Duration = Duration::from_secs(3);
/// In one announcement, so that it always fits in an annotation.
const MAX_FLEETS: usize = 256;

/// A Fleet, what one request needs of it, and where it may go.
type Kind = ((String, Demand), Vec<Location>);

#[derive(Default)]
struct Counts {
    by_kind: BTreeMap<Kind, i64>,
    has_announcer: bool,
}

pub struct DemandCounts {
    counts: Mutex<Counts>,
    changed: Notify,
    /// Sets this replica's Leases apart from the others'.
    identity: u128,
}

impl DemandCounts {
    pub fn new() -> Self {
        Self { counts: Mutex::default(), changed: Notify::new(), identity: random::draw() }
    }

    /// Returns whether an announcer must be started.
    fn add(&self, kind: &Kind, by: i64) -> bool {
        if kind.1.is_empty() {
            return false;
        }
        let mut counts = self.counts.lock();
        match counts.by_kind.entry(kind.clone()) {
            Entry::Occupied(count) if count.get() + by == 0 => drop(count.remove()),
            count => *count.or_default() += by,
        }
        self.changed.notify_one();
        by > 0 && !std::mem::replace(&mut counts.has_announcer, true)
    }
}

/// One request's part in the counts, until it is dropped.
pub struct CountedDemand<'a> {
    queue: &'a Arc<Queue>,
    kind: Kind,
}

impl<'a> CountedDemand<'a> {
    pub fn new(queue: &'a Arc<Queue>, demand: (String, Demand)) -> Self {
        Self { queue, kind: (demand, Vec::new()) }
    }

    pub fn prefers(&mut self, locations: Vec<Location>) {
        let demand = &self.queue.demand;
        if locations != self.kind.1 {
            demand.add(&self.kind, -1);
            self.kind.1 = locations;
            if demand.add(&self.kind, 1) {
                self.queue.spawn("demand announcer", keep_announcing(self.queue.clone()));
            }
        }
    }
}

impl Drop for CountedDemand<'_> {
    fn drop(&mut self) {
        self.queue.demand.add(&self.kind, -1);
    }
}

/// Runs until nothing waits, and all that it announced is withdrawn.
async fn keep_announcing(queue: Arc<Queue>) {
    let demand = &queue.demand;
    // Where an announcement stands, and whether its latest renewal failed.
    let (mut sent, mut sent_at) = (BTreeMap::<Location, bool>::new(), Instant::now());
    loop {
        let has_changed = timeout(TICK, demand.changed.notified()).await.is_ok();
        let mut totals = totals(&queue);
        let has_moved = !totals.keys().eq(sent.keys());
        if has_changed || has_moved || (!sent.is_empty() && sent_at.elapsed() >= RENEW) {
            for location in sent.keys() {
                totals.entry(location.clone()).or_default();
            }
            let calls = totals
                .iter()
                .map(|(location, fleets)| timeout(CALL_TIMEOUT, announce_at(&queue, location, fleets)));
            let outcomes = join_all(calls).await;
            for ((location, fleets), outcome) in totals.into_iter().zip(outcomes) {
                let failure = outcome.unwrap_or_else(|_| Err("it did not answer in time".to_owned())).err();
                // A withdrawal that fails is not repeated, since the announcement expires.
                let was_failing = sent.remove(&location).unwrap_or_default();
                if !fleets.is_empty() {
                    if let Some(reason) = failure.as_ref().filter(|_| !was_failing) {
                        warn!(?location, reason, "cannot tell autoscalers that requests are waiting");
                    }
                    sent.insert(location, failure.is_some());
                }
            }
            sent_at = Instant::now();
            sleep(DEBOUNCE).await;
        }
        let mut counts = demand.counts.lock();
        if counts.by_kind.is_empty() && sent.is_empty() {
            counts.has_announcer = false;
            return;
        }
    }
}

fn totals(queue: &Queue) -> BTreeMap<Location, ByFleet> {
    let by_kind = queue.demand.counts.lock().by_kind.clone();
    let can_grow = |location: &Location| {
        queue.failure_at(location).is_none()
            && !matches!(queue.watcher_status(location), WatcherStatus::Polling)
    };
    let mut totals: BTreeMap<Location, ByFleet> = BTreeMap::new();
    for (((fleet, demand), locations), count) in by_kind {
        let Some(location) = locations.into_iter().find(can_grow) else { continue };
        let fleets = totals.entry(location).or_default();
        if fleets.len() < MAX_FLEETS || fleets.contains_key(&fleet) {
            fleets.entry(fleet).or_default().add(&demand, count);
        }
    }
    totals
}

async fn announce_at(queue: &Queue, location: &Location, fleets: &ByFleet) -> Result<(), String> {
    let identity = queue.demand.identity;
    let policy = match location {
        Location::Remote(policy) => policy,
        Location::Local(namespace) => {
            let stored = store_demand(&queue.cluster, namespace, &format!("{identity:x}"), fleets).await;
            return stored.map_err(|error| error.to_string());
        }
    };
    let route = queue.table.route(policy).ok_or("its policy has been deleted")?;
    let connection = route.healthy_endpoint().ok_or("it is failing")?.connection().await?;
    let announcement = AnnounceRequest {
        namespace: route.namespace().to_owned(),
        source: format!("{identity:x}/{policy}"),
        fleets: fleets.iter().map(|(fleet, demand)| (fleet.clone(), write_demand(demand.clone()))).collect(),
    };
    let reply = connection.client(CapacityClient::with_origin).announce(announcement).await;
    reply.map(drop).map_err(|status| status.message().to_owned())
}
