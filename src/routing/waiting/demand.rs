//! Telling autoscalers what is being waited for.
//!
//! Each request counts in one place only, the first of its plan that is healthy, so a queue never grows the
//! Fleets of every region at once.

use std::{
    collections::{BTreeMap, btree_map::Entry},
    time::Duration,
};

use futures::future::join_all;
use k8s_openapi::api::coordination::v1::Lease;
use parking_lot::Mutex;
use serde::de::IgnoredAny;
use serde_json::json;
use tokio::{
    sync::Notify,
    time::{Instant, sleep, timeout},
};
use tracing::warn;

use super::{Answer, Spot};
use crate::{
    ambient,
    cluster::{ApiError, Collection, ObjectKey, ObjectPath, Preconditions},
    resources::{
        demand::{self, ByFleet, Demand},
        receipt::Digest,
    },
    routing::Router,
    wire::{
        matchmaking::write_demand,
        pb::usher::{AnnounceRequest, capacity_client::CapacityClient},
    },
};

/// The least time between two announcements.
const GATHER: Duration = Duration::from_millis(250);
/// How often to look whether a request's place has changed with a cluster's health.
const TICK: Duration = Duration::from_secs(1);
const RENEW: Duration = Duration::from_secs(5);
const CALL_TIMEOUT: Duration = Duration::from_secs(3);
/// In one announcement, so that it always fits in an annotation.
const MAX_FLEETS: usize = 256;

/// A Fleet, what one request needs of it, and where it may go.
type Kind = ((String, Demand), Vec<Spot>);

#[derive(Default)]
struct Counts {
    by_kind: BTreeMap<Kind, i64>,
    has_announcer: bool,
}

pub struct Tally {
    counts: Mutex<Counts>,
    changed: Notify,
    /// Sets this replica's Leases apart from the others'.
    identity: u128,
}

impl Tally {
    pub fn new() -> Self {
        Self { counts: Mutex::default(), changed: Notify::new(), identity: ambient::random() }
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

/// One request's part in the tally, until it is dropped.
pub struct Counted<'a> {
    router: &'a Router,
    kind: Kind,
}

impl Counted<'_> {
    pub fn prefers(&mut self, spots: Vec<Spot>) {
        let (router, tally) = (self.router, &self.router.0.waiting.tally);
        if spots != self.kind.1 {
            tally.add(&self.kind, -1);
            self.kind.1 = spots;
            if tally.add(&self.kind, 1) {
                router.0.tasks.spawn(router.clone().keep_announcing());
            }
        }
    }
}

impl Drop for Counted<'_> {
    fn drop(&mut self) {
        self.router.0.waiting.tally.add(&self.kind, -1);
    }
}

/// What was last sent to one place.
struct Sent {
    at: Instant,
    failure: Option<String>,
}

