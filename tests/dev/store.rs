//! The API server's rules that usher relies on. Each test runs on both, which keeps the embedded store honest.

use futures::{AsyncBufReadExt, StreamExt, TryStreamExt};
use http::{Method, Request};
use rig::{
    ApiError, Kind, Namespace, Result, Store, Value, ensure, eventually,
    fixtures::{self, merged},
    json,
};

rig::on_both!(
    a_created_object_gets_a_name_an_identity_and_defaults,
    a_stale_or_malformed_write_is_refused_with_the_usual_code,
    a_write_that_changes_nothing_keeps_its_version,
    generation_counts_status_only_where_it_is_no_subresource,
    a_finalizer_holds_a_deleted_object,
    a_running_pod_is_deleted_gracefully,
    dependents_go_with_their_owner_unless_orphaned,
    selectors_choose_what_is_listed,
    the_pages_of_a_list_show_one_moment,
    a_watch_follows_objects_into_and_out_of_its_selection,
    metadata_alone_is_sent_when_asked_for,
    kubectl_applies_scales_and_prints_a_fleet,
);

const A: &str = "arena-00000";

fn refusal<T: std::fmt::Debug>(outcome: Result<T>) -> u16 {
    ApiError::code_of(&outcome.expect_err("a refusal")).expect("an answer")
}

fn names(objects: &[Value]) -> Vec<&str> {
    objects.iter().filter_map(|object| object["metadata"]["name"].as_str()).collect()
}

fn labelled(index: usize, labels: &Value) -> Value {
    merged(fixtures::fleet_server("arena", index), &json!({"metadata": {"labels": labels}}))
}

fn pod(name: &str, node: &str) -> Value {
    let spec = json!({"nodeName": node, "containers": [{"name": "game", "image": fixtures::IMAGE}]});
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec})
}

async fn a_created_object_gets_a_name_an_identity_and_defaults(ns: Namespace) -> Result {
    let patch =
        json!({"metadata": {"name": null, "generateName": "a-"}, "status": {"lists": {"players": {}}}});
    let server = ns.create(&merged(fixtures::fleet_server("arena", 0), &patch)).await?;

    let text = |field: &str| server["metadata"][field].as_str().unwrap_or_default();
    assert!(text("name").starts_with("a-"));
    assert_eq!(["name", "uid", "creationTimestamp"].map(|field| text(field).len()), [7, 36, 20]);
    assert_eq!(server["metadata"]["generation"], 1);
    assert_eq!(server["status"]["lists"]["players"], json!({"capacity": 1000, "values": []}));
    assert_eq!(server["spec"]["immutableReplicas"], 1);

    let secret =
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}, "stringData": {"a": "b"}});
    let secret = ns.create(&secret).await?;
    assert_eq!(
        json!([secret["type"], secret["data"], secret["stringData"]]),
        json!(["Opaque", {"a": "Yg=="}, null])
    );
    Ok(())
}

