//! Changing a Fleet's template, with matches in play.

mod preemption;

use std::time::Duration;

use rig::{Calls, Fault, HttpProxy, Kind, Namespace, Result, Value, ensure, eventually, fixtures, json};

use crate::cluster::{self, arena, assert_in_play, await_count, name, roll_out, scale, set_state, try_take};

rig::on_real!(
    an_old_set_is_marked_and_outlives_the_rollout_until_its_last_match_ends,
    a_version_that_never_gets_ready_leaves_the_old_capacity_and_can_be_reverted,
    a_fleet_that_is_all_in_use_keeps_its_version_until_the_new_one_works,
    a_version_that_crashes_just_after_ready_replaces_no_server,
    rollouts_scaling_and_autoscaling_raced_against_allocations_end_no_match,
    a_cache_that_has_missed_the_allocations_ends_no_match,
);

async fn an_old_set_is_marked_and_outlives_the_rollout_until_its_last_match_ends(ns: Namespace) -> Result {
    cluster::shared(&ns).await?;
    ns.create(&arena(4, &json!({}))).await?;
    for (strategy, image) in [("RollingUpdate", "example.com/game:2"), ("Recreate", "example.com/game:3")] {
        let playing = ns.await_servers("Ready", 4).await?.remove(0);
        ns.await_field(Kind::GAME_SERVER, &playing, "/status/addresses/3/type", "PodIP").await?;
        let generation = set_state(&ns, &playing, "Allocated").await?["metadata"]["generation"].take();

        let overflow = json!({"labels": {"outdated": strategy}});
        ns.patch(
            Kind::FLEET,
            "arena",
            &json!({"spec": {"strategy": {"type": strategy}, "allocationOverflow": overflow}}),
        )
        .await?;
        roll_out(&ns, image).await?;

        let marked =
            ns.await_field(Kind::GAME_SERVER, &playing, "/metadata/labels/outdated", strategy).await?;
        assert_eq!(marked["metadata"]["generation"], generation, "a new generation would seal its receipts");
        await_ready_of(&ns, image, 3).await?;
        await_count(&ns, Kind::GAME_SERVER, 4).await?;
        assert_eq!(ns.list(Kind::GAME_SERVER_SET).await?.len(), 2);
        assert_in_play(&ns, std::slice::from_ref(&playing)).await?;

        set_state(&ns, &playing, "Shutdown").await?;
        await_count(&ns, Kind::GAME_SERVER_SET, 1).await?;
    }
    cluster::await_event(&ns, "Fleet", "DeletingGameServerSet").await.map(drop)
}

async fn await_ready_of(ns: &Namespace, image: &str, count: usize) -> Result {
    eventually(&format!("{count} servers of {image} are Ready"), || async {
        let mut servers = ns.list(Kind::GAME_SERVER).await?;
        servers.retain(|server| server["spec"]["template"]["spec"]["containers"][0]["image"] == image);
        let ready = servers.iter().filter(|server| server["status"]["state"] == "Ready").count();
        ensure!(ready == count, "{ready} are");
        Ok(())
    })
    .await
}

async fn a_version_that_never_gets_ready_leaves_the_old_capacity_and_can_be_reverted(
    ns: Namespace,
) -> Result {
    cluster::shared(&ns).await?;
    let limits = json!({"rollingUpdate": {"maxSurge": 1, "maxUnavailable": "50%"}});
    ns.create(&arena(
        10,
        &json!({"strategy": limits, "template": {"spec": cluster::running(fixtures::IMAGE)}}),
    ))
    .await?;
    ns.await_servers("Ready", 10).await?;
    let first_set = ns.list(Kind::GAME_SERVER_SET).await?.remove(0);

    roll_out(&ns, fixtures::NEVER_READY_IMAGE).await?;
    await_count(&ns, Kind::GAME_SERVER, 11).await?;
    ns.await_servers("Scheduled", 6).await?;
    let first_set_has = async |size: usize| {
        for field in ["/spec/replicas", "/status/replicas"] {
            ns.await_field(Kind::GAME_SERVER_SET, name(&first_set), field, size).await?;
        }
        Ok::<_, rig::Error>(())
    };
    // Matches come and go meanwhile, and the old version replaces each one.
    for _ in 0..2 {
        let playing = ns.await_servers("Ready", 5).await?;
        for state in ["Allocated", "Shutdown"] {
            for server in &playing {
                set_state(&ns, server, state).await?;
            }
            // Of the 5 places that matches leave, 2 may be unavailable.
            let (allocated, size) = if state == "Allocated" { (5, 8) } else { (0, 5) };
            ns.await_field(Kind::FLEET, "arena", "/status/allocatedReplicas", allocated).await?;
            first_set_has(size).await?;
        }
    }
    ns.await_servers("Ready", 5).await?;

    roll_out(&ns, fixtures::IMAGE).await?;
    ns.await_servers("Ready", 10).await?;
    assert_eq!(
        await_count(&ns, Kind::GAME_SERVER_SET, 1).await?[0]["metadata"]["uid"],
        first_set["metadata"]["uid"]
    );
    Ok(())
}

