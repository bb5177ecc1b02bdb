//! The stand-in for the scheduler and the kubelet: one node, on which each game server's Pod is a child process
//! with a sidecar of its own in this one.

mod environment;
mod game;
mod group;
mod pod;

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use anyhow::Context;
use k8s_openapi::api::core::v1::{Node, Pod};
use serde::de::IgnoredAny;
use serde_json::json;
use tokio::{
    sync::watch,
    task::{AbortHandle, JoinSet},
};
use tokio_util::sync::CancellationToken;
use usher_api::keys;
use usher_kube::{ApiError, Change, Cluster, Collection, ObjectKey, ObjectPath};

pub use self::game::{Game, GameConfig};
use self::pod::PodInfo;

const ADDRESS: &str = "127.0.0.1";

/// A Node, and what its Pods share.
pub struct Host {
    cluster: Cluster,
    node: String,
    game: Game,
    stop: CancellationToken,
}

impl Host {
    /// Creates the Node `node`.
    pub async fn new(
        cluster: Cluster,
        node: String,
        game: Game,
        stop: CancellationToken,
    ) -> anyhow::Result<Self> {
        register(&cluster, &node).await.context("cannot register the node")?;
        Ok(Self { cluster, node, game, stop })
    }

    /// Runs its Pods until `stop`, and returns once every process that it started is dead.
    pub async fn run(self) {
        let (seen, mut pods) = watch::channel(BTreeMap::new());
        let game_pods =
            Collection::of::<Pod>().labelled(&format!("{}={}", keys::ROLE, keys::GAME_SERVER_ROLE));
        let _watch =
            self.cluster.watch(game_pods, move |change| seen.send_modify(|pods| follow(pods, change)));

        let mut scheduler = Scheduler { host: self.into(), started: HashMap::new(), tasks: JoinSet::new() };
        loop {
            scheduler.place(&pods.borrow_and_update());
            tokio::select! {
                () = scheduler.host.stop.cancelled() => break,
                _ = pods.changed() => {}
                Some(_) = scheduler.tasks.join_next() => {}
            }
        }
        while scheduler.tasks.join_next().await.is_some() {}
    }
}

async fn register(cluster: &Cluster, name: &str) -> Result<(), ApiError> {
    let node = json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}});
    match cluster.create::<IgnoredAny>(&Collection::of::<Node>(), &node).await {
        Ok(_) | Err(ApiError::Conflict(_)) => {}
        Err(error) => return Err(error),
    }
    let status = json!({"status": {
        "addresses": [{"type": "InternalIP", "address": ADDRESS}],
        "conditions": [{"type": "Ready", "status": "True"}],
    }});
    let path = ObjectPath::of::<Node>(&ObjectKey::new("", name)).subresource("status");
    cluster.merge_patch::<IgnoredAny>(&path, &status).await.map(drop)
}

fn follow(pods: &mut BTreeMap<ObjectKey, PodInfo>, change: Change<Pod>) {
    let entry = |pod: &Pod| (ObjectKey::of(pod), PodInfo::of(pod));
    match change {
        Change::Listed(all) => *pods = all.iter().map(entry).collect(),
        Change::Applied(pod) => pods.extend([entry(&pod)]),
        Change::Deleted(key) => drop(pods.remove(&key)),
    }
}

struct Scheduler {
    host: Arc<Host>,
    /// By uid: the Pods that have been started, until they are gone and so are their processes.
    started: HashMap<String, Started>,
    tasks: JoinSet<()>,
}

struct Started {
    pod: PodInfo,
    deleted: CancellationToken,
    task: AbortHandle,
}

impl Scheduler {
    fn place(&mut self, pods: &BTreeMap<ObjectKey, PodInfo>) {
        self.started.retain(|uid, started| {
            let pod = pods.get(&started.pod.key).filter(|pod| pod.uid == *uid);
            if pod.is_none_or(|pod| pod.is_deleted) {
                started.deleted.cancel();
            }
            pod.is_some() || !started.task.is_finished()
        });
        for pod in pods.values().filter(|pod| pod.node.as_ref().is_none_or(|node| *node == self.host.node)) {
            // As in a cluster, a Pod whose host port is in use stays pending.
            let clashes = |other: &Started| other.pod.ports.iter().any(|port| pod.ports.contains(port));
            if self.started.contains_key(&pod.uid) || self.started.values().any(clashes) {
                continue;
            }
            let deleted = CancellationToken::new();
            if pod.is_deleted {
                deleted.cancel();
            }
            let task = self.tasks.spawn(pod.clone().run(self.host.clone(), deleted.clone()));
            self.started.insert(pod.uid.clone(), Started { pod: pod.clone(), deleted, task });
        }
    }
}