async fn a_stale_or_malformed_write_is_refused_with_the_usual_code(ns: Namespace) -> Result {
    let old = ns.create(&fixtures::fleet_server("arena", 0)).await?;
    let current = ns.patch(Kind::GAME_SERVER, A, &json!({"status": {"state": "Allocated"}})).await?;
    let (api, path) = (ns.api(), Kind::GAME_SERVER.object(ns.name(), A));
    let (stale, uid) = (&old["metadata"]["resourceVersion"], "00000000-0000-0000-0000-000000000000");
    let metadata = |metadata: Value| json!({"metadata": metadata});
    let (json, merge) = ("application/json", "application/merge-patch+json");
    let failed_test = json!([{"op": "test", "path": "/metadata/resourceVersion", "value": stale}]);

    for (method, content_type, body, code) in [
        (Method::PATCH, merge, metadata(json!({"resourceVersion": stale, "labels": {"a": "b"}})), 409),
        (Method::PATCH, merge, metadata(json!({"resourceVersion": stale})), 409),
        (Method::PATCH, merge, metadata(json!({"uid": uid})), 422),
        (Method::PATCH, merge, metadata(json!({"labels": {"a": "not a value"}})), 422),
        (Method::PATCH, merge, metadata(json!({"annotations": {"a": "x".repeat(256 * 1024)}})), 422),
        (Method::PATCH, "application/json-patch+json", failed_test, 422),
        (Method::PATCH, "application/strategic-merge-patch+json", json!({}), 415),
        (Method::PUT, json, old.clone(), 409),
        (Method::PUT, json, merged(current.clone(), &metadata(json!({"uid": uid}))), 409),
        (Method::PUT, json, merged(current.clone(), &metadata(json!({"resourceVersion": null}))), 422),
        (Method::PUT, json, merged(current.clone(), &metadata(json!({"name": "other"}))), 400),
        (Method::DELETE, json, json!({"preconditions": {"resourceVersion": stale}}), 409),
        (Method::DELETE, json, json!({"preconditions": {"uid": uid}}), 409),
    ] {
        let outcome = api.send(method.clone(), &path, content_type, body.to_string().into()).await;
        assert_eq!(refusal(outcome), code, "{method} {:.200}", body.to_string());
    }
    assert_eq!(refusal(ns.create(&fixtures::fleet_server("arena", 0)).await), 409);
    assert_eq!(refusal(ns.patch(Kind::GAME_SERVER, "missing", &json!({})).await), 404);
    assert_eq!(refusal(ns.patch(Kind::GAME_SERVER, &format!("{A}/status"), &json!({})).await), 404);
    let nowhere = Kind::FLEET.collection(Some("nowhere"));
    assert_eq!(refusal(api.post(&nowhere, &fixtures::fleet("arena", 1)).await), 404);
    assert_eq!(ns.get(Kind::GAME_SERVER, A).await?, current);
    Ok(())
}

async fn a_write_that_changes_nothing_keeps_its_version(ns: Namespace) -> Result {
    let created = ns.create(&fixtures::fleet_server("arena", 0)).await?;
    let same = json!({"metadata": {"finalizers": []}, "status": {"state": "Ready"}});

    let patched = ns.patch(Kind::GAME_SERVER, A, &same).await?;

    assert_eq!(patched["metadata"]["resourceVersion"], created["metadata"]["resourceVersion"]);
    Ok(())
}

async fn generation_counts_status_only_where_it_is_no_subresource(ns: Namespace) -> Result {
    ns.create(&fixtures::fleet_server("arena", 0)).await?;
    for (patch, generation) in [
        (json!({"metadata": {"labels": {"a": "b"}, "generation": 9}}), 1),
        (json!({"status": {"state": "Allocated"}}), 2),
        (json!({"spec": {"scheduling": "Distributed"}}), 3),
    ] {
        assert_eq!(
            ns.patch(Kind::GAME_SERVER, A, &patch).await?["metadata"]["generation"],
            generation,
            "{patch}"
        );
    }

    let fleet = ns.create(&merged(fixtures::fleet("arena", 1), &json!({"status": {"replicas": 9}}))).await?;
    assert_eq!(fleet["status"], Value::Null);
    let both = |replicas| json!({"spec": {"replicas": replicas}, "status": {"replicas": replicas}});
    for (target, replicas, expected) in
        [("arena/status", 2, [1, 1, 2]), ("arena", 3, [2, 3, 2]), ("arena/scale", 4, [3, 4, 2])]
    {
        ns.patch(Kind::FLEET, target, &both(replicas)).await?;
        let fleet = ns.get(Kind::FLEET, "arena").await?;
        let found =
            json!([fleet["metadata"]["generation"], fleet["spec"]["replicas"], fleet["status"]["replicas"]]);
        assert_eq!(found, json!(expected), "{target}");
    }
    Ok(())
}

async fn a_finalizer_holds_a_deleted_object(ns: Namespace) -> Result {
    let finalizers = |list: Value| json!({"metadata": {"finalizers": list}});
    ns.create(&merged(fixtures::fleet_server("arena", 0), &finalizers(json!(["example.com/a"])))).await?;

    let held = ns.delete(Kind::GAME_SERVER, A).await?;
    assert!(held["metadata"]["deletionTimestamp"].is_string());
    assert_eq!(held["metadata"]["generation"], 2);
    let one_more = finalizers(json!(["example.com/a", "example.com/b"]));
    assert_eq!(refusal(ns.patch(Kind::GAME_SERVER, A, &one_more).await), 422);

    ns.patch(Kind::GAME_SERVER, A, &finalizers(Value::Null)).await?;
    assert_eq!(refusal(ns.get(Kind::GAME_SERVER, A).await), 404);
    Ok(())
}

