//! The GameServer's schema.

use serde_json::json;

use super::field::{
    Field, boolean, int32, int64, list_of, map_of, object, one_of, port, string, strings, time,
};
use crate::MAX_LIST_CAPACITY;
use crate::capacity::default_capacity;

pub const SCHEDULING: &[&str] = &["Packed", "Distributed"];

pub fn root(spec: Field) -> Field {
    object(
        "A GameServer is one dedicated game server process: the Pod that runs it, the address and ports that \
         players connect to, and whether it is free or in use. Most are made by a Fleet.",
        [("spec", spec), ("status", status())],
    )
}

pub fn spec(pod_template: Field) -> Field {
    let container = string("The container that runs the game. Needed only when the template has several.")
        .with("maxLength", 63)
        .with("pattern", "^[a-z0-9]([-a-z0-9]*[a-z0-9])?$");
    let scheduling = "Packed (the default) prefers nodes that already run game servers, so that empty nodes can \
                      be removed. Distributed leaves placement to the Kubernetes scheduler.";
    let players = object(
        "Turns on player tracking. Needs the feature gate PlayerTracking; a list does the same without one.",
        [("initialCapacity", int64(0, "How many players fit, until the game says otherwise."))],
    );
    object(
        "How to run the game server: its Pod, ports, health checks and starting values.",
        [
            ("template", pod_template.required()),
            ("container", container),
            ("scheduling", one_of(SCHEDULING, scheduling)),
            ("ports", list_of("The ports that players connect to.", spec_port())),
            ("health", health()),
            ("sdkServer", sdk_server()),
            ("players", players.nullable()),
            ("counters", counters("The counters that this server has, by name, with their starting values.")),
            (
                "lists",
                lists(
                    "The lists that this server has, by name, with their starting values.",
                    Some(MAX_LIST_CAPACITY),
                ),
            ),
            ("eviction", eviction("Which disruptions the game can bear.")),
            ("immutableReplicas", immutable_replicas()),
        ],
    )
    .required()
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
    object(
        "One port of the game server.",
        [
            ("name", string("Identifies the port in the status and in allocation replies.")),
            ("portPolicy", policy),
            ("range", string(range)),
            ("protocol", one_of(&["UDP", "TCP", "TCPUDP"], protocol)),
            ("container", string("The container or native sidecar that listens. Defaults to the game's.")),
            ("containerPort", port("The port that the container listens on. Leave it out for Passthrough.")),
            (
                "hostPort",
                port("The port on the node. Give it for Static; otherwise the controller writes it."),
            ),
        ],
    )
}

fn health() -> Field {
    object(
        "How often the game must call the SDK's Health. A server that stops becomes Unhealthy.",
        [
            ("disabled", boolean("Turns off health checking, and the liveness probe that comes with it.")),
            ("periodSeconds", int32(0, "The longest gap allowed between two Health calls. Defaults to 5.")),
            ("failureThreshold", int32(1, "How many periods in a row may be missed. Defaults to 3.")),
            (
                "initialDelaySeconds",
                int32(0, "How long the game has to start before checks begin. Defaults to 5."),
            ),
        ],
    )
}

fn sdk_server() -> Field {
    let levels = &["Error", "Info", "Debug", "Trace"];
    object(
        "Settings of the SDK sidecar, which the game talks to on localhost.",
        [
            ("logLevel", one_of(levels, "How much the sidecar logs. Defaults to Info.")),
            (
                "grpcPort",
                port("The sidecar's gRPC port, given to the game as AGONES_SDK_GRPC_PORT. Defaults to 9357."),
            ),
            (
                "httpPort",
                port("The sidecar's REST port, given to the game as AGONES_SDK_HTTP_PORT. Defaults to 9358."),
            ),
        ],
    )
}

fn counters(description: &str) -> Field {
    let fields = [
        ("count", int64(0, "The counter's value, from 0 to its capacity.").with("default", 0)),
        ("capacity", int64(0, "The most that the count may reach.").with("default", default_capacity())),
    ];
    map_of(
        description,
        object("A number that the game and allocations change, such as rooms in use.", fields),
    )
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
    let fields = [("capacity", capacity), ("values", values)];
    map_of(description, object("Strings that the game and allocations change, such as player IDs.", fields))
}

fn eviction(description: &str) -> Field {
    let safe = one_of(
        &["Always", "OnUpgrade", "Never"],
        "Never (the default): the Pod blocks both node drains and the cluster autoscaler. OnUpgrade: a drain may \
         evict it. Always: either may.",
    );
    object(description, [("safe", safe)])
}

fn immutable_replicas() -> Field {
    int32(1, "Always 1. It backs the scale subresource, which lets a disruption budget cover the Pod.")
        .with("maximum", 1)
        .with("default", 1)
}

fn status() -> Field {
    let port = object(
        "One port that players connect to.",
        [
            ("name", string("The port's name in the spec.")),
            ("port", int32(0, "The host port, or the container port when the policy is None.")),
        ],
    );
    let address = object(
        "One address of the node or the Pod.",
        [
            ("type", string("A node address type, such as ExternalIP, or PodIP.")),
            ("address", string("The IP address or DNS name.")),
        ],
    );
    let players = object(
        "The players that the game has reported. Needs the feature gate PlayerTracking.",
        [
            ("count", int64(0, "How many players are connected.")),
            ("capacity", int64(0, "How many players fit on the server.")),
            ("ids", strings("The IDs of the connected players.").nullable()),
        ],
    );
    let preferred = "The address that players should use: the node's first ExternalDNS, ExternalIP, InternalDNS or \
                     InternalIP, in that order.";
    object(
        "Where the server is in its life, how to reach it, and its live counters and lists.",
        [
            ("state", state()),
            ("ports", list_of("The ports that players connect to, in the order of the spec.", port)),
            ("address", string(preferred)),
            ("addresses", list_of("Every address of the node, then those of the Pod.", address)),
            ("nodeName", string("The node that runs the Pod.")),
            ("reservedUntil", time("When a timed reservation ends and the server becomes Ready again.")),
            ("players", players.nullable()),
            ("counters", counters("The live value of each counter, by name.")),
            // A list of the highest capacity can be overfull too.
            ("lists", lists("The live values of each list, by name.", None)),
            ("eviction", eviction("The eviction setting in force, after the Pod template's annotations.")),
            ("immutableReplicas", immutable_replicas()),
        ],
    )
}

fn state() -> Field {
    // Go clients send the empty string on create, and there may be no webhook to replace it.
    let names = [
        "PortAllocation",
        "Creating",
        "Starting",
        "Scheduled",
        "RequestReady",
        "Ready",
        "Reserved",
        "Allocated",
        "Unhealthy",
        "Error",
        "Shutdown",
        "",
    ];
    one_of(
        &names,
        "PortAllocation, Creating, Starting and Scheduled: the Pod is on its way. RequestReady: the game has \
         called Ready. Ready: free to allocate. Allocated: in use. Reserved: held by the game. Scaling never \
         removes those two. Unhealthy: the game or its Pod failed. Error: the Pod could not be created. Shutdown: \
         about to be deleted.",
    )
}
