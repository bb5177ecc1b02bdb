use std::time::Duration;

use futures::future::join_all;
use rig::{Code, Kind, Namespace, Result, json};

use crate::{
    game::{Game, unchecked},
    world::{World, assert_refused, name_of},
};

rig::on_real!(
    the_answer_waits_for_the_game_and_holds_what_it_wrote,
    a_silent_game_is_shut_down_and_another_server_is_taken,
    a_game_that_acts_but_never_acknowledges_is_left_and_its_key_moves_on,
    a_fleet_that_never_acknowledges_loses_three_servers_in_each_cluster,
    a_request_that_waits_gives_up_on_a_silent_fleet,
    a_silent_game_that_signals_a_player_is_left_running,
    a_flood_of_mistaken_requests_costs_three_servers_and_is_then_refused_by_name,
    callers_that_leave_before_the_game_answers_cannot_drain_a_fleet_either,
);

async fn the_answer_waits_for_the_game_and_holds_what_it_wrote(ns: Namespace) -> Result {
    let world = World::start(ns).await?;
    for region in ["eu", "us"] {
        let from_last_match =
            json!({"agones.dev/sdk-usher-ack": "2020-01-01T00:00:00Z", "agones.dev/sdk-token": "old"});
        world.stock(region, "arena", 1, &unchecked(&from_last_match)).await?;
        let game = Game::start(world.region(region), &format!("{region}-arena-0")).await?;
        let play = async {
            let stamp = game.await_allocation().await?;
            game.set("annotation", "token", "let-me-in").await?;
            game.set("annotation", "usher-ack", &stamp).await
        };
        let request =
            world.stock_request("arena").header("usher-acknowledge", "50s").header("usher-regions", region);
        let client = world.door.grpc();

        let (reply, played) = tokio::join!(client.allocate(&request), play);

        played?;
        assert_eq!(reply?.json()?["metadata"]["annotations"]["agones.dev/sdk-token"], "let-me-in");
    }
    Ok(())
}

/// Ranks servers by their number, lowest first.
fn in_order(index: usize) -> rig::Value {
    rig::fixtures::merged(
        unchecked(&json!({})),
        &json!({"status": {"counters": {"rank": {"capacity": index}}}}),
    )
}

async fn second_server_acknowledges(
    world: &World,
    region: &str,
    first_game: impl AsyncFnOnce() -> Result,
) -> Result {
    let options = json!({
        "regions": [region],
        "acknowledgeMs": 8000,
        "request": {"priorities": [{"type": "Counter", "key": "rank", "order": "Ascending"}]},
    });
    let (body, key) = (world.ask("arena", &options), [("idempotency-key", region)]);
    world.add(region, "arena", 1, &in_order(1)).await?;
    world.stock(region, "arena", 1, &in_order(0)).await?;
    let second = Game::start(world.region(region), &format!("{region}-arena-1")).await?;
    let play = async {
        world
            .region(region)
            .await_field(Kind::GAME_SERVER, &format!("{region}-arena-0"), "/status/state", "Allocated")
            .await?;
        first_game().await?;
        second.set("annotation", "usher-ack", &second.await_allocation().await?).await
    };

    let (reply, played) = tokio::join!(world.call("allocate", &body, &key), play);

    played?;
    assert_eq!(name_of(&reply?), format!("{region}-arena-1"));
    assert_eq!(name_of(&world.call("allocate", &body, &key).await?), format!("{region}-arena-1"));
    Ok(())
}

async fn a_silent_game_is_shut_down_and_another_server_is_taken(ns: Namespace) -> Result {
    let world = World::start(ns).await?;
    let silent = async || Ok(());
    tokio::try_join!(
        second_server_acknowledges(&world, "eu", silent),
        second_server_acknowledges(&world, "us", silent)
    )?;
    assert_eq!(world.eu.servers_in("Shutdown").await?, ["eu-arena-0"]);
    assert_eq!(world.us.servers_in("Shutdown").await?, ["us-arena-0"]);
    Ok(())
}

