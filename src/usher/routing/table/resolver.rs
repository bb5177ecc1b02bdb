//! The task that turns policies and Secrets into the route table's snapshots, and probes the endpoints in them.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use k8s_openapi::api::core::v1::Secret;
use moka::sync::Cache;
use parking_lot::Mutex;
use smol_str::SmolStr;
use tokio::{sync::Notify, time::timeout};
use tracing::warn;
use usher_api::receipt::Digest;
use usher_kube::{Change, Cluster, Collection, Events, ObjectKey, Watch};

use super::{EndpointAddress, Policy, Route, RouteTable, drain};
use crate::routing::upstream::{Credentials, Endpoint, Network, Upstream};

const TICK: Duration = Duration::from_millis(250);
/// A policy that is deleted and applied again within this time keeps its connections and its health.
const KEEP_UNUSED_ENDPOINTS: Duration = Duration::from_secs(10);

/// None for a Secret that is known not to exist.
type Secrets = Arc<Mutex<BTreeMap<ObjectKey, Option<Secret>>>>;

pub struct Resolver {
    table: Arc<RouteTable>,
    cluster: Cluster,
    events: Events,
    network: Arc<dyn Network>,
    permits_per_endpoint: usize,
    /// Only the Secrets that policies name are watched, so only those need be readable.
    secret_watches: BTreeMap<ObjectKey, Watch>,
    secrets: Secrets,
    pool: Cache<(EndpointAddress, Digest), Arc<Endpoint>>,
    in_use: Vec<(EndpointAddress, Digest)>,
    /// The faults that have been logged, so that each is logged once.
    reported: BTreeSet<(ObjectKey, String)>,
}

impl Resolver {
    pub fn new(
        table: Arc<RouteTable>,
        cluster: Cluster,
        events: Events,
        network: Arc<dyn Network>,
        permits_per_endpoint: usize,
    ) -> Self {
        let pool = Cache::builder().time_to_idle(KEEP_UNUSED_ENDPOINTS).build();
        let (secret_watches, secrets, in_use, reported) = Default::default();
        Self {
            table,
            cluster,
            events,
            network,
            permits_per_endpoint,
            secret_watches,
            secrets,
            pool,
            in_use,
            reported,
        }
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
            self.table
                .all_routes()
                .iter()
                .flat_map(|route| route.endpoints())
                .for_each(Endpoint::probe_if_due);
            self.in_use.iter().for_each(|key| drop(self.pool.get(key)));
            self.pool.run_pending_tasks();
        }
    }

    fn publish(&mut self) {
        let Some(mut policies) = self.table.policies.list() else { return };
        policies.retain(|_, policy| !drain::is_mark(policy));
        let named: BTreeSet<_> = policies.values().filter_map(secret_of).collect();
        self.secret_watches.retain(|key, _| named.contains(key));
        self.secrets.lock().retain(|key, _| named.contains(key));
        for key in named {
            let (secrets, changed) = (self.secrets.clone(), self.table.policies.changed());
            self.secret_watches
                .entry(key)
                .or_insert_with_key(|key| watch_secret(&self.cluster, secrets, changed, key));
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
            by_namespace
                .entry(policy.key.namespace.clone())
                .or_default()
                .push(Arc::new(Route { policy, upstream }));
        }
        self.reported = faults;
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
            Err(faults.pop().unwrap_or_default())
        } else {
            Ok(Upstream::Remote(endpoints))
        }
    }

    fn credentials(&self, policy: &Policy, key: &ObjectKey) -> Result<Option<Credentials>, String> {
        let failure = self.secret_watches.get(key).and_then(|watch| watch.condition().failure);
        let secrets = self.secrets.lock();
        let secret = match (secrets.get(key), failure) {
            (Some(Some(secret)), _) => secret,
            (Some(None), _) => return Err(format!("Secret {} does not exist", key.name)),
            (None, Some(failure)) => return Err(format!("Secret {} cannot be read: {failure}", key.name)),
            (None, None) => return Ok(None),
        };
        Credentials::of(&policy.connection, secret).map(Some)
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
            Endpoint::new(address, dial, self.permits_per_endpoint)
        })
    }
}

fn secret_of(policy: &Policy) -> Option<ObjectKey> {
    let (name, endpoints) = (policy.connection.secret_name.trim(), &policy.connection.allocation_endpoints);
    (!name.is_empty() && !endpoints.is_empty()).then(|| ObjectKey::new(&policy.key.namespace, name))
}

fn watch_secret(cluster: &Cluster, secrets: Secrets, changed: Arc<Notify>, key: &ObjectKey) -> Watch {
    let (collection, key) =
        (Collection::of::<Secret>().in_namespace(&key.namespace).named(&key.name), key.clone());
    cluster.watch(collection, move |change| {
        let secret = match change {
            Change::Listed(mut listed) => listed.pop(),
            Change::Applied(secret) => Some(secret),
            Change::Deleted(_) => None,
        };
        secrets.lock().insert(key.clone(), secret);
        changed.notify_one();
    })
}
