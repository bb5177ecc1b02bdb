//! A region's name or balancer moves, or one of its addresses is silent.

use std::process::Command;

use futures::FutureExt as _;
use rig::{Namespace, Result, TcpProxy, Usher, ensure, eventually, have, run, scratch_file};
use tokio::net::TcpListener;

use crate::world::{FrontDoor, Region};

rig::on_real!(
    calls_follow_a_balancer_to_a_new_cluster_and_none_is_lost,
    a_silent_address_does_not_hide_the_others
);

async fn calls_follow_a_balancer_to_a_new_cluster_and_none_is_lost(ns: Namespace) -> Result {
    let old = Region::start(&ns, 1, 150).await?;
    // The new cluster has a namespace of the same name.
    let moved = ns.plane().namespace_named(old.ns.name()).await?;
    moved.create_all(rig::fixtures::fleet_servers("arena", 150)).await?;
    let new = Region { replicas: vec![Usher::gateway(ns.plane()).start().await?], ns: moved };
    let balancer = TcpProxy::start(&old.addresses())?;
    let launch = Usher::gateway(ns.plane()).flag("--max-connection-age", "2s");
    let door = FrontDoor::start_with(launch, &ns, &old, balancer.address()).await?;
    assert_eq!(door.load(6).await?, 6);

    // While no new connection can be made, the old ones serve past their age.
    balancer.set_backends(&[]);
    let dials = balancer.connections();
    eventually("it tries to replace them", || async {
        ensure!(balancer.connections() >= dials + 2, "not yet");
        Ok(())
    })
    .await?;
    assert_eq!(door.load(6).await?, 6);

    balancer.set_backends(&new.addresses());
    eventually("only the new cluster is called", || async {
        let before = old.served().await?;
        assert_eq!(door.load(4).await?, 4, "a call left the region");
        ensure!(old.served().await? == before, "the old one still is");
        Ok(())
    })
    .await?;
    door.books_balance(&[&old.ns, &new.ns]).await
}

async fn a_silent_address_does_not_hide_the_others(ns: Namespace) -> Result {
    const NAME: &str = "usher.default.svc";
    const PRIVATE_MOUNTS: [&str; 2] = ["--map-root-user", "--mount"];
    if !have(&["unshare"]) {
        return Ok(());
    }
    run(Command::new("unshare").args(PRIVATE_MOUNTS).arg("true"), "").await?.success()?;
    let eu = Region::start(&ns, 0, 20).await?;
    // The resolver puts 127.0.0.1 first. The kernel accepts connections there, and nothing reads them.
    let silent = TcpListener::bind("127.0.0.1:0").await?;
    let port = silent.local_addr()?.port();
    let _working =
        Usher::gateway(eu.ns.plane()).flag("--listen", format!("127.0.0.2:{port}")).start().await?;
    let hosts = scratch_file("hosts", format!("127.0.0.1 {NAME}\n127.0.0.2 {NAME}\n"))?.display().to_string();
    let with_hosts = ["sh", "-c", r#"mount --bind "$0" /etc/hosts && exec "$@""#, &hosts];
    let launch = Usher::gateway(ns.plane()).under("unshare", PRIVATE_MOUNTS.iter().chain(&with_hosts));

    let door = FrontDoor::start_with(launch, &ns, &eu, format!("{NAME}:{port}")).await?;

    assert_eq!(door.load(12).await?, 12);
    assert!(silent.accept().now_or_never().is_some(), "the silent address was never tried");
    let log = door.gateway.log();
    assert!(!log.lines().any(|line| line.contains(NAME) && line.contains("it did not answer")), "{log}");
    Ok(())
}
