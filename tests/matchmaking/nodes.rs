//! Which nodes get matches. No controller runs, as when the gateway stands beside Agones' own.

use rig::{Code, ControlPlane, Kind, Namespace, Result, Store, Value, ensure, eventually, json};

use crate::world::{USHER, World, assert_refused, name_of};

/// Nodes belong to a whole cluster, so these have control planes of their own, and take turns.
#[test]
fn matches_avoid_dead_and_leaving_nodes() {
    if !rig::have(&["etcd", "kube-apiserver"]) {
        return;
    }
    rig::block_on(async {
        let plane = ControlPlane::start(Store::Real, USHER).await?;
        for index in 0..5 {
            plane
                .api()
                .create(&json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": node(index)}}))
                .await?;
        }
        let world = World::between(plane.namespace().await?, plane.namespace().await?, |door| door).await?;
        healthy_nodes_come_first_then_leaving_ones_and_dead_ones_never(&world).await?;
        a_healthy_node_outranks_the_order_of_selectors(&world).await?;
        a_cordon_does_not_split_a_match(&world).await?;
        a_waiting_request_is_served_when_its_node_comes_back(&world).await?;
        a_deleted_node_stays_dead(&world).await?;
        when_most_nodes_look_dead_they_come_after_every_other_cluster(&world).await
    });
}

const HEALTHY: usize = 0;
const CORDONED: usize = 1;
const UNREACHABLE: usize = 2;
const UNKNOWN_TO_USHER: usize = 9;

fn node(index: usize) -> String {
    format!("machine-{index}")
}

fn on(index: usize) -> Value {
    json!({"status": {"nodeName": node(index)}})
}

async fn set_ready(ns: &Namespace, index: usize, status: &str) -> Result {
    let condition = json!({"status": {"conditions": [{"type": "Ready", "status": status}]}});
    ns.api().patch(&format!("/api/v1/nodes/{}/status", node(index)), &condition).await.map(drop)
}

/// Waits until a region's gateway counts so many servers of `fleet` as usable.
async fn await_usable(world: &World, region: &str, fleet: &str, count: u64) -> Result {
    eventually(&format!("{region} can allocate {count} of {fleet}"), || async {
        let explained = world.call("explain", &world.ask(fleet, &json!({"regions": [region]})), &[]).await?;
        ensure!(explained["plan"][0]["selectors"][0]["matching"] == count, "it explains {explained}");
        Ok(())
    })
    .await
}

async fn healthy_nodes_come_first_then_leaving_ones_and_dead_ones_never(world: &World) -> Result {
    let nodes = [UNREACHABLE, UNREACHABLE, UNREACHABLE, CORDONED, CORDONED, HEALTHY, UNKNOWN_TO_USHER];
    for fleet in ["Packed", "Distributed"] {
        for (index, node) in nodes.into_iter().enumerate() {
            world.add("eu", &fleet.to_lowercase(), index, &on(node)).await?;
        }
    }
    let cordon = json!({"spec": {"unschedulable": true}});
    world.eu.api().patch(&format!("/api/v1/nodes/{}", node(CORDONED)), &cordon).await?;
    set_ready(&world.eu, UNREACHABLE, "Unknown").await?;

    for scheduling in ["Packed", "Distributed"] {
        let (fleet, options) = (scheduling.to_lowercase(), json!({"request": {"scheduling": scheduling}}));
        await_usable(world, "eu", &fleet, 4).await?;
        let mut used = Vec::new();
        for _ in 0..4 {
            used.push(
                world.allocate(&fleet, &options).await?["server"]["nodeName"].as_str().unwrap().to_owned(),
            );
        }
        used[..2].sort();
        assert_eq!(used, [HEALTHY, UNKNOWN_TO_USHER, CORDONED, CORDONED].map(node));
        assert_refused(world.allocate(&fleet, &options).await, Code::ResourceExhausted, "no available");
    }
    Ok(())
}

async fn a_healthy_node_outranks_the_order_of_selectors(world: &World) -> Result {
    world.add("eu", "hub", 0, &json!({"status": {"nodeName": node(CORDONED), "state": "Allocated"}})).await?;
    let fresh = world.add("eu", "hub", 1, &on(HEALTHY)).await?;
    await_usable(world, "eu", "hub", 1).await?;
    let selector = |state| json!({"matchLabels": {"agones.dev/fleet": "hub"}, "gameServerState": state});
    let join = json!({"request": {"gameServerSelectors": [selector("ALLOCATED"), selector("READY")]}});

    assert_eq!(name_of(&world.allocate("hub", &join).await?), fresh);
    Ok(())
}

async fn a_cordon_does_not_split_a_match(world: &World) -> Result {
    let lists = json!({"players": {"capacity": 4, "values": ["p1"]}});
    let playing = json!({
        "metadata": {"labels": {"session": "s1"}},
        "status": {"nodeName": node(CORDONED), "state": "Allocated", "lists": lists},
    });
    let playing = world.add("eu", "party", 0, &playing).await?;
    world.add("eu", "party", 1, &on(HEALTHY)).await?;
    await_usable(world, "eu", "party", 1).await?;
    let session = json!({"gameServerState": "ALLOCATED", "matchLabels": {"session": "s1"}});
    let player = json!({"gameServerState": "ALLOCATED", "lists": {"players": {"containsValue": "p1"}}});

    for first in [session, player] {
        let selectors = json!([first, {"matchLabels": {"agones.dev/fleet": "party"}}]);
        let join =
            json!({"request": {"gameServerSelectors": selectors, "metadata": {"labels": {"session": "s1"}}}});
        assert_eq!(name_of(&world.allocate("party", &join).await?), playing);
    }
    Ok(())
}

async fn a_waiting_request_is_served_when_its_node_comes_back(world: &World) -> Result {
    let waiter = world.waiter(1, "packed", &json!({})).await?;

    set_ready(&world.eu, UNREACHABLE, "True").await?;

    assert_eq!(waiter.await??["server"]["nodeName"], node(UNREACHABLE));
    Ok(())
}

async fn a_deleted_node_stays_dead(world: &World) -> Result {
    await_usable(world, "eu", "packed", 2).await?;

    world
        .eu
        .api()
        .delete(&format!("{}/{}", Kind::NODE.collection(None), node(UNREACHABLE)), &Value::Null)
        .await?;

    await_usable(world, "eu", "packed", 0).await
}

async fn when_most_nodes_look_dead_they_come_after_every_other_cluster(world: &World) -> Result {
    let on_dead = [world.add("us", "arena", 0, &on(3)).await?, world.add("eu", "arena", 0, &on(4)).await?];
    let on_live =
        [world.add("us", "arena", 1, &on(HEALTHY)).await?, world.add("eu", "arena", 1, &on(HEALTHY)).await?];
    // Two of four is believed, and three is not.
    for (dead, usable) in [(&[3, 4][..], 1), (&[CORDONED], 2)] {
        for &index in dead {
            set_ready(&world.eu, index, "Unknown").await?;
        }
        await_usable(world, "us", "arena", usable).await?;
        await_usable(world, "eu", "arena", usable).await?;
    }

    for expected in on_live.iter().chain(&on_dead) {
        assert_eq!(name_of(&world.allocate("arena", &json!({})).await?), expected);
    }
    assert_refused(world.allocate("arena", &json!({})).await, Code::ResourceExhausted, "no available");
    world.await_health("us", "HEALTHY").await.map(drop)
}
