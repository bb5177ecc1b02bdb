//! Two replicas, and a leader that goes.

use std::collections::HashSet;

use rig::{Calls, Fault, HttpProxy, Kind, Namespace, Result, ensure, eventually, json};

use crate::cluster::{Vacant, arena, await_count, name, scale};

rig::on_real!(
    killing_the_leader_during_a_scale_up_gives_the_exact_count_with_no_clash_or_orphan,
    a_leader_that_stops_hands_over_without_waiting_for_its_lease,
    a_leader_that_cannot_renew_stands_by_and_comes_back,
    a_leader_with_a_long_queue_of_writes_still_renews,
);

const LEADING: &str = r#""message":"leading""#;

async fn killing_the_leader_during_a_scale_up_gives_the_exact_count_with_no_clash_or_orphan(
    beside: Namespace,
) -> Result {
    // Four nodes with twenty ports each: one number too often, and a Pod has nowhere to go.
    const SIZE: usize = 80;
    let vacant = Vacant::take(&beside).await?;
    let ns = &vacant.ns;
    let launch = vacant.controllers().args(["--lease-duration=6s", "--min-port=5000", "--max-port=5019"]);
    let leader = launch
        .clone()
        .args(["--api-server-qps=20", "--max-creation-parallelism=4", "--num-workers=4"])
        .start()
        .await?;
    assert!(leader.logged(LEADING).await?.contains(r#""logger":"usher::kube::"#));
    let standby = launch.start().await?;
    standby.logged("standing by").await?;

    ns.create(&arena(SIZE, &json!({}))).await?;
    eventually("the scale-up is under way", || async {
        ensure!(ns.list(Kind::POD).await?.len() >= 10);
        Ok(())
    })
    .await?;
    leader.kill();
    assert!(ns.servers_in("Ready").await?.len() < SIZE, "the leader had finished");

    ns.await_field(Kind::FLEET, "arena", "/status/readyReplicas", SIZE).await?;
    let (servers, pods) = (ns.list(Kind::GAME_SERVER).await?, ns.list(Kind::POD).await?);
    let place = |server: &rig::Value| {
        format!("{}:{}", server["status"]["address"], server["status"]["ports"][0]["port"])
    };
    assert_eq!((servers.len(), servers.iter().map(place).collect::<HashSet<_>>().len()), (SIZE, SIZE));
    assert_eq!(pods.iter().map(name).collect::<Vec<_>>(), servers.iter().map(name).collect::<Vec<_>>());
    assert_eq!(ns.list(Kind::GAME_SERVER_SET).await?.len(), 1);
    Ok(())
}

async fn a_leader_that_stops_hands_over_without_waiting_for_its_lease(beside: Namespace) -> Result {
    let vacant = Vacant::take(&beside).await?;
    let ns = &vacant.ns;
    let leader = vacant.controllers().args(["--lease-duration=1h"]).start().await?;
    ns.create(&arena(1, &json!({}))).await?;
    ns.await_field(Kind::FLEET, "arena", "/status/readyReplicas", 1).await?;
    let proxy = HttpProxy::api_server(ns.plane(), "controllers").await?;
    let standby = vacant.controllers().flag("--kubeconfig", proxy.kubeconfig()).start().await?;
    scale(ns, 2).await?;
    ns.await_servers("Ready", 2).await?;
    assert!(proxy.writes().is_empty(), "the standby wrote {:?}", proxy.writes());
    assert_eq!(standby.metrics().await?.get("agones_fleets_replicas_count", &[]), None);

    let lists = proxy.count("GET gameservers");
    assert!(leader.terminate().await?.success());
    scale(ns, 3).await?;

    ns.await_field(Kind::FLEET, "arena", "/status/readyReplicas", 3).await?;
    assert_eq!(proxy.count("GET gameservers"), lists, "the standby's cache was cold");
    Ok(())
}

async fn a_leader_that_cannot_renew_stands_by_and_comes_back(beside: Namespace) -> Result {
    let vacant = Vacant::take(&beside).await?;
    let (ns, proxy) = (&vacant.ns, HttpProxy::api_server(vacant.ns.plane(), "controllers").await?);
    let usher = vacant
        .controllers()
        .flag("--kubeconfig", proxy.kubeconfig())
        .args(["--lease-duration=3s"])
        .start()
        .await?;
    usher.logged(LEADING).await?;

    proxy.inject(Calls::Path("/leases"), Fault::Status(500));
    eventually("it steps down", || async {
        ensure!(usher.admin("/").await?.text().contains("stands by"));
        Ok(())
    })
    .await?;
    ns.create(&arena(2, &json!({}))).await?;
    let attempts = proxy.count("GET leases");
    eventually("it has campaigned for a while", || async {
        ensure!(proxy.count("GET leases") > attempts + 3);
        Ok(())
    })
    .await?;
    assert!(ns.list(Kind::GAME_SERVER_SET).await?.is_empty(), "it wrote without the Lease");

    proxy.heal();
    ns.await_field(Kind::FLEET, "arena", "/status/readyReplicas", 2).await?;
    await_count(ns, Kind::POD, 2).await.map(drop)
}

async fn a_leader_with_a_long_queue_of_writes_still_renews(beside: Namespace) -> Result {
    let vacant = Vacant::take(&beside).await?;
    let (ns, proxy) = (&vacant.ns, HttpProxy::api_server(vacant.ns.plane(), "controllers").await?);
    let launch = vacant.controllers().flag("--kubeconfig", proxy.kubeconfig());
    // Its creations queue for longer than the 10 s after which a leader that cannot renew steps down.
    let usher = launch.args(["--api-server-qps=2", "--max-creation-parallelism=64"]).start().await?;
    usher.logged(LEADING).await?;

    ns.create(&arena(64, &json!({}))).await?;
    eventually("the creations have begun", || async {
        ensure!(proxy.count("POST gameservers") > 0);
        Ok(())
    })
    .await?;
    let renewals = proxy.count("PUT leases");
    eventually("it renews twice", || async {
        ensure!(proxy.count("PUT leases") >= renewals + 2);
        Ok(())
    })
    .await?;

    assert!(proxy.count("POST gameservers") < 48, "the renewals waited for their turn");
    assert!(!usher.log().contains("lost the Lease"));
    ns.delete(Kind::FLEET, "arena").await.map(drop)
}
