//! What reaches Kubernetes while allocations race the game, answers are lost and the API server is away.

use rig::{
    Calls, Fault, HttpProxy, Kind, Namespace, Request, Result, TcpProxy, Usher, ensure, eventually, json,
};

use crate::sidecar::{NAME, Sidecar, await_stored, create_server, in_cluster, is_in, stored};

const ROOMS: &str = "/status/counters/rooms/count";
const ADD_ROOM: (&str, &str) = ("PATCH /v1beta1/counters/rooms", r#"{"countDiff":1}"#);

/// Takes the server whether it is Ready or Allocated, with one room and a place for `player`.
fn join(ns: &Namespace, player: &str) -> Request {
    let request = json!({
        "namespace": ns.name(),
        "gameServerSelectors": [{"gameServerState": "ALLOCATED"}, {}],
        "counters": {"rooms": {"action": "Increment", "amount": 1}},
        "lists": {"players": {"addValues": [player]}},
    });
    Request::new(&request).key(player)
}

async fn behind_proxy(ns: &Namespace) -> Result<(Sidecar, HttpProxy)> {
    create_server(ns, &json!({"spec": {"health": {"disabled": false, "periodSeconds": 30}}})).await?;
    let proxy = HttpProxy::api_server(ns.plane(), "sidecar").await?;
    let sidecar =
        Sidecar::start(&in_cluster(ns, proxy.kubeconfig()).env("REQUEST_RATE_LIMIT", "1ms")).await?;
    Ok((sidecar, proxy))
}

async fn game_and_allocations_share_a_server_and_nothing_is_lost(ns: Namespace) -> Result {
    let (sidecar, _proxy) = behind_proxy(&ns).await?;
    sidecar.call("PATCH /v1beta1/counters/rooms", r#"{"capacity":100}"#).await?;
    await_stored(&ns, "/status/counters/rooms/capacity", 100).await?;
    let gateway = Usher::gateway(ns.plane()).start().await?;
    let matchmaker = gateway.grpc();

    for round in 0..20 {
        let game = async {
            sidecar.call(ADD_ROOM.0, ADD_ROOM.1).await?;
            sidecar
                .call(
                    "POST /v1beta1/lists/players:addValue",
                    &json!({"value": format!("own-{round}")}).to_string(),
                )
                .await
        };
        let request = join(&ns, &format!("sent-{round}"));
        let (game, allocation) = tokio::join!(game, matchmaker.allocate(&request));
        game?;
        allocation?;
    }
    sidecar.set_label("done", "1").await?;
    let server = await_stored(&ns, "/metadata/labels/agones.dev~1sdk-done", "1").await?;
    assert_eq!((&server["status"]["state"], server.pointer(ROOMS)), (&json!("Allocated"), Some(&json!(41))));
    assert_eq!(server["status"]["lists"]["players"]["values"].as_array().map(Vec::len), Some(43));

    // The receipt has survived if a retry takes no second room.
    matchmaker.allocate(&join(&ns, "sent-0")).await?;
    assert_eq!(stored(&ns).await?.pointer(ROOMS), Some(&json!(41)));
    assert!(server["metadata"]["annotations"]["usher.dev/receipts"].is_string());
    assert!(
        !sidecar.await_shown(ROOMS, "41").await?["object_meta"]["annotations"]
            .to_string()
            .contains("usher.dev")
    );
    Ok(())
}

async fn ready_does_not_undo_an_allocation_that_the_watch_has_not_shown(ns: Namespace) -> Result {
    let (sidecar, proxy) = behind_proxy(&ns).await?;
    proxy.inject(Calls::Watches, Fault::Hang);
    let allocated = json!({"metadata": {"annotations": {"agones.dev/last-allocated": "2030-01-01T00:00:00Z"}}, "status": {"state": "Allocated"}});
    ns.patch(Kind::GAME_SERVER, NAME, &allocated).await?;

    sidecar.call("POST /ready", "").await?;
    sidecar.set_label("after", "1").await?;
    let server = await_stored(&ns, "/metadata/labels/agones.dev~1sdk-after", "1").await?;
    assert_eq!(server["status"]["state"], "Allocated");

    sidecar.call("POST /ready", "").await?;
    await_stored(&ns, "/status/state", "RequestReady").await.map(drop)
}

async fn a_write_whose_answer_is_lost_counts_once(ns: Namespace) -> Result {
    create_server(&ns, &json!({})).await?;
    let proxy = TcpProxy::start(&[ns.plane().address().await?])?;
    let sidecar =
        Sidecar::start(&in_cluster(&ns, &ns.plane().kubeconfig_via(proxy.address(), "sidecar").await?))
            .await?;
    // The first write opens the connection, whose handshake needs replies.
    sidecar.call("POST /allocate", "").await?;
    eventually("the event is recorded", || async {
        ensure!(!ns.list(Kind::EVENT).await?.is_empty());
        Ok(())
    })
    .await?;

    proxy.drop_replies();
    sidecar.call(ADD_ROOM.0, ADD_ROOM.1).await?;
    await_stored(&ns, ROOMS, 2).await?;
    ns.patch(Kind::GAME_SERVER, NAME, &json!({"status": {"counters": {"rooms": {"count": 5}}}})).await?;
    sidecar.call(ADD_ROOM.0, ADD_ROOM.1).await?;
    proxy.heal()?;

    sidecar.call("POST /shutdown", "").await?;
    assert_eq!(await_stored(&ns, "/status/state", "Shutdown").await?.pointer(ROOMS), Some(&json!(6)));
    Ok(())
}

async fn an_outage_loses_no_update_and_fails_no_call_or_probe(ns: Namespace) -> Result {
    let (sidecar, proxy) = behind_proxy(&ns).await?;
    let mut watch = sidecar.watch().await?;
    for (status, rooms) in [(503, "2"), (403, "3"), (404, "4"), (429, "5")] {
        proxy.inject(Calls::All, Fault::Status(status));
        proxy.expire_watches();
        let tries = proxy.count("PATCH gameservers");
        assert_eq!(sidecar.call(ADD_ROOM.0, ADD_ROOM.1).await?["count"], rooms);
        eventually("a write is tried", || async {
            ensure!(proxy.count("PATCH gameservers") > tries);
            Ok(())
        })
        .await?;
        sidecar.call("POST /health", "{}").await?;
        assert_eq!([sidecar.probe("/healthz").await?, sidecar.probe("/gshealthz").await?], [200, 200]);
    }
    sidecar.set_label("map", "dust").await?;
    sidecar.call("POST /allocate", "").await?;
    assert_eq!(stored(&ns).await?.pointer(ROOMS), Some(&json!(1)));

    proxy.heal();
    let server = watch.until(is_in("Allocated")).await?;
    assert_eq!(server.status.unwrap().counters["rooms"].count, 5);
    assert_eq!(server.object_meta.unwrap().labels["agones.dev/sdk-map"], "dust");
    Ok(())
}

async fn a_sidecar_that_starts_in_an_outage_passes_its_probes_and_waits(ns: Namespace) -> Result {
    create_server(&ns, &json!({})).await?;
    let proxy = HttpProxy::api_server(ns.plane(), "sidecar").await?;
    proxy.inject(Calls::All, Fault::Status(503));
    let process = in_cluster(&ns, proxy.kubeconfig()).spawn()?;
    for path in ["healthz", "gshealthz"] {
        let reply =
            rig::http_get(&format!("http://{}/{path}", process.listener("sdk-probes").await?)).await?;
        assert_eq!(reply.text(), "ok");
    }
    proxy.heal();
    Sidecar::attach(process).await?.await_shown("/object_meta/name", NAME).await.map(drop)
}

async fn agones_role_for_sidecars_is_enough(ns: Namespace) -> Result {
    let rbac = "rbac.authorization.k8s.io/v1";
    let metadata = json!({"name": "agones-sdk"});
    ns.create(&json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata})).await?;
    ns.create(&json!({"apiVersion": rbac, "kind": "Role", "metadata": metadata, "rules": [
        {"apiGroups": ["agones.dev"], "resources": ["gameservers"], "verbs": ["list", "watch", "patch"]},
        {"apiGroups": [""], "resources": ["events"], "verbs": ["create", "patch"]},
    ]}))
    .await?;
    ns.create(&json!({"apiVersion": rbac, "kind": "RoleBinding", "metadata": metadata,
        "roleRef": {"kind": "Role", "name": "agones-sdk"},
        "subjects": [{"kind": "ServiceAccount", "name": "agones-sdk", "namespace": ns.name()}],
    }))
    .await?;
    create_server(&ns, &json!({})).await?;
    let sidecar =
        Sidecar::start(&in_cluster(&ns, &ns.plane().kubeconfig_for(ns.name(), "agones-sdk").await?)).await?;

    ns.patch(Kind::GAME_SERVER, NAME, &json!({"metadata": {"labels": {"from": "outside"}}})).await?;
    sidecar.await_shown("/object_meta/labels/from", "outside").await?;
    sidecar.call("POST /reserve", r#"{"seconds":600}"#).await?;
    await_stored(&ns, "/status/state", "Reserved").await?;
    let event = eventually("the event is recorded", || async {
        ns.list(Kind::EVENT).await?.pop().ok_or_else(|| rig::anyhow!("there is none"))
    })
    .await?;
    let told = [&event["source"]["component"], &event["reason"], &event["message"]];
    assert_eq!(told, ["gameserver-sidecar", "Reserved", "SDK state change, for 600s"]);
    Ok(())
}

async fn a_label_that_a_policy_forbids_blocks_nothing_else(ns: Namespace) -> Result {
    let (group, metadata) = ("admissionregistration.k8s.io/v1", json!({"name": ns.name()}));
    let rule = json!({"apiGroups": ["agones.dev"], "apiVersions": ["v1"], "resources": ["gameservers"], "operations": ["UPDATE"]});
    let here = json!({"matchLabels": {"kubernetes.io/metadata.name": ns.name()}});
    let policy = json!({"apiVersion": group, "kind": "ValidatingAdmissionPolicy", "metadata": metadata, "spec": {
        "matchConstraints": {"resourceRules": [rule], "namespaceSelector": here},
        "validations": [{"expression": "!('agones.dev/sdk-banned' in object.metadata.labels)", "reason": "Forbidden"}],
    }});
    let binding = json!({"apiVersion": group, "kind": "ValidatingAdmissionPolicyBinding", "metadata": metadata,
        "spec": {"policyName": ns.name(), "validationActions": ["Deny"]},
    });
    ns.api().create(&policy).await?;
    ns.api().create(&binding).await?;
    let sidecar = Sidecar::beside(&ns, &json!({})).await?;
    let trial = format!("{}?dryRun=All", Kind::GAME_SERVER.object(ns.name(), NAME));
    eventually("the policy acts", || async {
        let outcome =
            ns.api().patch(&trial, &json!({"metadata": {"labels": {"agones.dev/sdk-banned": "1"}}})).await;
        ensure!(outcome.is_err_and(|error| rig::ApiError::code_of(&error) == Some(403)));
        Ok(())
    })
    .await?;

    sidecar.set_label("banned", "1").await?;
    sidecar.set_label("map", "dust").await?;
    sidecar.call("POST /shutdown", "").await?;
    let server = await_stored(&ns, "/status/state", "Shutdown").await?;
    assert_eq!(server["metadata"]["labels"]["agones.dev/sdk-map"], "dust");
    assert!(sidecar.logged("gave up one of the game's changes").await?.contains("sdk-banned"));
    Ok(())
}

rig::on_both!(
    game_and_allocations_share_a_server_and_nothing_is_lost,
    ready_does_not_undo_an_allocation_that_the_watch_has_not_shown,
    a_write_whose_answer_is_lost_counts_once,
    an_outage_loses_no_update_and_fails_no_call_or_probe,
    a_sidecar_that_starts_in_an_outage_passes_its_probes_and_waits,
);
rig::on_real!(agones_role_for_sidecars_is_enough, a_label_that_a_policy_forbids_blocks_nothing_else);
