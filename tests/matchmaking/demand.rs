use rig::{Kind, Namespace, Nodes, NodesOptions, Result, Usher, Value, ensure, eventually, fixtures, json};

use crate::world::World;

rig::on_real!(
    a_fleet_grows_from_zero_for_requests_that_wait_in_another_region,
    demand_stands_in_the_preferred_healthy_region_only,
);

async fn await_demand(ns: &Namespace, expected: &[Value]) -> Result {
    eventually(&format!("the demand is {expected:?}"), || async {
        let wanted =
            |lease: &Value| lease["metadata"]["annotations"]["usher.dev/wanted"].as_str()?.parse().ok();
        let found: Vec<Value> = ns.list(Kind::LEASE).await?.iter().filter_map(wanted).collect();
        ensure!(found == expected, "it is {found:?}");
        Ok(())
    })
    .await
}

async fn a_fleet_grows_from_zero_for_requests_that_wait_in_another_region(ns: Namespace) -> Result {
    let world = World::start(ns).await?;
    // Controllers act on a whole cluster, so these get one of their own.
    let plane = rig::ControlPlane::start(rig::Store::Real, crate::world::USHER).await?;
    let far = plane.namespace().await?;
    let (gateway, _controllers) = tokio::try_join!(async { Usher::gateway(&plane).start().await }, async {
        Usher::serve(&plane, "controllers").start().await
    })?;
    world.eu.create(&fixtures::remote_policy("far", 0, 100, far.name(), &[gateway.address()])).await?;
    world.await_health("far", "HEALTHY").await?;
    far.create(&fixtures::fleet("arena", 0)).await?;
    far.create(&json!({
        "apiVersion": "autoscaling.agones.dev/v1", "kind": "FleetAutoscaler",
        "metadata": {"name": "arena", "annotations": {"usher.dev/scale-to-zero": "true"}},
        "spec": {
            "fleetName": "arena",
            "policy": {"type": "Buffer", "buffer": {"bufferSize": 1, "maxReplicas": 20}},
            "sync": {"type": "FixedInterval", "fixedInterval": {"seconds": 3600}},
        },
    }))
    .await?;
    let idle = far.await_field(Kind::AUTOSCALER, "arena", "/status/ableToScale", true).await?;
    assert_eq!(idle["status"]["desiredReplicas"], 0);

    let mut waiters = Vec::new();
    for nth in 1..=3 {
        waiters.push(world.waiter(nth, "arena", &json!({})).await?);
    }
    far.await_field(Kind::FLEET, "arena", "/spec/replicas", 4).await?;
    let _nodes = Nodes::start(plane.api(), NodesOptions { bind: true, ..NodesOptions::default() }).await?;

    for waiter in waiters {
        assert_eq!(waiter.await??["cluster"], "far");
    }
    await_demand(&far, &[]).await
}

async fn demand_stands_in_the_preferred_healthy_region_only(ns: Namespace) -> Result {
    let world = World::start(ns).await?;
    let abandoned = json!({
        "apiVersion": "coordination.k8s.io/v1", "kind": "Lease",
        "metadata": {"name": "old", "labels": {"usher.dev/demand": "true"}, "annotations": {"usher.dev/wanted": "{}"}},
        "spec": {"renewTime": "2020-01-01T00:00:00.000000Z"},
    });
    world.us.create(&abandoned).await?;
    world.add_fleets().await?;
    let waiters = [world.waiter(1, "arena", &json!({})).await?, world.waiter(2, "arena", &json!({})).await?];
    let both = [json!({"arena": {"servers": 2}})];
    await_demand(&world.us, &both).await?;
    await_demand(&world.eu, &[]).await?;

    world.link.refuse().await;
    await_demand(&world.eu, &both).await?;
    world.link.heal()?;
    await_demand(&world.eu, &[]).await?;

    drop(waiters);
    await_demand(&world.us, &[]).await
}
