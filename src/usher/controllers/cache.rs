//! The informer cache, and the event handlers that enqueue the objects which a change affects.
//!
//! A standby fills it too, so that it can take over at once. One lock covers it all, and is never held across a
//! call to the API server.

mod kinds;
mod store;
mod unhealthy_nodes;

use std::{collections::HashMap, sync::Arc, time::Duration};

use jiff::Timestamp;
use k8s_openapi::api::core::v1 as core;
pub use kinds::{Kind, fleet_of};
use opentelemetry::metrics::Meter;
use parking_lot::{Mutex, MutexGuard};

use smol_str::SmolStr;
use store::Delta;
pub use store::{EXPECTATION_TIMEOUT, Record, Store};
use tokio::time::Instant;
pub use unhealthy_nodes::UnhealthyNodes;
use usher_api::{Fleet, GameServer, GameServerSet, State, keys, node::NodeHealth};
use usher_kube::{Change, Cluster, Collection, ObjectKey, Watch, clock};

use super::{
    Settings,
    crash_loop::CrashLoop,
    holds::{self, Holds},
    metrics::Transitions,
    ports::Pool,
    queue::{Queue, Requeue},
    records::{Node, Pod, Server},
    scale_down::{self, NodeLoad},
};

/// A set's reconcile reads every member, so a larger set is debounced for longer. That keeps the cost of a change the
/// same at any size.
const DEBOUNCE: Duration = Duration::from_millis(10);
const DEBOUNCE_PER_MEMBER: Duration = Duration::from_micros(40);
const FLEET_DEBOUNCE: Duration = Duration::from_secs(1);

pub struct Cache {
    stores: Mutex<Stores>,
    pub server_queue: Queue,
    pub set_queue: Queue,
    pub fleet_queue: Queue,
    pub autoscaler_queue: Queue,
}

pub struct Stores {
    pub servers: Store<Server>,
    pub pods: Store<Pod>,
    pub nodes: Store<Node>,
    pub sets: Store<GameServerSet>,
    pub fleets: Store<Fleet>,
    /// By Fleet, the one that acts on it.
    pub autoscalers: HashMap<ObjectKey, ObjectKey>,
    pub ports: Pool,
    pub node_load: NodeLoad,
    pub unhealthy_nodes: UnhealthyNodes,
    /// Whether this process is the one that writes, and so the one that counts and reports.
    pub leading: bool,
    pub transitions: Transitions,
    /// By the UID of a set or Fleet, for as long as it exists.
    owners: HashMap<SmolStr, OwnerState>,
}

/// What the controllers remember about a set or Fleet between reconciles.
#[derive(Default)]
pub struct OwnerState {
    pub status_written: Option<Instant>,
    /// Of a set: how its new servers have been failing.
    pub crash_loop: CrashLoop,
    /// Of a set: a webhook of Agones' has refused a server that came with its ports.
    pub leave_ports_open: bool,
    /// Of a set: when to look for an old server that is in the way of its own.
    pub victim_search: Option<Instant>,
    /// Of a set: the highest floor of the rollout to it.
    pub peak_floor: i64,
    /// Of a Fleet: what waits for its autoscaler.
    pub holds: Holds,
    /// Of a Fleet: allocations that its status does not count yet.
    pub allocations: i64,
}

impl Cache {
    pub fn new(settings: &Settings, meter: &Meter) -> Arc<Self> {
        let stores = Stores {
            servers: Store::default(),
            pods: Store::default(),
            nodes: Store::default(),
            sets: Store::default(),
            fleets: Store::default(),
            autoscalers: HashMap::new(),
            ports: Pool::new(&settings.port_ranges),
            node_load: NodeLoad::new(),
            unhealthy_nodes: UnhealthyNodes::default(),
            leading: false,
            transitions: Transitions::new(meter),
            owners: HashMap::new(),
        };
        Arc::new(Self {
            stores: Mutex::new(stores),
            server_queue: Queue::new("agones.dev.GameServerController", meter),
            set_queue: Queue::new("agones.dev.GameServerSetController", meter),
            fleet_queue: Queue::new("agones.dev.FleetController", meter),
            autoscaler_queue: Queue::new("autoscaling.agones.dev.FleetAutoscalerController", meter),
        })
    }

