//! The task that turns policies and Secrets into the route table's snapshots. It also probes the endpoints in them,
//! and has their reports followed.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use k8s_openapi::api::core::v1::Secret;
use moka::sync::Cache;
use parking_lot::Mutex;
use smol_str::SmolStr;
use tokio::{sync::Notify, time::timeout};
use tokio_util::task::AbortOnDropHandle;
use tracing::warn;
use usher_api::receipt::Digest;
use usher_kube::{Change, Cluster, Collection, Events, ObjectKey, Watch};

use super::{EndpointAddress, Policy, Route, RouteTable, drain};
use crate::routing::{
    report::{Follower, Report},
    upstream::{Credentials, Endpoint, Limits, Network, Upstream},
};

const TICK: Duration = Duration::from_millis(250);
/// A policy that is deleted and applied again within this time keeps its connections and its health.
const KEEP_UNUSED_ENDPOINTS: Duration = Duration::from_secs(10);

/// Only the Secrets that policies name are watched, so only those need be readable.
struct WatchedSecret {
    watch: Watch,
    /// None until it has been read, and then `Some(None)` if it does not exist.
    latest: Arc<Mutex<Option<Option<Secret>>>>,
}

/// A namespace, and the endpoints and credentials by which it is reached. Policies that agree in these share a report.
type ReportKey = (String, Vec<EndpointAddress>, Digest);

struct Followed {
    report: Arc<Report>,
    is_in_use: bool,
    _follower: AbortOnDropHandle<()>,
}

pub struct Resolver {
    table: Arc<RouteTable>,
    cluster: Cluster,
    events: Events,
    network: Arc<dyn Network>,
    limits: Limits,
    secrets: BTreeMap<ObjectKey, WatchedSecret>,
    pool: Cache<(EndpointAddress, Digest), Arc<Endpoint>>,
    in_use: Vec<(EndpointAddress, Digest)>,
    followed: HashMap<ReportKey, Followed>,
    /// How many those are, for the followers.
    reports: Arc<AtomicUsize>,
    /// The faults that have been logged, so that each is logged once.
    reported: BTreeSet<(ObjectKey, String)>,
}

impl Resolver {
    pub fn new(
        table: Arc<RouteTable>,
        cluster: Cluster,
        events: Events,
        network: Arc<dyn Network>,
        limits: Limits,
    ) -> Self {
        let pool = Cache::builder().time_to_idle(KEEP_UNUSED_ENDPOINTS).build();
        let (secrets, in_use, followed, reports, reported) = Default::default();
        Self { table, cluster, events, network, limits, secrets, pool, in_use, followed, reports, reported }
    }

    pub async fn run(mut self) {
        let changed = self.table.policies.changed();
        let mut is_settled = true;
        loop {
            // A Secret's watch that fails says so to no one, so an unsettled table looks again by itself.
            if timeout(TICK, changed.notified()).await.is_ok() || !is_settled {
                self.publish();
                is_settled = self.table.is_settled();
            }
            let routes = self.table.all_routes();
            let endpoints = routes.iter().flat_map(|route| route.endpoints());
            endpoints.for_each(|endpoint| endpoint.maintain(self.cluster.tasks()));
            self.in_use.iter().for_each(|key| drop(self.pool.get(key)));
            self.pool.run_pending_tasks();
        }
    }

    fn publish(&mut self) {
        let Some(mut policies) = self.table.policies.list() else { return };
        policies.retain(|_, policy| !drain::is_mark(policy));
        let named: BTreeSet<_> = policies.values().filter_map(secret_of).collect();
        self.secrets.retain(|key, _| named.contains(key));
        for key in named {
            let watch = |key: &_| WatchedSecret::start(&self.cluster, key, self.table.policies.changed());
            self.secrets.entry(key).or_insert_with_key(watch);
        }

        self.in_use.clear();
        let mut faults = BTreeSet::new();
        let mut by_namespace: BTreeMap<SmolStr, Vec<Arc<Route>>> = BTreeMap::new();
        for policy in policies.into_values() {
            let mut found = Vec::new();
            let upstream = self.resolve(&policy, &mut found).unwrap_or_else(|fault| {
                found.push(fault.clone());
                Upstream::Broken(format!("policy {}: {fault}", policy.key.name))
            });
            for fault in found.into_iter().map(|fault| (policy.key.clone(), fault)) {
                if !self.reported.contains(&fault) {
                    warn!(policy = %policy.key, fault = fault.1, "an allocation policy is broken");
                    self.events.warning(policy.subject.clone(), "BrokenPolicy", &fault.1);
                }
                faults.insert(fault);
            }
            let routes = by_namespace.entry(policy.key.namespace.clone()).or_default();
            routes.push(Arc::new(Route { policy, upstream }));
        }
        self.reported = faults;
        self.followed.retain(|_, followed| std::mem::take(&mut followed.is_in_use));
        self.reports.store(self.followed.len(), Relaxed);
        self.table.publish(by_namespace);
    }

