//! The task that turns policies and Secrets into the directory's snapshots, and looks after the remotes in them.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use k8s_openapi::api::core::v1::Secret;
use moka::sync::Cache;
use smol_str::SmolStr;
use tokio::time::timeout;
use tracing::warn;

use super::{
    Credentials, Endpoint, Network,
    directory::{Directory, Inputs, Target, Way},
    drain,
    policy::Policy,
    remote::Remote,
};
use crate::{
    cluster::{Change, Cluster, Collection, Events, ObjectKey, Watch},
    resources::receipt::Digest,
};

const TEND_INTERVAL: Duration = Duration::from_millis(250);
/// A policy that is deleted and applied again within this time keeps its connections and its health.
const KEEP_UNUSED_REMOTES: Duration = Duration::from_secs(10);

pub struct Resolver {
    directory: Arc<Directory>,
    cluster: Cluster,
    events: Events,
    network: Arc<dyn Network>,
    places_per_remote: usize,
    /// Only the Secrets that policies name are watched, so only those need be readable.
    secret_watches: BTreeMap<ObjectKey, Watch>,
    pool: Cache<(Endpoint, Digest), Arc<Remote>>,
    in_use: Vec<(Endpoint, Digest)>,
    /// The faults that have been logged, so that each is logged once.
    reported: BTreeSet<(ObjectKey, String)>,
}

impl Resolver {
    pub fn new(
        directory: Arc<Directory>,
        cluster: Cluster,
        events: Events,
        network: Arc<dyn Network>,
        places_per_remote: usize,
    ) -> Self {
        let pool = Cache::builder().time_to_idle(KEEP_UNUSED_REMOTES).build();
        let (secret_watches, in_use, reported) = Default::default();
        Self {
            directory,
            cluster,
            events,
            network,
            places_per_remote,
            secret_watches,
            pool,
            in_use,
            reported,
        }
    }

    pub async fn run(mut self) {
        let inputs = self.directory.inputs.clone();
        let mut is_settled = true;
        loop {
            // A Secret's watch that fails says so to no one, so an unsettled directory looks again by itself.
            if timeout(TEND_INTERVAL, inputs.changed.notified()).await.is_ok() || !is_settled {
                self.publish();
                is_settled = self.directory.is_settled();
            }
            self.directory.all_targets().iter().flat_map(|target| target.remotes()).for_each(Remote::tend);
            self.in_use.iter().for_each(|key| drop(self.pool.get(key)));
            self.pool.run_pending_tasks();
        }
    }

    fn publish(&mut self) {
        let Some(mut policies) = self.directory.inputs.policies.lock().clone() else { return };
        policies.retain(|_, policy| !drain::is_mark(policy));
        let named: BTreeSet<_> = policies.values().filter_map(secret_of).collect();
        self.secret_watches.retain(|key, _| named.contains(key));
        self.directory.inputs.secrets.lock().retain(|key, _| named.contains(key));
        for key in named {
            let inputs = &self.directory.inputs;
            self.secret_watches
                .entry(key)
                .or_insert_with_key(|key| watch_secret(&self.cluster, inputs.clone(), key));
        }

        self.in_use.clear();
        let mut faults = BTreeSet::new();
        let mut by_namespace: BTreeMap<SmolStr, Vec<Arc<Target>>> = BTreeMap::new();
        for policy in policies.into_values() {
            let mut found = Vec::new();
            let way = self.resolve(&policy, &mut found).unwrap_or_else(|fault| {
                found.push(fault.clone());
                Way::Broken(format!("policy {}: {fault}", policy.key.name))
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
                .push(Arc::new(Target { policy, way }));
        }
        self.reported = faults;
        self.directory.publish(by_namespace);
    }

    /// Faults that leave the policy usable go into `faults`.
    fn resolve(&mut self, policy: &Policy, faults: &mut Vec<String>) -> Result<Way, String> {
        let connection = &policy.connection;
        if connection.namespace.is_empty() {
            faults.push("connectionInfo.namespace is empty, so it will find no servers".to_owned());
        }
        if connection.allocation_endpoints.is_empty() {
            return Ok(Way::Local);
        }
        let key = secret_of(policy).ok_or("connectionInfo.secretName is needed to reach another cluster")?;
        let Some(credentials) = self.credentials(policy, &key)? else { return Ok(Way::Pending) };
        let mut remotes = Vec::new();
        for endpoint in &connection.allocation_endpoints {
            match endpoint.parse() {
                Ok(endpoint) => remotes.push(self.remote(endpoint, &credentials).map_err(|cause| {
                    format!("Secret {} or connectionInfo.serverCa cannot be used: {cause}", key.name)
                })?),
                Err(fault) => faults.push(fault),
            }
        }
        if remotes.is_empty() { Err(faults.pop().unwrap_or_default()) } else { Ok(Way::Remote(remotes)) }
    }

    fn credentials(&self, policy: &Policy, key: &ObjectKey) -> Result<Option<Credentials>, String> {
        let failure = self.secret_watches.get(key).and_then(|watch| watch.condition().failure);
        let secrets = self.directory.inputs.secrets.lock();
        let secret = match (secrets.get(key), failure) {
            (Some(Some(secret)), _) => secret,
            (Some(None), _) => return Err(format!("Secret {} does not exist", key.name)),
            (None, Some(failure)) => return Err(format!("Secret {} cannot be read: {failure}", key.name)),
            (None, None) => return Ok(None),
        };
        Credentials::of(&policy.connection, secret).map(Some)
    }

    fn remote(&mut self, endpoint: Endpoint, credentials: &Credentials) -> Result<Arc<Remote>, Arc<String>> {
        let key = (endpoint.clone(), credentials.version());
        self.in_use.push(key.clone());
        self.pool.try_get_with(key, || {
            let dial = self.network.prepare(&endpoint, credentials)?;
            Remote::new(endpoint, dial, self.places_per_remote)
        })
    }
}

fn secret_of(policy: &Policy) -> Option<ObjectKey> {
    let (name, endpoints) = (policy.connection.secret_name.trim(), &policy.connection.allocation_endpoints);
    (!name.is_empty() && !endpoints.is_empty()).then(|| ObjectKey::new(&policy.key.namespace, name))
}

fn watch_secret(cluster: &Cluster, inputs: Arc<Inputs>, key: &ObjectKey) -> Watch {
    let (collection, key) =
        (Collection::of::<Secret>().in_namespace(&key.namespace).named(&key.name), key.clone());
    cluster.watch(collection, move |change| {
        let secret = match change {
            Change::Listed(mut secrets) => secrets.pop(),
            Change::Applied(secret) => Some(secret),
            Change::Deleted(_) => None,
        };
        inputs.secrets.lock().insert(key.clone(), secret);
        inputs.changed.notify_one();
    })
}
