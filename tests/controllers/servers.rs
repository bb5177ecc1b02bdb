//! One GameServer's life.

use rig::{Kind, Namespace, Result, fixtures, json};

use crate::cluster::{self, await_count, await_event, await_state, server, set_state};

rig::on_real!(
    a_server_gets_a_pod_an_address_and_ports_and_takes_its_pod_when_it_goes,
    a_development_server_is_ready_without_a_pod,
    a_server_follows_the_fate_of_its_pod,
    a_changed_node_address_ends_a_ready_server_but_not_a_match,
    in_plain_mode_the_container_that_was_ready_is_remembered,
);

async fn a_server_gets_a_pod_an_address_and_ports_and_takes_its_pod_when_it_goes(ns: Namespace) -> Result {
    cluster::shared(&ns).await?;
    let ports = json!([
        {"name": "game", "containerPort": 7654, "protocol": "TCPUDP"},
        {"name": "voice", "portPolicy": "Passthrough", "range": "voice"},
        {"name": "admin", "portPolicy": "Static", "containerPort": 80, "hostPort": 6000},
        {"name": "direct", "portPolicy": "None", "containerPort": 5000},
    ]);
    ns.create(&server("solo", &json!({"ports": ports}))).await?;

    let status = await_state(&ns, "solo", "Ready").await?["status"].take();
    let number = |index: usize| status["ports"][index]["port"].as_i64().unwrap();
    let names: Vec<_> = status["ports"].as_array().unwrap().iter().map(|port| &port["name"]).collect();
    assert_eq!(names, ["game-tcp", "voice", "admin", "direct", "game-udp"]);
    assert!((7000..=8000).contains(&number(0)) && (9000..=9009).contains(&number(1)));
    assert_eq!([number(2), number(3), number(4)], [6000, 5000, number(0)]);
    assert!(status["address"].as_str().unwrap().starts_with("127.2."), "the node's ExternalIP: {status}");
    let pod = ns.get(Kind::POD, "solo").await?;
    assert_eq!(pod["spec"]["nodeName"], status["nodeName"]);
    assert_eq!(pod["spec"]["containers"][0]["ports"][1]["containerPort"], number(1));
    ns.await_field(Kind::GAME_SERVER, "solo", "/status/addresses/3/type", "PodIP").await?;
    await_event(&ns, "GameServer", "Ready").await?;

    set_state(&ns, "solo", "Shutdown").await?;
    await_count(&ns, Kind::GAME_SERVER, 0).await?;
    assert!(ns.list(Kind::POD).await?.is_empty(), "the server went before its Pod");
    Ok(())
}

async fn a_development_server_is_ready_without_a_pod(ns: Namespace) -> Result {
    cluster::shared(&ns).await?;
    let mut local =
        server("local", &json!({"ports": [{"name": "game", "portPolicy": "Static", "hostPort": 7654}]}));
    local["metadata"]["annotations"] = json!({"agones.dev/dev-address": "127.0.0.7"});
    ns.create(&local).await?;

    let status = await_state(&ns, "local", "Ready").await?["status"].take();
    assert_eq!(
        (&status["address"], &status["ports"]),
        (&json!("127.0.0.7"), &json!([{"name": "game", "port": 7654}]))
    );
    set_state(&ns, "local", "RequestReady").await?;
    await_state(&ns, "local", "Ready").await?;
    assert!(ns.list(Kind::POD).await?.is_empty());
    ns.delete(Kind::GAME_SERVER, "local").await?;
    await_count(&ns, Kind::GAME_SERVER, 0).await.map(drop)
}

async fn a_server_follows_the_fate_of_its_pod(ns: Namespace) -> Result {
    cluster::shared(&ns).await?;
    let names = ["deleted", "evicted", "finished", "unlabelled"];
    ns.create_all(names.map(|name| server(name, &json!({}))).into()).await?;
    for name in names {
        await_state(&ns, name, "Ready").await?;
        ns.await_field(Kind::POD, name, "/status/phase", "Running").await?;
        set_state(&ns, name, "Allocated").await?;
    }
    ns.patch(Kind::POD, "unlabelled", &json!({"metadata": {"labels": {"agones.dev/role": null}}})).await?;
    ns.delete(Kind::POD, "deleted").await?;
    ns.patch(Kind::POD, "evicted/status", &json!({"status": {"reason": "Evicted", "message": "no disk"}}))
        .await?;
    ns.patch(Kind::POD, "finished/status", &json!({"status": {"phase": "Succeeded"}})).await?;

    await_state(&ns, "deleted", "Unhealthy").await?;
    let evicted = await_state(&ns, "evicted", "Unhealthy").await?;
    assert!(
        evicted["metadata"]["annotations"]["usher.dev/failure"]
            .as_str()
            .unwrap()
            .ends_with("Evicted no disk")
    );
    await_count(&ns, Kind::GAME_SERVER, 3).await?;
    cluster::assert_in_play(&ns, &["unlabelled".into()]).await
}

async fn a_changed_node_address_ends_a_ready_server_but_not_a_match(ns: Namespace) -> Result {
    cluster::shared(&ns).await?;
    let at = |address| json!({"status": {"addresses": [{"type": "InternalIP", "address": address}]}});
    let node = json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "nomad"}, "spec": {"unschedulable": true}});
    ns.api().create(&fixtures::merged(node, &at("127.9.0.1"))).await?;
    for name in ["idle", "playing"] {
        ns.create(&server(name, &json!({"template": {"spec": {"nodeName": "nomad"}}}))).await?;
        await_state(&ns, name, "Ready").await?;
    }
    set_state(&ns, "playing", "Allocated").await?;

    ns.api().patch("/api/v1/nodes/nomad/status", &at("127.9.0.2")).await?;

    await_state(&ns, "idle", "Unhealthy").await?;
    assert!(await_event(&ns, "GameServer", "AddressChanged").await?.contains("127.9.0.1"));
    cluster::assert_in_play(&ns, &["playing".into()]).await
}

async fn in_plain_mode_the_container_that_was_ready_is_remembered(beside: Namespace) -> Result {
    let vacant = cluster::Vacant::take(&beside).await?;
    let _usher = vacant.controllers().env("FEATURE_GATES", "SidecarContainers=false").start().await?;
    let ns = &vacant.ns;
    ns.create(&server("plain", &json!({}))).await?;

    let ready = await_state(ns, "plain", "Ready").await?;
    let mut containers = ns.get(Kind::POD, "plain").await?["status"]["containerStatuses"].take();
    assert_eq!(containers[0]["name"], "agones-gameserver-sidecar");
    assert_eq!(
        ready["metadata"]["annotations"]["agones.dev/ready-container-id"],
        containers[1]["containerID"]
    );

    containers[1]["containerID"] = json!("rig://restarted");
    containers[1]["lastState"] = json!({"terminated": {"exitCode": 139}});
    ns.patch(Kind::POD, "plain/status", &json!({"status": {"containerStatuses": containers}})).await?;
    await_state(ns, "plain", "Unhealthy").await?;
    assert_eq!(await_event(ns, "GameServer", "Unhealthy").await?, "the game exited with code 139");
    Ok(())
}
