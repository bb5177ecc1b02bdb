//! Whatever happens to the servers, each way of answering must give what a plain scan gives, in the same order.

use std::{cell::Cell, cmp::Reverse, collections::BTreeMap};

use proptest::{
    array::uniform,
    collection::vec,
    prelude::*,
    test_runner::{RngSeed, TestRunner},
};
use serde::Deserialize as _;
use serde_json::{Value, json};
use usher_api::{Order, Scheduling, State, keys};

use super::{super::*, ranking, rooms};
use crate::{bench::read, mix};

const NODES: u8 = 6;
const HEALTH: [Option<NodeHealth>; 6] = {
    let healthy = Some(NodeHealth::Healthy);
    [healthy, healthy, healthy, Some(NodeHealth::Leaving), Some(NodeHealth::Dead), None]
};

fn namespace(name: u8) -> &'static str {
    if name.is_multiple_of(8) { "other" } else { "games" }
}

fn server(name: u8, [state, node, fleet, game, count, seats, player, free]: [u8; 8]) -> Arc<Server> {
    let mut labels = json!({ keys::FLEET: (fleet % 3).to_string(), format!("own-{}", game % 30): "" });
    if game % 4 > 0 {
        labels["match"] = (game % 20).to_string().into();
    }
    let values = [format!("p{}", player % 40), format!("p{}", player % 2), "p0".into()];
    let status = json!({
        "state": (["Ready", "Ready", "Ready", "Allocated", "Allocated", "Reserved"][usize::from(state % 6)]),
        "nodeName": format!("node-{}", node % NODES),
        "counters": (count % 8 > 0).then(|| json!({ "rooms": { "count": i64::from(count % 7) - 1, "capacity": 4 + count % 3 } })),
        "lists": (seats % 8 > 0).then(|| json!({ "players": { "capacity": seats % 7, "values": values[..usize::from(seats % 4)] } })),
        "players": (free % 3 > 0).then(|| json!({ "count": free % 5, "capacity": 3 })),
    });
    let metadata = json!({
        "namespace": namespace(name), "name": name.to_string(), "resourceVersion": "1", "labels": labels,
        "annotations": (state > 240).then(|| json!({ keys::POD_TERMINATING: "true" })),
        "deletionTimestamp": (node > 240).then_some("2027-01-01T00:00:00Z"),
    });
    read(json!({ "metadata": metadata, "status": status }))
}

/// The bits of `shape` say what it tests.
fn selector(shape: u16, [fleet, game, low, high, player]: [u8; 5]) -> Selector {
    let test = |key: &str, operator, values: &[u8]| json!({ "key": key, "operator": operator, "values": Vec::from_iter(values.iter().map(u8::to_string)) });
    let (min, max) = (low % 4, if high % 3 == 0 { 0 } else { low % 4 + high % 3 });
    let parts = [
        json!({ "gameServerState": "Allocated" }),
        json!({ "matchLabels": { keys::FLEET: (fleet % 3).to_string() } }),
        json!({ "counters": { "rooms": { "minAvailable": min, "maxAvailable": max } } }),
        json!({ "counters": { "rooms": { "minCount": high % 2, "maxCount": (high % 2) * (1 + low % 5) } } }),
        json!({ "lists": { "players": { "minAvailable": player % 3, "maxAvailable": player % 2 * 4 } } }),
        json!({ "lists": { "players": { "containsValue": format!("p{}", player % if high > 60 { 2 } else { 40 }) } } }),
        json!({ "players": { "minAvailable": 1 + fleet % 2, "maxAvailable": game % 2 * 2 } }),
    ];
    let tests = [
        test("match", "In", &Vec::from_iter((0..=high % 16).map(|step| (game % 20 + step) % 20))),
        test("match", "NotIn", &[game % 20, low % 20]),
        test("match", ["Exists", "DoesNotExist"][usize::from(game % 2)], &[]),
        test(&format!("own-{}", game % 30), if high > 40 { "DoesNotExist" } else { "Exists" }, &[]),
    ];
    let mut selector = json!({});
    for (_, part) in parts.iter().enumerate().filter(|(bit, _)| shape >> bit & 1 == 1) {
        json_patch::merge(&mut selector, part);
    }
    let tests = tests.into_iter().enumerate().filter(|(bit, _)| shape >> (bit + parts.len()) & 1 == 1);
    selector["matchExpressions"] = Value::from_iter(tests.map(|(_, test)| test));
    Selector::deserialize(selector).unwrap()
}

/// The documented order, worked out from nothing but the servers.
fn scan(index: &Index, is_found: impl Fn(&Server) -> bool, is_packed: bool, order: Option<Order>) -> Vec<Id> {
    let mut loads = BTreeMap::<u64, (usize, usize)>::new();
    let mut by_node = BTreeMap::<u64, Vec<_>>::new();
    for (id, server) in index.iter() {
        let node = if is_packed { stable_hash(&[&server.identity.host.node]) } else { 0 };
        let (allocated, ready) = loads.entry(node).or_default();
        *allocated += usize::from(server.state == State::Allocated);
        *ready += usize::from(server.state == State::Ready);
        let free = server.free_players.filter(|_| is_packed).map_or(i64::MAX, |free| free.max(0));
        let room = order.zip(server.counters.get("rooms")).map_or(i64::MAX, |(order, rooms)| {
            if order == Order::Ascending { rooms.room() } else { -rooms.room() }
        });
        if is_found(server) {
            by_node.entry(node).or_default().push((
                (free, room),
                mix(stable_hash(&[&server.key().name]) ^ 9),
                id,
            ));
        }
    }
    let mut nodes = Vec::from_iter(by_node);
    nodes.iter_mut().for_each(|(_, servers)| servers.sort_unstable());
    nodes.sort_by_key(|(node, servers)| (Reverse(loads[node]), servers[0].0, *node));
    nodes.into_iter().flat_map(|(_, servers)| servers).map(|(.., id)| id).collect()
}

