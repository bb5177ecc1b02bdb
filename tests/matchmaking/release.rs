use rig::{Code, Kind, Namespace, Refusal, Result, Signal, Usher, Value, fixtures, json};

use crate::{
    game::{Game, unchecked},
    world::{World, assert_refused, call, name_of},
};

rig::on_real!(
    only_its_holder_releases_an_allocation_and_at_any_front_door,
    a_signal_that_only_the_sidecar_has_seen_stops_a_release,
    a_game_that_has_only_made_ready_for_its_match_is_released,
    a_fleet_that_names_no_signal_allows_no_release,
    beside_another_sidecar_only_an_untouched_server_is_released,
    releasing_one_match_of_a_shared_server_leaves_the_other,
    an_allocation_that_no_player_reaches_ends_with_the_claim_window,
);

/// A server with a counter, whose game signals a player by `signal`.
fn signalling(signal: &str) -> Value {
    let counters = json!({"counters": {"rooms": {"count": 0, "capacity": 4}}});
    let window = unchecked(&json!({"usher.dev/claim-window": "1h", "usher.dev/claim-signal": signal}));
    fixtures::merged(window, &json!({"spec": counters, "status": counters}))
}

/// The same, as usher's sidecar leaves it when its game has called Ready.
fn with_our_sidecar(signal: &str) -> Value {
    fixtures::merged(signalling(signal), &json!({"metadata": {"annotations": {"usher.dev/sdk-write": "0"}}}))
}

async fn release(world: &World, reply: &Value) -> Result<Value, Refusal> {
    world.call("release", &json!({"releaseToken": reply["releaseToken"]}), &[]).await
}

async fn state(world: &World, region: &str, server: &str) -> Result<Value> {
    Ok(world.region(region).get(Kind::GAME_SERVER, server).await?["status"]["state"].take())
}

async fn only_its_holder_releases_an_allocation_and_at_any_front_door(ns: Namespace) -> Result {
    let world = World::start(ns).await?;
    let other_door = Usher::gateway(world.eu.plane()).start().await?;
    for region in ["eu", "us"] {
        world.stock(region, "arena", 1, &with_our_sidecar("label:joined")).await?;
        let _game = Game::start(world.region(region), &format!("{region}-arena-0")).await?;
        let request = world.stock_request("arena").key(region).header("usher-regions", region);
        let server = world.door.grpc().allocate(&request).await?;
        let token = server.headers["usher-release-token"].to_str()?;
        let release = async |token: &str| {
            call(&other_door.rest(), "release", &json!({"releaseToken": token}), &[]).await
        };

        let forged = format!("{}{}", &token[..token.len() - 32], "0".repeat(32));
        assert_refused(release(&forged).await, Code::NotFound, "no allocation has this token");
        assert_refused(release(&server.name).await, Code::InvalidArgument, "releaseToken");
        assert_eq!(state(&world, region, &server.name).await?, "Allocated");

        assert_eq!(release(token).await?, json!({"gameServerName": server.name, "alreadyOver": false}));
        assert_eq!(state(&world, region, &server.name).await?, "Shutdown");
        assert_eq!(release(token).await?["alreadyOver"], true);
        assert_refused(world.door.grpc().allocate(&request).await, Code::FailedPrecondition, "has ended");
    }
    Ok(())
}

async fn a_signal_that_only_the_sidecar_has_seen_stops_a_release(ns: Namespace) -> Result {
    let world = World::start(ns).await?;
    world.stock("us", "arena", 1, &with_our_sidecar("counter:rooms")).await?;
    let game = Game::start(&world.us, "us-arena-0").await?;
    let reply = world.allocate("arena", &json!({})).await?;
    // A player comes and goes, which leaves nothing to store.
    for step in [1, -1] {
        game.call("PATCH", "/v1beta1/counters/rooms", &json!({"countDiff": step})).await?;
    }

    game.sidecar.signal(Signal::SIGSTOP)?;
    assert_refused(release(&world, &reply).await, Code::Unavailable, "did not say whether a player has come");
    game.sidecar.signal(Signal::SIGCONT)?;
    assert_refused(release(&world, &reply).await, Code::FailedPrecondition, "a player may have reached it");

    assert_eq!(state(&world, "us", "us-arena-0").await?, "Allocated");
    Ok(())
}

