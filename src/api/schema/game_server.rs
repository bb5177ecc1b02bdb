//! The GameServer's schema.

use serde_json::json;

use super::field::{
    Field, boolean, int32, int64, list_of, map_of, object, one_of, port, string, strings, time,
};
use crate::capacity::default_capacity;
use crate::{MAX_LIST_CAPACITY, State};

pub const SCHEDULING: &[&str] = &["Packed", "Distributed"];

pub fn root(spec: Field) -> Field {
    let description = "A GameServer is one dedicated game server process: the Pod that runs it, the address \
                       and ports that players connect to, and whether it is free or in use. Most are made by \
                       a Fleet.";
    object(description).require("spec", spec).and("status", status())
}

pub fn spec(pod_template: Field) -> Field {
    let container = string("The container that runs the game. Needed only when the template has several.")
        .with("maxLength", 63)
        .with("pattern", "^[a-z0-9]([-a-z0-9]*[a-z0-9])?$");
    let scheduling = "Packed (the default) prefers nodes that already run game servers, so that empty nodes can \
                      be removed. Distributed leaves placement to the Kubernetes scheduler.";
    let players = object(
        "Turns on player tracking. Needs the feature gate PlayerTracking; a list does the same without one.",
    )
    .and("initialCapacity", int64(0, "How many players fit, until the game says otherwise."));
    let starting_lists = "The lists that this server has, by name, with their starting values.";
    object("How to run the game server: its Pod, ports, health checks and starting values.")
        .require("template", pod_template)
        .and("container", container)
        .and("scheduling", one_of(SCHEDULING, scheduling))
        .and("ports", list_of("The ports that players connect to.", spec_port()))
        .and("health", health())
        .and("sdkServer", sdk_server())
        .and("players", players.nullable())
        .and("counters", counters("The counters that this server has, by name, with their starting values."))
        .and("lists", lists(starting_lists, Some(MAX_LIST_CAPACITY)))
        .and("eviction", eviction("Which disruptions the game can bear."))
        .and("immutableReplicas", immutable_replicas())
}

fn spec_port() -> Field {
    let policy = one_of(
        &["Dynamic", "Static", "Passthrough", "None"],
        "How the host port is chosen. Dynamic (the default): the controller picks a free one. Static: hostPort \
         is used. Passthrough: as Dynamic, and the container listens on the same number. None: there is no host \
         port, and players reach the Pod directly.",
    );
    let protocol = "UDP (the default), TCP, or TCPUDP for one number on both. A TCPUDP port is split into \
                    <name>-tcp and <name>-udp.";
    let range = "The named range that a Dynamic or Passthrough host port comes from. Defaults to `default`; the \
                 controllers' --additional-port-ranges defines others.";
    object("One port of the game server.")
        .and("name", string("Identifies the port in the status and in allocation replies."))
        .and("portPolicy", policy)
        .and("range", string(range))
        .and("protocol", one_of(&["UDP", "TCP", "TCPUDP"], protocol))
        .and("container", string("The container or native sidecar that listens. Defaults to the game's."))
        .and("containerPort", port("The port that the container listens on. Leave it out for Passthrough."))
        .and(
            "hostPort",
            port("The port on the node. Give it for Static; otherwise the controller writes it."),
        )
}

fn health() -> Field {
    object("How often the game must call the SDK's Health. A server that stops becomes Unhealthy.")
        .and("disabled", boolean("Turns off health checking, and the liveness probe that comes with it."))
        .and("periodSeconds", int32(0, "The longest gap allowed between two Health calls. Defaults to 5."))
        .and("failureThreshold", int32(1, "How many periods in a row may be missed. Defaults to 3."))
        .and(
            "initialDelaySeconds",
            int32(0, "How long the game has to start before checks begin. Defaults to 5."),
        )
}

