//! What an allocation writes, what it leaves alone, and what it answers.

use rig::{Code, Kind, Namespace, Result, Usher, Value, ensure, eventually, fixtures::merged, json};

use crate::support::*;

rig::on_both!(
    the_reply_describes_the_stored_server,
    metadata_hides_its_deprecated_spelling,
    counter_actions_resize_then_step_and_clamp,
    list_actions_resize_add_and_delete,
    an_action_on_a_missing_counter_is_skipped_with_a_warning,
    agones_metadata_can_be_protected,
    fields_that_usher_does_not_know_survive,
);

rig::on_real!(managed_fields_go_only_from_a_sets_server_that_nobody_applies_to);

const LAST_ALLOCATED: &str = "agones.dev/last-allocated";

fn with_status(status: &Value) -> Vec<Value> {
    vec![merged(servers(1).remove(0), &json!({"status": status}))]
}

async fn the_reply_describes_the_stored_server(ns: Namespace) -> Result {
    let live = json!({"status": {
        "counters": {"rooms": {"count": 0, "capacity": 5}}, "lists": {"party": {"values": ["a"], "capacity": 2}},
    }});
    let gateway =
        gateway_over(&ns, servers(2).into_iter().map(|server| merged(server, &live)).collect()).await?;
    let patch = json!({"metadata": {"labels": {"mode": "duel"}, "annotations": {"map": "Þórsmörk \"2\"\n"}}});

    for client in both_protocols(&gateway) {
        let reply = client.allocate(&asking(&ns, &patch)).await?;

        let stored = ns.get(Kind::GAME_SERVER, &reply.name).await?;
        let (metadata, status) = (&stored["metadata"], &stored["status"]);
        assert_eq!(status["state"], "Allocated");
        assert_eq!(merged(stored.clone(), &patch), stored);
        metadata["annotations"][LAST_ALLOCATED].as_str().unwrap().parse::<jiff::Timestamp>()?;
        let mut annotations = metadata["annotations"].clone();
        annotations.as_object_mut().unwrap().retain(|key, _| !key.starts_with("usher.dev/"));
        let expected = json!({
            "gameServerName": metadata["name"], "source": "local", "nodeName": status["nodeName"],
            "address": status["address"], "addresses": status["addresses"], "ports": status["ports"],
            "metadata": {"labels": metadata["labels"], "annotations": annotations},
            "counters": {"rooms": {"count": "0", "capacity": "5"}},
            "lists": {"party": {"values": ["a"], "capacity": "2"}},
        });
        assert_eq!(reply.json()?, expected);
    }
    Ok(())
}

async fn metadata_hides_its_deprecated_spelling(ns: Namespace) -> Result {
    let gateway = gateway_over(&ns, servers(2)).await?;
    let old = json!({"metaPatch": {"labels": {"old": "yes"}}});

    for (request, expected) in
        [(old.clone(), json!("yes")), (merged(old, &json!({"metadata": {}})), Value::Null)]
    {
        let reply = gateway.grpc().allocate(&asking(&ns, &request)).await?;
        assert_eq!(reply.json()?["metadata"]["labels"]["old"], expected, "{request}");
    }
    Ok(())
}

/// Applies each action in turn to the one Allocated server, and compares what is stored under `group`.
async fn check_steps(ns: &Namespace, group: &str, start: Value, steps: &[(Value, Value)]) -> Result {
    let gateway = gateway_over(ns, with_status(&json!({"state": "Allocated", group: {"it": start}}))).await?;
    for ((action, expected), client) in steps.iter().zip(both_protocols(&gateway).iter().cycle()) {
        let request =
            json!({"gameServerSelectors": [{"gameServerState": "ALLOCATED"}], group: {"it": action}});
        client.allocate(&asking(ns, &request)).await?;
        assert_eq!(ns.get(Kind::GAME_SERVER, FIRST).await?["status"][group]["it"], *expected, "{action}");
    }
    Ok(())
}

async fn counter_actions_resize_then_step_and_clamp(ns: Namespace) -> Result {
    let counter = |count: u32, capacity: u32| json!({"count": count, "capacity": capacity});
    let steps = [
        (json!({"action": "Increment", "amount": 3}), counter(4, 10)),
        (json!({"action": "Decrement", "amount": 1}), counter(3, 10)),
        (json!({"action": "Increment", "amount": i64::MAX.to_string()}), counter(10, 10)),
        (json!({"capacity": 6, "action": "Decrement", "amount": 1}), counter(5, 6)),
        (json!({"action": "Decrement", "amount": 9}), counter(0, 6)),
        (json!({"capacity": 0}), counter(0, 0)),
    ];
    check_steps(&ns, "counters", counter(1, 10), &steps).await
}

