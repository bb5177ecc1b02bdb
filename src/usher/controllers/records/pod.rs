//! Where a game's Pod runs, and how the game's container is doing.

use std::fmt;

use jiff::Timestamp;
use serde::Deserialize;
use smol_str::SmolStr;
use usher_api::{keys, node::Toleration};
use usher_kube::{ObjectKey, clock};

use super::Metadata;

/// The reasons for waiting that are part of every start.
const STARTING: [&str; 3] = ["", "ContainerCreating", "PodInitializing"];

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(from = "Stored")]
pub struct Pod {
    pub key: ObjectKey,
    pub uid: SmolStr,
    pub version: SmolStr,
    /// The UID of its GameServer.
    pub owner: Option<SmolStr>,
    /// When this version arrived here.
    pub seen: Timestamp,
    pub deleting: bool,
    pub node: SmolStr,
    /// When it was given its node, to the second, and when this process first saw it there.
    pub scheduled: Timestamp,
    pub seen_bound: Timestamp,
    /// Those that bear on scheduling. That leaves out the two that Kubernetes gives every Pod.
    pub tolerations: Vec<Toleration>,
    /// It is kept from the cluster autoscaler, and nothing says whether Karpenter may disrupt it.
    pub lacks_do_not_disrupt: bool,
    pub ips: Vec<SmolStr>,
    pub phase: Phase,
    /// Whether the sidecar is an init container. Each Pod keeps the mode that it was made in.
    pub native_sidecar: bool,
    /// Whether the kubelet may start the game again after it exits.
    pub restarts: bool,
    /// Why the kubelet stopped or turned down the Pod, such as `Evicted`.
    pub stopped: Option<String>,
    /// Why the scheduler finds no node, and since when.
    pub unschedulable: Option<(String, Timestamp)>,
    /// Why one of its containers does not start, in words that are the same for every Pod of a template.
    pub stuck: Option<String>,
    /// The ID of the game's container, while it runs.
    pub running: Option<SmolStr>,
    /// The ID of the game's container when it said that it was ready.
    pub ready_container: Option<SmolStr>,
    /// How the game ended, if it is not running again.
    pub exit: Option<Exit>,
    /// How the game ended before it was last started.
    pub earlier_exit: Option<Exit>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub enum Phase {
    Succeeded,
    Failed,
    #[default]
    #[serde(other)]
    Unfinished,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Exit {
    #[serde(rename = "exitCode")]
    pub code: i32,
    pub reason: SmolStr,
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "exited with code {}", self.code)?;
        if self.reason.is_empty() { Ok(()) } else { write!(f, " ({})", self.reason) }
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Stored {
    metadata: Metadata,
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    node_name: SmolStr,
    restart_policy: SmolStr,
    init_containers: Vec<Named>,
    tolerations: Vec<Toleration>,
}

#[derive(Deserialize)]
struct Named {
    name: SmolStr,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    phase: Phase,
    reason: SmolStr,
    message: String,
    #[serde(rename = "podIPs")]
    pod_ips: Vec<Ip>,
    conditions: Vec<Condition>,
    init_container_statuses: Vec<Container>,
    container_statuses: Vec<Container>,
}

#[derive(Deserialize)]
struct Ip {
    ip: SmolStr,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Condition {
    #[serde(rename = "type")]
    kind: SmolStr,
    reason: SmolStr,
    message: String,
    last_transition_time: Option<Timestamp>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Container {
    name: SmolStr,
    image: SmolStr,
    #[serde(rename = "containerID")]
    id: SmolStr,
    state: ContainerState,
    last_state: ContainerState,
}

#[derive(Default, Deserialize)]
struct ContainerState {
    running: Option<serde::de::IgnoredAny>,
    waiting: Option<Waiting>,
    terminated: Option<Exit>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Waiting {
    reason: SmolStr,
}

impl Container {
    fn stuck(&self) -> Option<String> {
        let Self { name, image, .. } = self;
        let reason =
            self.state.waiting.as_ref().map(|w| w.reason.as_str()).filter(|r| !STARTING.contains(r))?;
        Some(match &self.last_state.terminated {
            Some(exit) => format!("container {name} ({image}) {exit}, and is in {reason}"),
            None => format!("container {name} ({image}) cannot start: {reason}"),
        })
    }
}

impl From<Stored> for Pod {
    fn from(Stored { metadata, spec, status }: Stored) -> Self {
        let seen = clock::now();
        let game_name = metadata.annotation(keys::CONTAINER);
        let game =
            status.container_statuses.iter().find(|container| Some(&container.name) == game_name.as_ref());
        let binding = status.conditions.iter().find(|condition| condition.kind == "PodScheduled");
        let scheduled =
            binding.and_then(|binding| binding.last_transition_time).or(metadata.creation_timestamp);
        let unschedulable =
            status.conditions.into_iter().find(|condition| condition.reason == "Unschedulable");
        let was_stopped =
            status.reason == "Evicted" || (status.phase == Phase::Failed && !status.reason.is_empty());
        Self {
            key: metadata.key(),
            owner: metadata.controller("GameServer").map(|owner| owner.uid),
            ready_container: metadata.annotation(keys::READY_CONTAINER_ID).filter(|id| !id.is_empty()),
            lacks_do_not_disrupt: metadata.annotation(keys::DO_NOT_DISRUPT).is_none()
                && metadata.annotation(keys::AUTOSCALER_SAFE_TO_EVICT).is_some_and(|safe| safe == "false"),
            scheduled: scheduled.unwrap_or(seen),
            seen_bound: seen,
            tolerations: spec.tolerations.iter().filter(|one| one.effect != "NoExecute").cloned().collect(),
            uid: metadata.uid,
            version: metadata.resource_version,
            seen,
            deleting: metadata.deletion_timestamp.is_some(),
            ips: status.pod_ips.into_iter().map(|entry| entry.ip).collect(),
            phase: status.phase,
            native_sidecar: spec
                .init_containers
                .iter()
                .any(|container| container.name == keys::SIDECAR_CONTAINER),
            restarts: spec.restart_policy != "Never",
            stopped: was_stopped
                .then(|| format!("{} {}", status.reason, status.message).trim_end().to_owned()),
            unschedulable: unschedulable
                .filter(|_| spec.node_name.is_empty())
                .map(|condition| (condition.message, condition.last_transition_time.unwrap_or(seen))),
            node: spec.node_name,
            stuck: status
                .init_container_statuses
                .iter()
                .chain(&status.container_statuses)
                .find_map(Container::stuck),
            running: game.filter(|game| game.state.running.is_some()).map(|game| game.id.clone()),
            exit: game.and_then(|game| game.state.terminated.clone()),
            earlier_exit: game.and_then(|game| game.last_state.terminated.clone()),
        }
    }
}