impl Router {
    pub(super) fn count_demand(&self, demand: (String, Demand)) -> Counted<'_> {
        Counted { router: self, kind: (demand, Vec::new()) }
    }

    /// Runs until nothing waits, and all that it announced is withdrawn.
    async fn keep_announcing(self) {
        let tally = &self.0.waiting.tally;
        let mut sent: BTreeMap<Spot, Sent> = BTreeMap::new();
        loop {
            let has_changed = timeout(TICK, tally.changed.notified()).await.is_ok();
            let mut totals = self.totals();
            let has_moved = !totals.keys().eq(sent.keys());
            if has_changed || has_moved || sent.values().any(|sent| sent.at.elapsed() >= RENEW) {
                for spot in sent.keys() {
                    totals.entry(spot.clone()).or_default();
                }
                let calls =
                    totals.iter().map(|(spot, fleets)| timeout(CALL_TIMEOUT, self.announce_at(spot, fleets)));
                let outcomes = join_all(calls).await;
                for ((spot, fleets), outcome) in totals.into_iter().zip(outcomes) {
                    let failure =
                        outcome.unwrap_or_else(|_| Err("it did not answer in time".to_owned())).err();
                    // A withdrawal that fails is not repeated, since the announcement expires.
                    let earlier = sent.remove(&spot).and_then(|sent| sent.failure);
                    if !fleets.is_empty() {
                        if let Some(reason) = failure.as_ref().filter(|_| earlier.is_none()) {
                            warn!(?spot, reason, "cannot tell autoscalers that requests are waiting");
                        }
                        sent.insert(spot, Sent { at: Instant::now(), failure });
                    }
                }
                sleep(GATHER).await;
            }
            let mut counts = tally.counts.lock();
            if counts.by_kind.is_empty() && sent.is_empty() {
                counts.has_announcer = false;
                return;
            }
        }
    }

    fn totals(&self) -> BTreeMap<Spot, ByFleet> {
        let waiting = &self.0.waiting;
        let by_kind = waiting.tally.counts.lock().by_kind.clone();
        let can_grow = |spot: &Spot| {
            self.trouble_at(spot).is_none() && !matches!(waiting.last_answer(spot), Answer::Polled)
        };
        let mut totals: BTreeMap<Spot, ByFleet> = BTreeMap::new();
        for (((fleet, demand), spots), count) in by_kind {
            let Some(spot) = spots.into_iter().find(can_grow) else { continue };
            let fleets = totals.entry(spot).or_default();
            if fleets.len() < MAX_FLEETS || fleets.contains_key(&fleet) {
                fleets.entry(fleet).or_default().add(&demand, count);
            }
        }
        totals
    }

    async fn announce_at(&self, spot: &Spot, fleets: &ByFleet) -> Result<(), String> {
        let identity = self.0.waiting.tally.identity;
        let policy = match spot {
            Spot::Remote(policy) => policy,
            Spot::Local(namespace) => {
                return self
                    .announce(namespace, &format!("{identity:x}"), fleets)
                    .await
                    .map_err(|e| e.to_string());
            }
        };
        let target = self.0.directory.target(policy).ok_or("its policy has been deleted")?;
        let link = target.healthy_remote().ok_or("it is failing")?.link().await?;
        let announcement = AnnounceRequest {
            namespace: target.policy.connection.namespace.clone(),
            source: format!("{identity:x}/{policy}"),
            fleets: fleets
                .iter()
                .map(|(fleet, demand)| (fleet.clone(), write_demand(demand.clone())))
                .collect(),
        };
        let reply = link.client(CapacityClient::with_origin).announce(announcement).await;
        reply.map(drop).map_err(|status| status.message().to_owned())
    }

    /// Stores what one gateway waits for in this cluster, in place of what it last said.
    pub async fn announce(&self, namespace: &str, source: &str, fleets: &ByFleet) -> Result<(), ApiError> {
        let cluster = &self.0.cluster;
        let key = ObjectKey::new(namespace, &format!("usher-demand-{}", Digest::of(&[source.as_bytes()])));
        let path = ObjectPath::of::<Lease>(&key);
        if fleets.is_empty() {
            return match cluster.delete(&path, Preconditions::default()).await {
                Err(ApiError::NotFound(_)) => Ok(()),
                outcome => outcome,
            };
        }
        let lease = json!({
            "apiVersion": "coordination.k8s.io/v1",
            "kind": "Lease",
            "metadata": {
                "name": key.name,
                "labels": { demand::LABEL: "true" },
                "annotations": { demand::ANNOTATION: json!(fleets).to_string() },
            },
            "spec": { "leaseDurationSeconds": demand::LIFETIME.as_secs(), "renewTime": format!("{:.6}", ambient::now()) },
        });
        match cluster.merge_patch::<IgnoredAny>(&path, &lease).await {
            Err(ApiError::NotFound(_)) => {
                let leases = Collection::of::<Lease>().in_namespace(namespace);
                cluster.create::<IgnoredAny>(&leases, &lease).await?;
                self.sweep(&leases.labelled(demand::LABEL)).await;
                Ok(())
            }
            outcome => outcome.map(drop),
        }
    }

    /// Deletes the Leases of gateways that died while requests waited. They count for nothing by now.
    async fn sweep(&self, leases: &Collection) {
        let cluster = &self.0.cluster;
        for lease in cluster.list::<Lease>(leases).await.unwrap_or_default() {
            if demand::is_long_expired(&lease, ambient::now()) {
                let only_if =
                    Preconditions { uid: None, resource_version: lease.metadata.resource_version.as_deref() };
                let _ = cluster.delete(&ObjectPath::of::<Lease>(&ObjectKey::of(&lease)), only_if).await;
            }
        }
    }
}
