//! One shared server that takes joins for ever.

use std::time::{SystemTime, UNIX_EPOCH};

use futures::{StreamExt as _, TryStreamExt as _, stream};
use rig::{Code, Kind, Namespace, Request, Result, Value, fixtures, json};

use crate::support::*;

rig::on_real!(
    a_hub_whose_receipts_are_full_evicts_the_least_needed_and_takes_more_joins,
    a_hub_refuses_joins_before_it_evicts_a_receipt_under_30_s_old,
    a_request_whose_receipt_no_server_could_hold_is_invalid,
);

const RECEIPTS: &str = "usher.dev/receipts";
const STAMP: &str = "2020-01-01T00:00:00Z";
const MOST_BYTES: usize = 128 << 10;

/// An Allocated hub with `count` receipts in format 1, all `age` seconds old. Every tenth has ended.
fn hub(count: usize, age: u64) -> Result<Vec<Value>> {
    let issued = (SystemTime::now().duration_since(UNIX_EPOCH)?.as_secs() - age) * 1000;
    let receipt = |number: usize| {
        let digest = format!("{number:016}");
        let rest = if number % 10 == 9 { json!({"s": "e"}) } else { json!({"e": {"c": {"rooms": 1}}}) };
        fixtures::merged(json!({"k": digest, "q": digest, "t": issued, "x": 600, "h": [digest]}), &rest)
    };
    let ledger = json!({"v": 1, "g": 1, "a": STAMP, "r": (0..count).map(receipt).collect::<Vec<_>>()});
    let annotations = json!({RECEIPTS: ledger.to_string(), "agones.dev/last-allocated": STAMP});
    let change = json!({"metadata": {"annotations": annotations}, "status": {"state": "Allocated"}});
    let servers = fixtures::shared_servers(FLEET, 1, "rooms", 1_000_000).into_iter();
    Ok(servers.map(|server| fixtures::merged(server, &change)).collect())
}

/// As a gateway forwards it for a caller that gave no key.
fn unkeyed_forward(ns: &Namespace, number: usize) -> Request {
    a_room(ns).key(&format!("usher-{number:032x}")).header("usher-attempt", &format!("{number:032x}"))
}

async fn stored_receipts(ns: &Namespace) -> Result<Vec<Value>> {
    let server = ns.get(Kind::GAME_SERVER, FIRST).await?;
    let text = server["metadata"]["annotations"][RECEIPTS].as_str().unwrap();
    assert!(text.len() < MOST_BYTES, "the receipts take {} bytes", text.len());
    let ledger: Value = text.parse()?;
    assert_eq!(ledger["v"], 1);
    Ok(ledger["r"].as_array().unwrap().clone())
}

async fn a_hub_whose_receipts_are_full_evicts_the_least_needed_and_takes_more_joins(ns: Namespace) -> Result {
    let gateway = gateway_over(&ns, hub(1400, 70)?).await?;
    let client = gateway.grpc();

    let joins = (0..200)
        .map(|n| if n % 2 == 0 { a_room(&ns).key(&format!("join-{n}")) } else { unkeyed_forward(&ns, n) });
    let joins = stream::iter(joins).map(async |join| client.allocate(&join).await).buffer_unordered(50);
    joins.try_collect::<Vec<_>>().await?;
    client.allocate(&a_room(&ns).key("join-0")).await?;

    assert_eq!(rooms_taken(&ns).await?, [200]);
    let receipts = stored_receipts(&ns).await?;
    let with = |field: &str, value: Value| receipts.iter().filter(|receipt| receipt[field] == value).count();
    assert_eq!((with("s", json!("e")), with("u", json!(true))), (0, 100));
    assert_eq!([with("k", json!("0000000000000000")), with("k", json!("0000000000001398"))], [0, 1]);
    let metrics = gateway.metrics().await?;
    let evicted = |kind| metrics.sum("usher_receipts_evicted_total", &[("kind", kind)]);
    assert_eq!((evicted("ended"), evicted("keyed")), (140.0, (1600 - 140 - receipts.len()) as f64));
    Ok(())
}

async fn a_hub_refuses_joins_before_it_evicts_a_receipt_under_30_s_old(ns: Namespace) -> Result {
    let gateway = gateway_over(&ns, vec![]).await?;
    ns.create_all(hub(1050, 0)?).await?;
    rig::eventually("an unkeyed join, which needs no receipt, is served", || async {
        Ok(gateway.grpc().allocate(&a_room(&ns)).await?)
    })
    .await?;

    let outcome = gateway.grpc().allocate(&a_room(&ns).key("one-more")).await;

    assert_refused(outcome, Code::Unavailable, "no room for another receipt");
    assert_eq!(stored_receipts(&ns).await?.len(), 1050);
    Ok(())
}

async fn a_request_whose_receipt_no_server_could_hold_is_invalid(ns: Namespace) -> Result {
    let gateway = gateway_over(&ns, vec![]).await?;
    let values: Vec<_> = (0..1000).map(|number| format!("{number:0125}")).collect();
    let request = asking(&ns, &json!({"lists": {"players": {"addValues": values}}}));

    assert_refused(gateway.grpc().allocate(&request).await, Code::ResourceExhausted, "no available");
    assert_refused(gateway.grpc().allocate(&request.key("big")).await, Code::InvalidArgument, "120 KiB");
    Ok(())
}
