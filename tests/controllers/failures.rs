//! What goes wrong is said where its owner looks, and holds up nothing else.

use rig::{Kind, Namespace, Result, ensure, eventually, fixtures, json};

use crate::cluster::{self, arena, await_event, await_state, running, server};

rig::on_real!(
    a_pod_that_cannot_be_created_says_why_on_its_server,
    a_pod_that_cannot_be_scheduled_says_why_on_its_server_and_fleet,
    pod_fields_that_the_cluster_drops_are_named_on_the_fleet_or_the_lone_server,
    a_template_that_always_crashes_backs_off_and_says_why_on_the_fleet,
    a_quota_that_refuses_servers_is_reported_and_outlived,
    without_webhooks_servers_are_defaulted_and_bad_ones_hold_up_nothing,
);

async fn a_pod_that_cannot_be_created_says_why_on_its_server(ns: Namespace) -> Result {
    cluster::shared(&ns).await?;
    let container = json!({"name": "game", "image": fixtures::IMAGE, "volumeMounts": [{"name": "maps", "mountPath": "/m"}]});
    ns.create(&server("broken", &json!({"template": {"spec": {"containers": [container]}}}))).await?;

    let annotations = await_state(&ns, "broken", "Error").await?["metadata"]["annotations"].take();
    let message = await_event(&ns, "GameServer", "Error").await?;
    assert!(message.contains("volumeMounts[0].name: Not found"), "{message}");
    assert!(annotations["usher.dev/failure"] == message && annotations["agones.dev/errored-at"].is_string());
    Ok(())
}

async fn a_pod_that_cannot_be_scheduled_says_why_on_its_server_and_fleet(ns: Namespace) -> Result {
    cluster::shared(&ns).await?;
    let picky = json!({"template": {"spec": {"nodeSelector": {"gpu": "yes"}}}});
    ns.create(&arena(1, &json!({"template": {"spec": picky}}))).await?;

    for kind in ["GameServer", "Fleet"] {
        assert!(await_event(&ns, kind, "Unschedulable").await?.contains("node affinity/selector"));
    }
    ns.await_servers("Starting", 1).await.map(drop)
}

/// Kubernetes 1.34 does not know `workloadRef`, and has the gate for `hostnameOverride` off.
async fn pod_fields_that_the_cluster_drops_are_named_on_the_fleet_or_the_lone_server(
    ns: Namespace,
) -> Result {
    cluster::shared(&ns).await?;
    let unknown = json!({"workloadRef": {"name": "match", "podGroup": "servers"}, "hostNetwork": false});
    ns.create(&arena(1, &json!({"template": {"spec": {"template": {"spec": unknown}}}}))).await?;
    ns.create(&server("lone", &json!({"template": {"spec": {"hostnameOverride": "lone"}}}))).await?;

    for (kind, field) in [("Fleet", "workloadRef"), ("GameServer", "hostnameOverride")] {
        let message = await_event(&ns, kind, "FieldsDropped").await?;
        assert!(message.starts_with(&format!("the Pod runs without spec.{field}: ")), "{message}");
    }
    ns.await_servers("Ready", 2).await.map(drop)
}

async fn a_template_that_always_crashes_backs_off_and_says_why_on_the_fleet(ns: Namespace) -> Result {
    let usher = cluster::shared(&ns).await?;
    ns.create(&arena(2, &json!({"template": {"spec": running(fixtures::CRASHING_IMAGE)}}))).await?;
    ns.create(&fixtures::fleet("sound", 3)).await?;

    assert!(await_event(&ns, "Fleet", "BackOff").await?.ends_with("the game exited with code 1 (Error)"));
    ns.await_field(Kind::FLEET, "sound", "/status/readyReplicas", 3).await?;
    eventually("it has tried again, and rests with no server at all", || async {
        let labels = [("namespace", ns.name()), ("fleet_name", "arena"), ("type", "Unhealthy")];
        ensure!(usher.metrics().await?.sum("agones_gameservers_total", &labels) >= 6.0);
        ensure!(ns.get(Kind::FLEET, "arena").await?["status"]["replicas"] == 0);
        Ok(())
    })
    .await?;

    assert_eq!(cluster::await_problem(&ns, "NotStarting").await?, "the game exited with code 1 (Error)");

    cluster::roll_out(&ns, fixtures::IMAGE).await?;
    ns.await_servers("Ready", 5).await?;
    eventually("the Fleet no longer has a problem", || async {
        let annotations = ns.get(Kind::FLEET, "arena").await?["metadata"]["annotations"].take();
        ensure!(annotations["usher.dev/problems"].is_null(), "{annotations}");
        Ok(())
    })
    .await
}

async fn a_quota_that_refuses_servers_is_reported_and_outlived(ns: Namespace) -> Result {
    cluster::shared(&ns).await?;
    let hard = json!({"count/gameservers.agones.dev": "2"});
    let quota = json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "few"}, "spec": {"hard": hard}});
    ns.create(&quota).await?;
    let quotas = Kind("v1", "resourcequotas");
    ns.await_field(quotas, "few", "/status/hard", hard).await?;
    ns.create(&arena(4, &json!({}))).await?;

    assert!(await_event(&ns, "Fleet", "FailedCreate").await?.contains("quota: few"));
    ns.delete(quotas, "few").await?;
    ns.await_servers("Ready", 4).await.map(drop)
}

async fn without_webhooks_servers_are_defaulted_and_bad_ones_hold_up_nothing(beside: Namespace) -> Result {
    let vacant = cluster::Vacant::take(&beside).await?;
    let ns = &vacant.ns;
    let bad_ports = json!({"ports": [{"containerPort": 1, "range": "nowhere"}]});
    ns.create(&server("good", &json!({"counters": {"rooms": {"capacity": 4}}}))).await?;
    ns.create(&server("invalid", &json!({"ports": [{"portPolicy": "Static"}]}))).await?;
    ns.create(&server("no-range", &bad_ports)).await?;
    ns.create(&arena(1, &json!({"template": {"spec": bad_ports}}))).await?;
    let _usher = vacant.controllers().start().await?;

    let good = await_state(ns, "good", "Ready").await?;
    assert_eq!(good["metadata"]["finalizers"], json!(["agones.dev/controller"]));
    assert_eq!(
        (&good["spec"]["container"], &good["status"]["counters"]["rooms"]["capacity"]),
        (&json!("game"), &json!(4))
    );
    for (name, why) in
        [("invalid", "spec.ports[0].hostPort"), ("no-range", r#"no port range named "nowhere""#)]
    {
        let failure =
            await_state(ns, name, "Error").await?["metadata"]["annotations"]["usher.dev/failure"].take();
        assert!(failure.as_str().unwrap().contains(why), "{failure}");
    }
    assert!(await_event(ns, "Fleet", "FailedCreate").await?.contains("nowhere"));
    ns.delete(Kind::FLEET, "arena").await?;
    cluster::await_count(ns, Kind::GAME_SERVER_SET, 0).await.map(drop)
}
