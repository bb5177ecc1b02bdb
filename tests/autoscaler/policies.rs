//! The policies that usher works out by itself.

use std::collections::BTreeSet;

use rig::{Code, Kind, Namespace, Request, Result, Value, ensure, eventually, fixtures::merged, json};

use crate::{NEVER, arena, autoscaler, await_event, await_status, buffer, events, replicas, running};

rig::on_both!(
    a_buffer_follows_allocations_up_to_its_maximum,
    a_missing_fleet_is_reported_and_scaled_once_it_appears,
    counters_and_lists_keep_room_free,
    an_inactive_schedule_is_quiet_and_a_chain_passes_over_it,
    a_schedule_can_keep_no_buffer,
    scaling_back_and_forth_under_allocations_ends_no_match,
);

async fn a_buffer_follows_allocations_up_to_its_maximum(ns: Namespace) -> Result {
    let usher = &arena(&ns, 0, json!({})).await?.usher;
    ns.create(&autoscaler(1, &buffer(2, 3))).await?;
    ns.await_servers("Ready", 2).await?;
    let expected = json!({"ableToScale": true, "scalingLimited": false, "currentReplicas": 2, "desiredReplicas": 2, "lastAppliedPolicy": "Buffer"});
    assert!(await_status(&ns, expected).await?["lastScaleTime"].is_string());
    await_event(&ns, "Normal AutoScalingFleet Scaling fleet arena from 0 to 2").await?;

    for _ in 0..2 {
        usher.grpc().allocate(&Request::fleet(ns.name(), "arena")).await?;
    }
    await_status(&ns, json!({"scalingLimited": true, "desiredReplicas": 3})).await?;
    await_event(&ns, "Warning ScalingLimited the policy's maximum").await?;
    assert_eq!(replicas(&ns).await?, 3);

    let gauges = async |expected: [Option<f64>; 3]| {
        let (metrics, labels) = (usher.metrics().await?, [("namespace", ns.name()), ("fleet_name", "arena")]);
        let found = ["desired_replicas_count", "limited", "buffer_size"]
            .map(|name| metrics.get(&format!("agones_fleet_autoscalers_{name}"), &labels));
        ensure!(found == expected, "they are {found:?}");
        Ok(())
    };
    eventually("the gauges show it", || gauges([Some(3.0), Some(1.0), Some(2.0)])).await?;
    ns.delete(Kind::AUTOSCALER, "auto").await?;
    eventually("its gauges go with it", || gauges([None; 3])).await
}

async fn a_missing_fleet_is_reported_and_scaled_once_it_appears(ns: Namespace) -> Result {
    running(&ns).await?;
    ns.create(&autoscaler(NEVER, &buffer(2, 9))).await?;
    await_status(&ns, json!({"ableToScale": false, "desiredReplicas": 0})).await?;
    await_event(&ns, "Warning FailedGetFleet").await?;

    ns.create(&rig::fixtures::fleet("arena", 0)).await?;
    await_status(&ns, json!({"ableToScale": true, "desiredReplicas": 2})).await.map(drop)
}

