//! The GameServer of a sidecar that has no cluster: a built-in one, or a file that can be edited meanwhile.

use std::{
    convert::Infallible,
    fs,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use anyhow::anyhow;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::core::ObjectMeta;
use tracing::{info, warn};
use usher_api::{
    Counter, GameServer, GameServerSpec, GameServerStatus, Health, List, Players, State, StatusPort,
};
use usher_kube::clock;

use super::Sidecar;
use crate::config;

/// Polling, unlike inotify, also sees a save by rename and a file mounted into a container.
const POLL: Duration = Duration::from_millis(200);
const TOP_LEVEL: [&str; 5] = ["apiVersion", "kind", "metadata", "spec", "status"];

/// The values are Agones', because SDKs' own tests expect them.
pub fn built_in(uid: String) -> GameServer {
    let entry = |key: &str| Some([(key.to_owned(), "true".to_owned())].into());
    let players = List { capacity: 100, values: ["test0", "test1", "test2"].map(String::from).into() };
    GameServer {
        metadata: ObjectMeta {
            name: Some("local".into()),
            namespace: Some("default".into()),
            uid: Some(uid),
            generation: Some(1),
            resource_version: Some("v1".into()),
            creation_timestamp: Some(Time(clock::now())),
            labels: entry("islocal"),
            annotations: entry("annotation"),
            ..ObjectMeta::default()
        },
        spec: GameServerSpec {
            health: Health {
                disabled: false,
                period_seconds: 3,
                failure_threshold: 5,
                initial_delay_seconds: 10,
            },
            ..GameServerSpec::default()
        },
        status: GameServerStatus {
            state: State::Ready,
            address: "127.0.0.1".into(),
            ports: vec![StatusPort { name: "default".into(), port: 7777 }],
            players: Some(Players::default()),
            counters: [("rooms".into(), Counter { count: 1, capacity: 10 })].into(),
            lists: [("players".into(), players)].into(),
            ..GameServerStatus::default()
        },
    }
}

/// A manifest of one GameServer, in YAML or JSON.
pub struct Manifest {
    path: PathBuf,
    read: Option<Revision>,
}

/// Tells one save from the next.
type Revision = (SystemTime, u64);

impl Manifest {
    pub fn new(path: PathBuf) -> Self {
        Self { path, read: None }
    }

    pub fn load(&mut self) -> anyhow::Result<GameServer> {
        self.read = revision(&self.path);
        parse(&config::read_text(&self.path)?)
            .map_err(|cause| anyhow!("cannot use {}: {cause}", self.path.display()))
    }

    /// Replaces the sidecar's object with each save of the file, which is how to fake an allocation.
    pub async fn follow(mut self, sidecar: &Sidecar) -> Infallible {
        let mut previous = self.read;
        loop {
            tokio::time::sleep(POLL).await;
            let current = revision(&self.path);
            // A file that is still changing may be half written.
            if std::mem::replace(&mut previous, current) != current || current == self.read {
                continue;
            }
            match self.load() {
                Ok(server) => {
                    sidecar.update(|session, now| session.replace(server, now));
                    info!(file = %self.path.display(), "reloaded the GameServer");
                }
                Err(error) => warn!(%error, "keeping the GameServer as it was"),
            }
        }
    }
}

fn revision(path: &Path) -> Option<Revision> {
    let metadata = fs::metadata(path).ok()?;
    Some((metadata.modified().ok()?, metadata.len()))
}

pub fn parse(text: &str) -> Result<GameServer, String> {
    let documents = config::manifest_documents(text).map_err(|error| error.to_string())?;
    let count = documents.len();
    let [document] = <[_; 1]>::try_from(documents)
        .map_err(|_| format!("it must hold one GameServer, and holds {count} documents"))?;
    if let Some(kind) = document["kind"].as_str().filter(|kind| !kind.eq_ignore_ascii_case("GameServer")) {
        return Err(format!("its kind is {kind:?}, not GameServer"));
    }
    let mut keys = document.as_object().into_iter().flat_map(serde_json::Map::keys);
    if let Some(key) = keys.find(|key| !TOP_LEVEL.contains(&key.as_str())) {
        return Err(format!("{key:?} is none of {}", TOP_LEVEL.join(", ")));
    }
    serde_path_to_error::deserialize(document).map_err(|error| error.to_string())
}
