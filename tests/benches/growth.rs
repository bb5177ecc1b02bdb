//! How the CPU time of one call grows with its input: at a usual size, and at 10 and 100 times that.
//!
//! Run with `tests/run cargo bench --bench growth`. `USHER=PATH` measures another build.

use std::{env, time::Duration};

use bytes::Bytes;
use http::Version;
use rig::{ControlPlane, Pki, Reply, Result, Store, Usher, Value, ensure, fixtures, http_client, json};

/// The kernel counts CPU time in steps of 10 ms.
const LEAST_CPU: Duration = Duration::from_millis(400);

/// What grows, its usual number, the path to post to, and the body for a number.
type Case = (&'static str, usize, &'static str, fn(usize) -> Value);

const ALLOCATE: &str = "/gameserverallocation";
const CASES: [Case; 8] = [
    (
        "selectors",
        1,
        ALLOCATE,
        |n| json!({"gameServerSelectors": each(n, |i| json!({"matchLabels": {"map": i}}))}),
    ),
    ("labels in a selector", 5, ALLOCATE, |n| json!({"gameServerSelectors": [{"matchLabels": named(n)}]})),
    ("values in a test", 5, ALLOCATE, |n| {
        let test = json!({"key": "map", "operator": "In", "values": each(n, Value::from)});
        json!({"gameServerSelectors": [{"matchExpressions": [test]}]})
    }),
    ("labels to set", 5, ALLOCATE, |n| sharing("metadata", json!({"labels": named(n)}))),
    ("KiB of annotation", 2, ALLOCATE, |n| {
        sharing("metadata", json!({"annotations": {"a": "x".repeat(n << 10)}}))
    }),
    ("list values", 10, ALLOCATE, |n| {
        sharing("lists", json!({"players": {"addValues": each(n, Value::from)}}))
    }),
    ("ports, mutated", 3, "/mutate", review),
    ("ports, validated", 3, "/validate", review),
];

fn each(count: usize, make: fn(String) -> Value) -> Value {
    (0..count).map(|index| make(format!("v{index}"))).collect()
}

fn named(count: usize) -> Value {
    (0..count).map(|index| (format!("k{index}"), "v")).collect()
}

/// A request that writes to the one Allocated server.
fn sharing(field: &str, value: Value) -> Value {
    let mut request = json!({"gameServerSelectors": [{"gameServerState": "ALLOCATED"}]});
    request[field] = value;
    request
}

/// Of a Fleet with a container for each port.
fn review(count: usize) -> Value {
    let mut fleet = fixtures::fleet("arena", 1);
    fleet["spec"]["template"]["spec"] = json!({
        "container": "v0",
        "ports": each(count, |name| json!({"name": name, "container": name, "containerPort": 7654})),
        "template": {"spec": {"containers": each(count, |name| json!({"name": name, "image": "game"}))}},
    });
    json!({"request": {"kind": {"group": "agones.dev", "kind": "Fleet"}, "operation": "CREATE", "object": fleet}})
}

async fn cpu_for_a_call(usher: &Usher, url: &str, body: Bytes) -> Result<f64> {
    let http = http_client(Pki::shared().client_tls()?, Version::HTTP_11);
    let (before, mut calls) = (usher.cpu_time()?, 0);
    while usher.cpu_time()? - before < LEAST_CPU {
        let reply = Reply::to(&http, http::Request::post(url).body(body.clone())?).await?;
        ensure!(reply.status == 200 || reply.status == 429, "{}", reply.text());
        calls += 1;
    }
    Ok((usher.cpu_time()? - before).as_secs_f64() * 1e6 / f64::from(calls))
}

#[tokio::main]
async fn main() -> Result {
    rig::hide_logs();
    let binary = env::var("USHER").unwrap_or_else(|_| env!("CARGO_BIN_EXE_usher").to_owned());
    let plane = ControlPlane::start(Store::Embedded, binary).await?;
    let usher = Usher::serve(&plane, "gateway,extensions").start().await?;
    println!(
        "{:<24}{:>6}{:>9}{:>9}{:>9}{:>16}",
        "µs of CPU for a call", "usual", "x1", "x10", "x100", "growth"
    );
    for (name, usual, path, body) in CASES {
        let mut servers = fixtures::fleet_servers("arena", 50);
        servers[0]["status"]["state"] = "Allocated".into();
        servers[0]["status"]["lists"] = json!({"players": {"capacity": 1000}});
        let ns = plane.namespace().await?;
        ns.create_all(servers).await?;
        let address = usher.listener(if path == ALLOCATE { "gateway" } else { "extensions" }).await?;
        let mut costs = Vec::new();
        for times in [1, 10, 100] {
            let mut body = body(usual * times);
            body["namespace"] = ns.name().into();
            costs.push(
                cpu_for_a_call(&usher, &format!("https://{address}{path}"), body.to_string().into()).await?,
            );
        }
        let [one, ten, hundred] = costs[..] else { continue };
        println!(
            "{name:<24}{usual:>6}{one:>9.0}{ten:>9.0}{hundred:>9.0}{:>8.1}{:>8.1}",
            ten / one,
            hundred / ten
        );
    }
    Ok(())
}
