//! This cluster's Fleets, as their informer shows them.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use parking_lot::Mutex;
use serde::Deserialize;
use smol_str::SmolStr;
use tokio::time::Instant;
use usher_api::{
    Counter, Fleet, FleetProblem, FleetStatus, List, PROBLEMS, PlayersSpec,
    demand::{FleetReport, GROWTH, MovingRate, NewServer},
    go_json, keys,
};
use usher_kube::{Change, Cluster, Collection, Metadata, ObjectKey, Watch, clock};

use super::Fleets;

/// In seconds.
const ALLOCATION_WINDOW: f64 = 30.0;

type Texts = BTreeMap<SmolStr, SmolStr>;

/// A Fleet without its Pod template.
#[derive(Deserialize)]
struct Stored {
    metadata: Metadata<serde::de::IgnoredAny, Texts>,
    spec: Option<Spec>,
    status: Option<FleetStatus>,
}

go_json! {
    #[derive(Default, Deserialize)]
    struct Spec {
        replicas: i32,
        template: Template,
    }

    #[derive(Default, Deserialize)]
    struct Template {
        metadata: usher_api::Metadata,
        spec: ServerSpec,
    }

    #[derive(Default, Deserialize)]
    struct ServerSpec {
        players: Option<PlayersSpec>,
        counters: BTreeMap<SmolStr, Counter>,
        lists: BTreeMap<SmolStr, List>,
    }
}

impl Template {
    fn new_server(self, fleet: &SmolStr) -> NewServer {
        let ServerSpec { players, counters, lists } = self.spec;
        let given = self.metadata.labels.into_iter().filter(|(key, _)| key != keys::FLEET);
        let labels = given.map(|(key, value)| (key.into(), value.into()));
        let length = |list: List| Counter { count: list.count(), capacity: list.capacity };
        NewServer {
            labels: labels.chain([(keys::FLEET.into(), fleet.clone())]).collect(),
            counters: counters.into_iter().collect(),
            lists: lists.into_iter().map(|(name, list)| (name, length(list))).collect(),
            free_players: players.map(|players| players.initial_capacity),
        }
    }
}

#[derive(Default)]
struct Store {
    by_namespace: HashMap<SmolStr, Fleets>,
    /// Each Fleet's running total of allocations, when that was seen, and their rate.
    allocations: HashMap<ObjectKey, (i64, Instant, MovingRate)>,
}

impl Store {
    fn upsert(&mut self, Stored { metadata, spec, status }: Stored) {
        let (key, spec, status) = (metadata.key(), spec.unwrap_or_default(), status.unwrap_or_default());
        if metadata.deletion_timestamp.is_some() {
            return self.remove(&key);
        }
        let first = (status.allocations, Instant::now(), MovingRate::default());
        let (total, seen, rate) = self.allocations.entry(key.clone()).or_insert(first);
        let added = status.allocations.saturating_sub(*total).max(0);
        rate.advance(added as f64, seen.elapsed().as_secs_f64(), ALLOCATION_WINDOW);
        (*total, *seen) = (status.allocations, Instant::now());

        let fleets = Arc::make_mut(self.by_namespace.entry(key.namespace).or_default());
        let server = spec.template.new_server(&key.name);
        let unchanged = fleets.get(&key.name).map(|known| &known.server).filter(|known| ***known == server);
        let in_use = status.allocated_replicas.saturating_add(status.reserved_replicas);
        // One whose servers are taken as fast as they start has none Ready either.
        let is_down = status.ready_replicas == 0 && in_use < spec.replicas && added == 0;
        let down_since = fleets.get(&key.name).and_then(|known| known.down_since);
        let annotation = |key| metadata.annotations.as_ref()?.get(key).map(SmolStr::as_str);
        let report = FleetReport {
            name: key.name.clone(),
            replicas: spec.replicas,
            ready: status.ready_replicas,
            starting: status.replicas.saturating_sub(status.ready_replicas).saturating_sub(in_use).max(0),
            in_use,
            allocations_per_second: rate.per_second(),
            growth: annotation(GROWTH).and_then(|text| serde_json::from_str(text).ok()),
            problems: FleetProblem::read(annotation(PROBLEMS)),
            down_since: is_down.then(|| down_since.unwrap_or_else(clock::now)),
            server: unchanged.cloned().unwrap_or_else(|| Arc::new(server)),
        };
        fleets.insert(key.name, Arc::new(report));
    }

    fn remove(&mut self, key: &ObjectKey) {
        self.allocations.remove(key);
        if let Some(fleets) = self.by_namespace.get_mut(&key.namespace) {
            Arc::make_mut(fleets).remove(&key.name);
        }
        self.by_namespace.retain(|_, fleets| !fleets.is_empty());
    }
}

pub struct LocalFleets {
    informer: Watch,
    store: Arc<Mutex<Store>>,
    none: Fleets,
}

impl LocalFleets {
    pub fn watch(cluster: &Cluster) -> Self {
        let store = Arc::<Mutex<Store>>::default();
        let observer = store.clone();
        let informer = cluster.watch(Collection::of::<Fleet>(), move |change: Change<Stored>| {
            let mut store = observer.lock();
            match change {
                Change::Applied(fleet) => store.upsert(fleet),
                Change::Deleted(key) => store.remove(&key),
                Change::Listed(fleets) => {
                    *store = Store::default();
                    fleets.into_iter().for_each(|fleet| store.upsert(fleet));
                }
            }
        });
        Self { informer, store, none: Fleets::default() }
    }

    pub fn by_namespace(&self) -> HashMap<SmolStr, Fleets> {
        self.store.lock().by_namespace.clone()
    }

    /// None until they have been listed, as without the permission to.
    pub fn in_namespace(&self, namespace: &str) -> Option<Fleets> {
        let fleets = || self.store.lock().by_namespace.get(namespace).unwrap_or(&self.none).clone();
        self.informer.is_synced().then(fleets)
    }
}
