use proptest::{collection, option, prelude::*, test_runner::RngSeed};
use serde_json::json;

use super::{decode, encode};
use crate::wire::pb::{
    allocation::{
        AllocationRequest, AllocationResponse, CounterAction, CounterSelector, GameServerSelector,
        allocation_response::{CounterStatus, GameServerStatusPort},
    },
    sdk::{GameServer, beta::CounterUpdateRequest, game_server},
};

fn request(body: &str) -> AllocationRequest {
    decode(body.as_bytes()).unwrap_or_else(|error| panic!("{body}: {error}"))
}

#[test]
fn nesting_stops_short_of_128_levels() {
    let nested = |levels: usize| format!(r#"{{"x":{}{}}}"#, "[".repeat(levels - 1), "]".repeat(levels - 1));
    let is_read =
        |levels| decode::<crate::wire::pb::allocation::AllocationRequest>(nested(levels).as_bytes()).is_ok();
    assert_eq!([127, 128].map(is_read), [true, false]);
}

#[test]
fn other_spellings_mean_the_same_request() {
    let selector = GameServerSelector {
        match_labels: [("Mode".into(), " Duel ".into())].into(),
        game_server_state: 1,
        ..Default::default()
    };
    let expected = AllocationRequest {
        namespace: "eu".into(),
        game_server_selectors: vec![selector],
        ..Default::default()
    };
    for body in [
        r#"{"namespace":"eu","gameServerSelectors":[{"matchLabels":{"Mode":" Duel "},"gameServerState":"ALLOCATED"}]}"#,
        r#"{"Namespace":"eu","game_server_selectors":[{"match_labels":{"Mode":" Duel "},"game_server_state":1}]}"#,
        r#"{"n\u0061mespace":"eu","selectors":[{"matchLabels":{"Mode":" Duel "},"gameServerState":" Allocated\t"}]}"#,
        "\u{feff}{\"namespace\":\"eu\",\r\n\"x\":[{\"y\":1.5}],\"metadata\":null,\"SELECTORS\":\
         [{\"matchLabels\":{\"Mode\":\" Duel \"},\"gameServerState\":\"allocated\"}]} trailing",
    ] {
        assert_eq!(request(body), expected, "{body}");
    }
}

#[test]
fn kubernetes_names_of_the_older_selectors_are_honoured() {
    let read = request(r#"{"required":{"matchLabels":{"a":"1"}},"preferred":[{"matchLabels":{"b":"2"}}]}"#);
    assert_eq!(read.required_game_server_selector.unwrap().match_labels["a"], "1");
    assert_eq!(read.preferred_game_server_selectors[0].match_labels["b"], "2");
}

#[test]
fn a_blank_body_is_refused_unless_the_message_has_no_fields() {
    for body in ["", " \r\n", "\u{feff}"].map(str::as_bytes) {
        assert!(decode::<AllocationRequest>(body).unwrap_err().to_string().contains("it is empty"));
        assert!(decode::<crate::wire::pb::sdk::Empty>(body).is_ok());
    }
    for body in ["{}", r#"{"spec":{}}"#] {
        assert_eq!(request(body), AllocationRequest::default());
    }
}

#[test]
fn integers_come_as_numbers_or_strings_and_a_wrapped_zero_is_not_absent() {
    for (text, count) in [
        ("0", Some(0)),
        ("null", None),
        ("1e3", Some(1000)),
        ("5.0", Some(5)),
        (r#""-7""#, Some(-7)),
        (r#""1e3""#, Some(1000)),
        (r#""9223372036854775807""#, Some(i64::MAX)),
        ("-9223372036854775808", Some(i64::MIN)),
    ] {
        let read: CounterUpdateRequest = decode(format!(r#"{{"count":{text}}}"#).as_bytes()).unwrap();
        assert_eq!(read.count, count, "{text}");
    }
}

#[test]
fn a_refusal_names_the_field_and_the_cause() {
    let deep = format!(r#"{{"x":{}}}"#, "[".repeat(100_000));
    for (body, place, cause) in [
        ("null", "invalid JSON body", "expected an object"),
        ("[]", "invalid JSON body", "expected an object"),
        (r#"{"namespace":"a""#, "invalid JSON body", "EOF"),
        (r#"{"namespace":1}"#, "namespace", "expected a string"),
        (r#"{"namespace":"a","Namespace":"b"}"#, "Namespace", "field namespace is given twice"),
        (r#"{"selectors":[],"gameServerSelectors":[]}"#, "gameServerSelectors", "given twice"),
        (r#"{"selectors":{}}"#, "selectors", "expected an array"),
        (r#"{"selectors":[null]}"#, "selectors[0]", "expected an object"),
        (
            r#"{"selectors":[{},{"gameServerState":"Busy"}]}"#,
            "selectors[1].gameServerState",
            "READY, ALLOCATED",
        ),
        (
            r#"{"selectors":[{"players":{"minAvailable":-1}}]}"#,
            "selectors[0].players.minAvailable",
            "negative",
        ),
        (r#"{"metadata":{"labels":{"a":"1","a":"2"}}}"#, r#"metadata.labels["a"]"#, "given twice"),
        (r#"{"metadata":{"labels":{"a\n":null}}}"#, r#"metadata.labels["a\n"]"#, "expected a string"),
        (r#"{"counters":{"c":{"amount":1.5}}}"#, r#"counters["c"].amount"#, "64-bit integer"),
        (r#"{"counters":{"c":{"amount":"NaN"}}}"#, r#"counters["c"].amount"#, "64-bit integer"),
        (r#"{"counters":{"c":{"amount":9223372036854775808}}}"#, r#"counters["c"].amount"#, "64-bit integer"),
        (
            r#"{"counters":{"c":{"amount":-9223372036854775809}}}"#,
            r#"counters["c"].amount"#,
            "64-bit integer",
        ),
        (r#"{"counters":{"c":{"amount":{"value":1}}}}"#, r#"counters["c"].amount"#, "64-bit integer"),
        (r#"{"multiClusterSetting":{"enabled":"true"}}"#, "multiClusterSetting.enabled", "true or false"),
        (r#"{"kind":"GameServerAllocation","spec":{"selectors":[]}}"#, "spec", "top level"),
        (
            r#"{"gameServerSelectors":[{"labelSelector":{"matchLabels":{"a":"b"}}}]}"#,
            "gameServerSelectors[0].labelSelector",
            "in the selector itself",
        ),
        (
            r#"{"multiClusterSetting":{"policySelector":{"matchExpressions":[{}]}}}"#,
            "multiClusterSetting.policySelector.matchExpressions",
            "only matchLabels",
        ),
        (&deep, "x", "recursion limit"),
    ] {
        let error = decode::<AllocationRequest>(body.as_bytes()).unwrap_err().to_string();
        assert!(error.starts_with(&format!("{place}: ")) && error.contains(cause), "{body:.80}: {error}");
    }
    assert!(decode::<AllocationRequest>(b"\xFF\xFE{\0}\0").is_ok());
    assert!(decode::<AllocationRequest>(b"{\"\xE9\":1}").unwrap_err().to_string().contains("not UTF-8"));
}

#[test]
fn a_refusal_stays_short_and_still_lists_the_valid_names() {
    let body = format!(r#"{{"scheduling":"{}"}}"#, "é".repeat(100_000));
    let error = decode::<AllocationRequest>(body.as_bytes()).unwrap_err().to_string();
    assert!(error.len() < 1000 && error.contains("one of Packed, Distributed"), "{error}");
}

#[test]
fn a_reply_has_every_field_in_declared_order_but_no_unset_optional() {
    let response = AllocationResponse {
        game_server_name: "a\"b".into(),
        ports: vec![GameServerStatusPort { name: String::new(), port: 7000 }],
        counters: [("rooms".into(), CounterStatus { count: Some(0), capacity: Some(5) })].into(),
        ..Default::default()
    };
    assert_eq!(
        String::from_utf8(encode(&response)).unwrap(),
        r#"{"gameServerName":"a\"b","ports":[{"name":"","port":7000}],"address":"","addresses":[],"nodeName":"","source":"","counters":{"rooms":{"count":"0","capacity":"5"}},"lists":{}}"#
    );
}

#[test]
fn an_unset_message_is_null_but_an_empty_map_value_is_spelled_out() {
    let status =
        game_server::Status { counters: [(String::new(), Default::default())].into(), ..Default::default() };
    let written = encode(&GameServer { status: Some(status), ..Default::default() });
    assert_eq!(
        serde_json::from_slice::<serde_json::Value>(&written).unwrap(),
        json!({"object_meta": null, "spec": null, "status": {
            "state": "", "address": "", "addresses": [], "ports": [], "players": null,
            "counters": {"": {"count": "0", "capacity": "0"}}, "lists": {},
        }})
    );
}

fn any_request() -> impl Strategy<Value = AllocationRequest> {
    let bounds = any::<i64>().prop_map(|min_count| CounterSelector { min_count, ..Default::default() });
    let selector =
        (collection::btree_map(".*", ".{0,200}", 0..3), -1..3, collection::btree_map(".*", bounds, 0..3))
            .prop_map(|(match_labels, game_server_state, counters)| GameServerSelector {
                match_labels,
                game_server_state,
                counters,
                ..Default::default()
            });
    let action = (option::of(".*"), any::<Option<i64>>()).prop_map(|(action, amount)| CounterAction {
        action,
        amount,
        capacity: None,
    });
    (".*", collection::vec(selector, 0..3), collection::btree_map(".*", action, 0..3)).prop_map(
        |(namespace, game_server_selectors, counters)| AllocationRequest {
            namespace,
            game_server_selectors,
            counters,
            ..Default::default()
        },
    )
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn what_is_written_reads_back_the_same(request in any_request()) {
        prop_assert_eq!(decode::<AllocationRequest>(&encode(&request)), Ok(request));
    }
}
