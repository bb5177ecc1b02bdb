//! The statuses of sets and Fleets. Every sum saturates.

use std::{collections::BTreeMap, sync::Arc};

use smol_str::SmolStr;
use usher_api::{
    Counter, Fleet, FleetStatus, GameServerSet, GameServerSetStatus, Gate, Gates, PlayerTotals, State,
    Totals, keys, node::NodeHealth,
};

use crate::controllers::{cache::UnhealthyNodes, records::Server};

pub fn set_status(
    set: &GameServerSet,
    members: &[Arc<Server>],
    nodes: &UnhealthyNodes,
    gates: Gates,
) -> GameServerSetStatus {
    let name = set.metadata.name.as_deref().unwrap_or_default();
    let mut status = GameServerSetStatus {
        players: gates.enabled(Gate::PlayerTracking).then(PlayerTotals::default),
        label_selector: format!("{}={name}", keys::GAME_SERVER_SET),
        ..GameServerSetStatus::default()
    };
    let has_tallies = gates.enabled(Gate::CountsAndLists);
    if has_tallies {
        status.counters = zeros(&set.spec.template.spec.counters);
        status.lists = zeros(&set.spec.template.spec.lists);
    }
    for server in members {
        if server.is_leaving() {
            status.shutdown_replicas += 1;
            continue;
        }
        let allocated = server.state == State::Allocated;
        // Only `displaced` tells of a Node that was deleted.
        let is_lost = server.displaced == Some(NodeHealth::Dead) || nodes.is_dead(&server.node);
        status.replicas += 1;
        status.ready_replicas += i32::from(server.state == State::Ready && !is_lost);
        status.reserved_replicas += i32::from(server.state == State::Reserved);
        status.allocated_replicas += i32::from(allocated);
        if server.state == State::Ready || server.state.is_in_use() {
            add_players(&mut status.players, server.players);
        }
        if has_tallies {
            add_server(&mut status.counters, &server.counters, allocated);
            add_server(&mut status.lists, &server.lists, allocated);
        }
    }
    status
}

/// `allocations` are those that the stored status does not count yet.
pub fn fleet_status(
    fleet: &Fleet,
    sets: &[Arc<GameServerSet>],
    allocations: i64,
    gates: Gates,
) -> FleetStatus {
    let mut status = FleetStatus {
        allocations: fleet.status.allocations.saturating_add(allocations),
        players: gates.enabled(Gate::PlayerTracking).then(PlayerTotals::default),
        label_selector: format!("{}={}", keys::FLEET, fleet.metadata.name.as_deref().unwrap_or_default()),
        ..FleetStatus::default()
    };
    for set in sets.iter().map(|set| &set.status) {
        status.replicas = status.replicas.saturating_add(set.replicas);
        status.ready_replicas = status.ready_replicas.saturating_add(set.ready_replicas);
        status.reserved_replicas = status.reserved_replicas.saturating_add(set.reserved_replicas);
        status.allocated_replicas = status.allocated_replicas.saturating_add(set.allocated_replicas);
        add_players(&mut status.players, set.players);
        set.counters.iter().for_each(|(name, more)| add(&mut status.counters, name, more));
        set.lists.iter().for_each(|(name, more)| add(&mut status.lists, name, more));
    }
    status
}

fn zeros<T>(declared: &BTreeMap<String, T>) -> BTreeMap<String, Totals> {
    declared.keys().map(|name| (name.clone(), Totals::default())).collect()
}

fn add_players(total: &mut Option<PlayerTotals>, more: Option<PlayerTotals>) {
    if let (Some(total), Some(more)) = (total, more) {
        total.count = total.count.saturating_add(more.count);
        total.capacity = total.capacity.saturating_add(more.capacity);
    }
}

fn add_server(all: &mut BTreeMap<String, Totals>, tallies: &[(SmolStr, Counter)], allocated: bool) {
    for &(ref name, Counter { count, capacity }) in tallies {
        let (allocated_count, allocated_capacity) = if allocated { (count, capacity) } else { (0, 0) };
        add(all, name, &Totals { count, capacity, allocated_count, allocated_capacity });
    }
}

fn add(all: &mut BTreeMap<String, Totals>, name: &str, more: &Totals) {
    let Some(total) = all.get_mut(name) else {
        all.insert(name.to_owned(), *more);
        return;
    };
    total.count = total.count.saturating_add(more.count);
    total.capacity = total.capacity.saturating_add(more.capacity);
    total.allocated_count = total.allocated_count.saturating_add(more.allocated_count);
    total.allocated_capacity = total.allocated_capacity.saturating_add(more.allocated_capacity);
}