async fn list_actions_resize_add_and_delete(ns: Namespace) -> Result {
    let list = |values: &[&str], capacity: u32| json!({"values": values, "capacity": capacity});
    let steps = [
        (json!({"addValues": ["b", "a", "b", "c", "d"]}), list(&["a", "b", "c"], 3)),
        (json!({"deleteValues": ["b", "missing"]}), list(&["a", "c"], 3)),
        (json!({"capacity": 4, "addValues": ["d", "e"]}), list(&["a", "c", "d", "e"], 4)),
        (json!({"capacity": 1}), list(&["a"], 1)),
        (json!({"deleteValues": ["a"]}), list(&[], 1)),
    ];
    check_steps(&ns, "lists", list(&["a"], 3), &steps).await
}

async fn an_action_on_a_missing_counter_is_skipped_with_a_warning(ns: Namespace) -> Result {
    let gateway = gateway_over(&ns, servers(1)).await?;

    let request = asking(&ns, &json!({"counters": {"rooms": {"action": "Increment", "amount": 1}}}));
    let reply = gateway.grpc().allocate(&request).await?;

    assert_eq!(reply.json()?["counters"], json!({}));
    eventually("both events are recorded on the server", || async {
        let events = ns.list(Kind::EVENT).await?;
        let facts: Vec<_> =
            events.iter().map(|e| json!([e["involvedObject"]["name"], e["type"], e["reason"]])).collect();
        let expected =
            [json!([FIRST, "Warning", "CounterActionError"]), json!([FIRST, "Normal", "Allocated"])];
        ensure!(expected.iter().all(|event| facts.contains(event)), "there are {facts:?}");
        Ok(())
    })
    .await
}

async fn agones_metadata_can_be_protected(ns: Namespace) -> Result {
    ns.create_all(servers(1)).await?;
    let gateway = Usher::gateway(ns.plane()).args(["--protect-agones-metadata"]).start().await?;
    let setting = |key: &str| asking(&ns, &json!({"metadata": {"labels": {key: "other"}}}));

    let outcome = gateway.grpc().allocate(&setting("agones.dev/fleet")).await;

    assert_refused(outcome, Code::InvalidArgument, "agones.dev/fleet");
    assert_eq!(gateway.grpc().allocate(&setting("example.com/fleet")).await?.name, FIRST);
    Ok(())
}

async fn fields_that_usher_does_not_know_survive(ns: Namespace) -> Result {
    let ns = with_open_schema(&ns).await?;
    let unknown = json!({
        "future": {"deep": [1, {"a": "b"}]},
        "metadata": {"finalizers": ["agones.dev/controller"]},
        "spec": {"future": 1, "template": {"spec": {"future": true}}},
        "status": {
            "future": "x", "ports": [{"name": "default", "port": 7000, "future": 2}],
            "counters": {"rooms": {"count": 0, "capacity": 5, "future": 3}},
            "lists": {"party": {"values": [], "capacity": 5, "future": 4}},
        },
    });
    let before = ns.create(&merged(servers(1).remove(0), &unknown)).await?;
    let gateway = gateway_over(&ns, vec![]).await?;

    let actions = json!({
        "counters": {"rooms": {"action": "Increment", "amount": 1}}, "lists": {"party": {"addValues": ["a"]}},
    });
    gateway.grpc().allocate(&asking(&ns, &actions)).await?;

    let bookkeeping = json!({"metadata": {
        "resourceVersion": null, "generation": null, "managedFields": null, "annotations": {LAST_ALLOCATED: null},
    }});
    let change = json!({"status": {
        "state": "Allocated", "counters": {"rooms": {"count": 1}}, "lists": {"party": {"values": ["a"]}},
    }});
    let after = ns.get(Kind::GAME_SERVER, FIRST).await?;
    assert_eq!(merged(after, &bookkeeping), merged(merged(before, &bookkeeping), &change));
    Ok(())
}

async fn managed_fields_go_only_from_a_sets_server_that_nobody_applies_to(ns: Namespace) -> Result {
    let mut stock = servers(3);
    stock[1] = merged(stock[1].take(), &json!({"metadata": {"labels": {"agones.dev/gameserverset": null}}}));
    let names: Vec<_> =
        stock.iter().map(|server| server["metadata"]["name"].as_str().unwrap().to_owned()).collect();
    ns.create_all(stock).await?;
    let applied =
        json!({"apiVersion": "agones.dev/v1", "kind": "GameServer", "metadata": {"labels": {"a": "b"}}});
    let path = Kind::GAME_SERVER.object(ns.name(), &names[2]) + "?fieldManager=operator";
    ns.api()
        .send(http::Method::PATCH, &path, "application/apply-patch+yaml", applied.to_string().into())
        .await?;
    let gateway = gateway_over(&ns, vec![]).await?;

    for _ in &names {
        gateway.grpc().allocate(&any(&ns)).await?;
    }

    for (name, is_kept) in names.iter().zip([false, true, true]) {
        assert_eq!(
            ns.get(Kind::GAME_SERVER, name).await?["metadata"]["managedFields"].is_array(),
            is_kept,
            "{name}"
        );
    }
    Ok(())
}
