//! A GameServer as the SDK presents it to the game.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use usher_api::{
    Address, Counter, GameServer, GameServerStatus, Gate, Gates, List, Players, StatusPort, claim_window,
    keys, receipt,
};

use crate::wire::pb::sdk::{
    self as pb,
    game_server::{self, status},
};

/// usher's own bookkeeping.
const HIDDEN: [&str; 4] =
    [receipt::ANNOTATION, keys::SDK_WRITE, claim_window::QUESTION, claim_window::ANSWER];

pub fn of(server: &GameServer, gates: Gates) -> pb::GameServer {
    let (metadata, health) = (&server.metadata, server.spec.health);
    let seconds = |time: &Option<Time>| time.as_ref().map_or(0, |time| time.0.as_second());
    let shown = metadata.annotations.iter().flatten().filter(|(key, _)| !HIDDEN.contains(&key.as_str()));
    pb::GameServer {
        object_meta: Some(game_server::ObjectMeta {
            name: metadata.name.clone().unwrap_or_default(),
            namespace: metadata.namespace.clone().unwrap_or_default(),
            uid: metadata.uid.clone().unwrap_or_default(),
            resource_version: metadata.resource_version.clone().unwrap_or_default(),
            generation: metadata.generation.unwrap_or_default(),
            creation_timestamp: seconds(&metadata.creation_timestamp),
            deletion_timestamp: seconds(&metadata.deletion_timestamp),
            annotations: shown.map(|(key, value)| (key.clone(), value.clone())).collect(),
            labels: metadata.labels.clone().unwrap_or_default(),
        }),
        spec: Some(game_server::Spec {
            health: Some(game_server::spec::Health {
                disabled: health.disabled,
                period_seconds: health.period_seconds,
                failure_threshold: health.failure_threshold,
                initial_delay_seconds: health.initial_delay_seconds,
            }),
        }),
        status: Some(status_of(server.status.clone(), gates)),
    }
}

fn status_of(mut stored: GameServerStatus, gates: Gates) -> game_server::Status {
    if !gates.enabled(Gate::CountsAndLists) {
        (stored.counters, stored.lists) = Default::default();
    }
    let address = |Address { kind, address }| status::Address { r#type: kind, address };
    let players = |Players { count, capacity, ids }| status::PlayerStatus { count, capacity, ids };
    let counter = |(name, Counter { count, capacity })| (name, status::CounterStatus { count, capacity });
    let list = |(name, List { capacity, values })| (name, status::ListStatus { capacity, values });
    game_server::Status {
        state: stored.state.to_string(),
        address: stored.address,
        addresses: stored.addresses.into_iter().map(address).collect(),
        ports: stored
            .ports
            .into_iter()
            .map(|StatusPort { name, port }| status::Port { name, port })
            .collect(),
        players: stored.players.filter(|_| gates.enabled(Gate::PlayerTracking)).map(players),
        counters: stored.counters.into_iter().map(counter).collect(),
        lists: stored.lists.into_iter().map(list).collect(),
    }
}
