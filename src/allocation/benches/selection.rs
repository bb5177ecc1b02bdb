//! How long the cache's lock is held to select and claim a server, and to take in a watch event.
//!
//! Run with `cargo bench -p usher-allocation --features testing`.

use std::time::Duration;

use serde_json::{Value, json};
use usher_allocation::{Request, ValidRequest, bench::Selecting, mix};

const SIZES: [usize; 3] = [1_000, 10_000, 100_000];
const BLOCKED: [usize; 3] = [0, 100, 10_000];
const FLEETS: usize = 4;
const MAPS: usize = 20;
const PER_NODE: usize = 50;
const PLAYERS: usize = 4;
/// Claims are timed in runs of this many, as when that many callers arrive together.
const RUN: usize = 40;
const ROUNDS: usize = 301;

/// Its name, whether it finds a server, and the request for a number that is new each time.
type Case = (&'static str, bool, fn(usize) -> Value);

/// The others are compared with the first.
const CASES: [Case; 14] = [
    ("fleet label, seating four", true, |n| seating(n, &[in_fleet(json!({}))])),
    ("four players by name, then that", true, |n| {
        let by_name = party(n).map(|name| of_player(&name));
        seating(n, &[&by_name[..], &[in_fleet(json!({}))]].concat())
    }),
    ("fleet label", true, |_| selecting(json!({}))),
    ("a miss", false, |_| selecting(rooms(json!({ "minAvailable": 101 })))),
    ("counter priority", true, |_| by_room("Packed", rooms(json!({ "minAvailable": 1 })))),
    ("Distributed", true, |_| json!({ "scheduling": "Distributed", "selectors": [in_fleet(json!({}))] })),
    (
        "a player who reconnects",
        true,
        |n| json!({ "selectors": [of_player(&player(in_play(n), n % PLAYERS))] }),
    ),
    (
        "a match by its label",
        true,
        |n| json!({ "selectors": [{ "gameServerState": "Allocated", "matchLabels": { "match": in_play(n).to_string() } }] }),
    ),
    ("any three maps", true, |n| {
        selecting(test("map", "In", &[n, n / MAPS, n / MAPS / MAPS].map(|map| (map % MAPS).to_string())))
    }),
    ("any match but one", true, |n| {
        let mut selector = in_fleet(test("match", "NotIn", &[in_play(n).to_string()]));
        selector["gameServerState"] = "Allocated".into();
        json!({ "selectors": [selector] })
    }),
    ("without a label of its own", true, |n| selecting(test(&format!("seen-{n}"), "DoesNotExist", &[]))),
    ("any bounds, by priority", true, |n| by_room("Packed", rooms(bounds(n)))),
    ("any bounds, Distributed", true, |n| by_room("Distributed", rooms(bounds(n)))),
    ("any bounds, a miss", false, |n| selecting(rooms(json!({ "minAvailable": 101 + n })))),
];

fn main() {
    println!(
        "{:<34}{:>9}{:>9}{:>9}{:>9}{:>10}",
        "median µs, by servers", SIZES[0], SIZES[1], SIZES[2], "growth", "to first"
    );
    let mut slices = Vec::new();
    let mut numbers = (0..).map(|number| (mix(number) >> 32) as usize);
    let mut first = None;
    for (name, hits, request) in CASES {
        let mut clusters = SIZES.map(|size| Selecting::new((0..size).map(server)));
        let mut samples = SIZES.map(|_| Vec::new());
        // The sizes take turns, so that noise falls on all of them alike.
        for _ in 0..ROUNDS {
            for (cluster, samples) in clusters.iter_mut().zip(&mut samples) {
                let requests: Vec<_> =
                    numbers.by_ref().take(RUN).map(|number| valid(request(number))).collect();
                let (elapsed, claimed) = cluster.time(&requests);
                assert_eq!(claimed, if hits { RUN } else { 0 }, "{name}");
                samples.push(elapsed);
            }
        }
        let [small, medium, large] = samples.map(median_micros);
        let (growth, to_first) = (large / small, large / *first.get_or_insert(large));
        println!("{name:<34}{small:>9.2}{medium:>9.2}{large:>9.2}{growth:>8.2}x{to_first:>9.2}x");
        slices.extend(clusters[2].take_slices());
    }
    slices.sort_unstable();
    println!("\nA slice of building an order, 99th percentile: {:.0?}\n", slices[slices.len() * 99 / 100]);
    events_in_a_burst();
}

/// Every Ready server of a Fleet has been claimed, and more parties are blocked until those writes settle.
fn events_in_a_burst() {
    let mut clusters = BLOCKED.map(|blocked| {
        let mut cluster = Selecting::new((0..SIZES[0]).map(server));
        let ready = (0..SIZES[0]).filter(|number| number % FLEETS == 1 && !is_in_play(*number)).count();
        (0..ready + blocked).for_each(|number| cluster.hold(&valid(CASES[1].2(number))));
        cluster
    });
    let mut samples = BLOCKED.map(|_| Vec::new());
    for round in 0..ROUNDS {
        let event = |number| {
            let mut server = server(in_play(number));
            server["status"]["counters"]["rooms"]["count"] = (round % 100).into();
            server
        };
        for ((cluster, samples), blocked) in clusters.iter_mut().zip(&mut samples).zip(BLOCKED) {
            let (elapsed, requests) = cluster.time_events((0..RUN).map(event));
            assert_eq!(requests, [0, blocked], "awake and asleep");
            samples.push(elapsed);
        }
    }
    let [none, some, many] = samples.map(median_micros);
    println!(
        "{:<34}{:>9}{:>9}{:>9}{:>9}",
        "median µs, by blocked requests", BLOCKED[0], BLOCKED[1], BLOCKED[2], "growth"
    );
    println!("{:<34}{none:>9.2}{some:>9.2}{many:>9.2}{:>8.2}x", "an event that concerns none", many / some);
}

fn median_micros(mut runs: Vec<Duration>) -> f64 {
    runs.sort_unstable();
    runs[runs.len() / 2].as_secs_f64() * 1e6 / RUN as f64
}

fn valid(request: Value) -> ValidRequest {
    serde_json::from_value::<Request>(request).expect("a request").validate().expect("a valid request")
}

fn in_fleet(mut selector: Value) -> Value {
    selector["matchLabels"] = json!({ "agones.dev/fleet": "fleet-1" });
    selector
}

fn selecting(selector: Value) -> Value {
    json!({ "selectors": [in_fleet(selector)] })
}

fn by_room(scheduling: &str, selector: Value) -> Value {
    let priority = json!({ "type": "Counter", "key": "rooms", "order": "Ascending" });
    json!({ "scheduling": scheduling, "priorities": [priority], "selectors": [in_fleet(selector)] })
}

fn rooms(bounds: Value) -> Value {
    json!({ "counters": Value::from_iter([("rooms", bounds)]) })
}

fn bounds(number: usize) -> Value {
    json!({ "minAvailable": 1 + number % 60, "maxAvailable": 90 + number / 60 % 10 })
}

fn test(key: &str, operator: &str, values: &[String]) -> Value {
    json!({ "matchExpressions": [{ "key": key, "operator": operator, "values": values }] })
}

fn of_player(name: &str) -> Value {
    in_fleet(json!({ "gameServerState": "Allocated", "lists": { "players": { "containsValue": name } } }))
}

fn party(number: usize) -> [String; PLAYERS] {
    std::array::from_fn(|seat| format!("newcomer-{number}-{seat}"))
}

fn seating(number: usize, selectors: &[Value]) -> Value {
    json!({ "selectors": selectors, "lists": { "players": { "addValues": party(number) } } })
}

fn player(server: usize, seat: usize) -> String {
    format!("player-{server}-{seat}")
}

fn is_in_play(server: usize) -> bool {
    (server / FLEETS).is_multiple_of(2)
}

/// A server of fleet-1 that has a match, in a cluster of any of the sizes.
fn in_play(number: usize) -> usize {
    number % (SIZES[0] / FLEETS / 2) * FLEETS * 2 + 1
}

/// Every other server of a Fleet has a match, with a label of its own and some players.
fn server(number: usize) -> Value {
    let fleet = format!("fleet-{}", number % FLEETS);
    let drawn = mix(number as u64) as usize;
    let mut server = json!({
        "metadata": {
            "namespace": "default",
            "name": format!("{fleet}-7fq2x-{number}"),
            "resourceVersion": (number + 1).to_string(),
            "labels": {
                "agones.dev/fleet": fleet,
                "agones.dev/gameserverset": format!("{fleet}-7fq2x"),
                "map": (number / FLEETS / 2 % MAPS).to_string(),
            },
            "annotations": { "agones.dev/sdk-version": "1.60.0" },
        },
        "status": {
            "state": "Ready",
            "nodeName": format!("node-{}", number / PER_NODE),
            "address": "192.0.2.1",
            "ports": [{ "name": "default", "port": 7000 + number % PER_NODE }],
            "counters": { "rooms": { "count": drawn % 100, "capacity": 100 } },
            "lists": { "players": { "capacity": 16 } },
        },
    });
    if is_in_play(number) {
        server["metadata"]["labels"]["match"] = number.to_string().into();
        server["status"]["state"] = "Allocated".into();
        server["status"]["lists"]["players"]["values"] =
            (0..PLAYERS).map(|seat| player(number, seat)).collect();
    }
    server
}