    /// Keeps the cache filled until the watches are dropped.
    pub fn watch(self: &Arc<Self>, cluster: &Cluster) -> Vec<Watch> {
        let game_pods = format!("{}={}", keys::ROLE, keys::GAME_SERVER_ROLE);
        vec![
            self.watch_kind(cluster, Collection::of::<GameServer>(), Self::server_changed),
            self.watch_kind(cluster, Collection::of::<core::Pod>().labelled(&game_pods), Self::pod_changed),
            self.watch_kind(cluster, Collection::of::<core::Node>(), Self::node_changed),
            self.watch_kind(cluster, Collection::of::<GameServerSet>(), Self::set_changed),
            self.watch_kind(cluster, Collection::of::<Fleet>(), Self::fleet_changed),
        ]
    }

    pub fn lock(&self) -> MutexGuard<'_, Stores> {
        self.stores.lock()
    }

    /// Records which autoscaler, if any, now acts on each of these Fleets.
    pub fn set_autoscalers(&self, elected: &[(ObjectKey, Option<ObjectKey>)]) {
        let mut stores = self.lock();
        for (fleet, autoscaler) in elected {
            stores.autoscalers.remove(fleet);
            stores.autoscalers.extend(autoscaler.clone().map(|autoscaler| (fleet.clone(), autoscaler)));
            self.fleet_queue.add(fleet);
        }
    }

    fn watch_kind<T: Kind>(
        self: &Arc<Self>,
        cluster: &Cluster,
        collection: Collection,

        changed: fn(&Self, &mut Stores, Delta<T>),
    ) -> Watch {
        let cache = self.clone();
        cluster.watch(collection, move |change: Change<T>| {
            let mut stores = cache.lock();
            for delta in T::store(&mut stores).apply(change) {
                changed(&cache, &mut stores, delta);
            }
        })
    }

    fn server_changed(&self, stores: &mut Stores, (old, new): Delta<Server>) {
        stores.count_load(old.as_deref(), -1);
        stores.count_load(new.as_deref(), 1);
        if let Some(ended) = old.as_deref().filter(|old| holds::ends_match(old, new.as_deref()))
            && let Some(autoscaler) = stores.hold_vacancy(ended)
        {
            self.autoscaler_queue.add_after(&autoscaler, holds::MATCH_END_DEBOUNCE);
        }
        match (&old, &new) {
            (Some(old), Some(new)) if old.uid == new.uid && old.state != new.state => {
                stores.record_transition(old, new);
            }
            (Some(old), None) => {
                stores.ports.hold(&old.key, &[]);
                stores.pods.stop_expecting(&old.key);
            }
            _ => {}
        }
        if let Some(server) = &new {
            // Until its ports are stored, it holds those that a write in flight has been given.
            if !matches!(server.state, State::New | State::PortAllocation) {
                stores.ports.hold(&server.key, &server.host_ports);
            }
            self.server_queue.add(&server.key);
        }
        let changed_state = old.as_ref().map(|s| s.state) != new.as_ref().map(|s| s.state);
        for server in old.iter().chain(&new) {
            let Some(set) = &server.set else { continue };
            let sibling =
                |name: &SmolStr| ObjectKey { namespace: server.key.namespace.clone(), name: name.clone() };
            let members = u32::try_from(stores.servers.count_owned_by(&set.uid)).unwrap_or(u32::MAX);
            self.set_queue.add_after(&sibling(&set.name), DEBOUNCE + DEBOUNCE_PER_MEMBER * members);
            // A Fleet hears of the rest through its sets' statuses, which these two need not change.
            let was_allocated = server.state == State::Allocated && changed_state;
            if (members == 0 || was_allocated) && !server.fleet.is_empty() {
                self.fleet_queue.add_after(&sibling(&server.fleet), FLEET_DEBOUNCE);
            }
        }
    }

    fn pod_changed(&self, _: &mut Stores, (old, new): Delta<Pod>) {
        if let Some(pod) = new.or(old) {
            self.server_queue.add(&pod.key);
        }
    }

    fn node_changed(&self, stores: &mut Stores, (old, new): Delta<Node>) {
        let health_changed = stores.unhealthy_nodes.apply(old.as_deref(), new.as_ref(), clock::now());
        let deleted = old.as_ref().filter(|_| new.is_none());
        let had_servers = deleted.is_some_and(|node| stores.mark_node_deleted(&node.key.name));
        if !stores.leading {
            return;
        }
        if health_changed || had_servers {
            stores.sets.all().for_each(|set| self.set_queue.add_after(&set.key(), DEBOUNCE));
        }
        if let Some(node) = new.filter(|new| old.is_none_or(|old| old.addresses != new.addresses)) {
            let on_it = stores.pods.all().filter(|pod| pod.node == node.key.name);
            on_it.for_each(|pod| self.server_queue.add(&pod.key));
        }
    }

    fn set_changed(&self, stores: &mut Stores, (old, new): Delta<GameServerSet>) {
        stores.track_owner(old.as_deref().map(Kind::uid), new.as_deref().map(Kind::uid));
        if let (Some(set), None) = (&old, &new) {
            // No reconcile will check this set's expectations any more.
            let unseen: Vec<_> = stores.servers.expected_by(set.uid()).map(|(key, _)| key.clone()).collect();
            unseen.iter().for_each(|key| stores.never_created::<Server>(key));
        }
        for set in old.iter().chain(&new) {
            self.set_queue.add(&set.key());
            if let Some((fleet, _)) = fleet_of(set) {
                self.fleet_queue.add(&fleet);
            }
        }
    }

    fn fleet_changed(&self, stores: &mut Stores, (old, new): Delta<Fleet>) {
        stores.track_owner(old.as_deref().map(Kind::uid), new.as_deref().map(Kind::uid));
        match (old, new) {
            (_, Some(fleet)) => self.fleet_queue.add(&fleet.key()),
            (Some(fleet), None) => stores.transitions.forget(&fleet.key()),
            (None, None) => {}
        }
    }
}

