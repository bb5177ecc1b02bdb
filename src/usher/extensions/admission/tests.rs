use super::*;

fn fleet() -> Value {
    let containers = json!([{"name": "game", "image": "game", "fromTheFuture": {"a": null}}]);
    let server = json!({"ports": [{"containerPort": 7654, "range": "big", "novel": 1}], "template": {"spec": {"containers": containers}}});
    json!({"metadata": {"name": "f"}, "spec": {"novel": [1], "template": {"spec": server}}})
}

fn fields(rules: &Rules, object: &Value, old: Option<&Value>) -> Vec<String> {
    rules.validate(Kind::Fleet, object, old, Timestamp::UNIX_EPOCH).into_iter().map(|v| v.field).collect()
}

#[test]
fn defaults_keep_unknown_fields_and_applying_them_twice_changes_nothing() {
    let mut server = json!({"metadata": {"name": "s"}, "spec": fleet()["spec"]["template"]["spec"]});
    Rules::default().mutate(Kind::GameServer, &mut server, false);
    assert_eq!(server["spec"]["ports"][0]["portPolicy"], "Dynamic");
    assert_eq!(server["spec"]["ports"][0]["novel"], 1);
    assert_eq!(server["spec"]["template"]["spec"], fleet()["spec"]["template"]["spec"]["template"]["spec"]);

    let once = server.clone();
    Rules::default().mutate(Kind::GameServer, &mut server, false);
    assert_eq!(server, once);
}

#[test]
fn an_autoscaler_gains_only_its_interval() {
    let mut autoscaler = json!({"spec": {"policy": {"type": "Buffer", "buffer": {"bufferSize": 1}}}});
    let mut expected = autoscaler.clone();
    expected["spec"]["sync"] = json!({"type": "FixedInterval", "fixedInterval": {"seconds": 30}});
    Rules::default().mutate(Kind::FleetAutoscaler, &mut autoscaler, true);
    assert_eq!(autoscaler, expected);
}

#[test]
fn only_the_listed_ports_of_a_pod_pass_through() {
    let pod = |game: u16, relay: u16| {
        let port = |host: u16, container: u16| json!({"hostPort": host, "containerPort": container});
        json!({
            "metadata": {"annotations": {keys::PASSTHROUGH_PORTS: r#"{"game": [1, 9], "relay": [0]}"#}},
            "spec": {
                "containers": [{"name": "game", "ports": [port(7001, 1), port(7002, game)]}],
                "initContainers": [{"name": "relay", "ports": [port(7003, relay)]}],
            },
        })
    };
    let mut mutated = pod(2, 3);
    Rules::default().mutate(Kind::Pod, &mut mutated, false);
    assert_eq!(mutated, pod(7002, 7003));
}

#[test]
fn an_object_that_does_not_decode_is_not_mutated_and_is_refused_at_its_path() {
    let mut broken = fleet();
    broken["spec"]["replicas"] = json!(1u64 << 40);
    let sent = broken.clone();
    Rules::default().mutate(Kind::Fleet, &mut broken, false);
    assert_eq!(broken, sent);
    assert_eq!(fields(&Rules::default(), &broken, None), ["spec.replicas"]);
    assert!(fields(&Rules::default(), &broken, Some(&sent)).is_empty());
}

#[test]
fn a_port_range_is_refused_only_when_it_is_new_and_known_not_to_exist() {
    let mut fleet = fleet();
    Rules::default().mutate(Kind::Fleet, &mut fleet, false);
    let knowing = Rules { port_ranges: Some(["default".into()].into()), ..Rules::default() };
    assert_eq!(fields(&knowing, &fleet, None), ["spec.template.spec.ports[0].range"]);
    assert!(fields(&knowing, &fleet, Some(&fleet)).is_empty());
    assert!(fields(&Rules::default(), &fleet, None).is_empty());
}