fn census(index: &Index) -> Vec<(ObjectKey, [i32; 2])> {
    let mut fleets = BTreeMap::<_, [i32; 2]>::new();
    for (_, server) in index.iter().filter(|(_, server)| !server.deleting) {
        let fleet = ObjectKey::new(&server.key().namespace, server.labels.get(keys::FLEET).unwrap());
        let [ready, allocated] = fleets.entry(fleet).or_default();
        *ready += i32::from(server.state == State::Ready);
        *allocated += i32::from(server.state == State::Allocated);
    }
    Vec::from_iter(fleets)
}

fn apply(index: &mut Index, name: u8, change: Option<[u8; 8]>) {
    match (index.id_of(&ObjectKey::new(namespace(name), &name.to_string())), change) {
        (Some(id), Some(change)) => index.replace(id, server(name, change)),
        (None, Some(change)) => drop(index.insert(server(name, change))),
        (known, None) => known.into_iter().for_each(|id| index.remove(id)),
    }
}

/// A server to change or delete, the values of the next selector, and a number that decides the rest.
type Step = (u8, Option<[u8; 8]>, [u8; 5], u8);

/// Returns how many views and trees it ended with.
fn check(
    first: Vec<[u8; 8]>,
    steps: Vec<Step>,
    shape: u16,
    is_packed: bool,
    order: Option<Order>,
) -> Result<(usize, usize), TestCaseError> {
    let (mut index, priorities) = (Index::default(), order.map(rooms));
    let scheduling = if is_packed { Scheduling::Packed } else { Scheduling::Distributed };
    let ranking = &ranking(scheduling, priorities.as_ref().map_or(&[], |all| &all[..]));
    let mut nodes: HashMap<_, _> = (0..NODES).map(|node| (format!("node-{node}"), HEALTH[0])).collect();
    nodes.iter().for_each(|(name, health)| _ = index.set_node(name, *health));
    (0..).zip(first).for_each(|(name, change)| apply(&mut index, name, Some(change)));

    for (name, change, values, chance) in steps {
        apply(&mut index, name, change);
        if chance.is_multiple_of(8) {
            let (node, health) = (format!("node-{}", name % NODES), HEALTH[usize::from(values[0] % 6)]);
            index.set_node(&node, health);
            nodes.insert(node, health);
        }
        let (selector, namespace) = (&selector(shape, values), namespace(chance / 2));
        let health = if chance > 220 { NodeHealth::Leaving } else { NodeHealth::Healthy };
        let is_found = |server: &Server| {
            selector.matches(server)
                && server.key().namespace == namespace
                && nodes[server.identity.host.node.as_str()] == Some(health)
        };
        let mut expected = scan(&index, is_found, is_packed, order);

        // A small budget leaves the order half built, for the next change to meet.
        let mut budget = Budget::default();
        if chance.is_multiple_of(3) {
            (0..236).for_each(|_| _ = budget.take_one());
        }
        let search = Search { health, namespace, selector, ranking };
        let Some(found) = index.candidates(search, chance.into(), &mut budget) else { continue };
        let mut found: Vec<_> = found.map(|(candidate, _)| candidate.id).collect();
        if ranking.is_random() {
            let mut first =
                |draw| index.candidates(search, draw, &mut budget).unwrap().next().map(|it| it.0.id);
            let mut firsts: Vec<_> = (0..120).filter_map(&mut first).collect();
            [&mut firsts, &mut found, &mut expected].into_iter().for_each(|ids| ids.sort_unstable());
            firsts.dedup();
            prop_assert_eq!(&firsts, &expected, "each must come first for some draw");
        }
        prop_assert_eq!(found, expected, "{:?}", selector);
    }
    prop_assert_eq!(index.census(), census(&index));
    Ok(index.derived.views.counts())
}

#[test]
fn the_index_agrees_with_a_full_scan_through_any_changes() {
    let change = prop::option::weighted(0.9, uniform(any::<u8>()));
    let cases = (
        vec(uniform(any::<u8>()), 120),
        vec((0..120_u8, change, uniform(any::<u8>()), any::<u8>()), 120),
        uniform::<_, 2>(0..1_u16 << 11).prop_map(|[some, others]| some & others),
        any::<bool>(),
        prop::option::of(prop::sample::select(&[Order::Ascending, Order::Descending][..])),
    );
    let config = ProptestConfig {
        cases: 64,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    };
    let (with_views, with_trees) = (Cell::new(0), Cell::new(0));
    let outcome = TestRunner::new(config).run(&cases, |(first, steps, shape, is_packed, order)| {
        let (views, trees) = check(first, steps, shape, is_packed, order)?;
        with_views.update(|cases| cases + views.min(1));
        with_trees.update(|cases| cases + trees.min(1));
        Ok(())
    });
    outcome.unwrap();
    assert!(with_views.get() >= 16 && with_trees.get() >= 32, "{with_views:?} and {with_trees:?} cases");
}
