use base64::prelude::*;
use http::Version;
use rig::{
    ApiError, Kind, Namespace, Pki, Reply, Result, Usher, Value,
    fixtures::{self, merged},
    json,
};

use crate::extensions;

rig::on_real!(
    a_server_is_stored_with_its_defaults,
    a_fleet_is_defaulted_but_its_template_is_not,
    kubectl_names_every_field_at_fault,
    updates_are_checked_but_a_servers_state_is_free,
    an_autoscaler_is_defaulted_and_checked_on_update_too,
);
rig::on_both!(the_webhooks_answer_anyone_and_survive_anything);

fn server(name: &str) -> Value {
    let spec = &fixtures::fleet(name, 0)["spec"]["template"]["spec"];
    json!({"apiVersion": "agones.dev/v1", "kind": "GameServer", "metadata": {"name": name}, "spec": spec})
}

fn assert_refused(outcome: Result<Value>, field: &str) {
    let error = outcome.expect_err(field);
    assert_eq!(ApiError::code_of(&error), Some(422), "{error:#}");
    assert!(format!("{error:#}").contains(&format!("{field}: ")), "{error:#}");
}

async fn a_server_is_stored_with_its_defaults(ns: Namespace) -> Result {
    extensions(&ns).await?;
    let stored = ns.create(&server("lone")).await?;

    assert_eq!(stored["metadata"]["finalizers"], json!(["agones.dev/controller"]));
    assert_eq!(stored["metadata"].get("labels"), None);
    assert_eq!(stored["spec"]["container"], "game");
    assert_eq!(stored["spec"]["ports"][0]["portPolicy"], "Dynamic");
    assert_eq!(stored["spec"]["health"]["periodSeconds"], 5);
    assert_eq!(stored["spec"]["sdkServer"]["grpcPort"], 9357);
    assert_eq!(stored["spec"]["template"]["spec"], server("lone")["spec"]["template"]["spec"]);
    assert_eq!(stored["status"]["state"], "PortAllocation");
    // Go clients patch this path, so it must exist.
    assert_eq!(stored["status"]["address"], "");
    Ok(())
}

async fn a_fleet_is_defaulted_but_its_template_is_not(ns: Namespace) -> Result {
    extensions(&ns).await?;
    let fleet = fixtures::fleet("arena", 1);
    let stored = ns.create(&fleet).await?;

    let rolling =
        json!({"type": "RollingUpdate", "rollingUpdate": {"maxSurge": "25%", "maxUnavailable": "25%"}});
    assert_eq!(stored["spec"]["strategy"], rolling);
    assert_eq!(stored["spec"]["scheduling"], "Packed");
    assert_eq!(stored["spec"]["template"]["spec"]["ports"], fleet["spec"]["template"]["spec"]["ports"]);
    Ok(())
}

async fn kubectl_names_every_field_at_fault(ns: Namespace) -> Result {
    if !rig::have(&["kubectl"]) {
        return Ok(());
    }
    extensions(&ns).await?;
    let faults = json!({"spec": {"ports": [{"portPolicy": "Dynamic", "hostPort": 7000}]}});
    let output = ns.kubectl(&["apply", "-f", "-"], &merged(server("bad"), &faults).to_string()).await?;

    assert!(!output.status.success());
    for expected in ["spec.ports[0].containerPort: Required value", "spec.ports[0].hostPort: Forbidden"] {
        assert!(output.stderr.contains(expected), "{}", output.stderr);
    }
    assert!(ns.list(Kind::GAME_SERVER).await?.is_empty());
    Ok(())
}

async fn updates_are_checked_but_a_servers_state_is_free(ns: Namespace) -> Result {
    extensions(&ns).await?;
    let fleet = fixtures::fleet("arena", 1);
    ns.create_all(vec![fleet.clone(), merged(fleet, &json!({"kind": "GameServerSet"})), server("lone")])
        .await?;

    let surge = json!({"spec": {"strategy": {"rollingUpdate": {"maxSurge": "200%"}}}});
    assert_refused(ns.patch(Kind::FLEET, "arena", &surge).await, "spec.strategy.rollingUpdate.maxSurge");
    let template = json!({"spec": {"template": {"spec": {"health": {"disabled": true}}}}});
    assert_refused(ns.patch(Kind::GAME_SERVER_SET, "arena", &template).await, "spec.template");

    ns.patch(Kind::FLEET, "arena", &template).await?;
    ns.patch(Kind::GAME_SERVER_SET, "arena", &json!({"spec": {"replicas": 3}})).await?;
    ns.patch(Kind::GAME_SERVER, "lone", &json!({"status": {"state": "Allocated"}})).await?;
    Ok(())
}

