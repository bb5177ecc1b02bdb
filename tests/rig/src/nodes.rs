//! Simulated nodes, which stand in for kubelets, sidecars and games that start at once unless told otherwise.
//!
//! They report each bound Pod as running, move each Scheduled GameServer to RequestReady, and finish the
//! deletion of Pods. An image tagged `never-ready` runs without asking, and one tagged `crash` fails.

mod objects;
mod placement;

use std::{sync::Arc, time::Duration};

use futures::{StreamExt, TryStreamExt, stream};
use tokio::{sync::Semaphore, task::JoinSet};
use tokio_util::task::AbortOnDropHandle;

use self::{objects::Game, placement::Placement};
use crate::{Api, ApiError, Event, Kind, Result, Value, json};

#[derive(Clone, Copy, Debug)]
pub struct NodesOptions {
    /// They are named `node-0` and so on.
    pub count: usize,
    pub pods_per_node: usize,
    /// Whether to bind Pods, packed and with no host port shared. Turn it off beside kube-scheduler.
    pub bind: bool,
}

impl Default for NodesOptions {
    fn default() -> Self {
        Self { count: 4, pods_per_node: 110, bind: true }
    }
}

/// The nodes of a whole cluster. They stop acting when this is dropped.
pub struct Nodes {
    _tasks: [AbortOnDropHandle<()>; 2],
}

impl Nodes {
    /// Annotation on a Pod whose deletion is not to be finished, as with a slow game or a kubelet that is gone.
    pub const STUCK: &str = "example.com/stuck";

    /// Annotation on a GameServer: how many milliseconds its game takes to ask to be Ready.
    pub const START_UP: &str = "example.com/start-up-ms";

    /// Creates the Nodes that are missing, and starts acting for them.
    pub async fn start(api: &Api, options: NodesOptions) -> Result<Self> {
        let create = |index| async move {
            match api.create(&objects::node(index, options.pods_per_node)).await {
                Err(error) if ApiError::code_of(&error) != Some(409) => Err(error),
                _ => Ok(()),
            }
        };
        stream::iter(0..options.count).map(create).buffer_unordered(16).try_collect::<()>().await?;
        let tasks = [tokio::spawn(run_pods(api.clone(), options)), tokio::spawn(run_games(api.clone()))];
        Ok(Self { _tasks: tasks.map(AbortOnDropHandle::new) })
    }
}

async fn run_pods(api: Api, options: NodesOptions) {
    let mut writer = Writer::new(&api);
    let mut placement = Placement::new(options.count, options.pods_per_node);
    api.follow(&Kind::POD.collection(None), |event| {
        let changed = match event {
            Event::Listed(pods) => {
                placement = Placement::new(options.count, options.pods_per_node);
                pods
            }
            Event::Applied(pod) => vec![pod],
            Event::Deleted(pod) => {
                placement.remove(&pod);
                Vec::new()
            }
        };
        for pod in &changed {
            placement.observe(pod);
            let (path, metadata) = (path_of(Kind::POD, pod), &pod["metadata"]);
            if !pod["spec"]["nodeName"].is_string() {
                continue;
            }
            if metadata["deletionTimestamp"].is_string() {
                if metadata["deletionGracePeriodSeconds"] != 0
                    && metadata["annotations"][Nodes::STUCK].is_null()
                {
                    writer.send(
                        Write::Delete,
                        path,
                        json!({"gracePeriodSeconds": 0, "preconditions": {"uid": metadata["uid"]}}),
                    );
                }
            } else if pod["status"]["phase"] == "Pending" {
                writer.send(Write::Patch, format!("{path}/status"), objects::started(pod));
            }
        }
        if options.bind {
            for (pod, node) in placement.place() {
                writer.send(
                    Write::Post,
                    format!("{}/binding", path_of(Kind::POD, &pod)),
                    objects::binding(&pod, &node),
                );
            }
        }
    })
    .await;
}

async fn run_games(api: Api) {
    let mut writer = Writer::new(&api);
    api.follow(&Kind::GAME_SERVER.collection(None), |event| {
        let changed = match event {
            Event::Listed(servers) => servers,
            Event::Applied(server) => vec![server],
            Event::Deleted(_) => Vec::new(),
        };
        for server in changed {
            let waiting =
                server["status"]["state"] == "Scheduled" && server["metadata"]["deletionTimestamp"].is_null();
            if waiting && Game::of(&server["spec"]["template"]["spec"]) == Game::Ready {
                let version = &server["metadata"]["resourceVersion"];
                let patch =
                    json!({"metadata": {"resourceVersion": version}, "status": {"state": "RequestReady"}});
                let start_up = server["metadata"]["annotations"][Nodes::START_UP].as_str();
                let start_up = Duration::from_millis(start_up.and_then(|ms| ms.parse().ok()).unwrap_or(0));
                writer.send_after(start_up, Write::Patch, path_of(Kind::GAME_SERVER, &server), patch);
            }
        }
    })
    .await;
}

fn path_of(kind: Kind<'_>, object: &Value) -> String {
    let text = |field: &str| object["metadata"][field].as_str().unwrap_or_default();
    kind.object(text("namespace"), text("name"))
}

#[derive(Clone, Copy)]
enum Write {
    Post,
    Patch,
    Delete,
}

/// Writes in the background, so that a watch is never kept waiting.
struct Writer {
    api: Api,
    slots: Arc<Semaphore>,
    writes: JoinSet<()>,
}

impl Writer {
    fn new(api: &Api) -> Self {
        Self { api: api.clone(), slots: Arc::new(Semaphore::new(32)), writes: JoinSet::new() }
    }

    fn send(&mut self, write: Write, path: String, body: Value) {
        self.send_after(Duration::ZERO, write, path, body);
    }

    fn send_after(&mut self, delay: Duration, write: Write, path: String, body: Value) {
        let (api, slots) = (self.api.clone(), self.slots.clone());
        while self.writes.try_join_next().is_some() {}
        self.writes.spawn(async move {
            if !delay.is_zero() {
                tokio::time::sleep(delay).await;
            }
            let _slot = slots.acquire().await;
            loop {
                let written = match write {
                    Write::Post => api.post(&path, &body).await,
                    Write::Patch => api.patch(&path, &body).await,
                    Write::Delete => api.delete(&path, &body).await,
                };
                let Err(error) = written else { return };
                match ApiError::code_of(&error) {
                    // The object has moved on, and the watch will say how.
                    Some(404 | 409) => return,
                    None | Some(429 | 500..) => tokio::time::sleep(Duration::from_millis(500)).await,
                    Some(_) => return eprintln!("a simulated node was refused: {error:#}"),
                }
            }
        });
    }
}
