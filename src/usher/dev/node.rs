//! The stand-in for the scheduler and the kubelet: one node, on which each game server's Pod is a child process
//! with a sidecar of its own in this one.

mod environment;
mod game;
mod group;
mod pod;

use std::{
    collections::{BTreeMap, HashMap},
    path::PathBuf,
    sync::Arc,
};

use anyhow::Context;
use k8s_openapi::api::core::v1::{Node, Pod};
use serde::de::IgnoredAny;
use serde_json::json;
use tokio::{sync::watch, task::JoinSet};
use tokio_util::sync::CancellationToken;
use usher_api::{Gates, keys};
use usher_kube::{ApiError, Change, Cluster, Collection, ObjectKey, ObjectPath};

pub use self::game::GameConfig;
use self::{game::Game, pod::PodInfo};

const ADDRESS: &str = "127.0.0.1";

/// What the Pods of one node share.
struct Host {
    cluster: Cluster,
    node: String,
    game: Game,
    gates: Gates,
    stop: CancellationToken,
}

/// Creates the Node `node`, runs its Pods until `stop`, and returns once every process that it started is dead.
pub async fn run(
    cluster: Cluster,
    node: String,
    game: GameConfig,
    logs: PathBuf,
    stop: CancellationToken,
) -> anyhow::Result<()> {
    let (gates, game) = (game.feature_gates, Game::new(game, logs)?);
    register(&cluster, &node).await.context("cannot register the node")?;

    let (seen, mut pods) = watch::channel(BTreeMap::new());
    let game_pods = Collection::of::<Pod>().labelled(&format!("{}={}", keys::ROLE, keys::GAME_SERVER_ROLE));
    let _watch = cluster.watch(game_pods, move |change| seen.send_modify(|pods| follow(pods, change)));

    let host = Arc::new(Host { cluster, node, game, gates, stop: stop.clone() });
    let mut scheduler = Scheduler { host, started: HashMap::new(), tasks: JoinSet::new() };
    loop {
        scheduler.place(&pods.borrow_and_update());
        tokio::select! {
            () = stop.cancelled() => break,
            _ = pods.changed() => {}
            Some(Ok(uid)) = scheduler.tasks.join_next() => scheduler.release(&uid),
        }
    }
    while scheduler.tasks.join_next().await.is_some() {}
    Ok(())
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
    tasks: JoinSet<String>,
}

struct Started {
    pod: PodInfo,
    deleted: CancellationToken,
    finished: bool,
}

impl Scheduler {
    fn place(&mut self, pods: &BTreeMap<ObjectKey, PodInfo>) {
        self.started.retain(|uid, started| {
            let pod = pods.get(&started.pod.key).filter(|pod| pod.uid == *uid);
            if pod.is_none_or(|pod| pod.is_deleted) {
                started.deleted.cancel();
            }
            pod.is_some() || !started.finished
        });
        for pod in pods.values().filter(|pod| pod.node.as_ref().is_none_or(|node| *node == self.host.node)) {
            // As in a cluster, a Pod whose host port is in use stays pending.
            let clashes = |other: &Started| other.pod.ports.iter().any(|port| pod.ports.contains(port));
            if self.started.contains_key(&pod.uid) || self.started.values().any(clashes) {
                continue;
            }
            let (host, pod, deleted) = (self.host.clone(), pod.clone(), CancellationToken::new());
            if pod.is_deleted {
                deleted.cancel();
            }
            let started = Started { pod: pod.clone(), deleted: deleted.clone(), finished: false };
            self.started.insert(pod.uid.clone(), started);
            self.tasks.spawn(async move {
                pod.run(&host, &deleted).await;
                pod.uid
            });
        }
    }

    fn release(&mut self, uid: &str) {
        if let Some(started) = self.started.get_mut(uid) {
            started.finished = true;
        }
    }
}
