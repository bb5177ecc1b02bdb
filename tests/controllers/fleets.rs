//! Scaling a Fleet, and what it reports.

use rig::{Kind, Namespace, Result, ensure, eventually, json};

use crate::cluster::{self, arena, assert_in_play, await_count, await_event, scale, set_state};

rig::on_real!(
    a_fleet_fills_replaces_and_shrinks_around_the_servers_in_use,
    status_events_and_metrics_report_the_totals,
    priorities_choose_which_servers_go,
    a_server_past_its_claim_window_is_counted,
    the_ends_of_matches_are_counted_by_reason_and_recorded_with_their_labels,
);

async fn a_fleet_fills_replaces_and_shrinks_around_the_servers_in_use(ns: Namespace) -> Result {
    cluster::shared(&ns).await?;
    ns.create(&arena(5, &json!({}))).await?;
    let servers = ns.await_servers("Ready", 5).await?;
    assert!(ns.get(Kind::GAME_SERVER, &servers[0]).await?["metadata"]["managedFields"].is_null());
    for (server, state) in servers.iter().zip(["Allocated", "Reserved", "Unhealthy", "Shutdown"]) {
        set_state(&ns, server, state).await?;
    }
    ns.await_servers("Ready", 3).await?;
    await_count(&ns, Kind::GAME_SERVER, 5).await?;

    scale(&ns, 0).await?;
    await_count(&ns, Kind::GAME_SERVER, 2).await?;
    ns.await_field(Kind::FLEET, "arena", "/status/replicas", 2).await?;
    assert_in_play(&ns, &servers[..2]).await?;

    ns.delete(Kind::FLEET, "arena").await?;
    await_count(&ns, Kind::GAME_SERVER, 0).await?;
    await_count(&ns, Kind::POD, 0).await.map(drop)
}

async fn status_events_and_metrics_report_the_totals(ns: Namespace) -> Result {
    let usher = cluster::shared(&ns).await?;
    let tallies =
        json!({"counters": {"rooms": {"count": 1, "capacity": 10}}, "lists": {"seats": {"capacity": 4}}});
    ns.create(&arena(3, &json!({"template": {"spec": tallies}}))).await?;
    let servers = ns.await_servers("Ready", 3).await?;
    let busy = json!({"state": "Allocated", "counters": {"rooms": {"count": 5}}, "lists": {"seats": {"values": ["a"]}}});
    ns.patch(Kind::GAME_SERVER, &servers[0], &json!({"status": busy})).await?;
    set_state(&ns, &servers[1], "Reserved").await?;

    let mut status = json!({
        "replicas": 3, "readyReplicas": 1, "reservedReplicas": 1, "allocatedReplicas": 1, "allocations": 1,
        "counters": {"rooms": {"count": 7, "capacity": 30, "allocatedCount": 5, "allocatedCapacity": 10}},
        "lists": {"seats": {"count": 1, "capacity": 12, "allocatedCount": 1, "allocatedCapacity": 4}},
        "labelSelector": "agones.dev/fleet=arena",
    });
    ns.await_field(Kind::FLEET, "arena", "/status", status.clone()).await?;
    let set = ns.list(Kind::GAME_SERVER_SET).await?.remove(0);
    let selector = format!("agones.dev/gameserverset={}", cluster::name(&set));
    status = rig::fixtures::merged(
        status,
        &json!({"allocations": null, "shutdownReplicas": 0, "labelSelector": selector}),
    );
    assert_eq!(set["status"], status);

    await_event(&ns, "Fleet", "CreatingGameServerSet").await?;
    if rig::have(&["kubectl"]) {
        let described = ns.kubectl(&["describe", "fleet", "arena"], "").await?.success()?;
        let described = described.split_whitespace().collect::<Vec<_>>().join(" ");
        for words in
            ["Allocated Replicas: 1", "Ready Replicas: 1", "Reserved Replicas: 1", "CreatingGameServerSet"]
        {
            assert!(described.contains(words), "{described}");
        }
    }

    let series = [
        ("agones_fleets_replicas_count", "desired", 3.0),
        ("agones_fleet_rollout_percent", "current_replicas", 3.0),
        ("agones_fleet_counters", "total_count", 7.0),
        ("agones_fleet_lists", "allocated_capacity", 4.0),
        ("agones_gameservers_count", "Reserved", 1.0),
        ("agones_gameservers_count", "Unhealthy", 0.0),
        ("agones_gameservers_total", "Ready", 3.0),
    ];
    let await_series = async |exist: bool| {
        eventually("the metrics agree", || async {
            let metrics = usher.metrics().await?;
            for (name, kind, value) in series {
                let found = metrics.get(name, &[("namespace", ns.name()), ("type", kind)]);
                ensure!(found == exist.then_some(value), "{name} of {kind} is {found:?}");
            }
            Ok(())
        })
        .await
    };
    await_series(true).await?;
    ns.delete(Kind::FLEET, "arena").await?;
    await_series(false).await
}

