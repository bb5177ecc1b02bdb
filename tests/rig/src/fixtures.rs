//! Objects to create, as JSON with no namespace. Change them by indexing, or with [`merged`].

use base64::{Engine, prelude::BASE64_STANDARD};

use crate::{Pki, Value, json};

pub const SERVERS_PER_NODE: usize = 50;

/// An image that [`Nodes`](crate::Nodes) start and make Ready, as they do any other.
pub const IMAGE: &str = "example.com/game:1";
/// An image that runs but never asks to be Ready.
pub const NEVER_READY_IMAGE: &str = "example.com/game:never-ready";
/// An image that exits with an error at once.
pub const CRASHING_IMAGE: &str = "example.com/game:crash";

/// `object` with a JSON merge patch applied.
pub fn merged(mut object: Value, patch: &Value) -> Value {
    let Some(fields) = patch.as_object() else { return patch.clone() };
    let mut merged_fields = object.as_object_mut().map(std::mem::take).unwrap_or_default();
    for (key, value) in fields {
        let old = merged_fields.remove(key).unwrap_or_default();
        if !value.is_null() {
            merged_fields.insert(key.clone(), merged(old, value));
        }
    }
    merged_fields.into()
}

fn pod_template() -> Value {
    let resources = json!({"cpu": "20m", "memory": "64Mi"});
    json!({"spec": {"containers": [{"name": "game", "image": IMAGE, "resources": {"requests": resources, "limits": resources}}]}})
}

/// A Fleet as a user would write it.
pub fn fleet(name: &str, replicas: usize) -> Value {
    json!({
        "apiVersion": "agones.dev/v1",
        "kind": "Fleet",
        "metadata": {"name": name},
        "spec": {
            "replicas": replicas,
            "template": {"spec": {"ports": [{"name": "default", "containerPort": 7654}], "template": pod_template()}},
        },
    })
}

/// The same, with a game that takes `start_up` to be Ready.
pub fn slow_fleet(name: &str, replicas: usize, start_up: std::time::Duration) -> Value {
    let annotations = json!({crate::Nodes::START_UP: start_up.as_millis().to_string()});
    merged(fleet(name, replicas), &json!({"spec": {"template": {"metadata": {"annotations": annotations}}}}))
}

/// A Ready server as a Fleet's controllers would have left it, named `FLEET-00000` and so on, on `node-0` for
/// the first 50. It has no owner or finalizer, so it needs no controller.
pub fn fleet_server(fleet: &str, index: usize) -> Value {
    let (node, slot) = (index / SERVERS_PER_NODE, index % SERVERS_PER_NODE);
    let (address, port) = (format!("10.{}.{}.1", node / 256, node % 256), 7000 + slot);
    json!({
        "apiVersion": "agones.dev/v1",
        "kind": "GameServer",
        "metadata": {
            "name": format!("{fleet}-{index:05}"),
            "labels": {"agones.dev/fleet": fleet, "agones.dev/gameserverset": format!("{fleet}-x7k2p")},
            "annotations": {
                "agones.dev/sdk-version": "1.60.0",
                "agones.dev/ready-container-id": format!("containerd://{index:064x}"),
            },
        },
        "spec": {
            "container": "game",
            "scheduling": "Packed",
            "ports": [{"name": "default", "container": "game", "portPolicy": "Dynamic", "range": "default", "protocol": "UDP", "containerPort": 7654, "hostPort": port}],
            "health": {"initialDelaySeconds": 5, "periodSeconds": 5, "failureThreshold": 3},
            "sdkServer": {"logLevel": "Info", "grpcPort": 9357, "httpPort": 9358},
            "eviction": {"safe": "Never"},
            "template": pod_template(),
        },
        "status": {
            "state": "Ready",
            "address": address,
            "addresses": [
                {"type": "ExternalIP", "address": address},
                {"type": "Hostname", "address": format!("node-{node}")},
                {"type": "PodIP", "address": format!("10.{}.{}.{}", node / 256, node % 256, slot + 2)},
            ],
            "nodeName": format!("node-{node}"),
            "ports": [{"name": "default", "port": port}],
            "eviction": {"safe": "Never"},
        },
    })
}

/// The first `count` of [`fleet_server`].
pub fn fleet_servers(fleet: &str, count: usize) -> Vec<Value> {
    (0..count).map(|index| fleet_server(fleet, index)).collect()
}

/// [`fleet_servers`] that each have an empty counter.
pub fn shared_servers(fleet: &str, count: usize, counter: &str, capacity: usize) -> Vec<Value> {
    let counters = json!({"counters": {counter: {"count": 0, "capacity": capacity}}});
    let patch = json!({"spec": counters, "status": counters});
    fleet_servers(fleet, count).into_iter().map(|server| merged(server, &patch)).collect()
}

/// A policy, and cluster, called `name` that allocates in `namespace` of the gateway's own cluster.
pub fn local_policy(name: &str, priority: u32, weight: u32, namespace: &str) -> Value {
    json!({
        "apiVersion": "multicluster.agones.dev/v1",
        "kind": "GameServerAllocationPolicy",
        "metadata": {"name": name},
        "spec": {"priority": priority, "weight": weight, "connectionInfo": {"clusterName": name, "namespace": namespace}},
    })
}

/// The Secret that [`remote_policy`] names.
pub const SECRET: &str = "remote-client";

/// A policy that forwards to `endpoints` with the credentials in [`client_secret`].
pub fn remote_policy(
    name: &str,
    priority: u32,
    weight: u32,
    namespace: &str,
    endpoints: &[impl ToString],
) -> Value {
    let endpoints: Vec<_> = endpoints.iter().map(ToString::to_string).collect();
    let connection = json!({"allocationEndpoints": endpoints, "secretName": SECRET});
    merged(local_policy(name, priority, weight, namespace), &json!({"spec": {"connectionInfo": connection}}))
}

/// The Secret called [`SECRET`], with the client certificate and authority of `pki`.
pub fn client_secret(pki: &Pki) -> Value {
    let data = json!({
        "tls.crt": BASE64_STANDARD.encode(&pki.client.certificate),
        "tls.key": BASE64_STANDARD.encode(&pki.client.key),
        "ca.crt": BASE64_STANDARD.encode(&pki.ca.pem),
    });
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": SECRET}, "data": data})
}
