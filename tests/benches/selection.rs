//! How long a request holds the index's lock to select and claim a server, as the cluster grows.
//!
//! Run with `cargo bench --bench selection`.

use std::time::Duration;

use serde_json::{Value, json};
use usher::allocation::{Order, Priority, PriorityKind, Request, Scheduling, Selector, bench::Selecting};

const SIZES: [usize; 3] = [1_000, 10_000, 100_000];
const FLEETS: usize = 4;
const PER_NODE: usize = 50;
/// Claims are timed in runs of this many, as when that many callers arrive together.
const RUN: usize = 40;
const ROUNDS: usize = 301;

fn main() {
    let mut clusters = SIZES.map(|size| Selecting::new((0..size).map(server)));
    let fleet = Request::new([Selector::fleet("fleet-1")]);
    let mut by_room = Request::new([Selector::fleet("fleet-1").with_room("rooms", 1)]);
    by_room.priorities =
        vec![Priority { kind: PriorityKind::Counter, key: "rooms".into(), order: Order::Ascending }];
    let mut spread = fleet.clone();
    spread.scheduling = Scheduling::Distributed;
    let miss = Request::new([Selector::fleet("fleet-1").with_room("rooms", 101)]);

    println!(
        "{:<24}{:>10}{:>10}{:>10}{:>8}",
        "median µs, by servers", SIZES[0], SIZES[1], SIZES[2], "growth"
    );
    for (name, request, hits) in [
        ("fleet label", fleet, RUN),
        ("a miss", miss, 0),
        ("counter priority", by_room, RUN),
        ("Distributed", spread, RUN),
    ] {
        let request = request.validate().expect("a valid request");
        let mut samples = SIZES.map(|_| Vec::new());
        // The sizes take turns, so that noise falls on all of them alike.
        for _ in 0..ROUNDS {
            for (cluster, samples) in clusters.iter_mut().zip(&mut samples) {
                let (elapsed, claimed) = cluster.time("default", &request, RUN);
                assert_eq!(claimed, hits);
                samples.push(elapsed);
            }
        }
        let [small, medium, large] = samples.map(median_micros);
        println!("{name:<24}{small:>10.2}{medium:>10.2}{large:>10.2}{:>7.2}x", large / small);
    }
}

fn median_micros(mut runs: Vec<Duration>) -> f64 {
    runs.sort_unstable();
    runs[runs.len() / 2].as_secs_f64() * 1e6 / RUN as f64
}

fn server(number: usize) -> Value {
    let fleet = format!("fleet-{}", number % FLEETS);
    json!({
        "metadata": {
            "namespace": "default",
            "name": format!("{fleet}-7fq2x-{number}"),
            "resourceVersion": (number + 1).to_string(),
            "labels": { "agones.dev/fleet": fleet, "agones.dev/gameserverset": format!("{fleet}-7fq2x") },
            "annotations": { "agones.dev/sdk-version": "1.60.0" },
        },
        "status": {
            "state": "Ready",
            "nodeName": format!("node-{}", number / PER_NODE),
            "address": "192.0.2.1",
            "ports": [{ "name": "default", "port": 7000 + number % PER_NODE }],
            "counters": { "rooms": { "count": number * 7 % 100, "capacity": 100 } },
        },
    })
}