impl Stores {
    /// `None` once the set or Fleet is gone.
    pub fn owner_state(&mut self, uid: &str) -> Option<&mut OwnerState> {
        self.owners.get_mut(uid)
    }

    /// The servers that `set` controls, those that are leaving included.
    pub fn members(&self, set: &GameServerSet) -> impl Iterator<Item = &Arc<Server>> {
        self.servers.owned_by(set.uid()).filter(|server| server.is_member)
    }

    /// Brings [`Server::displaced`] up to date for the members of `set`, and says when time alone will change it.
    pub fn mark_displaced(&mut self, set: &GameServerSet, now: Timestamp) -> Requeue {
        let is_pinned =
            set.spec.template.spec.template.0["spec"]["nodeName"].as_str().is_some_and(|n| !n.is_empty());
        let changed = |server: &Arc<Server>| {
            let is_unhealthy = !is_pinned && self.unhealthy_nodes.contains(&server.node);
            let displaced = match server.displaced {
                _ if is_unhealthy => self.unhealthy_nodes.displaces(self.pods.get(&server.key)?, now),
                // Its Node was deleted.
                Some(_) if self.nodes.get(&ObjectKey::new("", &server.node)).is_none() => return None,
                _ => None,
            };
            (displaced != server.displaced).then(|| Server { displaced, ..(**server).clone() })
        };
        let changed: Vec<_> = self.members(set).filter_map(changed).collect();
        for server in changed {
            self.servers.amend(server);
        }
        self.unhealthy_nodes.settles_in(now)
    }

