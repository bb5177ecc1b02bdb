//! The FleetAutoscaler controller: evaluates each policy on its interval, and sets its Fleet's size.
//!
//! It only ever writes `spec.replicas`. Which servers go is the sets' decision, and they spare those in use.

mod capacity;
mod demand;
mod election;
mod manifest;
mod metrics;
mod policy;
mod reconciler;
pub(super) mod remote;
pub(super) mod review;
mod size;
mod state;
pub(super) mod wasm;
mod window;

use std::{collections::BTreeMap, convert::Infallible, num::NonZeroUsize, sync::Arc, time::Duration};

use opentelemetry::metrics::Meter;
use parking_lot::Mutex;
use serde::Deserialize;
use tokio_util::sync::CancellationToken;
use usher_api::{Fleet, FleetAutoscaler, Gates};
use usher_kube::{Change, Cluster, Collection, Events, ObjectKey, Watch};

use self::{demand::Demands, election::Election, reconciler::Reconciler, state::ScalerState};
use super::{cache::Cache, queue::Requeue};
use crate::tls::{Expiry, InUse};

/// Reconciles mostly wait on webhooks, and there must be enough that dead ones cannot hold up the rest.
const WORKERS: NonZeroUsize = NonZeroUsize::new(1024).unwrap();
/// Changes to a Fleet within this time are coalesced into one reconcile.
const DEBOUNCE: Duration = Duration::from_millis(50);

pub struct Autoscalers {
    cluster: Cluster,
    cache: Arc<Cache>,
    gates: Gates,
    demands: Demands,
    events: Events,
    entries: Mutex<BTreeMap<ObjectKey, Entry>>,
}

struct Entry {
    object: Arc<FleetAutoscaler>,
    /// `None` while a reconcile has taken it.
    state: Option<Box<ScalerState>>,
    /// Those of the policy's endpoints, as of the last reconcile.
    certificates: Vec<InUse>,
}

#[derive(Deserialize)]
struct Named {
    metadata: ObjectKey,
}

impl Autoscalers {
    pub fn new(cluster: &Cluster, cache: Arc<Cache>, gates: Gates, meter: &Meter) -> Arc<Self> {
        let this = Arc::new(Self {
            cluster: cluster.clone(),
            cache,
            gates,
            demands: Demands::default(),
            events: cluster.events("fleetautoscaler-controller"),
            entries: Mutex::default(),
        });
        metrics::observe(&this, meter);
        this
    }

    /// Follows the autoscalers and their Fleets until the watches are dropped.
    pub fn watch(self: &Arc<Self>) -> Vec<Watch> {
        let (this, that, mut election) = (self.clone(), self.clone(), Election::default());
        vec![
            self.cluster.watch(Collection::of::<FleetAutoscaler>(), move |change| {
                let elected = election.observe(&change);
                // First, so that the reconciles which the change triggers know which autoscaler is elected.
                this.cache.set_autoscalers(&elected);
                this.autoscaler_changed(change);
                elected.iter().for_each(|(fleet, _)| this.fleet_changed(fleet));
            }),
            self.cluster.watch(Collection::of::<Fleet>(), move |change: Change<Named>| match change {
                Change::Applied(fleet) => that.fleet_changed(&fleet.metadata),
                Change::Listed(fleets) => fleets.iter().for_each(|fleet| that.fleet_changed(&fleet.metadata)),
                Change::Deleted(_) => {}
            }),
        ]
    }

    /// Follows the demand of waiting requests. Autoscaling goes on without it, so readiness does not wait for it.
    pub fn watch_demand(self: &Arc<Self>) -> Watch {
        let this = self.clone();
        self.cluster.watch(Demands::collection(), move |change| {
            this.demands.observe(change).iter().for_each(|fleet| this.fleet_changed(fleet));
        })
    }

    /// Scales Fleets until `stop`. Only the leader may call it.
    pub async fn run(self: &Arc<Self>, stop: &CancellationToken) {
        let seed = || {
            let mut entries = self.entries.lock();
            // Another leader may have acted since this process last led.
            entries.values_mut().for_each(|entry| entry.state = None);
            entries.keys().cloned().collect()
        };
        // A reconcile can be dropped at any point, and a slow webhook must not delay a handover.
        let reconcile = |key| {
            let (this, stop) = (self.clone(), stop.clone());
            async move { Ok::<_, Infallible>(stop.run_until_cancelled(this.reconcile(key)).await.flatten()) }
        };
        self.cache.autoscaler_queue.run(WORKERS, stop, seed, reconcile).await;
        self.cache.lock().drop_holds();
    }

    /// Every autoscaler, as last seen.
    pub fn all(&self) -> Vec<Arc<FleetAutoscaler>> {
        self.entries.lock().values().map(|entry| entry.object.clone()).collect()
    }

    pub fn expiries(&self) -> Vec<(ObjectKey, Vec<Expiry>)> {
        let of = |entry: &Entry| entry.certificates.iter().flat_map(InUse::expiries).collect::<Vec<_>>();
        self.entries.lock().iter().map(|(key, entry)| (key.clone(), of(entry))).collect()
    }

    async fn reconcile(&self, key: ObjectKey) -> Requeue {
        let (object, state) =
            self.entries.lock().get_mut(&key).map(|k| (k.object.clone(), k.state.take()))?;
        let mut state = ScalerState::for_object(state, &object, self.gates);
        self.entries.lock().get_mut(&key)?.certificates = state.policy.certificates();
        let requeue = Reconciler { autoscalers: self, object: &object, state: &mut state }.run().await;
        self.entries.lock().get_mut(&key)?.state = Some(state);
        Some(requeue)
    }

    fn autoscaler_changed(&self, change: Change<FleetAutoscaler>) {
        let mut entries = self.entries.lock();
        let (objects, mut earlier) = match change {
            Change::Deleted(key) => return drop(entries.remove(&key)),
            Change::Applied(object) => (vec![object], BTreeMap::new()),
            Change::Listed(objects) => (objects, std::mem::take(&mut *entries)),
        };
        for object in objects {
            let key = ObjectKey::of(&object);
            let before = entries.remove(&key).or_else(|| earlier.remove(&key));
            let (state, certificates) =
                before.map(|entry| (entry.state, entry.certificates)).unwrap_or_default();
            // The reconcile sees whether anything is due: most changes are its own writes of the status.
            self.cache.autoscaler_queue.add(&key);
            entries.insert(key, Entry { object: Arc::new(object), state, certificates });
        }
    }

    fn fleet_changed(&self, fleet: &ObjectKey) {
        let entries = self.entries.lock();
        let from_namespace = entries.range(ObjectKey::new(&fleet.namespace, "")..);
        for (key, entry) in from_namespace.take_while(|(key, _)| key.namespace == fleet.namespace) {
            if entry.object.spec.fleet_name == fleet.name {
                self.cache.autoscaler_queue.add_after(key, DEBOUNCE);
            }
        }
    }
}
