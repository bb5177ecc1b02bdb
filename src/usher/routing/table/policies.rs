//! The GameServerAllocationPolicy objects as their informer shows them, and the drains among them.

use std::{collections::BTreeMap, sync::Arc};

use arc_swap::ArcSwap;
use parking_lot::Mutex;
use tokio::{sync::Notify, time::timeout};
use usher_api::GameServerAllocationPolicy;
use usher_kube::{Change, Cluster, Collection, ObjectKey, Watch};

use super::{Policy, SETTLING, drain::Drains};

pub struct Policies {
    informer: Watch,
    store: Arc<Store>,
}

#[derive(Default)]
struct Store {
    /// None until they have been listed.
    policies: Mutex<Option<BTreeMap<ObjectKey, Policy>>>,
    drains: ArcSwap<Drains>,
    changed: Arc<Notify>,
}

impl Policies {
    pub fn watch(cluster: &Cluster) -> Arc<Self> {
        let store = Arc::<Store>::default();
        let observer = store.clone();
        let informer = cluster.watch(Collection::of::<GameServerAllocationPolicy>(), move |change| {
            let keyed = |object: GameServerAllocationPolicy| (ObjectKey::of(&object), Policy::from(object));
            let mut policies = observer.policies.lock();
            match change {
                Change::Listed(objects) => *policies = Some(objects.into_iter().map(keyed).collect()),
                Change::Applied(object) => policies.get_or_insert_default().extend([keyed(object)]),
                Change::Deleted(key) => drop(policies.get_or_insert_default().remove(&key)),
            }
            observer.drains.store(Arc::new(Drains::of(policies.iter().flat_map(BTreeMap::values))));
            observer.changed.notify_one();
        });
        Arc::new(Self { informer, store })
    }

    pub fn informer(&self) -> &Watch {
        &self.informer
    }

    pub(super) fn list(&self) -> Option<BTreeMap<ObjectKey, Policy>> {
        self.store.policies.lock().clone()
    }

    /// Wakes the resolver.
    pub(super) fn changed(&self) -> Arc<Notify> {
        self.store.changed.clone()
    }

    pub fn drains(&self) -> Arc<Drains> {
        self.store.drains.load_full()
    }

    /// The same, but a replica that has just started first waits to hear of them.
    pub async fn settled_drains(&self) -> Arc<Drains> {
        if !self.informer.is_synced() {
            let _ = Box::pin(timeout(SETTLING, self.informer.first_list())).await;
        }
        self.drains()
    }
}
