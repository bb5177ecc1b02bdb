//! Rollouts where the real scheduler, or a quota, has no room for both versions.

use std::time::Duration;

use rig::{Kind, Namespace, Result, Value, ensure, eventually, fixtures, json};

use super::await_ready_of;
use crate::cluster::{
    self, Vacant, arena, assert_in_play, await_count, await_event, name, roll_out, set_state,
};

rig::on_real!(
    a_static_port_on_one_node_passes_to_the_new_version,
    a_fleet_that_fills_its_nodes_rolls_around_its_matches,
    a_fleet_that_fills_its_quota_rolls,
    no_server_is_given_up_while_another_pod_waits_for_its_room,
    the_old_version_holds_the_floor_beside_a_new_one_that_fits_only_once,
    an_old_server_that_never_got_ready_does_not_keep_its_port_from_the_fix,
    no_server_is_given_up_for_a_pod_that_could_not_use_its_room,
    a_version_that_misses_its_deadline_gives_the_room_back_under_a_new_leader,
    a_bad_version_that_takes_the_room_of_an_ended_match_gives_it_back,
);

const GOOD_IMAGE: &str = "example.com/game:2";

fn on(node: &str) -> Value {
    json!({"template": {"spec": {"nodeSelector": {"kubernetes.io/hostname": node}}}})
}

/// A Fleet of 1 that only fits on one node, and only once. Tests share the nodes, so each has its own port.
fn pinned(port: u16, deadline: &str) -> Value {
    let ports = json!([{"name": "default", "portPolicy": "Static", "containerPort": 7654, "hostPort": port}]);
    let spec = fixtures::merged(on("node-0"), &json!({"ports": ports}));
    let annotations = json!({"usher.dev/progress-deadline": deadline});
    fixtures::merged(
        arena(1, &json!({"template": {"spec": spec}})),
        &json!({"metadata": {"annotations": annotations}}),
    )
}

/// The change to a server's spec that makes it need so much of a node's 1 TiB of storage.
fn storing(image: &str, amount: &str) -> Value {
    let game =
        json!({"name": "game", "image": image, "resources": {"requests": {"ephemeral-storage": amount}}});
    json!({"template": {"spec": {"containers": [game]}}})
}

async fn change(ns: &Namespace, server_spec: &Value) -> Result {
    ns.patch(Kind::FLEET, "arena", &json!({"spec": {"template": {"spec": server_spec}}})).await.map(drop)
}

async fn a_static_port_on_one_node_passes_to_the_new_version(ns: Namespace) -> Result {
    cluster::shared(&ns).await?;
    let overflow = json!({"spec": {"allocationOverflow": {"labels": {"outdated": "yes"}}}});
    ns.create(&fixtures::merged(pinned(6101, "1m"), &overflow)).await?;
    let first = ns.await_servers("Ready", 1).await?.remove(0);

    roll_out(&ns, GOOD_IMAGE).await?;
    await_ready_of(&ns, GOOD_IMAGE, 1).await?;
    assert!(await_event(&ns, "Fleet", "Preempting").await?.contains(&first));

    // A match that holds the port plays on, and learns that it is in the way.
    let playing = ns.servers_in("Ready").await?;
    set_state(&ns, &playing[0], "Allocated").await?;
    ns.await_field(Kind::FLEET, "arena", "/status/allocatedReplicas", 1).await?;
    roll_out(&ns, "example.com/game:3").await?;
    ns.await_field(Kind::GAME_SERVER, &playing[0], "/metadata/labels/outdated", "yes").await?;
    assert_in_play(&ns, &playing).await?;
    set_state(&ns, &playing[0], "Shutdown").await?;
    await_ready_of(&ns, "example.com/game:3", 1).await
}

