//! A game and allocations that take the last places of a list or counter at once.

use rig::{
    Calls, Code, Fault, HttpProxy, Kind, Namespace, Request, Result, Usher, Value, ensure, eventually,
    fixtures::merged, json,
};

use crate::sidecar::{Sidecar, await_stored, create_server, in_cluster, own_account, stored};

const COUNT: &str = "/status/counters/rooms/count";
const VALUES: &str = "/status/lists/players/values";

/// An Allocated server with `count` places taken in both its counter and its list.
async fn create_hub(ns: &Namespace, count: usize, capacity: usize) -> Result {
    let values: Vec<_> = (0..count).map(|number| format!("early-{number}")).collect();
    let status = json!({
        "state": "Allocated",
        "counters": {"rooms": {"count": count, "capacity": capacity}},
        "lists": {"players": {"values": values, "capacity": capacity}},
    });
    create_server(ns, &json!({"status": status})).await
}

async fn seat(sidecar: &Sidecar, player: &str) -> Result {
    sidecar.call("PATCH /v1beta1/counters/rooms", r#"{"countDiff":1}"#).await?;
    sidecar
        .call("POST /v1beta1/lists/players:addValue", &json!({"value": player}).to_string())
        .await
        .map(drop)
}

fn request(ns: &Namespace, selector: &Value, actions: &Value) -> Request {
    let selector = merged(json!({"gameServerState": "ALLOCATED"}), selector);
    Request::new(&merged(json!({"namespace": ns.name(), "gameServerSelectors": [selector]}), actions))
}

fn step(action: &str, edit: &str, player: &str) -> Value {
    json!({"counters": {"rooms": {"action": action, "amount": 1}}, "lists": {"players": {edit: [player]}}})
}

async fn overfill(ns: &Namespace, capacity: usize) -> Result {
    create_hub(ns, capacity - 2, capacity).await?;
    let proxy = HttpProxy::api_server(ns.plane(), "sidecar").await?;
    let sidecar = Sidecar::start(&in_cluster(ns, proxy.kubeconfig())).await?;
    let gateway = Usher::gateway(ns.plane()).start().await?;
    let with_room = json!({"lists": {"players": {"minAvailable": 1}}});

    proxy.inject(Calls::Writes, Fault::Status(503));
    for player in ["own-0", "own-1"] {
        seat(&sidecar, player).await?;
    }
    for player in ["sent-0", "sent-1"] {
        gateway.grpc().allocate(&request(ns, &with_room, &step("Increment", "addValues", player))).await?;
    }
    proxy.heal();
    sidecar.set_label("done", "1").await?;

    let server = await_stored(ns, "/metadata/labels/agones.dev~1sdk-done", "1").await?;
    let values = server.pointer(VALUES).and_then(Value::as_array).cloned().unwrap_or_default();
    assert_eq!(values[capacity - 2..], ["sent-0", "sent-1", "own-0", "own-1"]);
    assert_eq!(server.pointer(COUNT), Some(&json!(capacity + 2)));
    eventually("an event names each", || async {
        let events = ns.list(Kind::EVENT).await?;
        for name in ["List players", "Counter rooms"] {
            let text = format!("{name} is at {} of {capacity}", capacity + 2);
            let says_so =
                |event: &Value| event["message"].as_str().is_some_and(|said| said.starts_with(&text));
            ensure!(
                events.iter().any(|event| event["reason"] == "OverCapacity" && says_so(event)),
                "{events:?}"
            );
        }
        Ok(())
    })
    .await
}

async fn all_that_was_accepted_is_kept_and_an_event_says_so(ns: Namespace) -> Result {
    overfill(&ns, 16).await
}

async fn even_the_largest_list_keeps_all(ns: Namespace) -> Result {
    overfill(&ns, 1000).await
}

async fn an_overfull_server_lets_players_return_and_leave_but_takes_no_one_new(ns: Namespace) -> Result {
    create_hub(&ns, 19, 16).await?;
    let sidecar = Sidecar::start(&in_cluster(&ns, own_account(&ns))).await?;
    let gateway = Usher::gateway(ns.plane()).start().await?;
    let (none, join) = (json!({}), step("Increment", "addValues", "new"));
    let resized = json!({"counters": {"rooms": {"capacity": 16}}, "lists": {"players": {"capacity": 16}}});
    let member = json!({"lists": {"players": {"containsValue": "early-18"}}});

    let both = merged(join.clone(), &resized);
    for (selector, actions) in [(&none, &none), (&none, &join), (&none, &both), (&member, &join)] {
        let refusal = gateway.grpc().allocate(&request(&ns, selector, actions)).await.unwrap_err();
        assert_eq!(refusal.code, Code::ResourceExhausted, "{selector} {actions}");
    }
    gateway.grpc().allocate(&request(&ns, &member, &step("Increment", "addValues", "early-18"))).await?;
    gateway.grpc().allocate(&request(&ns, &member, &resized)).await?;
    gateway.grpc().allocate(&request(&ns, &member, &none)).await?;
    gateway.grpc().allocate(&request(&ns, &none, &step("Decrement", "deleteValues", "early-0"))).await?;
    sidecar.await_shown(COUNT, "18").await?;

    assert!(seat(&sidecar, "new").await.is_err());
    sidecar.call("PATCH /v1beta1/counters/rooms", r#"{"capacity":16,"countDiff":-1}"#).await?;
    sidecar.call("PATCH /v1beta1/lists/players", r#"{"capacity":16}"#).await?;
    sidecar.call("POST /v1beta1/lists/players:removeValue", r#"{"value":"early-1"}"#).await?;
    let rest: Vec<_> = (2..19).map(|number| format!("early-{number}")).collect();
    assert_eq!(await_stored(&ns, VALUES, rest).await?.pointer(COUNT), Some(&json!(17)));
    Ok(())
}

async fn near_capacity_a_change_does_not_wait_for_others(ns: Namespace) -> Result {
    create_hub(&ns, 12, 16).await?;
    let sidecar = Sidecar::start(&in_cluster(&ns, own_account(&ns)).env("REQUEST_RATE_LIMIT", "1h")).await?;
    seat(&sidecar, "own").await?;
    eventually("both are stored", || async {
        let server = stored(&ns).await?;
        ensure!(
            server.pointer(COUNT) == Some(&json!(13)) && server.pointer(&format!("{VALUES}/12")).is_some()
        );
        Ok(())
    })
    .await
}

rig::on_both!(all_that_was_accepted_is_kept_and_an_event_says_so);
rig::on_real!(
    even_the_largest_list_keeps_all,
    an_overfull_server_lets_players_return_and_leave_but_takes_no_one_new,
    near_capacity_a_change_does_not_wait_for_others,
);
