//! What a Pod's status means for its server.
//!
//! Giving up on a server ends its match, so a server that is in use is given up only once its game has stopped.

use std::time::Duration;

use jiff::Timestamp;
use usher_api::{State, node::NodeHealth};

use super::{address::has_moved, lifecycle::Update};
use crate::controllers::{
    records::{Exit, Node, Phase, Pod, Server},
    requeue::remaining,
};

/// Long enough for the cluster autoscaler to notice the Pod, or for a port's last user to leave.
const PORT_CLASH_GRACE: Duration = Duration::from_secs(30);

/// The write that ends `server`, if its Pod will not serve any longer.
pub fn terminal_update(server: &Server, pod: &Pod, node: Option<&Node>, now: Timestamp) -> Option<Update> {
    let unhealthy = |cause: &str| Some(Update::failed(State::Unhealthy, cause));
    if let Some(reason) = &pod.stopped {
        return unhealthy(&format!("the kubelet stopped the Pod: {reason}"));
    }
    if let Some(exit) = final_exit(server, pod) {
        return match exit.code {
            0 if pod.native_sidecar => Some(Update::to(State::Shutdown)),
            _ => unhealthy(&format!("the game {exit}")),
        };
    }
    match pod.phase {
        Phase::Succeeded => Some(Update::to(State::Shutdown)),
        Phase::Failed => unhealthy("the Pod failed"),
        _ if server.state.is_in_use() => None,
        _ if pod.deleting => unhealthy("the Pod is being deleted"),
        // Its game may have announced the old address, and nobody is playing yet.
        _ if server.state == State::Ready && node.is_some_and(|node| has_moved(server, pod, node)) => {
            unhealthy("the node's address has changed")
        }
        _ if gives_up_on_clash(server, pod).is_some() && port_clash_grace(server, pod, now).is_none() => {
            unhealthy("no node has the Pod's host ports free")
        }
        _ => None,
    }
}

/// Whether a match that has failed went with its node. None stands for a Pod or Node that is gone.
pub fn is_node_lost(pod: Option<&Pod>, node: Option<&Node>) -> bool {
    match node.map(|node| node.signs.health()) {
        None | Some(NodeHealth::Dead) => true,
        // A game can also crash by itself on a node that is only cordoned.
        Some(NodeHealth::Leaving) => pod.is_none_or(|pod| pod.deleting || pod.stopped.is_some()),
        Some(NodeHealth::Healthy) => false,
    }
}

/// What is holding a server up, as an event's reason and message.
pub fn blocking_reason(server: &Server, pod: &Pod, node: Option<&Node>) -> Option<(&'static str, String)> {
    if server.is_leaving() || server.state.is_terminal() {
        return None;
    }
    match (&pod.unschedulable, &pod.stuck, node) {
        (Some((why, _)), ..) => Some(("Unschedulable", why.clone())),
        (_, Some(why), _) => Some(("ContainerWaiting", why.clone())),
        (.., Some(node)) if server.node.is_empty() && node.best_address().is_none() => {
            Some(("NoAddress", format!("node {} has no IP address or DNS name", node.key)))
        }
        _ => None,
    }
}

/// How much longer a Pod whose host ports are taken everywhere may wait.
pub fn port_clash_grace(server: &Server, pod: &Pod, now: Timestamp) -> Option<Duration> {
    let (grace, since) = gives_up_on_clash(server, pod)?;
    remaining(grace, since, now)
}

/// A set replaces the server with one that has other ports. Nothing replaces a server without a set, so that
/// waits for a node, except in plain mode, where Agones' clients expect it to fail.
fn gives_up_on_clash(server: &Server, pod: &Pod) -> Option<(Duration, Timestamp)> {
    let (_, since) = pod.unschedulable.as_ref().filter(|(why, _)| why.contains("free ports"))?;
    match (&server.set, pod.native_sidecar) {
        (Some(_), _) => Some((PORT_CLASH_GRACE, *since)),
        (None, false) => Some((Duration::ZERO, Timestamp::UNIX_EPOCH)),
        (None, true) => None,
    }
}

/// The game's exit, unless it came before Ready and the kubelet will try again.
fn final_exit<'a>(server: &Server, pod: &'a Pod) -> Option<&'a Exit> {
    if !pod.restarts {
        return pod.exit.as_ref();
    }
    match &server.ready_container {
        // Our view of the Pod is from before it was ready.
        Some(id) if pod.ready_container.as_ref() != Some(id) => None,
        Some(id) => {
            pod.exit.as_ref().or(pod.earlier_exit.as_ref().filter(|_| pod.running.as_ref() != Some(id)))
        }
        None => pod.exit.as_ref().filter(|_| !server.state.is_before_ready()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_failure_is_the_nodes_if_that_is_dead_or_gone_or_took_the_pod_with_it() {
        let dead = json!({"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}});
        let [healthy, cordoned, dead] = [json!({}), json!({"spec": {"unschedulable": true}}), dead]
            .map(|node| Node::read(&node.to_string()).unwrap());
        let (crashed, evicted) = (Pod::default(), Pod { deleting: true, ..Pod::default() });
        for (pod, node, expected) in [
            (None, None, true),
            (Some(&crashed), Some(&dead), true),
            (Some(&evicted), Some(&cordoned), true),
            (Some(&crashed), Some(&cordoned), false),
            (None, Some(&healthy), false),
        ] {
            assert_eq!(is_node_lost(pod, node), expected, "{pod:?} on {node:?}");
        }
    }
}