async fn counters_and_lists_keep_room_free(ns: Namespace) -> Result {
    let spec = json!({"counters": {"rooms": {"count": 0, "capacity": 10}}, "lists": {"players": {"capacity": 4, "values": ["bot"]}}});
    let usher = &arena(&ns, 0, spec).await?.usher;
    let counter =
        json!({"type": "Counter", "counter": {"key": "rooms", "bufferSize": 15, "maxCapacity": 100}});
    ns.create(&autoscaler(1, &counter)).await?;
    ns.await_servers("Ready", 2).await?;

    let eight_rooms =
        json!({"namespace": ns.name(), "counters": {"rooms": {"action": "Increment", "amount": 8}}});
    usher.grpc().allocate(&Request::new(&eight_rooms)).await?;
    await_status(&ns, json!({"currentReplicas": 3, "desiredReplicas": 3, "lastAppliedPolicy": "Counter"}))
        .await?;

    let set_policy =
        async |policy: Value| ns.patch(Kind::AUTOSCALER, "auto", &json!({"spec": {"policy": policy}})).await;
    set_policy(json!({"type": "List", "list": {"key": "players", "bufferSize": 4, "maxCapacity": 100}}))
        .await?;
    await_status(&ns, json!({"currentReplicas": 2, "desiredReplicas": 2, "lastAppliedPolicy": "List"}))
        .await?;

    set_policy(json!({"list": {"key": "spectators"}})).await?;
    await_event(&ns, r#"the Fleet's template has no List named "spectators""#).await?;
    await_status(&ns, json!({"ableToScale": false})).await?;
    assert_eq!(replicas(&ns).await?, 2);
    Ok(())
}

async fn an_inactive_schedule_is_quiet_and_a_chain_passes_over_it(ns: Namespace) -> Result {
    let running = arena(&ns, 1, json!({})).await?;
    let has_buffer_of = async |size: f64| {
        let (metrics, ours) = (running.usher.metrics().await?, ("namespace", ns.name()));
        let found = [("size", "count"), ("limits", "max")].map(|(name, kind)| {
            metrics.get(&format!("agones_fleet_autoscalers_buffer_{name}"), &[ours, ("type", kind)])
        });
        ensure!(found == [Some(size), Some(9.0)], "they are {found:?}");
        Ok(())
    };
    let schedule = |start: &str| json!({"type": "Schedule", "schedule": {"between": {"start": start}, "policy": buffer(3, 9)}});
    ns.create(&autoscaler(NEVER, &schedule("2999-01-01T00:00:00Z"))).await?;
    await_status(&ns, json!({"ableToScale": true, "desiredReplicas": 1, "lastAppliedPolicy": ""})).await?;

    let set_chain = async |start: &str| {
        let chain = json!([merged(schedule(start), &json!({"id": "peak"})), buffer(2, 9)]);
        ns.patch(Kind::AUTOSCALER, "auto", &json!({"spec": {"policy": {"type": "Chain", "chain": chain}}}))
            .await
    };
    set_chain("2999-01-01T00:00:00Z").await?;
    await_status(&ns, json!({"desiredReplicas": 2, "lastAppliedPolicy": "Chain:1:Buffer"})).await?;
    eventually("the gauges show the fallback", || has_buffer_of(2.0)).await?;
    set_chain("2001-01-01T00:00:00Z").await?;
    await_status(&ns, json!({"desiredReplicas": 3, "lastAppliedPolicy": "Chain:peak:Schedule"})).await?;
    eventually("the gauges show the schedule's buffer", || has_buffer_of(3.0)).await?;

    await_event(&ns, "Normal ChainPolicy Chain:peak:Schedule").await?;
    let events = events(&ns).await?;
    assert!(events.iter().all(|event| event.starts_with("Normal")), "{events:#?}");
    Ok(())
}

async fn a_schedule_can_keep_no_buffer(ns: Namespace) -> Result {
    arena(&ns, 2, json!({})).await?;
    ns.create(&autoscaler(1, &json!({"type": "Schedule", "schedule": {"policy": buffer(0, 9)}}))).await?;
    await_status(&ns, json!({"ableToScale": true, "lastAppliedPolicy": "Schedule", "desiredReplicas": 0}))
        .await?;
    ns.await_servers("Ready", 0).await.map(drop)
}

async fn scaling_back_and_forth_under_allocations_ends_no_match(ns: Namespace) -> Result {
    const MATCHES: usize = 24;
    let gateway = arena(&ns, 6, json!({})).await?.usher.grpc();
    let reserved = ns.servers_in("Ready").await?.remove(0);
    ns.patch(Kind::GAME_SERVER, &reserved, &json!({"status": {"state": "Reserved"}})).await?;
    ns.create(&autoscaler(1, &buffer(6, 99))).await?;

    // Each round collapses the Fleet to below what is in use, while allocations race for the servers that go.
    let set_policy =
        async |policy: Value| ns.patch(Kind::AUTOSCALER, "auto", &json!({"spec": {"policy": policy}})).await;
    let request = Request::fleet(ns.name(), "arena");
    let mut matches = BTreeSet::new();
    while matches.len() < MATCHES {
        set_policy(buffer(6, 99)).await?;
        eventually("the Fleet refills", || async {
            ensure!(ns.servers_in("Ready").await?.len() >= 5, "too few are Ready");
            Ok(())
        })
        .await?;
        set_policy(buffer(1, 1)).await?;
        for _ in 0..4 {
            match gateway.allocate(&request).await {
                Ok(server) => assert!(matches.insert(server.name)),
                Err(refusal) => assert_eq!(refusal.code, Code::ResourceExhausted, "{refusal:?}"),
            }
        }
        await_status(&ns, json!({"desiredReplicas": 1})).await?;
    }

    ns.await_servers("Ready", 0).await?;
    assert_eq!(ns.servers_in("Allocated").await?, Vec::from_iter(matches.clone()));
    assert_eq!(ns.servers_in("Reserved").await?, [reserved.as_str()]);
    for name in matches.iter().chain([&reserved]) {
        assert_eq!(ns.get(Kind::GAME_SERVER, name).await?["metadata"].get("deletionTimestamp"), None);
    }
    Ok(())
}
