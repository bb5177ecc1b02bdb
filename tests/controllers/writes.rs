//! What the controllers ask of the API server.

use rig::{Calls, Fault, HttpProxy, Kind, Namespace, Result, ensure, eventually, json};

use crate::cluster::{Vacant, arena, await_count, scale};

rig::on_real!(
    a_server_costs_few_writes_and_an_idle_cluster_none,
    creates_whose_answers_are_lost_are_not_repeated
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
    const SIZE: usize = 40;
    let vacant = Vacant::take(&beside).await?;
    let (ns, proxy) = (&vacant.ns, HttpProxy::api_server(vacant.ns.plane()).await?);
    let _usher = vacant
        .controllers()
        .flag("--kubeconfig", proxy.kubeconfig())
        .args(["--lease-duration=4s"])
        .start()
        .await?;
    ns.create(&arena(SIZE, &json!({}))).await?;
    ns.await_field(Kind::FLEET, "arena", "/status/readyReplicas", SIZE).await?;

    let settled = eventually("the writes stop", || async {
        let before = proxy.writes();
        idle(&proxy, 5).await?;
        ensure!(proxy.writes() == before, "{before:?} became {:?}", proxy.writes());
        Ok(before)
    })
    .await?;
    assert_eq!((settled["POST gameservers"], settled["POST pods"]), (SIZE, SIZE));
    // Scheduled and Ready, and at worst one more for a Pod IP that comes late.
    assert!(
        settled["PATCH gameservers"] <= 3 * SIZE && !settled.contains_key("PUT gameservers"),
        "{settled:?}"
    );
    Ok(())
}

async fn creates_whose_answers_are_lost_are_not_repeated(beside: Namespace) -> Result {
    let vacant = Vacant::take(&beside).await?;
    let (ns, proxy) = (&vacant.ns, HttpProxy::api_server(vacant.ns.plane()).await?);
    let launch = vacant.controllers().flag("--kubeconfig", proxy.kubeconfig());
    let _usher = launch.args(["--leader-election=false"]).start().await?;
    ns.create(&arena(0, &json!({}))).await?;
    ns.await_field(Kind::FLEET, "arena", "/status/replicas", 0).await?;

    let creates = format!("/namespaces/{}/gameservers", ns.name()).leak();
    let sets = format!("{creates}ets").leak();
    proxy.inject(Calls::Path(creates), Fault::LoseReply);
    proxy.inject(Calls::Path(sets), Fault::Delay(std::time::Duration::ZERO));
    scale(ns, 5).await?;
    await_count(ns, Kind::GAME_SERVER, 5).await?;
    proxy.heal();

    ns.await_field(Kind::FLEET, "arena", "/status/readyReplicas", 5).await?;
    assert_eq!((proxy.count("POST gameservers"), proxy.count("POST pods")), (5, 5));
    Ok(())
}