    /// The servers of `fleet` that count towards its status and are not in use, in the order that scaling down
    /// would remove them.
    pub fn removable(&self, fleet: &Fleet) -> Vec<Arc<Server>> {
        let members = self.sets.owned_by(fleet.uid()).flat_map(|set| self.members(set));
        let mut servers: Vec<_> =
            members.filter(|s| !s.is_leaving() && !s.state.is_in_use()).cloned().collect();
        let scheduling = fleet.spec.scheduling.unwrap_or_default();
        scale_down::sort(&mut servers, scheduling, &fleet.spec.priorities, &self.node_load);
        servers
    }

    /// Forgets a create that is known not to have been stored.
    pub fn never_created<T: Kind>(&mut self, key: &ObjectKey) {
        T::store(self).stop_expecting(key);
        self.release_unstored_ports(key);
    }

    /// Gives back the ports that were assigned for a write that was not stored.
    pub fn release_unstored_ports(&mut self, key: &ObjectKey) {
        self.ports.hold(key, self.servers.get(key).map_or(&[], |server| &server.host_ports));
    }

    /// Marks the servers of a deleted Node, whose Pods outlast it by a minute or so. Returns whether it had any.
    fn mark_node_deleted(&mut self, node: &str) -> bool {
        let on_it: Vec<_> = self.servers.all().filter(|server| server.node == node).cloned().collect();
        for server in &on_it {
            self.servers.amend(Server { displaced: Some(NodeHealth::Dead), ..(**server).clone() });
        }
        !on_it.is_empty()
    }

    /// The holds of the Fleet that controls `set`.
    pub fn holds_over(&mut self, set: &GameServerSet) -> Option<&mut Holds> {
        self.owner_state(set.owner()?).map(|owner| &mut owner.holds)
    }

    /// For the end of a term, since another leader may resize any Fleet.
    pub fn drop_holds(&mut self) {
        self.owners.values_mut().for_each(|owner| owner.holds = Holds::default());
    }

    /// Keeps the place of `ended` empty if an autoscaler will say whether it is needed, and returns that one.
    fn hold_vacancy(&mut self, ended: &Server) -> Option<ObjectKey> {
        let set = self.sets.get(&ObjectKey::new(&ended.key.namespace, &ended.set.as_ref()?.name))?.clone();
        let autoscaler = self.autoscalers.get(&fleet_of(&set)?.0)?.clone();
        self.holds_over(&set).filter(|holds| holds.follows_matches)?.vacate(set.uid(), Instant::now());
        Some(autoscaler)
    }

    fn track_owner(&mut self, old: Option<&str>, new: Option<&str>) {
        if old != new {
            old.and_then(|uid| self.owners.remove(uid));
            self.owners.extend(new.map(|uid| (uid.into(), OwnerState::default())));
        }
    }

    fn count_load(&mut self, server: Option<&Server>, change: i32) {
        let Some(server) = server.filter(|s| matches!(s.state, State::Ready | State::Allocated)) else {
            return;
        };
        let load = self.node_load.entry(server.node.clone()).or_default();
        *load = load.saturating_add_signed(change);
        if *load == 0 {
            self.node_load.remove(&server.node);
        }
    }

    fn record_transition(&mut self, old: &Server, new: &Server) {
        if !self.leading {
            return;
        }
        self.transitions.record(old, new);
        if let Some(owner) = new.set.as_ref().and_then(|set| self.owners.get_mut(&set.uid)) {
            owner.crash_loop.observe(old, new);
        }
        if new.state == State::Allocated
            && let Some(fleet) = self.fleets.get(&ObjectKey::new(&new.key.namespace, &new.fleet))
            && let Some(owner) = self.owners.get_mut(fleet.uid())
        {
            owner.allocations += 1;
        }
    }
}