async fn a_fleet_that_is_all_in_use_keeps_its_version_until_the_new_one_works(ns: Namespace) -> Result {
    cluster::shared(&ns).await?;
    ns.create(&arena(2, &json!({"allocationOverflow": {"labels": {"outdated": "yes"}}}))).await?;
    let playing = ns.await_servers("Ready", 2).await?;
    for server in &playing {
        set_state(&ns, server, "Allocated").await?;
    }
    ns.await_field(Kind::FLEET, "arena", "/status/allocatedReplicas", 2).await?;

    roll_out(&ns, fixtures::NEVER_READY_IMAGE).await?;
    await_count(&ns, Kind::GAME_SERVER_SET, 2).await?;
    set_state(&ns, &playing[0], "Shutdown").await?;
    await_ready_of(&ns, fixtures::IMAGE, 1).await?;
    set_state(&ns, &ns.servers_in("Ready").await?[0], "Allocated").await?;
    ns.await_field(Kind::FLEET, "arena", "/status/readyReplicas", 0).await?;
    assert_eq!(ns.get(Kind::GAME_SERVER, &playing[1]).await?["metadata"]["labels"]["outdated"], Value::Null);

    // No match has to end for a good version to show that it works.
    roll_out(&ns, "example.com/game:2").await?;
    ns.await_field(Kind::GAME_SERVER, &playing[1], "/metadata/labels/outdated", "yes").await?;
    set_state(&ns, &playing[1], "Shutdown").await?;
    await_ready_of(&ns, "example.com/game:2", 1).await
}

async fn a_version_that_crashes_just_after_ready_replaces_no_server(ns: Namespace) -> Result {
    const FLAKY: &str = "example.com/game:flaky";
    cluster::shared(&ns).await?;
    ns.create(&arena(1, &json!({}))).await?;
    let first = ns.await_servers("Ready", 1).await?;

    roll_out(&ns, FLAKY).await?;
    for _ in 0..2 {
        let flaky =
            ns.await_servers("Ready", 2).await?.into_iter().find(|name| !first.contains(name)).unwrap();
        // The Fleet has acted on whatever its status shows.
        ns.await_field(Kind::FLEET, "arena", "/status/readyReplicas", 2).await?;
        set_state(&ns, &flaky, "Unhealthy").await?;
    }
    assert_eq!(ns.get(Kind::GAME_SERVER, &first[0]).await?["status"]["state"], "Ready");
    Ok(())
}

async fn rollouts_scaling_and_autoscaling_raced_against_allocations_end_no_match(ns: Namespace) -> Result {
    cluster::shared(&ns).await?;
    ns.create(&arena(12, &json!({}))).await?;
    let mut playing = Vec::new();
    for round in 0..6 {
        let ready = eventually("there are servers to fight over", || async {
            // Again each time, since a deleted autoscaler may get one more write in.
            scale(&ns, playing.len() + 12).await?;
            let mut servers = ns.list(Kind::GAME_SERVER).await?;
            servers.retain(|server| server["status"]["state"] == "Ready");
            ensure!(servers.len() >= 8);
            Ok(servers)
        })
        .await?;
        let autoscaler = json!({
            "apiVersion": "autoscaling.agones.dev/v1", "kind": "FleetAutoscaler", "metadata": {"name": "arena"},
            "spec": {"fleetName": "arena", "policy": {"type": "Buffer", "buffer": {"bufferSize": 1, "maxReplicas": 1}}},
        });
        match round % 3 {
            0 => scale(&ns, 0).await?,
            1 => roll_out(&ns, &format!("example.com/game:{round}0")).await?,
            _ => drop(ns.create(&autoscaler).await?),
        }
        // The allocations are spread over the moments in which the controllers pick the same servers.
        let takes = ready.iter().zip(0..).map(async |(server, index)| {
            tokio::time::sleep(Duration::from_millis(8 * index)).await;
            let state = if index % 4 == 3 { "Reserved" } else { "Allocated" };
            Ok::<_, rig::Error>(try_take(&ns, server, state).await?.then(|| name(server).to_owned()))
        });
        playing.extend(futures::future::try_join_all(takes).await?.into_iter().flatten());
        if round % 3 == 2 {
            ns.await_field(Kind::FLEET, "arena", "/spec/replicas", 1).await?;
            ns.delete(Kind::AUTOSCALER, "arena").await?;
        }
    }

    scale(&ns, 0).await?;
    await_count(&ns, Kind::GAME_SERVER, playing.len()).await?;
    assert!(!playing.is_empty());
    assert_in_play(&ns, &playing).await
}

async fn a_cache_that_has_missed_the_allocations_ends_no_match(beside: Namespace) -> Result {
    let vacant = cluster::Vacant::take(&beside).await?;
    let (ns, proxy) = (&vacant.ns, HttpProxy::api_server(vacant.ns.plane(), "controllers").await?);
    let _usher = vacant.controllers().flag("--kubeconfig", proxy.kubeconfig()).start().await?;
    ns.create(&arena(3, &json!({"strategy": {"type": "Recreate"}}))).await?;
    ns.await_field(Kind::FLEET, "arena", "/status/readyReplicas", 3).await?;

    // Only the watch of GameServers stalls. The first path is a prefix of the second.
    proxy.inject(Calls::Path("/v1/gameservers"), Fault::Hang);
    proxy.inject(Calls::Path("/v1/gameserversets"), Fault::Delay(Duration::ZERO));
    let playing = ns.servers_in("Ready").await?;
    for server in &playing {
        set_state(ns, server, "Allocated").await?;
    }
    let patches = proxy.count("PATCH gameservers");
    roll_out(ns, "example.com/game:2").await?;
    eventually("it has tried to shut all three down", || async {
        ensure!(proxy.count("PATCH gameservers") >= patches + 3);
        Ok(())
    })
    .await?;

    proxy.heal();
    ns.await_field(Kind::FLEET, "arena", "/status/allocatedReplicas", 3).await?;
    await_count(ns, Kind::GAME_SERVER, 3).await?;
    assert_in_play(ns, &playing).await
}
