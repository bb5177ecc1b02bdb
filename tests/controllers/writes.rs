//! What the controllers ask of the API server.

use std::{collections::BTreeMap, time::Duration};

use rig::{Calls, Fault, HttpProxy, Kind, Namespace, Result, ensure, eventually, json};

use crate::cluster::{Vacant, arena, assert_in_play, await_count, scale, set_state};

rig::on_real!(
    a_server_costs_few_writes_and_an_idle_cluster_none,
    creates_whose_answers_are_lost_are_not_repeated,
    a_404_from_a_proxy_neither_stalls_a_fleet_nor_ends_a_match
);

/// Waits out `renewals` of the Lease, which is all that an idle leader does.
pub async fn idle(proxy: &HttpProxy, renewals: usize) -> Result {
    let target = proxy.count("PUT leases") + renewals;
    eventually("the Lease has been renewed", || async {
        ensure!(proxy.count("PUT leases") >= target);
        Ok(())
    })
    .await
}

async fn a_server_costs_few_writes_and_an_idle_cluster_none(beside: Namespace) -> Result {
    const SIZE: usize = 30;
    let vacant = Vacant::take(&beside).await?;
    let (ns, proxy) = (&vacant.ns, HttpProxy::api_server(vacant.ns.plane(), "controllers").await?);
    let _usher = vacant
        .controllers()
        .flag("--kubeconfig", proxy.kubeconfig())
        .args(["--lease-duration=4s"])
        .start()
        .await?;
    // The first server wakes the scheduler, and outlasts whatever earlier tests left to do.
    ns.create(&arena(1, &json!({}))).await?;
    ns.await_field(Kind::FLEET, "arena", "/status/readyReplicas", 1).await?;
    let before = writes_once_idle(&proxy).await?;

    scale(ns, 1 + SIZE).await?;
    ns.await_field(Kind::FLEET, "arena", "/status/readyReplicas", 1 + SIZE).await?;

    let after = writes_once_idle(&proxy).await?;
    let made = |call: &str| after.get(call).unwrap_or(&0) - before.get(call).unwrap_or(&0);
    assert_eq!(["POST gameservers", "POST pods", "PUT gameservers"].map(made), [SIZE, SIZE, 0]);
    // Scheduled and Ready, and at worst one more for a Pod IP that comes late.
    assert!(made("PATCH gameservers") <= 3 * SIZE, "{before:?} became {after:?}");
    Ok(())
}

async fn writes_once_idle(proxy: &HttpProxy) -> Result<BTreeMap<String, usize>> {
    eventually("the writes stop", || async {
        let before = proxy.writes();
        idle(proxy, 5).await?;
        ensure!(proxy.writes() == before, "{before:?} became {:?}", proxy.writes());
        Ok(before)
    })
    .await
}

async fn creates_whose_answers_are_lost_are_not_repeated(beside: Namespace) -> Result {
    let vacant = Vacant::take(&beside).await?;
    let (ns, proxy) = (&vacant.ns, HttpProxy::api_server(vacant.ns.plane(), "controllers").await?);
    let launch = vacant.controllers().flag("--kubeconfig", proxy.kubeconfig());
    let _usher = launch.args(["--leader-election=false"]).start().await?;
    ns.create(&arena(0, &json!({}))).await?;
    ns.await_field(Kind::FLEET, "arena", "/status/replicas", 0).await?;

    let creates = format!("/namespaces/{}/gameservers", ns.name()).leak();
    let sets = format!("{creates}ets").leak();
    proxy.inject(Calls::Path(creates), Fault::LoseReply);
    proxy.inject(Calls::Path(sets), Fault::Delay(Duration::ZERO));
    scale(ns, 5).await?;
    await_count(ns, Kind::GAME_SERVER, 5).await?;
    proxy.heal();

    ns.await_field(Kind::FLEET, "arena", "/status/readyReplicas", 5).await?;
    assert_eq!((proxy.count("POST gameservers"), proxy.count("POST pods")), (5, 5));
    Ok(())
}

async fn a_404_from_a_proxy_neither_stalls_a_fleet_nor_ends_a_match(beside: Namespace) -> Result {
    let vacant = Vacant::take(&beside).await?;
    let (ns, proxy) = (&vacant.ns, HttpProxy::api_server(vacant.ns.plane(), "controllers").await?);
    let launch = vacant.controllers().flag("--kubeconfig", proxy.kubeconfig());
    let _usher = launch.args(["--leader-election=false"]).start().await?;
    ns.create(&arena(1, &json!({}))).await?;
    let playing = ns.await_servers("Ready", 1).await?;
    set_state(ns, &playing[0], "Allocated").await?;
    ns.await_field(Kind::FLEET, "arena", "/status/allocatedReplicas", 1).await?;

    proxy.inject(Calls::Path("/namespaces/"), Fault::Status(404));
    let before = ["GET pods", "PATCH gameserversets"].map(|call| (call, proxy.count(call)));
    // Without its label the Pod leaves the cache, and has to be asked after.
    ns.patch(Kind::POD, &playing[0], &json!({"metadata": {"labels": {"agones.dev/role": null}}})).await?;
    scale(ns, 2).await?;
    eventually("both calls have been retried", || async {
        ensure!(before.iter().all(|(call, count)| proxy.count(call) >= count + 2));
        Ok(())
    })
    .await?;
    proxy.heal();

    ns.await_field(Kind::FLEET, "arena", "/status/readyReplicas", 1).await?;
    assert_in_play(ns, &playing).await
}
