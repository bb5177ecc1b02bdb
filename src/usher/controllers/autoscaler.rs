//! The FleetAutoscaler controller: asks each policy on its interval, and sets its Fleet's size.
//!
//! It only ever writes `spec.replicas`. Which servers go is the sets' decision, and they spare those in use.

mod capacity;
mod demand;
mod election;
mod memory;
mod metrics;
mod pass;
mod policy;
pub(super) mod remote;
pub(super) mod review;
mod size;
pub(super) mod wasm;
mod window;

use std::{collections::BTreeMap, convert::Infallible, num::NonZeroUsize, sync::Arc, time::Duration};

use opentelemetry::metrics::Meter;
use parking_lot::Mutex;
use serde::Deserialize;
use tokio_util::sync::CancellationToken;
use usher_api::{Fleet, FleetAutoscaler, Gates};
use usher_kube::{Change, Cluster, Collection, Events, ObjectKey, Watch};

use self::{demand::Demands, election::Election, memory::Memory, pass::Pass};
use super::{cache::Cache, queue::Again};
use crate::tls::{Expiry, InUse};

/// Passes mostly wait on webhooks, and there must be enough that dead ones cannot hold up the rest.
const WORKERS: NonZeroUsize = NonZeroUsize::new(1024).unwrap();
/// Changes to a Fleet that come this close together cost one pass.
const GATHER: Duration = Duration::from_millis(50);

pub struct Autoscalers {
    cluster: Cluster,
    cache: Arc<Cache>,
    gates: Gates,
    demands: Demands,
    events: Events,
    known: Mutex<BTreeMap<ObjectKey, Known>>,
}

struct Known {
    object: Arc<FleetAutoscaler>,
    /// The running pass has it, if there is one.
    memory: Option<Box<Memory>>,
    /// Those of the policy's endpoints, as of the last pass.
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
            known: Mutex::default(),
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
                // First, so that the passes which the change starts know who acts.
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
    pub async fn run(&self, stop: &CancellationToken) {
        let seed = || {
            let mut known = self.known.lock();
            // Another leader may have acted since this process last led.
            known.values_mut().for_each(|known| known.memory = None);
            known.keys().cloned().collect()
        };
        // A pass can be dropped at any point, and a slow webhook must not delay a handover.
        let pass = |key| async move {
            Ok::<_, Infallible>(stop.run_until_cancelled(self.pass(key)).await.flatten())
        };
        self.cache.autoscaler_queue.run(WORKERS, stop, seed, pass).await;
        self.cache.lock().drop_holds();
    }

    /// Every autoscaler, as last seen.
    pub fn all(&self) -> Vec<Arc<FleetAutoscaler>> {
        self.known.lock().values().map(|known| known.object.clone()).collect()
    }

    pub fn expiries(&self) -> Vec<(ObjectKey, Vec<Expiry>)> {
        let of = |known: &Known| known.certificates.iter().flat_map(InUse::expiries).collect::<Vec<_>>();
        self.known.lock().iter().map(|(key, known)| (key.clone(), of(known))).collect()
    }

    async fn pass(&self, key: ObjectKey) -> Again {
        let (object, memory) =
            self.known.lock().get_mut(&key).map(|k| (k.object.clone(), k.memory.take()))?;
        let mut memory = Memory::for_object(memory, &object, self.gates);
        self.known.lock().get_mut(&key)?.certificates = memory.policy.certificates();
        let again = Pass { autoscalers: self, object: &object, memory: &mut memory }.run().await;
        self.known.lock().get_mut(&key)?.memory = Some(memory);
        Some(again)
    }

    fn autoscaler_changed(&self, change: Change<FleetAutoscaler>) {
        let mut known = self.known.lock();
        let (objects, mut earlier) = match change {
            Change::Deleted(key) => return drop(known.remove(&key)),
            Change::Applied(object) => (vec![object], BTreeMap::new()),
            Change::Listed(objects) => (objects, std::mem::take(&mut *known)),
        };
        for object in objects {
            let key = ObjectKey::of(&object);
            let before = known.remove(&key).or_else(|| earlier.remove(&key));
            let (memory, certificates) =
                before.map(|known| (known.memory, known.certificates)).unwrap_or_default();
            // The pass sees whether anything is due: most changes are its own writes of the status.
            self.cache.autoscaler_queue.add(&key);
            known.insert(key, Known { object: Arc::new(object), memory, certificates });
        }
    }

    fn fleet_changed(&self, fleet: &ObjectKey) {
        let known = self.known.lock();
        let from_namespace = known.range(ObjectKey::new(&fleet.namespace, "")..);
        for (key, known) in from_namespace.take_while(|(key, _)| key.namespace == fleet.namespace) {
            if known.object.spec.fleet_name == fleet.name {
                self.cache.autoscaler_queue.add_after(key, GATHER);
            }
        }
    }
}