    /// Faults that leave the policy usable go into `faults`.
    fn resolve(&mut self, policy: &Policy, faults: &mut Vec<String>) -> Result<Upstream, String> {
        let connection = &policy.connection;
        if connection.namespace.is_empty() {
            faults.push("connectionInfo.namespace is empty, so it will find no servers".to_owned());
        }
        if connection.allocation_endpoints.is_empty() {
            return Ok(Upstream::Local(self.table.local.clone()));
        }
        let key = secret_of(policy).ok_or("connectionInfo.secretName is needed to reach another cluster")?;
        let Some(credentials) = self.credentials(policy, &key)? else { return Ok(Upstream::Pending) };
        let mut endpoints = Vec::new();
        for address in &connection.allocation_endpoints {
            match address.parse() {
                Ok(address) => endpoints.push(self.endpoint(address, &credentials).map_err(|cause| {
                    format!("Secret {} or connectionInfo.serverCa cannot be used: {cause}", key.name)
                })?),
                Err(fault) => faults.push(fault),
            }
        }
        if endpoints.is_empty() {
            return Err(faults.pop().unwrap_or_default());
        }
        let report = self.report(&connection.namespace, &endpoints, &credentials);
        Ok(Upstream::Remote(endpoints, report))
    }

    fn report(
        &mut self,
        namespace: &str,
        endpoints: &[Arc<Endpoint>],
        credentials: &Credentials,
    ) -> Arc<Report> {
        let addresses = endpoints.iter().map(|endpoint| endpoint.address().clone()).collect();
        let key = (namespace.to_owned(), addresses, credentials.version());
        let followed = self.followed.entry(key).or_insert_with(|| {
            let (report, reports) = (Arc::<Report>::default(), self.reports.clone());
            let (endpoints, namespace) = (endpoints.to_vec(), namespace.to_owned());
            let follower = Follower { report: report.clone(), endpoints, namespace, reports };
            Followed {
                report,
                is_in_use: true,
                _follower: self.cluster.tasks().spawn("report", follower.run()),
            }
        });
        followed.is_in_use = true;
        followed.report.clone()
    }

    fn credentials(&self, policy: &Policy, key: &ObjectKey) -> Result<Option<Credentials>, String> {
        let Some(WatchedSecret { watch, latest }) = self.secrets.get(key) else { return Ok(None) };
        let failure = watch.condition().failure;
        match (&*latest.lock(), failure) {
            (Some(Some(secret)), _) => Credentials::of(&policy.connection, secret).map(Some),
            (Some(None), _) => Err(format!("Secret {} does not exist", key.name)),
            (None, Some(failure)) => Err(format!("Secret {} cannot be read: {failure}", key.name)),
            (None, None) => Ok(None),
        }
    }

    fn endpoint(
        &mut self,
        address: EndpointAddress,
        credentials: &Credentials,
    ) -> Result<Arc<Endpoint>, Arc<String>> {
        let key = (address.clone(), credentials.version());
        self.in_use.push(key.clone());
        self.pool.try_get_with(key, || {
            let dial = self.network.prepare(&address, credentials)?;
            Endpoint::new(address, dial, self.limits)
        })
    }
}

fn secret_of(policy: &Policy) -> Option<ObjectKey> {
    let (name, endpoints) = (policy.connection.secret_name.trim(), &policy.connection.allocation_endpoints);
    (!name.is_empty() && !endpoints.is_empty()).then(|| ObjectKey::new(&policy.key.namespace, name))
}

impl WatchedSecret {
    fn start(cluster: &Cluster, key: &ObjectKey, changed: Arc<Notify>) -> Self {
        let collection = Collection::of::<Secret>().in_namespace(&key.namespace).named(&key.name);
        let latest = Arc::new(Mutex::new(None));
        let store = latest.clone();
        let watch = cluster.watch(collection, move |change: Change<Secret>| {
            *store.lock() = Some(change.into_only());
            changed.notify_one();
        });
        Self { watch, latest }
    }
}
