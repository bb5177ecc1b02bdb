//! Which server a request gets.

use std::collections::BTreeSet;

use rig::{
    Code, ControlPlane, Kind, Namespace, Result, Usher, Value, eventually,
    fixtures::{self, merged},
    json,
};

use crate::support::*;

rig::on_both!(
    labels_and_state_select,
    counters_lists_and_players_select,
    the_first_selector_with_a_match_wins,
    priorities_order_by_room,
    packed_fills_the_busiest_node_first,
    distributed_spreads_over_nodes,
    only_live_servers_of_the_namespace_are_candidates,
    a_server_that_becomes_ready_later_is_found,
);

/// Patches that make each server, a request, and the index of the server that it must get, if any.
type Case = (Vec<Value>, Value, Option<usize>);

/// Runs every case over gRPC and over REST, each time in a namespace of its own.
async fn check(ns: &Namespace, cases: Vec<Case>) -> Result {
    let mut homes = Vec::new();
    for (patches, ..) in cases.iter().flat_map(|case| [case, case]) {
        let home = ns.plane().namespace().await?;
        let made =
            servers(patches.len()).into_iter().zip(patches).map(|(server, patch)| merged(server, patch));
        home.create_all(made.collect()).await?;
        homes.push(home);
    }
    let gates = "PlayerTracking=true&PlayerAllocationFilter=true";
    let gateway = Usher::gateway(ns.plane()).flag("--feature-gates", gates).start().await?;
    let clients = both_protocols(&gateway);

    for ((_, request, expected), homes) in cases.iter().zip(homes.chunks(2)) {
        for (client, home) in clients.iter().zip(homes) {
            let found = client.allocate(&asking(home, request)).await;
            let expected = expected.map(|index| format!("{FLEET}-{index:05}")).ok_or(Code::ResourceExhausted);
            assert_eq!(
                found.map(|server| server.name).map_err(|refusal| refusal.code),
                expected,
                "{request}"
            );
        }
    }
    Ok(())
}

/// One server that must not be chosen, and one that must. Alone, the first must not be chosen either, which
/// shows that the choice was no accident of order.
fn chooses(selector: Value, wrong: Value, right: Value) -> [Case; 2] {
    let request = Value::from_iter([("gameServerSelectors", vec![selector])]);
    [(vec![wrong.clone()], request.clone(), None), (vec![wrong, right], request, Some(1))]
}

fn mode(value: &str) -> Value {
    json!({"metadata": {"labels": {"mode": value}}})
}

fn rooms(count: u32, capacity: u32) -> Value {
    json!({"status": {"counters": {"rooms": {"count": count, "capacity": capacity}}}})
}

fn party(values: &[&str], capacity: u32) -> Value {
    json!({"status": {"lists": {"party": {"values": values, "capacity": capacity}}}})
}

async fn labels_and_state_select(ns: Namespace) -> Result {
    let test = |operator: &str, values: &[&str]| json!({"matchExpressions": [{"key": "mode", "operator": operator, "values": values}]});
    let (plain, allocated) = (|| json!({}), || json!({"status": {"state": "Allocated"}}));
    let cases = [
        chooses(
            json!({"matchLabels": {"mode": "duel", "agones.dev/fleet": FLEET}}),
            mode("raid"),
            mode("duel"),
        ),
        chooses(test("In", &["duel", "race"]), mode("raid"), mode("race")),
        chooses(test("NotIn", &["raid"]), mode("raid"), plain()),
        chooses(test("Exists", &[]), plain(), mode("raid")),
        chooses(test("DoesNotExist", &[]), mode("raid"), plain()),
        chooses(json!({"gameServerState": "ALLOCATED"}), plain(), allocated()),
        chooses(json!({}), allocated(), plain()),
    ];
    check(&ns, cases.concat()).await
}

async fn counters_lists_and_players_select(ns: Namespace) -> Result {
    let counter = |bounds: Value| json!({"counters": {"rooms": bounds}});
    let list = |bounds: Value| json!({"lists": {"party": bounds}});
    let players = |count: u32| json!({"status": {"players": {"count": count, "capacity": 10}}});
    let cases = [
        chooses(counter(json!({})), json!({}), rooms(0, 1)),
        chooses(counter(json!({"minCount": 2})), rooms(1, 9), rooms(2, 9)),
        chooses(counter(json!({"maxCount": 2})), rooms(3, 9), rooms(2, 9)),
        chooses(counter(json!({"minAvailable": 2})), rooms(8, 9), rooms(7, 9)),
        chooses(counter(json!({"maxAvailable": 2})), rooms(6, 9), rooms(7, 9)),
        chooses(list(json!({"containsValue": "b"})), party(&["a"], 9), party(&["a", "b"], 9)),
        chooses(list(json!({"minAvailable": 2})), party(&["a"], 2), party(&[], 2)),
        chooses(list(json!({"maxAvailable": 1})), party(&[], 2), party(&["a"], 2)),
        chooses(json!({"players": {"minAvailable": 2, "maxAvailable": 3}}), players(6), players(7)),
        chooses(json!({"players": {"minAvailable": 2}}), players(9), players(8)),
    ];
    check(&ns, cases.concat()).await
}