async fn a_game_that_acts_but_never_acknowledges_is_left_and_its_key_moves_on(ns: Namespace) -> Result {
    let world = World::start(ns).await?;
    let changes = [
        json!({"status": {"state": "Unhealthy"}}),
        json!({"status": {"counters": {"rank": {"capacity": 9}}}}),
    ];
    let crashes = async || world.eu.patch(Kind::GAME_SERVER, "eu-arena-0", &changes[0]).await.map(drop);
    let acts = async || world.us.patch(Kind::GAME_SERVER, "us-arena-0", &changes[1]).await.map(drop);

    tokio::try_join!(
        second_server_acknowledges(&world, "eu", crashes),
        second_server_acknowledges(&world, "us", acts)
    )?;

    assert_eq!(world.us.servers_in("Allocated").await?, ["us-arena-0", "us-arena-1"]);
    assert_eq!(world.remote.metrics().await?.sum("usher_undos_total", &[("outcome", "impossible")]), 1.0);
    Ok(())
}

async fn a_fleet_that_never_acknowledges_loses_three_servers_in_each_cluster(ns: Namespace) -> Result {
    let world = World::start(ns).await?;
    world.stock("eu", "arena", 1, &json!({})).await?;
    world.stock("us", "arena", 5, &json!({})).await?;

    let outcome = world.allocate("arena", &json!({"acknowledgeMs": 50})).await;

    assert_refused(
        outcome,
        Code::Unavailable,
        "eu: eu-arena-0 did not acknowledge within 50ms; us: us-arena-",
    );
    assert_eq!(world.us.servers_in("Shutdown").await?.len(), 3);
    assert_eq!(world.us.servers_in("Ready").await?.len(), 2);
    world.await_health("us", "HEALTHY").await.map(drop)
}

async fn a_request_that_waits_gives_up_on_a_silent_fleet(ns: Namespace) -> Result {
    let world = World::start(ns).await?;
    world.stock("us", "arena", 10, &json!({})).await?;

    let outcome =
        world.allocate("arena", &json!({"acknowledgeMs": 20, "waitMs": 100_000, "regions": ["us"]})).await;

    assert_refused(outcome, Code::Unavailable, "did not acknowledge");
    assert_eq!(world.us.servers_in("Ready").await?.len(), 7);
    Ok(())
}

async fn a_silent_game_that_signals_a_player_is_left_running(ns: Namespace) -> Result {
    let world = World::start(ns).await?;
    let joined = json!({"labels": {"agones.dev/sdk-joined": "1"}, "annotations": {"usher.dev/claim-signal": "label:joined"}});
    world.stock("us", "arena", 1, &json!({"metadata": joined})).await?;

    assert_refused(
        world.allocate("arena", &json!({"acknowledgeMs": 20})).await,
        Code::Unavailable,
        "did not acknowledge",
    );

    assert_eq!(world.us.servers_in("Allocated").await?.len(), 1);
    Ok(())
}

async fn a_flood_of_mistaken_requests_costs_three_servers_and_is_then_refused_by_name(
    ns: Namespace,
) -> Result {
    let world = World::start(ns).await?;
    world.stock("us", "arena", 12, &json!({})).await?;
    let mistaken = json!({"acknowledgeMs": 200});

    for outcome in join_all((0..20).map(|_| world.allocate("arena", &mistaken))).await {
        assert_refused(outcome, Code::Unavailable, "did not acknowledge");
    }

    assert_refused(world.allocate("arena", &mistaken).await, Code::Unavailable, "the games of Fleet arena");
    assert_eq!(world.us.servers_in("Ready").await?.len(), 9);
    assert_eq!(world.allocate("arena", &json!({})).await?["cluster"], "us");
    Ok(())
}

async fn callers_that_leave_before_the_game_answers_cannot_drain_a_fleet_either(ns: Namespace) -> Result {
    let world = World::start(ns).await?;
    world.stock("eu", "arena", 8, &unchecked(&json!({}))).await?;
    let patient = rig::Request::fleet(world.eu.name(), "arena").header("usher-acknowledge", "50s");
    let (hasty, client) = (patient.clone().timeout(Duration::from_secs(1)), world.door.grpc());

    rig::eventually("the requests are refused", || async {
        let refusal = client.allocate(&hasty).await.expect_err("no game runs");
        rig::ensure!(refusal.message.contains("the games of Fleet arena"), "{refusal}");
        Ok(())
    })
    .await?;

    world.eu.await_servers("Shutdown", 3).await?;

    // A caller with time to spare is not shut out with them.
    let play = async {
        let name = world.eu.await_servers("Allocated", 1).await?.remove(0);
        let game = Game::start(&world.eu, &name).await?;
        game.set("annotation", "usher-ack", &game.await_allocation().await?).await.map(|()| game)
    };
    tokio::try_join!(async { Ok(client.allocate(&patient).await?) }, play).map(drop)
}