fn sdk_server() -> Field {
    let levels = &["Error", "Info", "Debug", "Trace"];
    object("Settings of the SDK sidecar, which the game talks to on localhost.")
        .and("logLevel", one_of(levels, "How much the sidecar logs. Defaults to Info."))
        .and(
            "grpcPort",
            port("The sidecar's gRPC port, given to the game as AGONES_SDK_GRPC_PORT. Defaults to 9357."),
        )
        .and(
            "httpPort",
            port("The sidecar's REST port, given to the game as AGONES_SDK_HTTP_PORT. Defaults to 9358."),
        )
}

fn counters(description: &str) -> Field {
    let counter = object("A number that the game and allocations change, such as rooms in use.")
        .and("count", int64(0, "The counter's value, from 0 to its capacity.").with("default", 0))
        .and("capacity", int64(0, "The most that the count may reach.").with("default", default_capacity()));
    map_of(description, counter)
}

fn lists(description: &str, max_values: Option<i64>) -> Field {
    let capacity = int64(0, "The most values that the list may hold.")
        .with("maximum", MAX_LIST_CAPACITY)
        .with("default", default_capacity());
    let mut values = strings("The list's values, each at most once.")
        .with("x-kubernetes-list-type", "set")
        .with("default", json!([]));
    if let Some(max_values) = max_values {
        values = values.with("maxItems", max_values);
    }
    let list = object("Strings that the game and allocations change, such as player IDs.");
    map_of(description, list.and("capacity", capacity).and("values", values))
}

fn eviction(description: &str) -> Field {
    let safe = one_of(
        &["Always", "OnUpgrade", "Never"],
        "Never (the default): the Pod blocks both node drains and the cluster autoscaler. OnUpgrade: a drain may \
         evict it. Always: either may.",
    );
    object(description).and("safe", safe)
}

fn immutable_replicas() -> Field {
    int32(1, "Always 1. It backs the scale subresource, which lets a disruption budget cover the Pod.")
        .with("maximum", 1)
        .with("default", 1)
}

fn status() -> Field {
    let port = object("One port that players connect to.")
        .and("name", string("The port's name in the spec."))
        .and("port", int32(0, "The host port, or the container port when the policy is None."));
    let address = object("One address of the node or the Pod.")
        .and("type", string("A node address type, such as ExternalIP, or PodIP."))
        .and("address", string("The IP address or DNS name."));
    let players = object("The players that the game has reported. Needs the feature gate PlayerTracking.")
        .and("count", int64(0, "How many players are connected."))
        .and("capacity", int64(0, "How many players fit on the server."))
        .and("ids", strings("The IDs of the connected players.").nullable());
    let preferred = "The address that players should use: the node's first ExternalDNS, ExternalIP, InternalDNS or \
                     InternalIP, in that order.";
    object("Where the server is in its life, how to reach it, and its live counters and lists.")
        .and("state", state())
        .and("ports", list_of("The ports that players connect to, in the order of the spec.", port))
        .and("address", string(preferred))
        .and("addresses", list_of("Every address of the node, then those of the Pod.", address))
        .and("nodeName", string("The node that runs the Pod."))
        .and("reservedUntil", time("When a timed reservation ends and the server becomes Ready again."))
        .and("players", players.nullable())
        .and("counters", counters("The live value of each counter, by name."))
        // A list of the highest capacity can be overfull too.
        .and("lists", lists("The live values of each list, by name.", None))
        .and("eviction", eviction("The eviction setting in force, after the Pod template's annotations."))
        .and("immutableReplicas", immutable_replicas())
}

fn state() -> Field {
    // Go clients send the empty string on create, and there may be no webhook to replace it.
    let names = Vec::from_iter(State::named().chain([State::New]).map(State::as_str));
    one_of(
        &names,
        "PortAllocation, Creating, Starting and Scheduled: the Pod is on its way. RequestReady: the game has \
         called Ready. Ready: free to allocate. Allocated: in use. Reserved: held by the game. Scaling never \
         removes those two. Unhealthy: the game or its Pod failed. Error: the Pod could not be created. Shutdown: \
         about to be deleted.",
    )
}
