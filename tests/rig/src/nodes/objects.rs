//! What a kubelet and a scheduler would write.

use crate::{Value, json};

/// How the game in a Pod behaves, by the tag of its image.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Game {
    Ready,
    NeverReady,
    Crash,
}

impl Game {
    pub fn of(pod_spec: &Value) -> Self {
        let tagged = |tag| {
            each(&pod_spec["containers"])
                .any(|c| c["image"].as_str().is_some_and(|image| image.ends_with(tag)))
        };
        if tagged(":crash") {
            Self::Crash
        } else if tagged(":never-ready") {
            Self::NeverReady
        } else {
            Self::Ready
        }
    }
}

pub fn each(array: &Value) -> impl Iterator<Item = &Value> {
    array.as_array().into_iter().flatten()
}

pub fn node(index: usize, pods: usize) -> Value {
    let name = format!("node-{index}");
    let (high, low) = (index / 250, index % 250 + 1);
    let resources =
        json!({"cpu": "64", "memory": "256Gi", "ephemeral-storage": "1Ti", "pods": pods.to_string()});
    json!({
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": {"kubernetes.io/hostname": name, "kubernetes.io/os": "linux"}},
        "status": {
            // Loopback, so that a client that tries a game's address reaches nobody else.
            "addresses": [
                {"type": "InternalIP", "address": format!("127.1.{high}.{low}")},
                {"type": "ExternalIP", "address": format!("127.2.{high}.{low}")},
                {"type": "Hostname", "address": name},
            ],
            "capacity": resources,
            "allocatable": resources,
            "conditions": [{"type": "Ready", "status": "True", "reason": "KubeletReady"}],
        },
    })
}

pub fn binding(pod: &Value, node: &str) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Binding",
        "metadata": {"name": pod["metadata"]["name"], "uid": pod["metadata"]["uid"]},
        "target": {"kind": "Node", "name": node},
    })
}

/// The patch that reports a Pod's containers as started.
pub fn started(pod: &Value) -> Value {
    let now = format!("{:.0}", jiff::Timestamp::now());
    let crashes = Game::of(&pod["spec"]) == Game::Crash;
    let restarts = pod["spec"]["restartPolicy"] != "Never";
    let exited = |code: i32, reason: &str| json!({"terminated": {"exitCode": code, "reason": reason, "startedAt": now, "finishedAt": now}});
    let status = |container: &Value, init: bool| {
        let mut status = json!({
            "name": container["name"], "image": container["image"], "imageID": "", "restartCount": 0, "ready": false,
            "containerID": format!("rig://{:032x}", rand::random::<u128>()),
        });
        let crashed = container["image"].as_str().is_some_and(|image| image.ends_with(":crash"));
        status["state"] = if crashed && restarts {
            status["restartCount"] = 1.into();
            status["lastState"] = exited(1, "Error");
            json!({"waiting": {"reason": "CrashLoopBackOff"}})
        } else if crashed {
            exited(1, "Error")
        } else if init && container["restartPolicy"] != "Always" {
            exited(0, "Completed")
        } else {
            status["ready"] = true.into();
            json!({"running": {"startedAt": now}})
        };
        status
    };
    let statuses = |field: &str, init| each(&pod["spec"][field]).map(|c| status(c, init)).collect::<Vec<_>>();
    let ip = std::net::Ipv4Addr::new(127, 3, rand::random(), rand::random_range(1..255));
    let ready = if crashes { "False" } else { "True" };
    json!({
        "metadata": {"resourceVersion": pod["metadata"]["resourceVersion"]},
        "status": {
            "phase": if crashes && !restarts { "Failed" } else { "Running" },
            "startTime": now,
            "podIP": ip,
            "podIPs": [{"ip": ip}],
            "conditions": [
                {"type": "PodScheduled", "status": "True"},
                {"type": "Initialized", "status": "True"},
                {"type": "ContainersReady", "status": ready},
                {"type": "Ready", "status": ready},
            ],
            "initContainerStatuses": statuses("initContainers", true),
            "containerStatuses": statuses("containers", false),
        },
    })
}
