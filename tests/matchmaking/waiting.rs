use std::time::Duration;

use rig::{Code, Kind, Namespace, Request, Result, Signal, fixtures, json};
use tokio_util::task::AbortOnDropHandle;

use crate::world::{World, assert_refused, name_of};

rig::on_real!(
    the_oldest_request_is_served_from_either_region_and_one_that_cannot_match_blocks_no_other,
    a_request_waits_only_in_the_regions_that_it_permits,
    a_caller_that_leaves_takes_nothing,
    waiting_requests_fill_a_shared_server_exactly,
    a_wait_ends_in_none_only_if_every_region_was_listening,
    the_queue_is_bounded_and_holds_no_place_in_flight,
    a_retry_is_replayed_ahead_of_those_that_wait,
    a_gateway_that_stops_sends_its_waiting_requests_elsewhere,
);

async fn the_oldest_request_is_served_from_either_region_and_one_that_cannot_match_blocks_no_other(
    ns: Namespace,
) -> Result {
    let world = World::start(ns).await?;
    let huge = json!({"waitMs": 100_000, "request": {"gameServerSelectors": [{"lists": {"l": {"containsValue": "x".repeat(20_000)}}}]}});
    assert_refused(world.allocate("arena", &huge).await, Code::InvalidArgument, "cannot wait with over");
    let hopeless = world.waiter(1, "no-such-fleet", &json!({})).await?;
    // Its selector differs from the others', but it wants the same servers.
    let test = json!({"key": "agones.dev/fleet", "operator": "Exists"});
    let any_fleet = json!({"request": {"gameServerSelectors": [{"matchExpressions": [test]}]}});
    let mut waiters = Vec::new();
    for (nth, more) in (2..).zip([&json!({}), &any_fleet, &json!({}), &any_fleet, &json!({})]) {
        waiters.push(world.waiter(nth, "arena", more).await?);
    }

    for (index, (waiter, region)) in waiters.into_iter().zip(["eu", "us", "us", "eu", "us"]).enumerate() {
        let server = world.add(region, "arena", index, &json!({})).await?;
        let reply = waiter.await??;
        assert_eq!((name_of(&reply), &reply["cluster"]), (&*server, &json!(region)));
    }
    assert!(!hopeless.is_finished());
    Ok(())
}

async fn a_request_waits_only_in_the_regions_that_it_permits(ns: Namespace) -> Result {
    let world = World::start(ns).await?;
    let only_eu = world.waiter(1, "arena", &json!({"regions": ["eu"]})).await?;
    let anywhere = world.waiter(2, "arena", &json!({})).await?;
    let only_us = world.waiter(3, "arena", &json!({"regions": ["us"]})).await?;

    let server = world.add("us", "arena", 0, &json!({})).await?;
    assert_eq!(name_of(&anywhere.await??), server);
    world.eu.patch(Kind::POLICY, "us", &json!({"spec": {"weight": 0}})).await?;
    assert_refused(only_us.await?, Code::InvalidArgument, "us: its weight is 0");
    let server = world.add("eu", "arena", 0, &json!({})).await?;
    assert_eq!(name_of(&only_eu.await??), server);
    Ok(())
}

async fn a_caller_that_leaves_takes_nothing(ns: Namespace) -> Result {
    let world = World::start(ns).await?;
    let (routed, local) = (world.stock_request("arena"), Request::fleet(world.eu.name(), "arena"));
    let leavers = [routed.clone(), routed.key("a"), local.clone(), local.key("b")].map(|request| {
        let (client, request) = (world.door.grpc(), request.header("usher-wait", "2m"));
        AbortOnDropHandle::new(tokio::spawn(async move { client.allocate(&request).await }))
    });
    world.await_waiting(4).await?;
    let stayers = [world.waiter(5, "arena", &json!({})).await?, world.waiter(6, "arena", &json!({})).await?];

    drop(leavers);
    world.await_waiting(2).await?;

    for (stayer, region) in stayers.into_iter().zip(["eu", "us"]) {
        let server = world.add(region, "arena", 0, &json!({})).await?;
        assert_eq!(name_of(&stayer.await??), server);
    }
    Ok(())
}

