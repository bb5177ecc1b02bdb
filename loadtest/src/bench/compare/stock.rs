//! The servers that the comparison allocates. They are made once, and put back to Ready between subjects.

use std::sync::OnceLock;

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use rig::{Kind, Namespace, Value, fixtures, json};

/// Servers that hold one match each.
pub const ARENA: &str = "arena";
/// Servers that hold [`ROOMS`] matches each, in the counter `rooms`.
pub const LOBBY: &str = "lobby";
pub const ROOMS: usize = 100;

pub struct Stock {
    pub ns: Namespace,
    /// What each server's `managedFields` are put back to, since a gateway may drop them.
    managers: OnceLock<Value>,
}

impl Stock {
    /// Without `managedFields`, servers are as usher's controllers leave them.
    pub fn new(ns: Namespace, has_managed_fields: bool) -> Self {
        Self { ns, managers: if has_managed_fields { OnceLock::new() } else { json!([{}]).into() } }
    }

    /// Server `index` of `fleet`, owned by a set as a Fleet's servers are.
    pub fn server(fleet: &str, index: usize) -> Value {
        let mut server = fixtures::fleet_server(fleet, index);
        server["metadata"]["ownerReferences"] = json!([{
            "apiVersion": "agones.dev/v1", "kind": "GameServerSet", "name": format!("{fleet}-x7k2p"),
            "uid": "0b6f3c1e-58a4-4d2b-9f67-3e1c7a90d5b2", "controller": true, "blockOwnerDeletion": true,
        }]);
        if fleet == LOBBY {
            for part in ["spec", "status"] {
                server[part]["counters"] = json!({"rooms": {"count": 0, "capacity": ROOMS}});
            }
        }
        server
    }

    pub async fn list(&self, fleet: &str) -> Result<Vec<Value>> {
        let collection = Kind::GAME_SERVER.collection(Some(self.ns.name()));
        self.ns.api().list(&format!("{collection}?labelSelector=agones.dev/fleet%3D{fleet}")).await
    }

    /// Leaves `fleet` with at least `count` servers, all Ready and as new, and returns them.
    pub async fn ready(&self, fleet: &str, count: usize) -> Result<Vec<Value>> {
        let mut servers = self.list(fleet).await?;
        let missing = (servers.len()..count).map(|index| Self::server(fleet, index)).collect();
        servers.extend(self.ns.create_all(missing).await?);
        let reset = |server: Value| async move {
            let managers = self.managers.get_or_init(|| server["metadata"]["managedFields"].clone());
            let is_to_lose_them = *managers == json!([{}]) && server["metadata"]["managedFields"].is_array();
            if server["status"]["state"] == "Ready" && !is_to_lose_them {
                return Ok(server);
            }
            let mut patch = as_new(fleet, &server);
            patch["metadata"]["managedFields"] = managers.clone();
            self.ns
                .patch(Kind::GAME_SERVER, server["metadata"]["name"].as_str().unwrap_or_default(), &patch)
                .await
        };
        stream::iter(servers).map(reset).buffered(32).try_collect().await
    }
}

/// The patch that removes every trace of allocation from `server`.
fn as_new(fleet: &str, server: &Value) -> Value {
    let new = Stock::server(fleet, 0);
    let mut patch = json!({"status": {"state": "Ready", "counters": new["status"]["counters"]}});
    for part in ["labels", "annotations"] {
        let keys = server["metadata"][part].as_object().into_iter().flatten().map(|(key, _)| key);
        for added in keys.filter(|key| new["metadata"][part].get(key).is_none()) {
            patch["metadata"][part][added] = Value::Null;
        }
    }
    patch
}