async fn a_fleet_that_fills_its_nodes_rolls_around_its_matches(ns: Namespace) -> Result {
    cluster::shared(&ns).await?;
    ns.create(&arena(4, &json!({"template": {"spec": storing(fixtures::IMAGE, "600Gi")}}))).await?;
    let servers = ns.await_servers("Ready", 4).await?;
    for server in &servers[..3] {
        set_state(&ns, server, "Allocated").await?;
    }
    ns.await_field(Kind::FLEET, "arena", "/status/allocatedReplicas", 3).await?;

    change(&ns, &storing(GOOD_IMAGE, "700Gi")).await?;
    await_ready_of(&ns, GOOD_IMAGE, 1).await?;
    assert_in_play(&ns, &servers[..3]).await?;
    for server in &servers[..3] {
        set_state(&ns, server, "Shutdown").await?;
    }
    await_ready_of(&ns, GOOD_IMAGE, 4).await?;
    ns.delete(Kind::FLEET, "arena").await.map(drop)
}

async fn an_old_server_that_never_got_ready_does_not_keep_its_port_from_the_fix(ns: Namespace) -> Result {
    cluster::shared(&ns).await?;
    let broken = json!({"spec": {"template": {"spec": cluster::running(fixtures::NEVER_READY_IMAGE)}}});
    ns.create(&fixtures::merged(pinned(6105, "1m"), &broken)).await?;
    ns.await_servers("Scheduled", 1).await?;

    roll_out(&ns, GOOD_IMAGE).await?;
    await_ready_of(&ns, GOOD_IMAGE, 1).await
}

async fn a_fleet_that_fills_its_quota_rolls(ns: Namespace) -> Result {
    cluster::shared(&ns).await?;
    let quota = json!({"metadata": {"name": "games"}, "spec": {"hard": {"pods": "1"}}});
    ns.create(&fixtures::merged(quota, &json!({"apiVersion": "v1", "kind": "ResourceQuota"}))).await?;
    ns.await_field(Kind("v1", "resourcequotas"), "games", "/status/used/pods", "0").await?;
    ns.create(&arena(1, &json!({}))).await?;
    ns.await_servers("Ready", 1).await?;

    roll_out(&ns, GOOD_IMAGE).await?;
    await_event(&ns, "Fleet", "Preempting").await?;
    // A refused server otherwise holds its place for 30 s.
    tokio::time::timeout(Duration::from_secs(20), await_ready_of(&ns, GOOD_IMAGE, 1)).await?
}

async fn no_server_is_given_up_while_another_pod_waits_for_its_room(ns: Namespace) -> Result {
    cluster::shared(&ns).await?;
    ns.create(&pinned(6106, "1m")).await?;
    let first = ns.await_servers("Ready", 1).await?;
    ns.create(&fixtures::merged(pinned(6106, "1m"), &json!({"metadata": {"name": "other"}}))).await?;
    await_count(&ns, Kind::POD, 2).await?;

    roll_out(&ns, GOOD_IMAGE).await?;
    let message = await_event(&ns, "Fleet", "PreemptionBlocked").await?;
    assert!(message.contains("Pod other-"), "{message}");
    assert_eq!(ns.servers_in("Ready").await?, first);

    ns.delete(Kind::FLEET, "other").await?;
    await_ready_of(&ns, GOOD_IMAGE, 1).await
}

async fn the_old_version_holds_the_floor_beside_a_new_one_that_fits_only_once(ns: Namespace) -> Result {
    cluster::shared(&ns).await?;
    ns.create(&arena(4, &json!({}))).await?;
    ns.await_servers("Ready", 4).await?;
    let once = pinned(6107, "1m")["spec"]["template"]["spec"].take();
    change(&ns, &fixtures::merged(once, &cluster::running(GOOD_IMAGE))).await?;
    await_ready_of(&ns, GOOD_IMAGE, 1).await?;
    await_ready_of(&ns, fixtures::IMAGE, 2).await?;

    // As under a Buffer of 4.
    for server in ns.await_servers("Ready", 3).await? {
        set_state(&ns, &server, "Allocated").await?;
    }
    ns.await_field(Kind::FLEET, "arena", "/status/allocatedReplicas", 3).await?;
    cluster::scale(&ns, 7).await?;
    await_ready_of(&ns, fixtures::IMAGE, 3).await?;
    ns.delete(Kind::FLEET, "arena").await.map(drop)
}

