use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::{GameServerTemplate, Verbatim};

fn fleet(server: &Value) -> Value {
    json!({"spec": {"template": {"spec": server}}})
}

fn with_pod(pod: &Value) -> Value {
    fleet(&json!({"template": {"spec": pod}}))
}

fn with_game(fields: &Value) -> Value {
    let mut game = json!({"name": "game"});
    game.as_object_mut().unwrap().extend(fields.as_object().cloned().unwrap());
    with_pod(&json!({"containers": [game]}))
}

fn normalized(mut fleet: Value, missing: MissingFields) -> (Value, Vec<String>) {
    let warnings = normalize("Fleet", &mut fleet, missing);
    (fleet, warnings)
}

#[test]
fn what_the_schema_would_refuse_is_respelt() {
    let port = json!({"name": "", "portPolicy": "", "protocol": "", "containerPort": 0, "hostPort": 0});
    for (sent, expected) in [
        (
            fleet(&json!({"ports": [port], "container": "", "immutableReplicas": 2})),
            fleet(&json!({"ports": [{"name": ""}]})),
        ),
        (
            fleet(&json!({"health": {"failureThreshold": 0, "periodSeconds": 0}})),
            fleet(&json!({"health": {"periodSeconds": 0}})),
        ),
        (
            with_game(&json!({"resources": {"limits": {"cpu": 0.5, "gpu": 1, "memory": 1e9}}})),
            with_game(&json!({"resources": {"limits": {"cpu": "0.5", "gpu": 1, "memory": 1_000_000_000}}})),
        ),
        (fleet(&json!({"counters": {"rooms": null}, "health": null})), fleet(&json!({"counters": {}}))),
        (with_game(&json!({"args": ["-a", null]})), with_game(&json!({"args": ["-a", ""]}))),
        (
            with_pod(&json!({"containers": [], "imagePullSecrets": [null]})),
            with_pod(&json!({"containers": [], "imagePullSecrets": [{}]})),
        ),
    ] {
        assert_eq!(normalized(sent, MissingFields::Fill), (expected, vec![]));
    }
}

#[test]
fn zeros_that_mean_something_and_real_mistakes_stay() {
    for sent in [
        with_game(&json!({"securityContext": {"runAsUser": 0, "privileged": false}, "args": [""]})),
        with_game(&json!({"resources": {"requests": {"cpu": 0}}, "env": [{"name": "A", "value": ""}]})),
        with_pod(
            &json!({"containers": [], "nodeSelector": {"games": ""}, "terminationGracePeriodSeconds": 0}),
        ),
        fleet(&json!({"counters": {"rooms": {"capacity": 0}}, "lists": {"players": {"capacity": 0}}})),
        with_game(&json!({"livenessProbe": {"tcpSocket": {"port": 0.5}}})),
        fleet(&json!({"ports": [{"containerPort": -1, "hostPort": "", "protocol": "udp"}]})),
        json!({"spec": {"replicas": 0, "priorities": [{"type": ""}]}}),
    ] {
        assert_eq!(normalized(sent.clone(), MissingFields::Fill), (sent, vec![]));
    }
}

#[test]
fn a_filled_or_unknown_field_is_named() {
    let sent = with_game(&json!({"env": [{"value": "a"}], "imagee": 0.5}));
    let game = "spec.template.spec.template.spec.containers[0]";
    let unknown = format!(r#"unknown field "{game}.imagee", which is kept as it is"#);
    assert_eq!(normalized(sent.clone(), MissingFields::Leave), (sent.clone(), vec![unknown.clone()]));

    let filled = with_game(&json!({"env": [{"name": "", "value": "a"}], "imagee": 0.5}));
    let missing = format!(r#"{game}.env[0].name is required, and was set to """#);
    assert_eq!(normalized(sent, MissingFields::Fill), (filled, vec![missing, unknown]));
}

/// An object of `schema` in which `draw` leaves out fields, and gives the others empty and fractional values.
fn sparse(schema: &Value, draw: &mut impl FnMut() -> u8) -> Value {
    match (schema["type"].as_str(), schema["properties"].as_object()) {
        (_, Some(fields)) => {
            let chosen: Vec<_> = fields.iter().filter(|_| draw() < 200).collect();
            chosen.into_iter().map(|(name, field)| (name.clone(), sparse(field, draw))).collect()
        }
        (Some("object"), _) if schema["additionalProperties"].is_object() => {
            json!({"cpu": sparse(&schema["additionalProperties"], draw)})
        }
        (Some("array"), _) => json!([sparse(&schema["items"], draw)]),
        (None, _) => json!(0.5),
        (Some("integer"), _) => json!(0),
        // A template's own metadata must decode.
        _ if schema["format"] == "date-time" => Value::Null,
        _ => zero(&json!({"type": schema["type"]})).unwrap_or_default(),
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 32, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn a_template_means_the_same_afterwards_and_a_second_pass_changes_nothing(
        draws in prop::collection::vec(any::<u8>(), 101)
    ) {
        let mut draws = draws.into_iter().cycle();
        let schema = &schema_of("Fleet").unwrap()["properties"]["spec"]["properties"]["template"];
        let sent = json!({"spec": {"template": sparse(schema, &mut || draws.next().unwrap())}});
        let template =
            |fleet: &Value| Verbatim::<GameServerTemplate>::parse(fleet["spec"]["template"].clone()).unwrap();

        let (once, _) = normalized(sent.clone(), MissingFields::Leave);
        prop_assert!(template(&once).is_equivalent(&template(&sent)));
        let (filled, _) = normalized(sent, MissingFields::Fill);
        prop_assert_eq!(normalized(filled.clone(), MissingFields::Fill), (filled, vec![]));
    }
}