async fn the_first_selector_with_a_match_wins(ns: Namespace) -> Result {
    let wants = |value: &str| json!({"matchLabels": {"mode": value}});
    let deprecated = |preferred: &[&str], required: &str| {
        let preferred: Vec<_> = preferred.iter().map(|value| wants(value)).collect();
        json!({"preferredGameServerSelectors": preferred, "requiredGameServerSelector": wants(required)})
    };
    let requests = [
        (json!({"gameServerSelectors": [wants("none"), wants("c"), wants("a")]}), Some(2)),
        (deprecated(&["none", "b"], "a"), Some(1)),
        (deprecated(&["none"], "a"), Some(0)),
        (deprecated(&["none"], "none"), None),
        (merged(deprecated(&["a"], "b"), &json!({"gameServerSelectors": [wants("none")]})), None),
    ];
    let mut cases =
        requests.map(|(request, index)| (["a", "b", "c"].map(mode).into(), request, index)).to_vec();
    // With no required selector, any Ready server will do.
    cases.push((vec![mode("a")], json!({"preferredGameServerSelectors": [wants("none")]}), Some(0)));
    check(&ns, cases).await
}

/// A control plane on which no other gateway allocates. Replicas that see each other give up the exact order, to
/// stay out of each other's way.
async fn undisturbed(ns: &Namespace) -> Result<Namespace> {
    ControlPlane::start(ns.plane().store(), ns.plane().usher()).await?.namespace().await
}

async fn priorities_order_by_room(ns: Namespace) -> Result {
    let ns = undisturbed(&ns).await?;
    let by = |kind: &str, key: &str, order: &str| json!({"type": kind, "key": key, "order": order});
    // Room is 1, 5 and 3, in another order than count or capacity. The last server has no counter.
    let counted = || vec![rooms(5, 6), rooms(2, 7), rooms(1, 4), json!({})];
    let tied = [party(&[], 2), party(&[], 3), party(&["a"], 3)].map(|list| merged(rooms(0, 1), &list));
    let mut cases = Vec::new();
    for scheduling in ["Packed", "Distributed"] {
        let request = |priorities: Value| json!({"scheduling": scheduling, "priorities": priorities});
        let then_by_list = json!([by("Counter", "rooms", "Ascending"), by("List", "party", "Descending")]);
        cases.extend([
            (counted(), request(json!([by("Counter", "rooms", "Ascending")])), Some(0)),
            (counted(), request(json!([by("Counter", "rooms", "Descending")])), Some(1)),
            (tied.to_vec(), request(then_by_list), Some(1)),
        ]);
    }
    check(&ns, cases).await
}

/// Node counts span namespaces, so each test names its nodes after its own.
fn on_node(ns: &Namespace, index: usize, node: char, state: &str) -> Value {
    let status = json!({"nodeName": format!("{}-{node}", ns.name()), "state": state});
    merged(fixtures::fleet_server(FLEET, index), &json!({"status": status}))
}

async fn packed_fills_the_busiest_node_first(ns: Namespace) -> Result {
    let ns = undisturbed(&ns).await?;
    let neighbour = ns.plane().namespace().await?;
    neighbour.create(&on_node(&ns, 0, 'c', "Allocated")).await?;
    let ready = "abbbcdd".chars().enumerate().map(|(index, node)| on_node(&ns, index, node, "Ready"));
    let gateway = gateway_over(&ns, ready.collect()).await?;

    let mut order = String::new();
    for _ in 0..7 {
        order.extend(gateway.grpc().allocate(&any(&ns)).await?.node.chars().last());
    }

    assert_eq!(order, "cbbbdda", "most Allocated servers first, then most Ready");
    Ok(())
}

async fn distributed_spreads_over_nodes(ns: Namespace) -> Result {
    let ready =
        ('a'..='d').cycle().take(80).enumerate().map(|(index, node)| on_node(&ns, index, node, "Ready"));
    let gateway = gateway_over(&ns, ready.collect()).await?;
    let (client, request) = (gateway.grpc(), asking(&ns, &json!({"scheduling": "Distributed"})));

    let mut nodes = BTreeSet::new();
    for _ in 0..20 {
        nodes.insert(client.allocate(&request).await?.node);
    }

    // Packed would use one node; chance does so once in 10^18 runs.
    assert!(nodes.len() > 1, "{nodes:?}");
    Ok(())
}

async fn only_live_servers_of_the_namespace_are_candidates(ns: Namespace) -> Result {
    ns.plane().namespace().await?.create_all(servers(1)).await?;
    ns.create(&merged(servers(1).remove(0), &json!({"metadata": {"finalizers": ["example.com/hold"]}})))
        .await?;
    ns.delete(Kind::GAME_SERVER, FIRST).await?;
    let states = ["Scheduled", "RequestReady", "Reserved", "Unhealthy", "Shutdown", "Error"];
    let others = (1..).zip(states).map(|(index, state)| on_node(&ns, index, 'a', state));
    let gateway = gateway_over(&ns, others.collect()).await?;

    let either_state = json!({"gameServerSelectors": [{}, {"gameServerState": "ALLOCATED"}]});
    let outcome = gateway.rest().allocate(&asking(&ns, &either_state)).await;

    let refusal =
        assert_refused(outcome, Code::ResourceExhausted, "there is no available GameServer to allocate");
    assert_eq!(refusal.http, Some(429));
    Ok(())
}

async fn a_server_that_becomes_ready_later_is_found(ns: Namespace) -> Result {
    let gateway = gateway_over(&ns, vec![]).await?;
    let (client, request) = (gateway.grpc(), any(&ns));
    let allocation =
        || eventually("the server is allocated", || async { Ok(client.allocate(&request).await?) });

    ns.create_all(servers(1)).await?;
    assert_eq!(allocation().await?.name, FIRST);

    ns.patch(Kind::GAME_SERVER, FIRST, &json!({"status": {"state": "Ready"}})).await?;
    assert_eq!(allocation().await?.name, FIRST);
    Ok(())
}
