//! The stand-in for the scheduler and the kubelet: one node, on which each game server's Pod is a child process
//! with a sidecar of its own in this one.

mod environment;
mod game;
mod group;
mod pod;

use std::{
    collections::{BTreeMap, HashMap},
    ffi::OsString,
    fs, io,
    path::PathBuf,
    sync::Arc,
};

use k8s_openapi::api::core::v1::{Node, Pod};
use serde::de::IgnoredAny;
use serde_json::json;
use tokio::{sync::watch, task::JoinSet};
use tokio_util::sync::CancellationToken;
use usher_api::{Gates, keys};
use usher_kube::{ApiError, Change, Cluster, Collection, ObjectKey, ObjectPath};

use self::{game::Game, pod::Assignment};

const ADDRESS: &str = "127.0.0.1";

pub struct Options {
    /// The name of the Node to create.
    pub node: String,
    /// The game's program and its arguments, in which `$(PORT)` stands for its port, and likewise its other variables.
    pub command: Vec<OsString>,
    /// The directory for each game's output.
    pub logs: PathBuf,
    pub gates: Gates,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "the game command {0:?} is not a program that can be run: check its path, and that it is executable"
    )]
    NoSuchCommand(String),
    #[error("cannot create {} for the games' logs", .0.display())]
    Logs(PathBuf, #[source] io::Error),
    #[error("cannot register the node")]
    Node(#[from] ApiError),
}

/// What the Pods of one node share.
struct Host {
    cluster: Cluster,
    node: String,
    game: Game,
    gates: Gates,
    stop: CancellationToken,
}

/// Runs Pods until `stop`, and returns once every process that it started is dead.
pub async fn run(cluster: Cluster, options: Options, stop: CancellationToken) -> Result<(), Error> {
    let Options { node, command, logs, gates } = options;
    fs::create_dir_all(&logs).map_err(|error| Error::Logs(logs.clone(), error))?;
    let game = Game::new(command, logs)?;
    register(&cluster, &node).await?;

    let (seen, mut pods) = watch::channel(BTreeMap::new());
    let game_pods = Collection::of::<Pod>().labelled(&format!("{}={}", keys::ROLE, keys::GAME_SERVER_ROLE));
    let _watch = cluster.watch(game_pods, move |change| seen.send_modify(|pods| follow(pods, change)));

    let host = Arc::new(Host { cluster, node, game, gates, stop: stop.clone() });
    let mut scheduler = Scheduler { host, taken: HashMap::new(), tasks: JoinSet::new() };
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

fn follow(pods: &mut BTreeMap<ObjectKey, Assignment>, change: Change<Pod>) {
    let entry = |pod: &Pod| (ObjectKey::of(pod), Assignment::of(pod));
    match change {
        Change::Listed(all) => *pods = all.iter().map(entry).collect(),
        Change::Applied(pod) => pods.extend([entry(&pod)]),
        Change::Deleted(key) => drop(pods.remove(&key)),
    }
}

struct Scheduler {
    host: Arc<Host>,
    /// By uid: the Pods that have been started, until they are gone and so are their processes.
    taken: HashMap<String, Taken>,
    tasks: JoinSet<String>,
}

struct Taken {
    key: ObjectKey,
    ports: Vec<i32>,
    deleted: CancellationToken,
    finished: bool,
}

impl Scheduler {
    fn place(&mut self, pods: &BTreeMap<ObjectKey, Assignment>) {
        self.taken.retain(|uid, taken| {
            let pod = pods.get(&taken.key).filter(|pod| pod.uid == *uid);
            if pod.is_none_or(|pod| pod.is_deleted) {
                taken.deleted.cancel();
            }
            pod.is_some() || !taken.finished
        });
        for pod in pods.values().filter(|pod| pod.node.as_ref().is_none_or(|node| *node == self.host.node)) {
            // As in a cluster, a Pod whose host port is in use stays pending.
            let clashes = |taken: &Taken| taken.ports.iter().any(|port| pod.ports.contains(port));
            if self.taken.contains_key(&pod.uid) || self.taken.values().any(clashes) {
                continue;
            }
            let deleted = CancellationToken::new();
            if pod.is_deleted {
                deleted.cancel();
            }
            let taken = Taken {
                key: pod.key.clone(),
                ports: pod.ports.clone(),
                deleted: deleted.clone(),
                finished: false,
            };
            self.taken.insert(pod.uid.clone(), taken);
            let (host, pod) = (self.host.clone(), pod.clone());
            self.tasks.spawn(async move {
                pod.live(&host, &deleted).await;
                pod.uid
            });
        }
    }

    fn release(&mut self, uid: &str) {
        if let Some(taken) = self.taken.get_mut(uid) {
            taken.finished = true;
        }
    }
}
