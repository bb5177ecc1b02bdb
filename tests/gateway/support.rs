//! What several of these tests need.

use std::path::PathBuf;

use rig::{
    Allocation, Client, Code, ControlPlane, Kind, Namespace, Refusal, Request, Result, Store, Tuning, Usher,
    Value,
    fixtures::{self, merged},
    json,
};

pub const FLEET: &str = "arena";
pub const FIRST: &str = "arena-00000";

/// Creates `objects`, then starts a gateway, which has seen them all by the time it is ready.
pub async fn gateway_over(ns: &Namespace, objects: Vec<Value>) -> Result<Usher> {
    ns.create_all(objects).await?;
    Usher::gateway(ns.plane()).start().await
}

pub fn servers(count: usize) -> Vec<Value> {
    fixtures::fleet_servers(FLEET, count)
}

/// A request for any Ready server of [`FLEET`].
pub fn any(ns: &Namespace) -> Request {
    Request::fleet(ns.name(), FLEET)
}

/// A request in `ns` with these fields.
pub fn asking(ns: &Namespace, fields: &Value) -> Request {
    Request::new(&merged(json!({"namespace": ns.name()}), fields))
}

/// Takes one of the `rooms` of a running server, or else of a Ready one.
pub fn a_room(ns: &Namespace) -> Request {
    let with_room = |state| json!({"gameServerState": state, "counters": {"rooms": {"minAvailable": 1}}});
    let take = json!({"rooms": {"action": "Increment", "amount": 1}});
    asking(
        ns,
        &json!({"gameServerSelectors": [with_room("ALLOCATED"), with_room("READY")], "counters": take}),
    )
}

pub fn both_protocols(gateway: &Usher) -> [Client; 2] {
    [gateway.grpc(), gateway.rest()]
}

/// Checks that a call was refused with `code` and a message that mentions `text`.
#[track_caller]
pub fn assert_refused(outcome: Result<Allocation, Refusal>, code: Code, text: &str) -> Refusal {
    let refusal = outcome.expect_err("a refusal");
    assert!(
        refusal.code == code && refusal.message.contains(text),
        "expected {code:?} about {text:?}, got {refusal}"
    );
    refusal
}

pub async fn allocated_count(ns: &Namespace) -> Result<usize> {
    Ok(ns.servers_in("Allocated").await?.len())
}

pub async fn rooms_taken(ns: &Namespace) -> Result<Vec<u64>> {
    let servers = ns.list(Kind::GAME_SERVER).await?;
    Ok(servers.iter().filter_map(|server| server["status"]["counters"]["rooms"]["count"].as_u64()).collect())
}

/// A namespace in which objects may have any fields: those of a later Agones, or damaged ones.
pub async fn with_open_schema(ns: &Namespace) -> Result<Namespace> {
    match ns.plane().store() {
        Store::Embedded => Ok(ns.clone()),
        Store::Real => {
            rig::shared("open schema", open_plane(ns.plane().usher().into())).await?.namespace().await
        }
    }
}

async fn open_plane(usher: PathBuf) -> Result<ControlPlane> {
    let plane = ControlPlane::bare(usher, Tuning::Cheap).await?;
    let crd = |group: &str, kind: &str, plural: &str| {
        let schema =
            json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
        json!({
            "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
            "metadata": {"name": format!("{plural}.{group}")},
            "spec": {
                "group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural},
                "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
            },
        })
    };
    let servers = crd("agones.dev", "GameServer", "gameservers");
    let policies =
        crd("multicluster.agones.dev", "GameServerAllocationPolicy", "gameserverallocationpolicies");
    plane.install_crds(&format!("{servers}\n---\n{policies}")).await?;
    Ok(plane)
}
