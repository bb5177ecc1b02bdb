//! The in-process library, by its public interface alone, on kube's default client.

use std::{path::Path, time::Duration};

use futures::future::try_join_all;
use kube::config::{KubeConfigOptions, Kubeconfig};
use rig::{Calls, Fault, HttpProxy, Kind, Namespace, Result, Usher, fixtures, json};
use usher::allocation::{
    Allocator, Cause, CounterAction, CounterSelector, Error, Expression, ListAction, ListSelector, Operator,
    Order, PlayerSelector, Priority, PriorityKind, Request, Scheduling, Selector,
};

rig::on_real!(
    a_server_is_described_as_the_write_left_it,
    every_kind_of_selector_narrows_and_priorities_rank,
    clones_fill_a_shared_server_and_stop_where_actions_no_longer_fit,
    a_key_is_shared_with_gateways_and_refused_for_another_request_or_an_ended_match,
    bad_input_is_refused_by_field,
    each_fault_of_the_api_server_has_its_own_error,
    a_call_that_is_dropped_is_undone_by_the_time_of_the_flush,
    a_write_that_is_sent_twice_takes_one_server,
);

const FLEET: &str = "arena";
const FIRST: &str = "arena-00000";

async fn allocator_at(kubeconfig: &Path) -> Result<Allocator> {
    let options = KubeConfigOptions::default();
    let config = kube::Config::from_custom_kubeconfig(Kubeconfig::read_from(kubeconfig)?, &options).await?;
    Ok(Allocator::new(config.try_into()?).await?)
}

async fn allocator_over(ns: &Namespace, servers: Vec<rig::Value>) -> Result<Allocator> {
    ns.create_all(servers).await?;
    allocator_at(ns.plane().kubeconfig_of("gateway")).await
}

async fn behind_proxy(ns: &Namespace, servers: usize) -> Result<(Allocator, HttpProxy)> {
    ns.create_all(fixtures::fleet_servers(FLEET, servers)).await?;
    let proxy = HttpProxy::api_server(ns.plane(), "gateway").await?;
    Ok((allocator_at(proxy.kubeconfig()).await?, proxy))
}

fn any() -> Request {
    Request::new([Selector::fleet(FLEET)])
}

async fn a_server_is_described_as_the_write_left_it(ns: Namespace) -> Result {
    let status = json!({"status": {
        "counters": {"rooms": {"count": 3, "capacity": 4}},
        "lists": {"players": {"values": ["gone"], "capacity": 4}},
    }});
    let allocator =
        allocator_over(&ns, vec![fixtures::merged(fixtures::fleet_server(FLEET, 0), &status)]).await?;
    let mut request = any();
    request.metadata.labels.insert("map".into(), "dunes".into());
    request.metadata.annotations.insert("seed".into(), "7".into());
    request.counters.insert("rooms".into(), CounterAction::decrement(2));
    let swap =
        ListAction { add_values: vec!["new".into()], delete_values: vec!["gone".into()], capacity: Some(8) };
    request.lists.insert("players".into(), swap);

    let server = allocator.allocate(ns.name(), &request).await?;

    assert_eq!((&*server.name, &*server.node_name, &*server.address), (FIRST, "node-0", "10.0.0.1"));
    assert_eq!((server.ports[0].port, &*server.addresses[0].kind), (7000, "ExternalIP"));
    assert_eq!((&*server.metadata.labels["map"], &*server.metadata.annotations["seed"]), ("dunes", "7"));
    assert_eq!((server.counters["rooms"].count, server.lists["players"].capacity), (1, 8));
    let stored = ns.get(Kind::GAME_SERVER, FIRST).await?;
    assert_eq!(stored["status"]["lists"]["players"]["values"], json!(server.lists["players"].values));
    assert_eq!(server.lists["players"].values, ["new"]);
    assert_eq!(allocator.allocate(ns.name(), &any()).await, Err(Error::Full));
    Ok(())
}

async fn every_kind_of_selector_narrows_and_priorities_rank(ns: Namespace) -> Result {
    let server = |index: usize| {
        let status = json!({
            "counters": {"rooms": {"count": index, "capacity": 9}},
            "lists": {"players": {"values": [format!("p{index}")], "capacity": 2}},
            "players": {"count": index, "capacity": 9},
        });
        let change = json!({"metadata": {"labels": {"slot": index.to_string()}}, "status": status});
        fixtures::merged(fixtures::fleet_server(FLEET, index), &change)
    };
    let allocator = allocator_over(&ns, (0..7).map(server).collect()).await?;
    let [mut by_expression, mut by_counter, mut by_list, mut by_players] = [FLEET; 4].map(Selector::fleet);
    by_expression.match_expressions =
        vec![Expression { key: "slot".into(), operator: Operator::In, values: vec!["2".into()] }];
    by_counter
        .counters
        .insert("rooms".into(), CounterSelector { min_count: 3, max_count: 3, ..Default::default() });
    by_list
        .lists
        .insert("players".into(), ListSelector { contains_value: "p4".into(), ..Default::default() });
    by_players.players = PlayerSelector { min_available: 4, max_available: 4 };
    let selectors =
        [Selector::default().with_label("slot", "1"), by_expression, by_counter, by_list, by_players];
    let narrowed = selectors.map(|selector| Request::new([Selector::fleet("absent"), selector]));
    let mut ranked = any();
    ranked.scheduling = Scheduling::Distributed;
    ranked.priorities.push(Priority {
        kind: PriorityKind::Counter,
        key: "rooms".into(),
        order: Order::Ascending,
    });

    for (index, request) in (1..).zip(narrowed.into_iter().chain([ranked])) {
        assert_eq!(allocator.allocate(ns.name(), &request).await?.name, format!("{FLEET}-{index:05}"));
    }
    Ok(())
}