async fn a_game_that_has_only_made_ready_for_its_match_is_released(ns: Namespace) -> Result {
    let world = World::start(ns).await?;
    let from_last_match = json!({"metadata": {"labels": {"agones.dev/sdk-joined": "1"}}});
    world
        .stock("us", "arena", 1, &fixtures::merged(with_our_sidecar("label:joined"), &from_last_match))
        .await?;
    let game = Game::start(&world.us, "us-arena-0").await?;
    let reply = world.allocate("arena", &json!({})).await?;
    game.call("PATCH", "/v1beta1/counters/rooms", &json!({"capacity": 2})).await?;
    game.set("annotation", "usher-ack", &game.await_allocation().await?).await?;
    world.us.await_field(Kind::GAME_SERVER, "us-arena-0", "/status/counters/rooms/capacity", 2).await?;

    release(&world, &reply).await?;

    assert_eq!(state(&world, "us", "us-arena-0").await?, "Shutdown");
    Ok(())
}

async fn a_fleet_that_names_no_signal_allows_no_release(ns: Namespace) -> Result {
    let world = World::start(ns).await?;
    world.stock("us", "arena", 3, &json!({})).await?;

    let reply = world.allocate("arena", &json!({})).await?;
    let by_stock_client = world.door.grpc().allocate(&world.stock_request("arena").key("k")).await?;

    assert_refused(release(&world, &reply).await, Code::FailedPrecondition, "names no player signal");
    assert!(!by_stock_client.headers.contains_key("usher-release-token"));
    let own_signal = json!({"request": {"metadata": {"annotations": {"usher.dev/claim-signal": "player"}}}});
    assert_refused(
        world.allocate("arena", &own_signal).await,
        Code::InvalidArgument,
        "claim-signal is usher's own",
    );
    assert_eq!(world.us.servers_in("Allocated").await?.len(), 2);
    Ok(())
}

async fn beside_another_sidecar_only_an_untouched_server_is_released(ns: Namespace) -> Result {
    let world = World::start(ns).await?;
    world.stock("us", "arena", 3, &signalling("label:joined")).await?;
    for change in [
        json!({"metadata": {"labels": {"agones.dev/sdk-joined": "1"}}}),
        json!({"status": {"counters": {"rooms": {"count": 1}}}}),
    ] {
        let reply = world.allocate("arena", &json!({})).await?;
        world.us.patch(Kind::GAME_SERVER, name_of(&reply), &change).await?;
        assert_refused(
            release(&world, &reply).await,
            Code::FailedPrecondition,
            "a player may have reached it",
        );
    }

    let reply = world.allocate("arena", &json!({})).await?;
    release(&world, &reply).await?;

    assert_eq!(world.us.servers_in("Shutdown").await?, [name_of(&reply)]);
    Ok(())
}

async fn releasing_one_match_of_a_shared_server_leaves_the_other(ns: Namespace) -> Result {
    let world = World::start(ns).await?;
    world.stock("us", "lobby", 1, &with_our_sidecar("label:joined")).await?;
    let _game = Game::start(&world.us, "us-lobby-0").await?;
    let join = |state: &str, amount: u32| {
        let rooms = json!({"rooms": {"action": "Increment", "amount": amount}});
        json!({"request": {"gameServerSelectors": [{"gameServerState": state}], "counters": rooms}})
    };
    let first = world.allocate("lobby", &join("READY", 1)).await?;
    world.allocate("lobby", &join("ALLOCATED", 2)).await?;

    assert_eq!(release(&world, &first).await?["alreadyOver"], false);
    assert_eq!(release(&world, &first).await?["alreadyOver"], true);

    let status = world.us.get(Kind::GAME_SERVER, "us-lobby-0").await?["status"].take();
    assert_eq!((&status["state"], &status["counters"]["rooms"]["count"]), (&json!("Allocated"), &json!(2)));
    Ok(())
}

async fn an_allocation_that_no_player_reaches_ends_with_the_claim_window(ns: Namespace) -> Result {
    let world = World::start(ns).await?;
    let short = json!({"metadata": {"annotations": {"usher.dev/claim-window": "1s"}}});
    world.stock("us", "arena", 1, &fixtures::merged(with_our_sidecar("label:joined"), &short)).await?;
    let _game = Game::start(&world.us, "us-arena-0").await?;

    let reply = world.allocate("arena", &json!({})).await?;

    world.us.await_field(Kind::GAME_SERVER, name_of(&reply), "/status/state", "Shutdown").await?;
    assert_eq!(release(&world, &reply).await?["alreadyOver"], true);
    Ok(())
}
