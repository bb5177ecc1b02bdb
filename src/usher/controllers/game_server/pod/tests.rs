use usher_api::{Gates, Verbatim};

use super::*;
use crate::controllers::{game_server::prepare, ports::Pool};

fn pod_with(settings: &Settings, change: &Value) -> Result<Value, String> {
    let mut spec = json!({"container": "game", "template": {"spec": {"containers": [{"name": "game"}, {"name": "logs"}]}}});
    json_patch::merge(&mut spec, change);
    let metadata = json!({"name": "arena.1", "namespace": "eu", "uid": "1", "labels": {"own": "label"}});
    let mut server = Verbatim::parse(json!({"metadata": metadata, "spec": spec})).unwrap();
    prepare::admit(&mut server, settings.gates)?;
    prepare::settle_ports(&mut server, &mut Pool::new(&settings.port_ranges)).unwrap();
    build(&server, settings, &[])
}

fn pod(change: &Value) -> Value {
    pod_with(&Settings::default(), change).unwrap()
}

fn in_template(spec: &Value) -> Value {
    json!({"template": {"spec": spec}})
}

#[test]
fn a_pod_is_named_labelled_and_owned_for_its_server() {
    let pod = pod(&json!({"template": {"metadata": {"generateName": "x", "labels": {"a": "b"}}}}));
    assert_eq!(
        pod["metadata"],
        json!({
            "name": "arena.1",
            "namespace": "eu",
            "labels": {"a": "b", keys::ROLE: "gameserver", keys::GAME_SERVER: "arena.1", keys::SAFE_TO_EVICT: "false"},
            "annotations": {keys::CONTAINER: "game", keys::SDK_VERSION: VERSION, keys::AUTOSCALER_SAFE_TO_EVICT: "false", keys::DO_NOT_DISRUPT: "true"},
            "ownerReferences": [naming::controlled_by::<GameServer>("arena.1", "1")],
        })
    );
    assert_eq!(pod["spec"]["hostname"], "arena-1");
}

#[test]
fn the_sidecar_is_an_init_container_only_in_native_mode() {
    let native = pod(&in_template(&json!({"initContainers": [{"name": "fetch"}]})))["spec"].take();
    assert_eq!(native["initContainers"][0]["name"], keys::SIDECAR_CONTAINER);
    assert_eq!(
        [&native["initContainers"][0]["restartPolicy"], &native["restartPolicy"]],
        ["Always", "Never"]
    );

    let settings =
        Settings { gates: Gates::default().with(Gate::SidecarContainers, false), ..Settings::default() };
    let plain = pod_with(&settings, &json!({})).unwrap()["spec"].take();
    assert_eq!(plain["containers"][0]["name"], keys::SIDECAR_CONTAINER);
    assert!(plain["initContainers"].is_null() && plain["restartPolicy"].is_null());
}

#[test]
fn only_the_sidecar_gets_the_token_unless_the_template_names_an_account() {
    let spec = pod(&json!({}))["spec"].take();
    assert_eq!(
        (&spec["serviceAccountName"], &spec["automountServiceAccountToken"]),
        (&json!("agones-sdk"), &json!(false))
    );
    assert_eq!(spec["initContainers"][0]["volumeMounts"][0]["name"], spec["volumes"][0]["name"]);
    assert!(
        spec["containers"].as_array().unwrap().iter().all(|container| container["volumeMounts"].is_null())
    );

    let own = pod(&in_template(&json!({"serviceAccountName": "mine"})))["spec"].take();
    assert!(
        own["serviceAccountName"] == "mine"
            && own["automountServiceAccountToken"].is_null()
            && own["volumes"].is_null()
    );
}

#[test]
fn every_port_policy_reaches_its_container() {
    let pod = pod(&json!({"ports": [
        {"name": "a", "containerPort": 1, "protocol": "TCPUDP"},
        {"portPolicy": "Passthrough"},
        {"portPolicy": "Static", "containerPort": 2, "hostPort": 3, "container": "logs"},
        {"portPolicy": "None", "containerPort": 4, "container": "logs", "protocol": "TCP"},
    ]}));
    let port =
        |inside, host, protocol| json!({"containerPort": inside, "hostPort": host, "protocol": protocol});
    let containers = &pod["spec"]["containers"];
    assert_eq!(
        containers[0]["ports"],
        json!([port(1, 7000, "TCP"), port(7001, 7001, "UDP"), port(1, 7000, "UDP")])
    );
    assert_eq!(containers[1]["ports"], json!([port(2, 3, "UDP"), {"containerPort": 4, "protocol": "TCP"}]));
    assert_eq!(pod["metadata"]["annotations"][keys::PASSTHROUGH_PORTS], r#"{"game":[1]}"#);
}

#[test]
fn the_game_is_probed_through_the_sidecar_unless_it_opts_out() {
    let mut settings = Settings::default();
    settings.sidecar.health_port = 9999;
    let spec = pod_with(&settings, &json!({"health": {"periodSeconds": 7}})).unwrap()["spec"].take();
    let probe = json!({"httpGet": {"path": "/gshealthz", "port": 9999}, "initialDelaySeconds": 5, "periodSeconds": 7, "failureThreshold": 3});
    assert_eq!(spec["containers"][0]["livenessProbe"], probe);
    assert_eq!(spec["initContainers"][0]["args"][2], "--health-port=9999");
    assert!(pod(&json!({"health": {"disabled": true}}))["spec"]["containers"][0]["livenessProbe"].is_null());
}

#[test]
fn eviction_and_scheduling_follow_the_spec() {
    for (safe, autoscaler, budget) in [("Always", "true", "true"), ("OnUpgrade", "false", "true")] {
        let metadata = pod(&json!({"eviction": {"safe": safe}}))["metadata"].take();
        assert_eq!(metadata["annotations"][keys::AUTOSCALER_SAFE_TO_EVICT], autoscaler);
        assert_eq!(metadata["labels"][keys::SAFE_TO_EVICT], budget);
        assert_eq!(metadata["annotations"][keys::DO_NOT_DISRUPT] == "true", safe != "Always");
    }
    assert!(pod(&json!({}))["spec"]["affinity"]["podAffinity"].is_object());
    assert!(pod(&json!({"scheduling": "Distributed"}))["spec"]["affinity"].is_null());
}

#[test]
fn the_template_is_carried_through_but_for_the_sdk_ports() {
    let env = json!([{"name": "AGONES_SDK_HTTP_PORT", "value": "1"}, {"name": "MAP", "value": "dust"}]);
    let game = json!({"name": "game", "env": env, "future": 1, "resources": {"limits": {"cpu": 2}}});
    let spec = pod(&in_template(&json!({"future": 2, "containers": [game]})))["spec"].take();
    assert_eq!([&spec["containers"][0]["future"], &spec["future"]], [1, 2]);
    let values: Vec<_> =
        spec["containers"][0]["env"].as_array().unwrap().iter().map(|v| &v["value"]).collect();
    assert_eq!(values, ["dust", "9357", "9358"]);
}

#[test]
fn a_template_of_the_wrong_shape_is_refused_with_its_path() {
    for (template, path) in [
        (json!({"spec": {"affinity": "near"}}), "spec.affinity"),
        (json!({"spec": {"affinity": {"podAffinity": []}}}), "spec.affinity.podAffinity"),
        (json!({"spec": {"initContainers": [1]}}), "spec.initContainers[0]"),
        (json!({"metadata": {"labels": []}}), "metadata.labels"),
    ] {
        let error = pod_with(&Settings::default(), &json!({"template": template})).unwrap_err();
        assert!(error.contains(path), "{error}");
    }
}
