//! The whole control plane is away, and may come back with older data.

use std::time::{Duration, Instant};

use rig::{
    Context, HttpProxy, Kind, Namespace, Request, Result, TcpProxy, Value, Watcher, ensure, eventually,
    fixtures, json,
    pb::usher::v1::{ReportRequest, Update, capacity_client::CapacityClient},
};

use crate::world::{Game, Gateway, World, podless, within};

crate::in_turn!(all_are_right_again_after_etcd_is_restored);
rig::on_real!(
    a_sidecar_backs_off_while_no_api_server_answers,
    a_gateway_whose_watch_is_silent_reports_no_keys
);

async fn all_are_right_again_after_etcd_is_restored(ns: Namespace) -> Result {
    const LIMIT: Duration = Duration::from_secs(30);
    let plane = ns.plane().clone();
    ns.create_all(fixtures::fleet_servers("stock", 2).into_iter().map(podless).collect()).await?;
    let world = World::start(ns, plane.address().await?).await?;
    // This one never loses its connection, since the proxy answers 502 while there is no API server.
    let proxy = HttpProxy::api_server(&plane, "gateway").await?;
    let proxied = Gateway::start(&world.ns, proxy.kubeconfig()).await?;
    let backup = plane.back_up().await?;

    // Versions get far ahead of what the rest of the test can make up.
    let filler =
        |index| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": format!("c{index}")}});
    world.ns.create_all((0..500).map(filler).collect()).await?;
    let stock = Request::routed(world.ns.name(), "stock");
    for gateway in [&world.gateway, &proxied] {
        gateway.serves(&stock).await?;
    }
    tokio::try_join!(
        world.game.hears("Allocated"),
        world.scales_to(3),
        world.gateway.sees_policy_edit("lost")
    )?;

    let of_stock = json!({"gameServerState": "ALLOCATED", "matchLabels": {"agones.dev/fleet": "stock"}});
    let of_stock = json!({"request": {"namespace": world.ns.name(), "gameServerSelectors": [of_stock]}});
    let mut watcher = Watcher::open(&proxied.process.rest(), &of_stock).await?;
    watcher.until("SYNCED").await?;

    plane.restore(backup).await?;

    let since = Instant::now();
    assert_eq!(world.ns.get(Kind::FLEET, "arena").await?["spec"]["replicas"], 1);
    let gateways = async {
        let (one, other) = tokio::try_join!(world.gateway.serves(&stock), proxied.serves(&stock))?;
        ensure!(one != other, "both were given {one}");
        // Its versions are now below those that the watcher was sent.
        let is_one = |event: Value| event["type"] == "CHANGED" && event["server"]["gameServerName"] == *one;
        while !is_one(watcher.next().await?) {}
        world.ns.patch(Kind::GAME_SERVER, &one, &json!({"status": {"state": "Unhealthy"}})).await?;
        watcher.until("ENDED").await?;
        world.gateway.sees_policy_edit("restored").await
    };
    let game = async {
        world.game.sees("Ready").await?;
        world.game.writes("restored").await?;
        world.game.hears("Allocated").await
    };
    tokio::try_join!(
        within(LIMIT, since, "the gateways give out the restored servers", gateways),
        within(LIMIT, since, "the game sees its restored state, writes and hears", game),
        within(LIMIT, since, "the controllers scale", world.scales_to(2)),
    )?;
    proxied.process.logged("storage has gone back").await.map(drop)
}

async fn a_sidecar_backs_off_while_no_api_server_answers(ns: Namespace) -> Result {
    let balancer = TcpProxy::start(&[ns.plane().address().await?])?;
    let game = Game::start(&ns, &ns.plane().kubeconfig_via(balancer.address(), "sidecar").await?).await?;
    game.writes("before").await?;

    let (since, before) = (Instant::now(), balancer.connections());
    balancer.set_backends(&[]);
    balancer.refuse().await;
    balancer.heal()?;
    game.set_label("during").await?;
    eventually("it has dialled five times", || async {
        ensure!(balancer.connections() >= before + 5);
        Ok(())
    })
    .await?;

    // The watch or the write has had three tries, with pauses of at least 0.8 s and 1.6 s.
    println!("five dials: {:.1?}", since.elapsed());
    assert!(since.elapsed() >= Duration::from_millis(2400));
    balancer.set_backends(&[ns.plane().address().await?]);
    game.has_label("during").await?;
    game.hears("Allocated").await
}

async fn a_gateway_whose_watch_is_silent_reports_no_keys(ns: Namespace) -> Result {
    let link = TcpProxy::start(&[ns.plane().address().await?])?;
    let gateway = Gateway::start(&ns, &ns.plane().kubeconfig_via(link.address(), "gateway").await?).await?;
    let (http, origin) = gateway.client.transport();
    let request = ReportRequest { namespace: ns.name().to_owned(), max_keys: 100 };
    let mut report = CapacityClient::with_origin(http, origin).report(request).await?.into_inner();
    let mut keys_become = async |wanted| {
        while report.message().await?.context("the report has ended")?.keys_update() != wanted {}
        Ok(())
    };
    within(rig::PATIENCE, Instant::now(), "it reports its keys", keys_become(Update::Snapshot)).await?;

    link.silence();
    within(Duration::from_secs(10), Instant::now(), "it withdraws them", keys_become(Update::Unknown))
        .await?;

    link.heal()?;
    within(rig::PATIENCE, Instant::now(), "it reports them again", keys_become(Update::Snapshot)).await
}
