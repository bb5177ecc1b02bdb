use serde_json::{Value, json};

use super::*;
use Cause::{Forbidden, Invalid, NotSupported, Required, TooLong};

fn merged(mut base: Value, change: &Value) -> Value {
    json_patch::merge(&mut base, change);
    base
}

fn spec() -> Value {
    json!({"ports": [{"containerPort": 7654}], "template": {"spec": {"containers": [{"name": "game"}]}}})
}

fn server(change: &Value) -> GameServer {
    let mut server: GameServer =
        serde_json::from_value(merged(json!({"metadata": {"name": "a"}, "spec": spec()}), change)).unwrap();
    server.apply_defaults(Gates::default());
    server
}

fn fleet(change: &Value) -> Fleet {
    let mut fleet: Fleet =
        serde_json::from_value(json!({"spec": merged(json!({"template": {"spec": spec()}}), change)}))
            .unwrap();
    fleet.apply_defaults();
    fleet
}

fn causes(violations: &[Violation]) -> Vec<(&str, Cause)> {
    violations.iter().map(|violation| (violation.field.as_str(), violation.cause)).collect()
}

fn assert_server(change: &Value, expected: &[(&str, Cause)]) {
    assert_eq!(causes(&server(change).validate(Gates::default())), expected, "{change}");
}

#[test]
fn each_port_policy_asks_for_its_own_numbers() {
    const CONTAINER: &str = "spec.ports[0].containerPort";
    const HOST: &str = "spec.ports[0].hostPort";
    for (port, expected) in [
        (json!({"containerPort": 1}), vec![]),
        (json!({"hostPort": 1}), vec![(CONTAINER, Required), (HOST, Forbidden)]),
        (json!({"portPolicy": "Passthrough"}), vec![]),
        (json!({"portPolicy": "Passthrough", "containerPort": 1}), vec![(CONTAINER, Required)]),
        (json!({"portPolicy": "Static", "containerPort": 1, "hostPort": 1}), vec![]),
        (json!({"portPolicy": "Static", "containerPort": 1}), vec![(HOST, Required)]),
        (json!({"portPolicy": "None", "containerPort": 1, "protocol": "TCPUDP"}), vec![]),
        (json!({"portPolicy": "None"}), vec![(CONTAINER, Required)]),
        (json!({"containerPort": 1, "container": "other"}), vec![("spec.ports[0].container", Invalid)]),
    ] {
        assert_server(&json!({"spec": {"ports": [port]}}), &expected);
    }
}

#[test]
fn only_a_set_may_create_a_server_with_its_ports_assigned() {
    let assigned =
        json!({"spec": {"ports": [{"containerPort": 1, "hostPort": 7000}]}, "status": {"state": "Creating"}});
    assert_server(&assigned, &[("spec.ports[0].hostPort", Forbidden)]);
    let owner = json!({"apiVersion": "agones.dev/v1", "kind": "GameServerSet", "name": "s", "uid": "1"});
    assert_server(&merged(assigned, &json!({"metadata": {"ownerReferences": [owner]}})), &[]);
}

#[test]
fn the_game_container_must_be_named_among_several() {
    let two = json!({"spec": {"template": {"spec": {"containers": [{"name": "a"}, {"name": "b"}]}}}});
    assert_server(&two, &[("spec.container", Required), ("spec.container", Invalid)]);
    assert_server(&merged(two, &json!({"spec": {"container": "b"}})), &[]);
}

#[test]
fn a_port_may_belong_to_a_native_sidecar_but_no_other_init_container() {
    for (restart, expected) in
        [(json!("Always"), vec![]), (Value::Null, vec![("spec.ports[0].container", Invalid)])]
    {
        let pod = json!({"spec": {"initContainers": [{"name": "proxy", "restartPolicy": restart}]}});
        let ports = json!([{"containerPort": 1, "container": "proxy"}]);
        assert_server(&json!({"spec": {"ports": ports, "template": pod}}), &expected);
    }
}