async fn priorities_choose_which_servers_go(ns: Namespace) -> Result {
    cluster::shared(&ns).await?;
    let rooms = json!({"spec": {"counters": {"rooms": {"capacity": 10}}}});
    ns.create(&arena(3, &json!({"scheduling": "Distributed", "template": rooms}))).await?;
    let servers = ns.await_servers("Ready", 3).await?;
    for (server, count) in servers.iter().zip([1, 9, 5]) {
        ns.patch(Kind::GAME_SERVER, server, &json!({"status": {"counters": {"rooms": {"count": count}}}}))
            .await?;
    }
    ns.await_field(Kind::FLEET, "arena", "/status/counters/rooms/count", 15).await?;

    let priorities = json!([{"type": "Counter", "key": "rooms", "order": "Descending"}]);
    ns.patch(Kind::FLEET, "arena", &json!({"spec": {"replicas": 1, "priorities": priorities}})).await?;

    assert_eq!(ns.await_servers("Ready", 1).await?, servers[1..2]);
    Ok(())
}

async fn a_server_past_its_claim_window_is_counted(ns: Namespace) -> Result {
    let usher = cluster::shared(&ns).await?;
    let window = json!({"usher.dev/claim-window": "30s", "usher.dev/claim-signal": "label:joined"});
    ns.create(&arena(2, &json!({"template": {"metadata": {"annotations": window}}}))).await?;
    let servers = ns.await_servers("Ready", 2).await?;
    for (server, labels) in servers.iter().zip([json!({"agones.dev/sdk-joined": "yes"}), json!({})]) {
        let metadata =
            json!({"labels": labels, "annotations": {"agones.dev/last-allocated": "2020-01-01T00:00:00Z"}});
        ns.patch(Kind::GAME_SERVER, server, &json!({"metadata": metadata, "status": {"state": "Allocated"}}))
            .await?;
    }
    ns.await_field(Kind::FLEET, "arena", "/status/allocatedReplicas", 2).await?;

    assert_eq!(
        usher.metrics().await?.get("usher_gameservers_overdue", &[("namespace", ns.name())]),
        Some(1.0)
    );
    let reason = cluster::await_problem(&ns, "Overdue").await?;
    assert!(reason.ends_with(&format!("no sign of a player: {}", servers[1])), "{reason}");
    assert_in_play(&ns, &servers).await
}

async fn the_ends_of_matches_are_counted_by_reason_and_recorded_with_their_labels(ns: Namespace) -> Result {
    let usher = cluster::shared(&ns).await?;
    ns.create(&arena(6, &json!({"template": {"spec": {"lists": {"players": {}}}}}))).await?;
    let servers = ns.await_servers("Ready", 6).await?;
    let set = cluster::name(&ns.list(Kind::GAME_SERVER_SET).await?[0]).to_owned();
    for (index, server) in servers[..5].iter().enumerate() {
        let annotations = json!({"agones.dev/last-allocated": "2020-01-01T00:00:00Z", "token": "s3cret"});
        let metadata =
            json!({"labels": {"match": format!("m-{index}"), "map": "dust"}, "annotations": annotations});
        ns.patch(Kind::GAME_SERVER, server, &json!({"metadata": metadata, "status": {"state": "Allocated"}}))
            .await?;
    }
    for (server, state) in servers.iter().zip(["Unhealthy", "Unhealthy", "Unhealthy", "Shutdown"]) {
        set_state(&ns, server, state).await?;
    }
    set_state(&ns, &servers[5], "Unhealthy").await?;

    let reason = cluster::await_problem(&ns, "Crashing").await?;
    assert!(reason.starts_with("3 of the ") && reason.ends_with(&set), "{reason}");
    eventually("each end has one Event, and is counted", || async {
        let mut events = ns.list(Kind::EVENT).await?;
        events.retain(|event| event["reason"] == "MatchEnded");
        let words = |event: &rig::Value| {
            let words: Vec<_> = event["message"].as_str().unwrap_or_default().split(' ').collect();
            format!("{} {} {}", words[1], words[words.len() - 1], event["type"])
        };
        let mut told: Vec<_> = events.iter().map(words).collect();
        told.sort();
        let crashes = (0..3).map(|index| format!(r#"match=m-{index} crashed "Warning""#));
        ensure!(told == Vec::from_iter(crashes.chain([r#"match=m-3 finished "Normal""#.into()])), "{told:?}");
        assert!(!json!(events).to_string().contains("s3cret"));

        let (metrics, version) = (usher.metrics().await?, [("fleet_name", "arena"), ("version", &set)]);
        let ended = ["crashed", "finished"].map(|reason| {
            metrics.sum("usher_gameserver_matches_ended_total", &[version[0], version[1], ("reason", reason)])
        });
        let counts = (ended, metrics.sum("usher_gameserver_idle_crashes_total", &version));
        ensure!(counts == ([3.0, 1.0], 1.0), "{counts:?}");
        let idle = cluster::await_problem(&ns, "Idle").await?;
        ensure!(idle == format!("empty for over 30 minutes: {}", servers[4]), "{idle}");
        Ok(())
    })
    .await?;
    assert_in_play(&ns, &servers[4..5]).await?;

    ns.delete(Kind::FLEET, "arena").await?;
    eventually("the version's series go with it", || async {
        ensure!(!usher.admin("/metrics").await?.text().contains(&set), "they are still there");
        Ok(())
    })
    .await
}