async fn waiting_requests_fill_a_shared_server_exactly(ns: Namespace) -> Result {
    let world = World::start(ns).await?;
    let with_room = |state| json!({"matchLabels": {"agones.dev/fleet": "lobby"}, "gameServerState": state, "counters": {"rooms": {"minAvailable": 1}}});
    let rooms = json!({"rooms": {"action": "Increment", "amount": 1}});
    let join = json!({"request": {"gameServerSelectors": [with_room("ALLOCATED"), with_room("READY")], "counters": rooms}});
    let mut waiters = Vec::new();
    for nth in 1..=11 {
        waiters.push(world.waiter(nth, "lobby", &join).await?);
    }

    let counters = json!({"status": {"counters": {"rooms": {"count": 0, "capacity": 5}}}});
    for (region, left) in [("eu", 6), ("us", 1)] {
        let server = world.add(region, "lobby", 0, &counters).await?;
        world.await_waiting(left).await?;
        world
            .region(region)
            .await_field(Kind::GAME_SERVER, &server, "/status/counters/rooms/count", 5)
            .await?;
    }
    // Those that are sent to a remote together race for its last room.
    for waiter in waiters.drain(..5) {
        assert_eq!(waiter.await??["cluster"], "eu");
    }
    Ok(())
}

async fn a_wait_ends_in_none_only_if_every_region_was_listening(ns: Namespace) -> Result {
    let world = World::start(ns).await?;
    let until_deadline =
        world.stock_request("arena").header("usher-wait", "2m").timeout(Duration::from_secs(4));
    assert_refused(
        world.door.grpc().allocate(&until_deadline).await,
        Code::ResourceExhausted,
        "no available",
    );

    world.link.refuse().await;
    world.await_health("us", "FAILING").await?;
    assert_refused(
        world.allocate("arena", &json!({"waitMs": 300})).await,
        Code::Unavailable,
        "eu: no server matches; us: ",
    );

    let waiter = world.waiter(1, "arena", &json!({})).await?;
    let server = world.add("us", "arena", 0, &json!({})).await?;
    world.link.heal()?;
    assert_eq!(name_of(&waiter.await??), server);
    Ok(())
}

async fn the_queue_is_bounded_and_holds_no_place_in_flight(ns: Namespace) -> Result {
    let world =
        World::start_with(ns, |door| door.flag("--max-waiting", "3").flag("--max-in-flight", "2")).await?;
    world.stock("eu", "lobby", 1, &json!({})).await?;
    let mut waiters = Vec::new();
    for nth in 1..=3 {
        waiters.push(world.waiter(nth, "arena", &json!({})).await?);
    }

    let waits = json!({"waitMs": 100_000});
    assert_refused(world.allocate("arena", &waits).await, Code::Unavailable, "too many requests are waiting");
    assert_eq!(name_of(&world.allocate("lobby", &waits).await?), "eu-lobby-0");
    Ok(())
}

async fn a_retry_is_replayed_ahead_of_those_that_wait(ns: Namespace) -> Result {
    let world = World::start(ns).await?;
    for region in ["eu", "us"] {
        world.stock(region, region, 1, &json!({})).await?;
        let (body, key) = (world.ask(region, &json!({"waitMs": 100_000})), [("idempotency-key", region)]);
        let first = world.call("allocate", &body, &key).await?;
        let other = world.waiter(1, region, &json!({})).await?;

        assert_eq!(name_of(&world.call("allocate", &body, &key).await?), name_of(&first));
        drop(other);
        world.await_waiting(0).await?;
    }
    Ok(())
}

async fn a_gateway_that_stops_sends_its_waiting_requests_elsewhere(ns: Namespace) -> Result {
    let world = World::start(ns).await?;
    let waiter = world.waiter(1, "arena", &json!({})).await?;
    // A remote that is being listened to stops as promptly, and the wait goes on with its successor.
    let successor = rig::Usher::gateway(world.us.plane()).start().await?;
    world.link.set_backends(&[successor.address()]);
    assert!(world.remote.terminate().await?.success());
    world.us.create(&fixtures::fleet_server("arena", 0)).await?;
    assert_eq!(waiter.await??["cluster"], "us");

    let waiter = world.waiter(1, "arena", &json!({})).await?;
    world.door.signal(Signal::SIGTERM)?;
    assert_refused(waiter.await?, Code::Unavailable, "shutting down");
    assert!(world.door.exited().await?.success());
    assert!(world.us.list(Kind::LEASE).await?.is_empty(), "its demand is withdrawn");
    Ok(())
}