async fn no_server_is_given_up_for_a_pod_that_could_not_use_its_room(ns: Namespace) -> Result {
    cluster::shared(&ns).await?;
    ns.create(&pinned(6102, "1m")).await?;
    let first = ns.await_servers("Ready", 1).await?;

    for (mistake, complaint) in [
        (on("nodde-0"), "4 node(s) didn't match Pod's node affinity/selector"),
        // The scheduler blames only the port, which it checks first.
        (fixtures::merged(on("node-0"), &storing(GOOD_IMAGE, "2Ti")), "1 node(s) didn't have free ports"),
    ] {
        change(&ns, &mistake).await?;
        eventually(complaint, || async {
            let says = |pod: &Value| pod["status"]["conditions"].to_string().contains(complaint);
            ensure!(ns.list(Kind::POD).await?.iter().any(says));
            Ok(())
        })
        .await?;
        // Nothing shows that usher has decided against it. It would have acted after 1 s.
        tokio::time::sleep(Duration::from_secs(4)).await;
        assert_eq!(ns.servers_in("Ready").await?, first);
    }

    change(&ns, &storing(GOOD_IMAGE, "1Gi")).await?;
    await_ready_of(&ns, GOOD_IMAGE, 1).await
}

async fn a_version_that_misses_its_deadline_gives_the_room_back_under_a_new_leader(
    beside: Namespace,
) -> Result {
    let vacant = Vacant::take(&beside).await?;
    let (ns, launch) = (&vacant.ns, vacant.controllers().args(["--leader-election=false"]));
    let first_leader = launch.start().await?;
    ns.create(&pinned(6103, "1h")).await?;
    ns.await_servers("Ready", 1).await?;

    roll_out(ns, fixtures::NEVER_READY_IMAGE).await?;
    await_event(ns, "Fleet", "Preempting").await?;
    ns.await_servers("Scheduled", 1).await?;
    await_count(ns, Kind::GAME_SERVER, 1).await?;
    drop(first_leader);
    let annotations = json!({"usher.dev/progress-deadline": "3s"});
    ns.patch(Kind::FLEET, "arena", &json!({"metadata": {"annotations": annotations}})).await?;
    let _second_leader = launch.start().await?;

    await_ready_of(ns, fixtures::IMAGE, 1).await?;
    let message = await_event(ns, "Fleet", "ProgressDeadlineExceeded").await?;
    assert!(message.contains("within 3s") && message.contains("for 30s"), "{message}");
    // No Pod of the new version waits for the port meanwhile, and a corrected one does not wait for the pause.
    await_count(ns, Kind::POD, 1).await?;
    let annotations = json!({"usher.dev/progress-deadline": "1h"});
    ns.patch(Kind::FLEET, "arena", &json!({"metadata": {"annotations": annotations}})).await?;
    roll_out(ns, GOOD_IMAGE).await?;
    await_ready_of(ns, GOOD_IMAGE, 1).await
}

async fn a_bad_version_that_takes_the_room_of_an_ended_match_gives_it_back(ns: Namespace) -> Result {
    cluster::shared(&ns).await?;
    // The second replica has no room, so the old version has no Ready server to be preempted.
    ns.create(&fixtures::merged(pinned(6104, "2s"), &json!({"spec": {"replicas": 2}}))).await?;
    let playing = ns.await_servers("Ready", 1).await?.remove(0);
    set_state(&ns, &playing, "Allocated").await?;
    ns.await_field(Kind::FLEET, "arena", "/status/allocatedReplicas", 1).await?;
    let old_set = ns.list(Kind::GAME_SERVER_SET).await?.remove(0);

    // The scheduler would choose either version for the port. A priority settles it.
    let class = json!({
        "apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": ns.name()},
        "value": 1, "preemptionPolicy": "Never",
    });
    ns.api().create(&class).await?;
    let first_in_line = json!({"template": {"spec": {"priorityClassName": ns.name()}}});
    change(&ns, &fixtures::merged(cluster::running(fixtures::NEVER_READY_IMAGE), &first_in_line)).await?;
    ns.await_servers("Starting", 2).await?;
    set_state(&ns, &playing, "Shutdown").await?;

    await_event(&ns, "Fleet", "ProgressDeadlineExceeded").await?;
    ns.await_field(Kind::GAME_SERVER_SET, name(&old_set), "/status/readyReplicas", 1).await.map(drop)
}
