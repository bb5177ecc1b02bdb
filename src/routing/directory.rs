//! The policies of each namespace, with the way to reach each one's cluster.
//!
//! Requests read a snapshot, so through an outage of the API server they route by the last one.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use arc_swap::ArcSwap;
use k8s_openapi::api::core::v1::Secret;
use parking_lot::Mutex;
use smol_str::SmolStr;
use tokio::{
    sync::{Notify, futures::Notified},
    time::timeout,
};

use super::{Error, drain::Drains, policy::Policy, remote::Remote};
use crate::{
    allocation::{Cause, Violation},
    cluster::{Change, Cluster, Collection, ObjectKey, Watch},
    resources::GameServerAllocationPolicy,
};

/// How long a request waits for a new policy's Secret to be read.
const SETTLING: Duration = Duration::from_secs(1);

pub struct Target {
    pub policy: Policy,
    pub way: Way,
}

pub enum Way {
    Local,
    /// Never empty.
    Remote(Vec<Arc<Remote>>),
    /// Its Secret has yet to be read.
    Pending,
    Broken(String),
}

impl Target {
    pub fn remotes(&self) -> &[Arc<Remote>] {
        if let Way::Remote(remotes) = &self.way { remotes } else { &[] }
    }

    pub fn healthy_remote(&self) -> Option<Arc<Remote>> {
        self.remotes().iter().find(|remote| remote.trouble().is_none()).cloned()
    }
}

/// By namespace. None until the policies have been listed.
type Snapshot = Option<BTreeMap<SmolStr, Arc<[Arc<Target>]>>>;

/// What the watches have shown.
#[derive(Default)]
pub struct Inputs {
    pub policies: Mutex<Option<BTreeMap<ObjectKey, Policy>>>,
    /// None for a Secret that is known not to exist.
    pub secrets: Mutex<BTreeMap<ObjectKey, Option<Secret>>>,
    pub changed: Notify,
    drains: ArcSwap<Drains>,
}

pub struct Directory {
    pub policy_watch: Watch,
    pub inputs: Arc<Inputs>,
    snapshot: ArcSwap<Snapshot>,
    published: Notify,
}

impl Directory {
    /// A resolver must run for it to fill.
    pub fn new(cluster: &Cluster) -> Arc<Self> {
        let inputs = Arc::<Inputs>::default();
        let observer = inputs.clone();
        let policy_watch = cluster.watch(Collection::of::<GameServerAllocationPolicy>(), move |change| {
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
        Arc::new(Self { policy_watch, inputs, snapshot: ArcSwap::default(), published: Notify::new() })
    }

    pub async fn targets_in(&self, namespace: &str) -> Result<Arc<[Arc<Target>]>, Error> {
        if namespace.is_empty() {
            return Err(
                Violation::new("namespace", Cause::Required, "must name where the policies are").into()
            );
        }
        let current =
            || Some(self.snapshot.load().as_ref().as_ref()?.get(namespace).cloned().unwrap_or_default());
        let is_settled =
            |targets: &Arc<[Arc<Target>]>| !targets.iter().any(|t| matches!(t.way, Way::Pending));
        let settled = async {
            loop {
                let published = self.published.notified();
                match current() {
                    Some(targets) if is_settled(&targets) => return,
                    None if self.policy_watch.condition().failure.is_some() => return,
                    _ => published.await,
                }
            }
        };
        let _ = timeout(SETTLING, settled).await;
        current().ok_or_else(|| match self.policy_watch.condition().failure {
            Some(failure) => {
                Error::not_written(format!("the allocation policies could not be listed: {failure}"))
            }
            None => Error::not_written("the allocation policies have not been listed yet"),
        })
    }

    pub fn publish(&self, by_namespace: BTreeMap<SmolStr, Vec<Arc<Target>>>) {
        let snapshot =
            by_namespace.into_iter().map(|(namespace, targets)| (namespace, targets.into())).collect();
        self.snapshot.store(Arc::new(Some(snapshot)));
        self.published.notify_waiters();
    }

    /// Resolves at the first change after this call, even if it is not yet being polled.
    pub fn next_publication(&self) -> Notified<'_> {
        self.published.notified()
    }

    pub fn target(&self, policy: &ObjectKey) -> Option<Arc<Target>> {
        let snapshot = self.snapshot.load();
        snapshot
            .as_ref()
            .as_ref()?
            .get(&policy.namespace)?
            .iter()
            .find(|target| target.policy.key == *policy)
            .cloned()
    }

    pub fn drains(&self) -> Arc<Drains> {
        self.inputs.drains.load_full()
    }

    /// The same, but a replica that has just started first waits to hear of them.
    pub async fn settled_drains(&self) -> Arc<Drains> {
        if !self.policy_watch.is_synced() {
            let _ = Box::pin(timeout(SETTLING, self.policy_watch.first_list())).await;
        }
        self.drains()
    }

    pub fn all_targets(&self) -> Vec<Arc<Target>> {
        let snapshot = self.snapshot.load();
        snapshot.iter().flatten().flat_map(|(_, targets)| targets.iter().cloned()).collect()
    }

    pub fn is_settled(&self) -> bool {
        self.snapshot.load().is_some()
            && !self.all_targets().iter().any(|target| matches!(target.way, Way::Pending))
    }
}
