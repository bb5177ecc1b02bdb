mod against_a_scan;

use serde::Deserialize as _;
use serde_json::{Value, json};
use usher_api::{Order, Priority, PriorityKind, Scheduling};

use super::*;
use crate::{Selector, bench::read};

fn server(name: &str, labels: &Value, status: &Value) -> Arc<Server> {
    let metadata = json!({ "namespace": "games", "name": name, "resourceVersion": "1", "labels": labels });
    read(json!({ "metadata": metadata, "status": status }))
}

fn ranking(scheduling: Scheduling, priorities: &[Priority]) -> Ranking<'_> {
    Ranking::new(scheduling, priorities, true, 9)
}

fn rooms(order: Order) -> [Priority; 1] {
    [Priority { kind: PriorityKind::Counter, key: "rooms".into(), order }]
}

fn names(index: &mut Index, selector: &Selector, ranking: &Ranking<'_>, draw: usize) -> String {
    let search = Search { health: NodeHealth::Healthy, namespace: "games", selector, ranking };
    let found = index.candidates(search, draw, &mut Budget::default()).unwrap();
    found.map(|(_, server)| server.key().name.as_str()).collect()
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
    assert_eq!(names(&mut index, &Selector::default(), &ranking(Scheduling::Packed, &[]), 0), "abcdef");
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
                names(&mut index, &Selector::default(), &ranking(scheduling, &rooms(order)), 3),
                expected
            );
        }
    }
}

#[test]
fn distributed_gives_each_server_an_equal_share_of_the_draws() {
    let mut index = index_of(["a", "b", "c"].map(|name| (name, json!({ "state": "Ready" }))));
    let mut order =
        |draw| names(&mut index, &Selector::default(), &ranking(Scheduling::Distributed, &[]), draw);
    assert_eq!([order(0), order(1), order(2), order(3)], ["abc", "bca", "cab", "abc"]);
}

/// Each has a match, a player and a number of rooms of its own.
fn in_play(servers: usize) -> Index {
    let mut index = Index::default();
    for number in 0..servers {
        let status = json!({
            "state": "Allocated",
            "nodeName": format!("node-{}", number / 10),
            "counters": { "rooms": { "count": number, "capacity": servers } },
            "lists": { "players": { "values": [format!("p{number}")] } },
        });
        let labels = json!({ "fleet": "arena", "match": format!("m{number}"), format!("own-{number}"): "" });
        index.insert(server(&number.to_string(), &labels, &status));
    }
    index
}

/// How many servers the selector finds, and how often the lock was let go first.
fn count(index: &mut Index, selector: &Value) -> (usize, usize) {
    let selector = Selector::deserialize(selector).unwrap().allocated().with_label("fleet", "arena");
    let ranking = &ranking(Scheduling::Packed, &[]);
    let search = Search { health: NodeHealth::Healthy, namespace: "games", selector: &selector, ranking };
    (0..)
        .find_map(|pauses| Some((index.candidates(search, 0, &mut Budget::default())?.count(), pauses)))
        .unwrap()
}

fn test(key: &str, operator: &str, values: &[String]) -> Value {
    json!({ "matchExpressions": [{ "key": key, "operator": operator, "values": values }] })
}

#[test]
fn a_selector_that_names_something_rare_needs_no_view() {
    let mut index = in_play(600);
    for (selector, expected) in [
        (json!({ "lists": { "players": { "containsValue": "p7" } } }), 1),
        (json!({ "lists": { "players": { "containsValue": "nobody" } } }), 0),
        (json!({ "matchLabels": { "match": "m7" } }), 1),
        (test("match", "In", &Vec::from_iter((0..40).map(|number| format!("m{number}")))), 40),
        (test("own-7", "Exists", &[]), 1),
        (json!({ "counters": { "seats": {} } }), 0),
    ] {
        assert_eq!(count(&mut index, &selector), (expected, 0), "{selector}");
    }
    assert_eq!(index.derived.views.counts(), (0, 0));
}

#[test]
fn an_order_is_built_in_slices_and_once_for_all_selectors_of_a_shape() {
    type Case = (fn(usize) -> Value, fn(usize) -> usize);
    let cases: [Case; 3] = [
        (|n| json!({ "counters": { "rooms": { "minCount": n + 1 } } }), |n| 599 - n),
        (|n| test("match", "NotIn", &[format!("m{n}")]), |_| 599),
        (|n| test(&format!("own-{n}"), "DoesNotExist", &[]), |_| 599),
    ];
    for (selector, expected) in cases {
        let mut index = in_play(600);
        for number in 0..30 {
            let pauses = if number <= 8 { 2 } else { 0 };
            assert_eq!(
                count(&mut index, &selector(number)),
                (expected(number), pauses),
                "{}",
                selector(number)
            );
        }
        assert_eq!(index.derived.views.counts(), (0, 1));
    }
}