#[test]
fn resources_are_checked_in_kubernetes_words() {
    let resources = json!({"limits": {"cpu": "-50m", "memory": "64MB"}, "requests": {"cpu": "30m"}});
    let pod = json!({"spec": {"containers": [{"name": "game", "resources": resources}]}});
    let found = server(&json!({"spec": {"template": pod}})).validate(Gates::default());
    let path = "spec.template.spec.containers[0].resources";
    assert_eq!(
        found.iter().map(ToString::to_string).collect::<Vec<_>>(),
        [
            format!(r#"{path}.limits[cpu]: Invalid value: "-50m": must be greater than or equal to 0"#),
            format!(
                r#"{path}.limits[memory]: Invalid value: "64MB": must be a quantity such as 250m, 2 or 64Mi"#
            ),
            format!(
                r#"{path}.requests: Invalid value: "30m": must be less than or equal to cpu limit of -50m"#
            ),
        ]
    );
}

#[test]
fn names_metadata_gates_and_starting_values_are_checked() {
    let pod_metadata = |metadata| json!({"spec": {"template": {"metadata": metadata}}});
    for (change, field, cause) in [
        (json!({"metadata": {"name": "x".repeat(64)}}), "metadata.name", TooLong),
        (json!({"spec": {"players": {}}}), "spec.players", Forbidden),
        (
            json!({"spec": {"counters": {"a": {"count": 2, "capacity": 1}}}}),
            "spec.counters[a].count",
            Invalid,
        ),
        (
            json!({"spec": {"lists": {"a": {"values": ["x"], "capacity": 0}}}}),
            "spec.lists[a].values",
            Invalid,
        ),
        (json!({"spec": {"lists": {"a": {"capacity": 1001}}}}), "spec.lists[a].capacity", Invalid),
        (pod_metadata(json!({"labels": {"a": "b c"}})), "spec.template.metadata.labels", Invalid),
        (
            pod_metadata(json!({"annotations": {"a": "x".repeat(1 << 18)}})),
            "spec.template.metadata.annotations",
            TooLong,
        ),
    ] {
        assert_server(&change, &[(field, cause)]);
    }
}

#[test]
fn a_development_server_needs_an_ip_and_static_ports() {
    let at = |address| json!({"metadata": {"annotations": {keys::DEV_ADDRESS: address}}});
    assert_server(
        &at(""),
        &[
            ("metadata.annotations.agones.dev/dev-address", Invalid),
            ("spec.ports[0].hostPort", Required),
            ("spec.ports[0].portPolicy", Required),
        ],
    );
    assert_server(
        &merged(at("::1"), &json!({"spec": {"ports": [{"portPolicy": "Static", "hostPort": 1}]}})),
        &[],
    );
}

#[test]
fn a_port_must_draw_from_a_range_that_exists() {
    let server =
        server(&json!({"spec": {"ports": [{"containerPort": 1}, {"containerPort": 2, "range": "voice"}]}}));
    let found = server.spec.validate_ranges("spec", |name| name == "default");
    assert_eq!(causes(&found), [("spec.ports[1].range", Invalid)]);
}

#[test]
fn a_fleet_is_checked_with_the_paths_of_its_own_fields() {
    let rolling = |limits| json!({"strategy": {"rollingUpdate": limits}});
    for (change, expected) in [
        (rolling(json!({"maxSurge": "5", "maxUnavailable": 1})), None),
        (rolling(json!({"maxSurge": "100%"})), Some("spec.strategy.rollingUpdate.maxSurge")),
        (
            json!({"template": {"metadata": {"annotations": {"usher.dev/claim-window": "soon", "usher.dev/claim-signal": "label:a"}}}}),
            Some("spec.template.metadata.annotations[usher.dev/claim-window]"),
        ),
        (rolling(json!({"maxUnavailable": 0})), Some("spec.strategy.rollingUpdate.maxUnavailable")),
        (json!({"template": {"metadata": {"labels": {"a": "-"}}}}), Some("spec.template.metadata.labels")),
        (
            json!({"template": {"spec": {"ports": [{"portPolicy": "Passthrough", "container": "x"}]}}}),
            Some("spec.template.spec.ports[0].container"),
        ),
        (
            json!({"allocationOverflow": {"annotations": {"a b": ""}}}),
            Some("spec.allocationOverflow.annotations"),
        ),
    ] {
        let expected = Vec::from_iter(expected.map(|field| (field, Invalid)));
        assert_eq!(causes(&fleet(&change).validate(Gates::default())), expected, "{change}");
    }
}

#[test]
fn a_fleet_update_answers_only_for_what_it_changes() {
    let stored = fleet(&json!({"template": {"spec": {"counters": {"a": {"count": 2, "capacity": 1}}}}}));
    let mut update = stored.clone();
    update.spec.replicas = 5;
    assert_eq!(update.validate_update(&stored, Gates::default()), []);
    update.spec.strategy = Strategy::default();
    assert_eq!(
        causes(&update.validate_update(&stored, Gates::default())),
        [("spec.strategy.type", NotSupported)]
    );
}

#[test]
fn a_set_may_be_resized_but_its_template_is_fixed() {
    let set = |change: Value| -> GameServerSet {
        serde_json::from_value(json!({"spec": merged(json!({"template": {"spec": spec()}}), &change)}))
            .unwrap()
    };
    let stored = set(json!({}));
    assert_eq!(stored.validate(Gates::default()), []);
    assert_eq!(
        set(json!({"replicas": 3, "template": {"spec": {"health": {}}}})).validate_update(&stored),
        []
    );
    let changed = set(json!({"template": {"spec": {"health": {"disabled": true}}}}));
    assert_eq!(causes(&changed.validate_update(&stored)), [("spec.template", Invalid)]);
}