async fn a_running_pod_is_deleted_gracefully(ns: Namespace) -> Result {
    let pods = ns.create_all(vec![pod("bound", ""), pod("pending", "")]).await?;
    assert_eq!(pods[0]["status"]["phase"], "Pending");
    let path = Kind::POD.object(ns.name(), "bound");
    let binding = json!({"apiVersion": "v1", "kind": "Binding", "metadata": {"name": "bound"}, "target": {"name": "n"}});
    ns.api().post(&format!("{path}/binding"), &binding).await?;
    assert_eq!(refusal(ns.api().post(&format!("{path}/binding"), &binding).await), 409);

    ns.delete(Kind::POD, "pending").await?;
    assert_eq!(ns.delete(Kind::POD, "bound").await?["metadata"]["deletionGracePeriodSeconds"], 30);
    assert_eq!(names(&ns.list(Kind::POD).await?), ["bound"]);

    ns.api().delete(&path, &json!({"gracePeriodSeconds": 0})).await?;
    assert_eq!(refusal(ns.get(Kind::POD, "bound").await), 404);
    Ok(())
}

async fn dependents_go_with_their_owner_unless_orphaned(ns: Namespace) -> Result {
    if ns.plane().store() == Store::Real {
        if !rig::have(&["kube-controller-manager"]) {
            return Ok(());
        }
        ns.plane().start_controller_manager().await?;
    }
    for (index, policy) in ["Background", "Foreground", "Orphan"].into_iter().enumerate() {
        let server = ns.create(&fixtures::fleet_server("arena", index)).await?;
        let (name, uid) = (&server["metadata"]["name"], &server["metadata"]["uid"]);
        let owner = json!({"apiVersion": "agones.dev/v1", "kind": "GameServer", "name": name, "uid": uid});
        ns.create(&merged(
            pod(&policy.to_lowercase(), ""),
            &json!({"metadata": {"ownerReferences": [owner]}}),
        ))
        .await?;
        let path = Kind::GAME_SERVER.object(ns.name(), name.as_str().unwrap());
        ns.api().delete(&path, &json!({"propagationPolicy": policy})).await?;
    }
    eventually("only the orphan is left", || async {
        let (servers, pods) = (ns.list(Kind::GAME_SERVER).await?, ns.list(Kind::POD).await?);
        ensure!(servers.is_empty() && names(&pods) == ["orphan"], "{:?} {:?}", names(&servers), names(&pods));
        ensure!(pods[0]["metadata"]["ownerReferences"].is_null());
        Ok(())
    })
    .await
}

async fn selectors_choose_what_is_listed(ns: Namespace) -> Result {
    let allocated = merged(labelled(2, &json!({})), &json!({"status": {"state": "Allocated"}}));
    ns.create_all(vec![labelled(0, &json!({"mode": "a"})), labelled(1, &json!({"mode": "b"})), allocated])
        .await?;
    let list = async |parameter: &str, selector: &str| {
        let query = form_urlencoded::Serializer::new(String::new()).append_pair(parameter, selector).finish();
        ns.api().list(&format!("{}?{query}", Kind::GAME_SERVER.collection(Some(ns.name())))).await
    };
    for (parameter, selector, expected) in [
        ("labelSelector", "mode=a", "0"),
        ("labelSelector", "mode != a", "12"),
        ("labelSelector", "mode in (a, b),agones.dev/fleet==arena", "01"),
        ("labelSelector", "mode notin (b)", "02"),
        ("labelSelector", "mode", "01"),
        ("labelSelector", "!mode", "2"),
        ("fieldSelector", "metadata.name=arena-00001", "1"),
        ("fieldSelector", "status.state!=Ready", "2"),
    ] {
        let servers = list(parameter, selector).await?;
        let found: String = names(&servers).iter().filter_map(|name| name.chars().last()).collect();
        assert_eq!(found, expected, "{selector}");
    }
    assert_eq!(refusal(list("labelSelector", "mode in a").await), 400);
    assert_eq!(refusal(list("fieldSelector", "spec.container=game").await), 400);
    Ok(())
}

