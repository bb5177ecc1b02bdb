//! The bound on work in flight, and who gets the room that is left.

use futures::{StreamExt, stream::FuturesUnordered};
use rig::{
    Calls, Client, Code, Fault, Namespace, Pki, Protocol, Refusal, Request, Result, Usher, client_tls, json,
};

use crate::world::{Matchmaker, Region, await_metric, front_door_with, served_by};

rig::on_real!(
    a_stuck_region_leaves_room_for_the_others,
    a_greedy_caller_is_shed_and_leaves_room_for_the_others
);

const MAX_IN_FLIGHT: usize = 32;

/// A front door that would wait for a stuck region for longer than a test lasts.
async fn patient_door(ns: &Namespace, regions: &[&Region]) -> Result<(Usher, Matchmaker)> {
    let launch = Usher::gateway(ns.plane())
        .flag("--max-in-flight", MAX_IN_FLIGHT.to_string())
        .flag("--remote-allocation-timeout", "5m")
        .flag("--total-remote-allocation-timeout", "10m");
    front_door_with(launch, ns, regions.iter().map(|region| region.policy(1)).collect()).await
}

type Stuck<'a> = FuturesUnordered<futures::future::LocalBoxFuture<'a, Option<Refusal>>>;

/// Sends `requests` at once, and returns those that are still in flight after `shed` of them were turned away.
async fn flood(client: &Client, requests: Vec<Request>, shed: usize) -> Stuck<'_> {
    let mut calls: Stuck<'_> = requests
        .into_iter()
        .map(|request| Box::pin(async move { client.allocate(&request).await.err() }) as _)
        .collect();
    for _ in 0..shed {
        let refusal = tokio::time::timeout(rig::PATIENCE, calls.next())
            .await
            .expect("a call past the bound is refused");
        let refusal = refusal.flatten().expect("no stuck region serves a call");
        assert_eq!(refusal.code, Code::Unavailable, "{refusal}");
    }
    calls
}

async fn a_stuck_region_leaves_room_for_the_others(ns: Namespace) -> Result {
    let (eu, us) = Region::pair(&ns).await?;
    let (door, matchmaker) = patient_door(&ns, &[&eu, &us]).await?;
    eu.calls.inject(Calls::Path("/Allocate"), Fault::Hang);

    let client = door.grpc();
    let to_eu = vec![matchmaker.room_in(&json!({"to": "eu"})); MAX_IN_FLIGHT * 2];
    let _stuck = flood(&client, to_eu, MAX_IN_FLIGHT * 3 / 2).await;

    assert!(served_by(&matchmaker.ask(&matchmaker.room_in(&json!({"to": "us"}))).await?, "us"));
    Ok(())
}

async fn a_greedy_caller_is_shed_and_leaves_room_for_the_others(ns: Namespace) -> Result {
    let ((eu, us), asia) = tokio::try_join!(Region::pair(&ns), Region::start(&ns, "asia", 0))?;
    let (door, matchmaker) = patient_door(&ns, &[&eu, &us, &asia]).await?;
    for region in [&eu, &us] {
        region.calls.inject(Calls::Path("/Allocate"), Fault::Hang);
    }

    // Two stuck regions could hold every slot between them.
    let pki = Pki::shared();
    let tls = client_tls(&pki.ca.pem, Some(&pki.ca.client("greedy")?))?;
    let greedy = Client::new(Protocol::Grpc, format!("https://{}", door.address()).parse()?, tls);
    let requests =
        ["eu", "us"].iter().cycle().take(MAX_IN_FLIGHT * 2).map(|to| matchmaker.room_in(&json!({"to": to})));
    let _stuck = flood(&greedy, requests.collect(), MAX_IN_FLIGHT * 5 / 4).await;

    assert!(served_by(&matchmaker.ask(&matchmaker.room_in(&json!({"to": "asia"}))).await?, "asia"));
    await_metric(&door, "usher_requests_shed_total", &[], 1.0).await
}
