//! A bad request is refused by name and allocates nothing; a merely unusual one is honoured.

use http::HeaderMap;
use rig::{Client, Code, Kind, Namespace, Protocol, Reply, Result, Value, fixtures::merged, json};

use crate::support::*;

rig::on_both!(
    an_invalid_request_is_refused_with_the_field_at_fault,
    a_malformed_body_is_refused_with_the_field_at_fault,
    an_empty_request_is_refused_and_not_taken_for_a_full_cluster,
    an_oversized_request_is_refused,
    other_spellings_narrow_a_request_as_meant,
    a_game_server_that_cannot_be_read_is_reported_and_skipped,
);

async fn post(client: &Client, body: impl Into<bytes::Bytes>) -> Result<Reply> {
    client.post("/gameserverallocation", HeaderMap::new(), body).await
}

async fn an_invalid_request_is_refused_with_the_field_at_fault(ns: Namespace) -> Result {
    let gateway = gateway_over(&ns, servers(1)).await?;
    let second = |selector: Value| json!({"gameServerSelectors": [{}, selector]});
    let rooms = |action: Value| json!({"counters": {"rooms": action}});
    let cases = [
        (second(json!({"matchLabels": {"not a key": "a"}})), "spec.selectors[1].labelSelector"),
        (
            second(json!({"matchExpressions": [{"key": "a", "operator": "In"}]})),
            "spec.selectors[1].labelSelector",
        ),
        (
            second(json!({"counters": {"rooms": {"minCount": -1}}})),
            "spec.selectors[1].counters[rooms].minCount",
        ),
        (
            second(json!({"lists": {"l": {"minAvailable": 2, "maxAvailable": 1}}})),
            "spec.selectors[1].lists[l]",
        ),
        (json!({"requiredGameServerSelector": {"matchLabels": {"a": "-"}}}), "spec.required.labelSelector"),
        (json!({"priorities": [{"type": "List"}]}), "spec.priorities[0]"),
        (rooms(json!({"action": "Increment"})), "spec.counters[rooms]"),
        (rooms(json!({"action": "Increment", "amount": -1})), "spec.counters[rooms].amount"),
        (rooms(json!({"action": "Multiply", "amount": 2})), "counters[rooms].action"),
        (json!({"lists": {"l": {"capacity": 1001}}}), "spec.lists[l].capacity"),
        (json!({"metadata": {"labels": {"a": "x".repeat(64)}}}), "spec.metadata.labels"),
        (json!({"metadata": {"annotations": {"a": "x".repeat(256 * 1024)}}}), "spec.metadata.annotations"),
        (
            json!({"multiClusterSetting": {"enabled": true, "policySelector": {"matchLabels": {"": "a"}}}}),
            "policySelector",
        ),
        (json!({"namespace": "", "multiClusterSetting": {"enabled": true}}), "namespace"),
    ];
    for (fields, path) in cases {
        assert_refused(gateway.grpc().allocate(&asking(&ns, &fields)).await, Code::InvalidArgument, path);
        let refusal =
            assert_refused(gateway.rest().allocate(&asking(&ns, &fields)).await, Code::InvalidArgument, path);
        assert_eq!(refusal.http, Some(400));
    }
    assert_eq!(allocated_count(&ns).await?, 0);
    Ok(())
}