async fn clones_fill_a_shared_server_and_stop_where_actions_no_longer_fit(ns: Namespace) -> Result {
    let allocator = allocator_over(&ns, fixtures::shared_servers(FLEET, 1, "rooms", 7)).await?;
    let mut join =
        Request::new([Selector::fleet(FLEET).allocated().with_room("rooms", 1), Selector::fleet(FLEET)]);
    join.counters.insert("rooms".into(), CounterAction::increment(2));
    let (join, clones) = (join.where_actions_fit(), vec![allocator.clone(); 3]);

    try_join_all(clones.iter().map(|clone| clone.allocate(ns.name(), &join))).await?;

    assert_eq!(allocator.allocate(ns.name(), &join).await, Err(Error::Full));
    assert_eq!(ns.get(Kind::GAME_SERVER, FIRST).await?["status"]["counters"]["rooms"]["count"], 6);
    Ok(())
}

async fn a_key_is_shared_with_gateways_and_refused_for_another_request_or_an_ended_match(
    ns: Namespace,
) -> Result {
    let allocator = allocator_over(&ns, fixtures::fleet_servers(FLEET, 2)).await?;
    let with_key = async |request: Request| allocator.allocate_with_key(ns.name(), "match-1", &request).await;
    let server = with_key(any()).await?.name;

    let gateway = Usher::gateway(ns.plane()).start().await?;
    assert_eq!(
        gateway.grpc().allocate(&rig::Request::fleet(ns.name(), FLEET).key("match-1")).await?.name,
        server
    );
    assert_eq!(with_key(any()).await?.name, server);
    assert_eq!(with_key(Request::default()).await, Err(Error::KeyReused));

    ns.patch(Kind::GAME_SERVER, &server, &json!({"status": {"state": "Ready"}})).await?;
    assert_eq!(with_key(any()).await, Err(Error::KeyEnded));
    Ok(())
}

async fn bad_input_is_refused_by_field(ns: Namespace) -> Result {
    let allocator = allocator_over(&ns, fixtures::fleet_servers(FLEET, 1)).await?;
    let negative = Request::new([Selector::default().with_room("rooms", -1)]);

    for (outcome, field, cause) in [
        (allocator.allocate(ns.name(), &negative).await, "minAvailable", Cause::Invalid),
        (allocator.allocate_with_key(ns.name(), " ", &any()).await, "idempotency-key", Cause::Required),
    ] {
        let Err(Error::Invalid(violations)) = outcome else { panic!("{outcome:?}") };
        assert!(violations[0].field.ends_with(field) && violations[0].cause == cause, "{violations:?}");
    }
    assert_eq!(ns.servers_in("Ready").await?, [FIRST]);
    Ok(())
}

async fn each_fault_of_the_api_server_has_its_own_error(ns: Namespace) -> Result {
    let (allocator, proxy) = behind_proxy(&ns, 1).await?;
    let under = async |status| {
        proxy.inject(Calls::Writes, Fault::Status(status));
        allocator.allocate(ns.name(), &any()).await
    };

    assert!(matches!(under(422).await, Err(Error::Unwritable(_))));
    assert!(matches!(under(401).await, Err(Error::Unavailable(_))));
    assert!(matches!(under(500).await, Err(Error::Unconfirmed(_))));

    proxy.inject(Calls::All, Fault::Status(403));
    let error = allocator_at(proxy.kubeconfig()).await.err().expect("no list is allowed");
    assert!(error.to_string().contains("could not list GameServers"), "{error}");
    Ok(())
}

async fn a_call_that_is_dropped_is_undone_by_the_time_of_the_flush(ns: Namespace) -> Result {
    let (allocator, proxy) = behind_proxy(&ns, 1).await?;
    proxy.inject(Calls::Writes, Fault::Delay(Duration::from_secs(1)));
    let is_sent = rig::eventually("the write is on its way", || async {
        rig::ensure!(proxy.count("PATCH gameservers") == 1);
        Ok(())
    });

    let request = any();
    tokio::select! {
        answer = allocator.allocate(ns.name(), &request) => panic!("{answer:?}"),
        sent = is_sent => sent?,
    }
    allocator.flush().await;

    assert_eq!(ns.servers_in("Shutdown").await?, [FIRST]);
    Ok(())
}

/// kube's client sends a write again after a 503, as some proxies do by themselves.
async fn a_write_that_is_sent_twice_takes_one_server(ns: Namespace) -> Result {
    let (allocator, proxy) = behind_proxy(&ns, 4).await?;
    proxy.inject(Calls::Writes, Fault::ReplaceSuccess(503));

    let mut answered = vec![allocator.allocate(ns.name(), &any()).await?.name];
    answered.push(allocator.allocate_with_key(ns.name(), "match-1", &any()).await?.name);
    allocator.flush().await;

    answered.sort();
    assert_eq!(ns.servers_in("Allocated").await?, answered);
    assert!(proxy.count("PATCH gameservers") >= 4, "the client did not resend");
    Ok(())
}