async fn the_pages_of_a_list_show_one_moment(ns: Namespace) -> Result {
    let created = ns.create_all(fixtures::fleet_servers("arena", 4)).await?;
    let path = format!("{}?limit=2", Kind::GAME_SERVER.collection(Some(ns.name())));
    let first = ns.api().get(&path).await?;
    ns.delete(Kind::GAME_SERVER, "arena-00002").await?;
    ns.patch(Kind::GAME_SERVER, "arena-00003", &json!({"status": {"state": "Allocated"}})).await?;
    ns.create(&fixtures::fleet_server("arena", 4)).await?;

    let token = first["metadata"]["continue"].as_str().unwrap();
    let second = ns.api().get(&format!("{path}&continue={token}")).await?;

    assert_eq!(json!([first["items"], second["items"]]), json!([created[..2], created[2..]]));
    assert_eq!(second["metadata"]["resourceVersion"], first["metadata"]["resourceVersion"]);
    assert_eq!(second["metadata"]["continue"].as_str().unwrap_or_default(), "");
    Ok(())
}

async fn a_watch_follows_objects_into_and_out_of_its_selection(ns: Namespace) -> Result {
    let start = ns.create(&labelled(0, &json!({"mode": "a"}))).await?;
    let mut versions = Vec::new();
    for labels in [json!({"x": "1"}), json!({"mode": "b"}), json!({"x": "2"}), json!({"mode": "a"})] {
        let server = ns.patch(Kind::GAME_SERVER, A, &json!({"metadata": {"labels": labels}})).await?;
        versions.push(server["metadata"]["resourceVersion"].clone());
    }
    let (path, from) = (Kind::GAME_SERVER.collection(Some(ns.name())), &start["metadata"]["resourceVersion"]);
    let url = format!("{path}?watch=1&labelSelector=mode%3Da&resourceVersion={}", from.as_str().unwrap());
    let stream = ns.api().client().request_stream(Request::get(url).body(vec![])?).await?;
    ns.delete(Kind::GAME_SERVER, A).await?;

    let lines: Vec<_> = stream.lines().take(4).try_collect().await?;
    let events: Vec<Value> = lines.iter().map(|line| line.parse()).collect::<Result<_, _>>()?;
    let each =
        |pointer| events.iter().map(|event| event.pointer(pointer).unwrap().clone()).collect::<Vec<_>>();
    assert_eq!(each("/type"), ["MODIFIED", "DELETED", "ADDED", "DELETED"]);
    assert_eq!(each("/object/metadata/labels/mode"), ["a"; 4]);
    assert_eq!(each("/object/metadata/resourceVersion")[..3], [0, 1, 3].map(|write| versions[write].clone()));
    Ok(())
}

async fn metadata_alone_is_sent_when_asked_for(ns: Namespace) -> Result {
    ns.create(&fixtures::fleet_server("arena", 0)).await?;
    let request = Request::patch(Kind::GAME_SERVER.object(ns.name(), A))
        .header("content-type", "application/merge-patch+json")
        .header("accept", "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1")
        .body(br#"{"status": {"state": "Allocated"}}"#.to_vec())?;

    let reply: Value = ns.api().client().request(request).await?;

    let metadata = ns.get(Kind::GAME_SERVER, A).await?["metadata"].take();
    assert_eq!(
        reply,
        json!({"apiVersion": "meta.k8s.io/v1", "kind": "PartialObjectMetadata", "metadata": metadata})
    );
    Ok(())
}

async fn kubectl_applies_scales_and_prints_a_fleet(ns: Namespace) -> Result {
    if !rig::have(&["kubectl"]) {
        return Ok(());
    }
    for scheduling in ["Packed", "Distributed"] {
        let fleet = merged(fixtures::fleet("arena", 1), &json!({"spec": {"scheduling": scheduling}}));
        ns.kubectl(&["apply", "-f", "-"], &fleet.to_string()).await?.success()?;
    }
    ns.kubectl(&["scale", "fleet", "arena", "--replicas=4"], "").await?.success()?;

    let table = ns.kubectl(&["get", "flt"], "").await?.success()?;

    let words: Vec<_> = table.split_whitespace().take(10).collect();
    assert_eq!(words.join(" "), "NAME SCHEDULING DESIRED CURRENT ALLOCATED READY AGE arena Distributed 4");
    Ok(())
}