async fn a_malformed_body_is_refused_with_the_field_at_fault(ns: Namespace) -> Result {
    let gateway = gateway_over(&ns, servers(1)).await?;
    let deep = format!(r#""unknown": {}"#, "[".repeat(100_000));
    for (rest_of_body, mention) in [
        (r#""scheduling": "#, "scheduling: EOF"),
        (r#""scheduling": "Tight"}"#, "scheduling"),
        (r#""gameServerSelectors": {}}"#, "gameServerSelectors"),
        (
            r#""gameServerSelectors": [{"gameServerState": "Reserved"}]}"#,
            "gameServerSelectors[0].gameServerState",
        ),
        (r#""gameServerSelectors": [null]}"#, "gameServerSelectors"),
        (r#""counters": {"rooms": {"action": "Increment", "amount": 1.5}}}"#, "amount"),
        (r#""namespace": "other"}"#, "namespace"),
        (&deep, "recursion limit"),
    ] {
        let reply =
            post(&gateway.rest(), format!(r#"{{"namespace": "{}", {rest_of_body}"#, ns.name())).await?;
        let error = reply.json()?;
        assert_eq!(
            (reply.status.as_u16(), &error["code"], &error["details"]),
            (400, &json!(3), &json!([])),
            "{error}"
        );
        assert!(error["message"].as_str().unwrap().contains(mention), "{error} should mention {mention}");
    }
    assert_eq!(allocated_count(&ns).await?, 0);
    Ok(())
}

async fn an_empty_request_is_refused_and_not_taken_for_a_full_cluster(ns: Namespace) -> Result {
    let gateway = gateway_over(&ns, servers(1)).await?;
    let paths = ["/gameserverallocation", "/v1/allocate", "/v1/explain", "/v1/release"];
    let blank = paths.into_iter().flat_map(|path| ["", " \r\n"].map(|body| (path, body, "it is empty")));
    let nowhere = [(paths[0], "{}"), (paths[1], r#"{"request":{}}"#), (paths[2], r#"{"request":{}}"#)];
    for (path, body, mention) in blank.chain(nowhere.map(|(path, body)| (path, body, "namespace"))) {
        let reply = gateway.rest().post(path, HeaderMap::new(), body).await?;
        assert!(reply.status == 400 && reply.text().contains(mention), "{path} {body:?}: {}", reply.text());
    }
    let outcome = gateway.grpc().allocate(&asking(&ns, &json!({"namespace": ""}))).await;
    assert_refused(outcome, Code::InvalidArgument, "namespace");
    Ok(())
}

async fn an_oversized_request_is_refused(ns: Namespace) -> Result {
    let gateway = gateway_over(&ns, servers(1)).await?;
    let huge = asking(&ns, &json!({"lists": {"l": {"addValues": ["x".repeat(4 * 1024 * 1024)]}}}));

    for protocol in [Protocol::Grpc, Protocol::Rest, Protocol::RestHttp2] {
        let outcome = Client::local(protocol, gateway.address()).allocate(&huge).await;
        // RESOURCE_EXHAUSTED, gRPC's usual code for this, would read as "no server".
        let refusal = assert_refused(outcome, Code::InvalidArgument, "");
        assert!(refusal.http.is_none_or(|status| (400..429).contains(&status)), "{refusal:?}");
    }

    assert_eq!(gateway.grpc().allocate(&any(&ns)).await?.name, FIRST);
    Ok(())
}

async fn other_spellings_narrow_a_request_as_meant(ns: Namespace) -> Result {
    let mut stock = servers(4);
    stock[3] = merged(
        stock[3].take(),
        &json!({"metadata": {"labels": {"mode": "duel"}}, "status": {"state": "Allocated"}}),
    );
    let gateway = gateway_over(&ns, stock).await?;

    for fields in [
        r#""gameServerSelectors": [{"gameServerState": "Allocated"}]"#,
        r#""game_server_selectors": [{"match_labels": {"mode": "duel"}, "game_server_state": 1}]"#,
        r#""GameServerSelectors": [{"gameServerState": "ALLOCATED", "unknown": [1]}], "metadata": null, "x": {}"#,
    ] {
        let body = format!("\u{feff}{{\r\n\"namespace\": \"{}\",\r\n{fields}}}\r\n", ns.name());
        let reply = post(&gateway.rest(), body).await?;
        assert_eq!(reply.json()?["gameServerName"], "arena-00003", "{fields}: {}", reply.text());
    }
    assert_eq!(allocated_count(&ns).await?, 1);
    Ok(())
}

async fn a_game_server_that_cannot_be_read_is_reported_and_skipped(ns: Namespace) -> Result {
    let ns = with_open_schema(&ns).await?;
    let damage = json!({"status": {"ports": "7000"}});
    let mut stock = servers(3);
    stock[0] = merged(stock[0].take(), &damage);
    let gateway = gateway_over(&ns, stock).await?;
    ns.patch(Kind::GAME_SERVER, "arena-00001", &damage).await?;

    gateway.logged(&format!("{}/arena-00000", ns.name())).await?;
    gateway.logged(&format!("{}/arena-00001", ns.name())).await?;
    assert_eq!(gateway.grpc().allocate(&any(&ns)).await?.name, "arena-00002");
    assert_refused(gateway.grpc().allocate(&any(&ns)).await, Code::ResourceExhausted, "");
    Ok(())
}
