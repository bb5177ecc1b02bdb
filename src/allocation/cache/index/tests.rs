use std::cmp::Reverse;

use proptest::{collection::vec, prelude::*, test_runner::RngSeed};
use serde_json::{Value, json};
use usher_api::{Order, Priority, PriorityKind, Scheduling, State};

use super::*;
use crate::{Selector, bench::read};

fn server(name: &str, labels: &Value, status: &Value) -> Arc<Server> {
    let metadata = json!({ "namespace": "games", "name": name, "resourceVersion": "1", "labels": labels });
    read(json!({ "metadata": metadata, "status": status }))
}

fn ranking(scheduling: Scheduling, priorities: &[Priority]) -> Ranking<'_> {
    Ranking { scheduling, priorities, by_players: true, salt: 9 }
}

fn rooms(order: Order) -> [Priority; 1] {
    [Priority { kind: PriorityKind::Counter, key: "rooms".into(), order }]
}

fn names(index: &mut Index, selector: &Selector, ranking: Ranking<'_>, draw: usize) -> String {
    index
        .candidates(ViewKey { health: NodeHealth::Healthy, namespace: "games", selector, ranking }, draw)
        .map(|(_, server)| server.key().name.as_str())
        .collect()
}

fn index_of(servers: impl IntoIterator<Item = (&'static str, Value)>) -> Index {
    let mut index = Index::default();
    for (name, status) in servers {
        index.insert(server(name, &json!({}), &status));
    }
    index
}

#[test]
fn a_selector_matches_only_when_every_part_does() {
    let status = json!({
        "state": "Ready",
        "players": { "count": 6, "capacity": 10 },
        "counters": { "rooms": { "count": 3, "capacity": 10 } },
        "lists": { "players": { "values": ["p1"], "capacity": 3 } },
    });
    let server = server("a", &json!({ "mode": "duel" }), &status);
    let test = |key, operator, values: &[&str]| json!({ "matchExpressions": [{ "key": key, "operator": operator, "values": values }] });
    for (selector, matches) in [
        (json!({}), true),
        (json!({ "gameServerState": "Allocated" }), false),
        (json!({ "matchLabels": { "mode": "duel" } }), true),
        (json!({ "matchLabels": { "mode": "duel", "map": "" } }), false),
        (test("mode", "In", &["duel", "team"]), true),
        (test("mode", "NotIn", &["duel"]), false),
        (test("map", "NotIn", &["dunes"]), true),
        (test("map", "Exists", &[]), false),
        (test("map", "DoesNotExist", &[]), true),
        (json!({ "players": { "minAvailable": 4, "maxAvailable": 4 } }), true),
        (json!({ "players": { "minAvailable": 5 } }), false),
        (json!({ "counters": { "rooms": { "minCount": 3, "maxCount": 3, "minAvailable": 7 } } }), true),
        (json!({ "counters": { "rooms": { "maxAvailable": 6 } } }), false),
        (json!({ "counters": { "seats": {} } }), false),
        (json!({ "lists": { "players": { "containsValue": "p1", "minAvailable": 2 } } }), true),
        (json!({ "lists": { "players": { "containsValue": "p2" } } }), false),
        (json!({ "lists": { "players": { "minAvailable": 3 } } }), false),
    ] {
        assert_eq!(
            serde_json::from_value::<Selector>(selector.clone()).unwrap().matches(&server),
            matches,
            "{selector}"
        );
    }
}

#[test]
fn packed_prefers_more_allocated_then_more_ready_then_fewer_free_players() {
    let ready = |node, free: Option<i64>| json!({ "state": "Ready", "nodeName": node, "players": free.map(|free| json!({ "capacity": free })) });
    let mut index = index_of([
        ("f", ready("", Some(0))),
        ("e", ready("quiet", Some(0))),
        ("d", ready("stocked", None)),
        ("c", ready("stocked", Some(9))),
        ("b", ready("stocked", Some(2))),
        ("a", ready("busy", None)),
        ("-", json!({ "state": "Allocated", "nodeName": "busy" })),
    ]);
    assert_eq!(names(&mut index, &Selector::default(), ranking(Scheduling::Packed, &[]), 0), "abcdef");
}

#[test]
fn priorities_compare_room_and_a_server_without_the_counter_is_last_either_way() {
    let ready = |count, capacity| json!({ "state": "Ready", "counters": { "rooms": { "count": count, "capacity": capacity } } });
    let mut index = index_of([
        ("a", ready(99, 100)),
        ("b", ready(0, 5)),
        ("c", ready(1, 9)),
        ("z", json!({ "state": "Ready" })),
    ]);
    for (order, expected) in [(Order::Ascending, "abcz"), (Order::Descending, "cbaz")] {
        for scheduling in [Scheduling::Packed, Scheduling::Distributed] {
            assert_eq!(
                names(&mut index, &Selector::default(), ranking(scheduling, &rooms(order)), 3),
                expected
            );
        }
    }
}

#[test]
fn distributed_gives_each_server_an_equal_share_of_the_draws() {
    let mut index = index_of(["a", "b", "c"].map(|name| (name, json!({ "state": "Ready" }))));
    let mut order =
        |draw| names(&mut index, &Selector::default(), ranking(Scheduling::Distributed, &[]), draw);
    assert_eq!([order(0), order(1), order(2), order(3)], ["abc", "bca", "cab", "abc"]);
}

/// A name, and what becomes of that server: its state, node, label and count, or deletion.
type Event = (u8, Option<(usize, u8, u8, u8)>);

fn apply(index: &mut Index, (name, change): Event) {
    let known = index.id_of(&ObjectKey::new("games", &name.to_string()));
    let Some((state, node, fleet, count)) = change else {
        return known.into_iter().for_each(|id| index.remove(id));
    };
    let status = json!({
        "state": (["Ready", "Ready", "Allocated", "Reserved"][state]),
        "nodeName": format!("node-{node}"),
        "counters": { "rooms": { "count": count, "capacity": 4 } },
    });
    let server = server(&name.to_string(), &json!({ "fleet": fleet.to_string() }), &status);
    match known {
        Some(id) => index.replace(id, server),
        None => drop(index.insert(server)),
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 24, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn a_view_kept_through_any_changes_agrees_with_a_full_scan(
        events in vec((0..70_u8, prop::option::weighted(0.9, (0..4_usize, 0..5_u8, 0..2_u8, 0..5_u8))), 100..250),
        signs in vec((0..5_u8, 0..5_usize), 25),
    ) {
        let (mut index, priorities) = (Index::default(), rooms(Order::Ascending));
        let selector = Selector::default().with_label("fleet", "0").with_room("rooms", 1);
        let kinds = [NodeHealth::Healthy, NodeHealth::Leaving, NodeHealth::Dead];
        let mut health: HashMap<_, _> = (0..5).map(|node| (format!("node-{node}"), Some(kinds[0]))).collect();
        health.iter().for_each(|(name, health)| _ = index.set_node(name, *health));
        for (step, event) in events.into_iter().enumerate() {
            apply(&mut index, event);
            let (node, kind) = signs[step / 10];
            let (node, kind) = (format!("node-{node}"), kinds.get(kind.saturating_sub(1)).copied());
            index.set_node(&node, kind);
            health.insert(node, kind);
            let tier = kinds[step % 3];
            let servers: Vec<_> = index.iter().map(|(_, server)| server.clone()).collect();
            let merit = |server: &Server| {
                let on_node = |state| servers.iter().filter(|s| s.identity.host.node == server.identity.host.node && s.state == state).count();
                (on_node(State::Allocated), on_node(State::Ready), Reverse(server.counters.get("rooms").unwrap().room()))
            };
            let matching: Vec<_> = servers.iter().filter(|s| selector.matches(s) && health[s.identity.host.node.as_str()] == Some(tier)).map(|s| merit(s)).collect();
            for scheduling in [Scheduling::Packed, Scheduling::Distributed] {
                let priorities = if scheduling == Scheduling::Packed { &priorities[..] } else { &[] };
                let key = ViewKey { health: tier, namespace: "games", selector: &selector, ranking: ranking(scheduling, priorities) };
                let found: Vec<_> = index.candidates(key, 5).map(|c| merit(c.1)).collect();
                prop_assert_eq!(found.len(), matching.len());
                prop_assert!(scheduling == Scheduling::Distributed || found.first() == matching.iter().max());
            }
        }
    }
}
