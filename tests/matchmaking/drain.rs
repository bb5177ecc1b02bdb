use std::process::Command;

use rig::{
    Code, ControlPlane, Kind, Namespace, Request, Result, Store, Usher, ensure, eventually, fixtures, json,
    pb::usher::v1::{RevokeRequest, receipts_client::ReceiptsClient},
    run,
};

use crate::world::{USHER, World, assert_refused, name_of};

rig::on_real!(a_drained_region_takes_no_new_match_and_keeps_its_old_ones, a_whole_cluster_is_drained_at_once);

async fn drain(plane: &ControlPlane, flags: &[&str]) -> Result<String> {
    run(Command::new(USHER).arg("drain").arg("--kubeconfig").arg(plane.kubeconfig()).args(flags), "")
        .await?
        .success()
}

async fn await_drained(gateway: &Usher, is_drained: bool) -> Result {
    eventually("the gateway hears of it", || async {
        ensure!((gateway.metrics().await?.sum("usher_cluster_drained", &[]) > 0.0) == is_drained);
        Ok(())
    })
    .await
}

async fn a_drained_region_takes_no_new_match_and_keeps_its_old_ones(ns: Namespace) -> Result {
    let world = World::start(ns).await?;
    world.stock("us", "arena", 4, &json!({})).await?;
    world.stock("eu", "arena", 1, &json!({})).await?;
    let (door, remote, direct) =
        (world.door.grpc(), world.remote.grpc(), Request::fleet(world.us.name(), "arena"));
    let keyed = world.stock_request("arena").key("running");
    let running = door.allocate(&keyed).await?;
    let attempt = "1".repeat(32);
    let lost = remote.allocate(&direct.header("usher-attempt", &attempt)).await?;

    let printed = drain(world.us.plane(), &["-n", world.us.name()]).await?;
    assert!(printed.contains("is drained") && printed.contains("Allocated or Reserved: 2"), "{printed}");
    world.await_health("us", "DRAINED").await?;

    assert_eq!(door.allocate(&keyed).await?.name, running.name);
    assert_eq!(door.allocate(&world.stock_request("arena").key("new")).await?.cluster(), Some("eu"));
    assert_refused(
        door.allocate(&world.stock_request("arena")).await,
        Code::Unavailable,
        "us: it is drained",
    );
    assert_refused(remote.allocate(&direct).await, Code::Unavailable, "it is drained");
    let (http, origin) = remote.transport();
    let revocation = RevokeRequest { namespace: world.us.name().to_owned(), attempt };
    ReceiptsClient::with_origin(http, origin).revoke(revocation).await?;
    assert_eq!(world.us.servers_in("Shutdown").await?, [lost.name]);
    assert_eq!(world.us.servers_in("Allocated").await?, [running.name]);
    let endpoint = world.link.address().to_string();
    assert_eq!(
        world.door.metrics().await?.get("usher_cluster_healthy", &[("endpoint", &endpoint)]),
        Some(1.0)
    );

    let waiter = world.waiter(1, "arena", &json!({})).await?;
    drain(world.us.plane(), &["-n", world.us.name(), "--undo"]).await?;
    assert!(name_of(&waiter.await??).starts_with("us-"));
    Ok(())
}

async fn a_whole_cluster_is_drained_at_once(_: Namespace) -> Result {
    let plane = ControlPlane::start(Store::Real, USHER).await?;
    let ns = plane.namespace().await?;
    ns.create(&fixtures::fleet_server("arena", 0)).await?;
    assert!(drain(&plane, &["--status"]).await?.starts_with("Nothing is drained"));
    for _ in 0..2 {
        assert!(drain(&plane, &[]).await?.starts_with("The cluster is drained"));
    }

    let gateway = Usher::gateway(&plane).start().await?;
    let request = Request::fleet(ns.name(), "arena");
    assert_refused(gateway.grpc().allocate(&request).await, Code::Unavailable, "it is drained");
    let by_mark = Request::routed("kube-system", "arena");
    assert_refused(gateway.grpc().allocate(&by_mark).await, Code::FailedPrecondition, "no multi-cluster");

    drain(&plane, &["--undo"]).await?;
    await_drained(&gateway, false).await?;
    let server = gateway.grpc().allocate(&request).await?;
    assert_eq!(ns.get(Kind::GAME_SERVER, &server.name).await?["status"]["state"], "Allocated");
    Ok(())
}
