//! One of several API servers leaves, loses etcd, or freezes.

use std::time::{Duration, Instant};

use rig::{Api, ApiError, Context, Namespace, Result, Signal, ensure, eventually, json};

use crate::world::{SlowWebhook, World, within};

crate::in_turn!(
    a_roll_fails_no_call,
    all_move_off_a_server_that_has_lost_etcd,
    all_move_off_a_server_that_is_frozen
);

async fn a_roll_fails_no_call(ns: Namespace) -> Result {
    let (old, new) = tokio::try_join!(ns.plane().add_api_server(), ns.plane().add_api_server())?;
    let (world, direct) = (World::start(ns, old.address()).await?, Api::connect(old.kubeconfig()).await?);
    // An API server answers 429 for as long as it has calls to finish.
    let webhook = SlowWebhook::register(&world.ns, 30).await?;
    webhook.hold_a_call(&world.ns, &direct).await?;

    // The balancer is slow to notice, and the new server has yet to fill its caches of custom resources.
    world.balancer.set_backends(&[old.address(), new.address()]);
    let roll = async {
        old.signal(Signal::SIGTERM)?;
        eventually("it answers 429", || async {
            let refusal = direct.get("/api/v1/namespaces/default").await.err().context("it still serves")?;
            ensure!(ApiError::code_of(&refusal) == Some(429), refusal);
            Ok(())
        })
        .await?;
        tokio::try_join!(world.game.writes("leaving"), world.scales_to(2))?;
        drop(webhook);
        old.exited().await?;
        tokio::try_join!(
            world.gateway.sees_policy_edit("gone"),
            world.game.hears("Allocated"),
            world.scales_to(3)
        )
    };
    let (room, mut calls) = (world.gateway.room(&json!({})), 0);
    let load = async {
        loop {
            world.gateway.allocate(&room).await.context("a call failed")?;
            calls += 1;
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    tokio::select! {
        rolled = roll => drop(rolled?),
        failed = load => return failed,
    }

    println!("calls during the roll: {calls}");
    assert!(calls > 0);
    assert!(!world.controllers.log().contains("lost the Lease"));
    Ok(())
}

async fn all_move_off_a_server_that_has_lost_etcd(ns: Namespace) -> Result {
    const LIMIT: Duration = Duration::from_secs(15);
    let faulty = ns.plane().add_api_server().await?;
    let world = World::start(ns, faulty.address()).await?;

    faulty.etcd_link()?.refuse().await;
    world.balancer.set_backends(&[world.ns.plane().address().await?]);

    let since = Instant::now();
    tokio::try_join!(
        within(
            LIMIT,
            since,
            "the gateway writes, and sees a policy edit",
            world.gateway.sees_policy_edit("moved")
        ),
        within(LIMIT, since, "the sidecar writes", world.game.writes("moved")),
        within(LIMIT, since, "the controllers scale", world.scales_to(2)),
    )?;
    within(LIMIT, since, "the sidecar's watch has moved too", world.game.hears("Allocated")).await?;
    assert!(!world.controllers.log().contains("lost the Lease"));
    Ok(())
}

async fn all_move_off_a_server_that_is_frozen(ns: Namespace) -> Result {
    const LIMIT: Duration = Duration::from_secs(25);
    let frozen = ns.plane().add_api_server().await?;
    let world = World::start(ns, frozen.address()).await?;

    // Its kernel still accepts connections, so the balancer goes on sending it half of them.
    frozen.signal(Signal::SIGSTOP)?;
    world.balancer.set_backends(&[frozen.address(), world.ns.plane().address().await?]);

    let since = Instant::now();
    tokio::try_join!(
        within(LIMIT, since, "an idle game hears of its allocation", world.game.hears("Allocated")),
        within(LIMIT, since, "the gateway sees a policy edit", world.gateway.sees_policy_edit("moved")),
        within(LIMIT, since, "the controllers scale", world.scales_to(2)),
    )
    .map(drop)
}
