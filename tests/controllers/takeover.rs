//! Starting on a cluster that Agones has been running. The objects are spelt as its Go types store them.

use rig::{HttpProxy, Kind, Namespace, Result, Value, fixtures, json};

use crate::{
    cluster::{Vacant, arena, assert_in_play, await_count, name, scale, set_state},
    writes::idle,
};

rig::on_real!(a_fleet_that_agones_was_running_is_taken_over_with_no_server_replaced);

fn owned_by(owner: &Value) -> Value {
    let (kind, uid) = (&owner["kind"], &owner["metadata"]["uid"]);
    json!([{"apiVersion": "agones.dev/v1", "kind": kind, "name": name(owner), "uid": uid, "controller": true}])
}

async fn leave_as_agones_would(ns: &Namespace) -> Result {
    let game = json!({"name": "game", "image": fixtures::IMAGE, "resources": {"requests": {"cpu": "0.02", "memory": "65536Ki"}}});
    let written = json!({"health": {"disabled": false}, "template": {"spec": {"containers": [game], "tolerations": []}}});
    let fleet = ns.create(&arena(3, &json!({"scheduling": "Packed", "template": {"spec": written}}))).await?;

    let game = fixtures::merged(game, &json!({"resources": {"requests": {"cpu": "20m", "memory": "64Mi"}}}));
    let template = json!({"metadata": {"creationTimestamp": null}, "spec": {
        "ports": [{"name": "default", "containerPort": 7654}], "health": {}, "sdkServer": {},
        "template": {"metadata": {"creationTimestamp": null}, "spec": {"containers": [game]}},
    }});
    let set = ns
        .create(&json!({
            "apiVersion": "agones.dev/v1", "kind": "GameServerSet",
            "metadata": {"name": "arena-x7k2p", "labels": {"agones.dev/fleet": "arena"}, "ownerReferences": owned_by(&fleet)},
            "spec": {"replicas": 3, "scheduling": "Packed", "template": template},
        }))
        .await?;

    for (index, state) in ["Allocated", "Reserved", "Ready"].into_iter().enumerate() {
        let mut server = fixtures::fleet_server("arena", index);
        server["spec"]["ports"][0]["hostPort"] = json!(4000 + index);
        // As Agones 1.29 wrote it: the older finalizer, and a plain sidecar.
        server["metadata"]["finalizers"] = json!(["agones.dev"]);
        server["metadata"]["ownerReferences"] = owned_by(&set);
        server["status"]["state"] = json!(state);
        server["status"]["address"] = json!("127.2.0.1");
        let server = ns.create(&server).await?;
        let mut annotations = server["metadata"]["annotations"].clone();
        annotations["agones.dev/container"] = json!("game");
        let metadata = json!({
            "name": name(&server), "labels": {"agones.dev/role": "gameserver"}, "annotations": annotations,
            "ownerReferences": owned_by(&server),
        });
        let containers = json!([{"name": "agones-gameserver-sidecar", "image": "sdk"}, game]);
        let spec = json!({"nodeName": "node-0", "containers": containers});
        ns.create(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})).await?;
        let ip =
            ns.await_field(Kind::POD, name(&server), "/status/phase", "Running").await?["status"]["podIP"]
                .take();
        let addresses =
            json!([{"type": "ExternalIP", "address": "127.2.0.1"}, {"type": "PodIP", "address": ip}]);
        ns.patch(Kind::GAME_SERVER, name(&server), &json!({"status": {"addresses": addresses}})).await?;
    }
    Ok(())
}

async fn a_fleet_that_agones_was_running_is_taken_over_with_no_server_replaced(beside: Namespace) -> Result {
    let vacant = Vacant::take(&beside).await?;
    let (ns, proxy) = (&vacant.ns, HttpProxy::api_server(vacant.ns.plane(), "controllers").await?);
    leave_as_agones_would(ns).await?;
    let before = ns.list(Kind::GAME_SERVER).await?;

    let launch = vacant.controllers().flag("--kubeconfig", proxy.kubeconfig());
    let _usher = launch.args(["--min-port=4000", "--max-port=4003", "--lease-duration=4s"]).start().await?;
    ns.await_field(Kind::FLEET, "arena", "/status/replicas", 3).await?;
    idle(&proxy, 2).await?;
    assert_eq!(ns.list(Kind::GAME_SERVER).await?, before);
    assert_eq!(ns.list(Kind::GAME_SERVER_SET).await?.len(), 1);

    scale(ns, 4).await?;
    let added = ns
        .await_servers("Ready", 2)
        .await?
        .into_iter()
        .find(|name| name.starts_with("arena-x7k2p-"))
        .unwrap();
    assert_eq!(ns.get(Kind::GAME_SERVER, &added).await?["status"]["ports"][0]["port"], 4003);

    scale(ns, 0).await?;
    set_state(ns, "arena-00001", "Shutdown").await?;
    await_count(ns, Kind::GAME_SERVER, 1).await?;
    ns.await_field(Kind::FLEET, "arena", "/status/replicas", 1).await?;
    assert_in_play(ns, &["arena-00000".into()]).await
}
