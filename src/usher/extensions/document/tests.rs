use super::*;

fn read(spec: &Value) -> Result<Document, Value> {
    Document::read("games", json!({"metadata": {"namespace": "other"}, "spec": spec}))
        .map_err(|status| status.to_json())
}

#[test]
fn the_answer_echoes_the_request_with_its_effective_selectors() {
    let spec =
        json!({"preferred": [{"matchLabels": {"a": "b"}}], "required": {"gameServerState": "Allocated"}});
    let answer = read(&spec).unwrap().answer(Outcome::Full, "2030-01-01T00:00:00.5Z".parse().unwrap());
    assert_eq!(
        answer["metadata"],
        json!({"namespace": "games", "creationTimestamp": "2030-01-01T00:00:00Z"})
    );
    assert_eq!(answer["spec"]["scheduling"], "Packed");
    let effective =
        json!([{"matchLabels": {"a": "b"}, "gameServerState": "Ready"}, {"gameServerState": "Allocated"}]);
    assert_eq!(answer["spec"]["selectors"], effective);
    assert_eq!(answer["status"], json!({"state": "UnAllocated", "gameServerName": "", "source": ""}));
}

#[test]
fn an_empty_multi_cluster_setting_is_no_choice_but_false_is() {
    let enabled = |setting: Value| {
        read(&json!({"multiClusterSetting": setting})).unwrap().envelope.multi_cluster.map(|s| s.enabled)
    };
    assert_eq!(enabled(json!({"policySelector": {}})), None);
    assert_eq!(enabled(json!({"enabled": false})), Some(false));
    assert_eq!(enabled(json!({"enabled": true})), Some(true));
}

#[test]
fn a_harmless_unknown_field_is_noted_and_dropped() {
    let document = read(&json!({"selectors": [{"novel": 1}], "comment": "x"})).unwrap();
    assert_eq!(document.unknown, ["spec.comment", "spec.selectors[0].novel"]);
}

#[test]
fn a_mistake_is_refused_at_its_field() {
    for (spec, code, field) in [
        (json!({"gameServerSelectors": []}), 422, "spec.gameServerSelectors"),
        (json!({"selectors": [{"match_labels": {}}]}), 422, "spec.selectors[0].match_labels"),
        (json!({"scheduling": "Scattered"}), 422, "spec.scheduling"),
        (
            json!({"selectors": [{}, {"gameServerState": "Reserved"}]}),
            422,
            "spec.selectors[1].gameServerState",
        ),
        (json!({"selectors": {}}), 400, "spec.selectors"),
        (json!({"counters": {"rooms": {"amount": "1"}}}), 400, "spec.counters.rooms.amount"),
        (json!({"multiClusterSetting": {"enabled": "yes"}}), 400, "spec.multiClusterSetting.enabled"),
        (json!([]), 400, "spec"),
    ] {
        let status = read(&spec).unwrap_err();
        assert_eq!(status["code"], code, "{status}");
        assert!(status["message"].as_str().unwrap().contains(&format!("{field}: ")), "{status}");
    }
    for object in [json!({"kind": "Pod"}), json!({"apiVersion": "v1"}), json!(null), json!([])] {
        assert_eq!(Document::read("games", object).unwrap_err().to_json()["code"], 400);
    }
}