async fn an_autoscaler_is_defaulted_and_checked_on_update_too(ns: Namespace) -> Result {
    extensions(&ns).await?;
    let policy = json!({"type": "Buffer", "buffer": {"bufferSize": 2, "maxReplicas": 9}});
    let autoscaler = json!({
        "apiVersion": "autoscaling.agones.dev/v1", "kind": "FleetAutoscaler", "metadata": {"name": "auto"},
        "spec": {"fleetName": "arena", "policy": policy},
    });
    let stored = ns.create(&autoscaler).await?;
    assert_eq!(stored["spec"]["policy"], policy);
    assert_eq!(stored["spec"]["sync"], json!({"type": "FixedInterval", "fixedInterval": {"seconds": 30}}));

    let patch = async |patch: Value| ns.patch(Kind::AUTOSCALER, "auto", &patch).await;
    assert_eq!(patch(json!({"spec": {"sync": null}})).await?["metadata"]["generation"], 1);
    let too_few = json!({"spec": {"policy": {"buffer": {"maxReplicas": 1}}}});
    assert_refused(patch(too_few).await, "spec.policy.buffer.maxReplicas");
    let window = json!({"metadata": {"annotations": {"usher.dev/scale-down-window": "soon"}}});
    assert_refused(patch(window).await, "metadata.annotations.usher.dev/scale-down-window");

    let trusting = |pem: &str| {
        let webhook = json!({"url": "https://scale.example", "caBundle": BASE64_STANDARD.encode(pem)});
        json!({"spec": {"policy": {"type": "Webhook", "buffer": null, "webhook": webhook}}})
    };
    let not_a_certificate = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n";
    assert_refused(patch(trusting(not_a_certificate)).await, "spec.policy.webhook.caBundle");
    patch(trusting(&Pki::shared().ca.pem)).await?;
    Ok(())
}

/// The embedded store has no front-proxy ConfigMap, which the webhooks must not need.
async fn the_webhooks_answer_anyone_and_survive_anything(ns: Namespace) -> Result {
    let usher = Usher::serve(ns.plane(), "extensions").start().await?;
    let address = usher.listener("extensions").await?;
    let client = rig::http_client(rig::client_tls(&Pki::shared().ca.pem, None)?, Version::HTTP_11);
    let post = async |path: &str, body: String| {
        Reply::to(&client, http::Request::post(format!("https://{address}{path}?timeout=10s")).body(body)?)
            .await
    };
    let review = |kind: &str, operation: &str, object: Value| {
        let kind = json!({"group": "agones.dev", "version": "v1", "kind": kind});
        json!({"request": {"uid": "7", "kind": kind, "operation": operation, "object": object, "oldObject": null}}).to_string()
    };

    for junk in ["", "[]", "{}", &"[".repeat(100_000)] {
        assert_eq!(post("/validate", junk.to_owned()).await?.status, 400);
    }
    for untouched in [
        review("Novelty", "CREATE", json!({})),
        review("GameServer", "DELETE", Value::Null),
        review("GameServer", "CREATE", json!({"spec": {"ports": "all"}})),
        review("Fleet", "CREATE", json!(7)),
    ] {
        assert_eq!(
            post("/mutate", untouched).await?.json()?["response"],
            json!({"uid": "7", "allowed": true})
        );
    }

    let long_name = review("Fleet", "CREATE", fixtures::fleet(&"x".repeat(64), 1));
    let refusal = &post("/validate", long_name).await?.json()?["response"];
    assert_eq!((&refusal["allowed"], &refusal["status"]["code"]), (&json!(false), &json!(422)));
    assert_eq!(refusal["status"]["details"]["causes"][0]["reason"], "FieldValueTooLong");
    let refused = usher.metrics().await?.sum("usher_admission_reviews_total", &[("result", "refused")]);
    assert_eq!(refused, 1.0);
    Ok(())
}
