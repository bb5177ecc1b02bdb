//! What goes on beside each game: it acknowledges allocations, hears of players, and answers gateways.
//!
//! A sidecar knows of a player at once, and stores that only later. Some are Agones', which answer no question, and
//! some games are hung, and acknowledge nothing.

use std::{collections::BTreeSet, sync::Arc};

use futures::{StreamExt as _, channel::mpsc};
use serde_json::Value;
use tokio::time::sleep;
use usher_api::{claim_window, keys};

use super::{
    audit::Actor,
    millis, up_to,
    world::{NAMESPACE, World},
};
use crate::dev::store::Kind;

pub const SIGNAL: &str = "label:joined";
pub const JOINED: &str = "agones.dev/sdk-joined";
/// Label on servers whose game is hung.
pub const MUTE: &str = "mute";

/// The servers that a player has reached since they were last Ready.
pub type Claimed = BTreeSet<String>;

/// Reacts to each change of a server, given as its region and name.
pub async fn run(world: Arc<World>, mut changes: mpsc::UnboundedReceiver<(usize, String)>) {
    while let Some((region, name)) = changes.next().await {
        let world = world.clone();
        tokio::spawn(async move {
            sleep(up_to(millis(if world.fault() { 900 } else { 60 }))).await;
            write(&world, region, &name, false);
        });
    }
}

pub fn player_arrives(world: &Arc<World>, server: &str) {
    let region = server.split('-').nth(1).unwrap().parse().unwrap();
    let Some(stored) = find(world, region, server) else { return };
    world.claimed.lock().insert(server.to_owned());
    world.audit.lock().player_arrived(server);
    // Only usher's sidecar is allowed to be cut off from the API server.
    let lag = up_to(millis(if is_ours(&stored) { 8000 } else { 1000 }));
    let (world, server) = (world.clone(), server.to_owned());
    tokio::spawn(async move {
        sleep(lag).await;
        write(&world, region, &server, true);
    });
}

fn find(world: &World, region: usize, name: &str) -> Option<Value> {
    let servers = world.regions[region].store.list(Kind::GameServer).into_iter();
    let mut allocated = servers.filter(|server| server["status"]["state"] == "Allocated");
    allocated.find(|server| server["metadata"]["name"] == name).map(|server| Value::clone(&server))
}

fn is_ours(server: &Value) -> bool {
    server["metadata"]["annotations"][keys::SDK_WRITE].is_string()
}

fn write(world: &World, region: usize, name: &str, stores_signal: bool) {
    let Some(server) = find(world, region, name) else { return };
    let (is_claimed, mut metadata) = (world.claimed.lock().contains(name), server["metadata"].clone());
    if metadata["labels"][MUTE].is_null() {
        metadata["annotations"][keys::ACKNOWLEDGED] = metadata["annotations"][keys::LAST_ALLOCATED].clone();
    }
    if let Some(question) =
        metadata["annotations"][claim_window::QUESTION].as_str().filter(|_| is_ours(&server))
    {
        metadata["annotations"][claim_window::ANSWER] = claim_window::answer(question, !is_claimed).into();
    }
    if stores_signal && is_claimed {
        metadata["labels"][JOINED] = "true".into();
    }
    if metadata != server["metadata"] {
        world.audit.lock().actor = Actor::Sidecar;
        drop(
            world.regions[region]
                .store
                .update(Kind::GameServer, NAMESPACE, name, |server| server["metadata"] = metadata),
        );
        world.audit.lock().actor = Actor::Usher;
    }
}
