//! Following servers in every region.

use rig::{
    Client, Code, Kind, Namespace, Protocol, Result, Value, Watcher, fixtures, json,
    pb::usher::v1::{WatchServersRequest, matchmaking_client::MatchmakingClient, server_event::Type},
};

use crate::{
    game::unchecked,
    listing::{in_play, playing},
    world::{World, name_of},
};

rig::on_real!(
    a_watcher_hears_how_each_match_ends,
    a_watcher_is_told_of_a_gap_and_then_of_what_it_missed,
    a_slow_reader_is_told_to_start_again_and_holds_up_no_one,
);

fn told(events: &[Value]) -> Vec<String> {
    let word = |value: &Value| value.as_str().unwrap_or_default().replace("END_REASON_UNSPECIFIED", "");
    let line =
        |event: &Value| format!("{} {} {}", word(&event["type"]), name_of(event), word(&event["endReason"]));
    let mut lines: Vec<_> = events.iter().map(|event| line(event).trim().to_owned()).collect();
    lines.sort();
    lines
}

/// On a busy machine a region can look silent for a moment.
async fn next_about_a_server(watcher: &mut Watcher) -> Result<String> {
    loop {
        let event = watcher.next().await?;
        if !event["server"].is_null() {
            return Ok(told(&[event]).concat());
        }
    }
}

/// A watcher of every match in play, once it knows of `count`.
async fn watch_matches(world: &World, client: &Client, count: usize) -> Result<Watcher> {
    let mut watcher = Watcher::open(client, &playing(world, &json!({}))).await?;
    let mut known = watcher.until("SYNCED").await?.iter().filter(|event| event["type"] == "CHANGED").count();
    while known < count {
        known += usize::from(watcher.next().await?["type"] == "CHANGED");
    }
    Ok(watcher)
}

async fn a_watcher_hears_how_each_match_ends(ns: Namespace) -> Result {
    let world = World::start(ns).await?;
    let state = |state: &str| json!({"status": {"state": state}});
    let marked = |reason: &str| {
        fixtures::merged(
            state("Shutdown"),
            &json!({"metadata": {"annotations": {"usher.dev/end-reason": reason}}}),
        )
    };
    let ends = [
        (state("Shutdown"), "FINISHED"),
        (state("Ready"), "FINISHED"),
        (state("Unhealthy"), "CRASHED"),
        (marked("unclaimed"), "UNCLAIMED"),
        (marked("idle"), "IDLE"),
        (Value::Null, "DELETED"),
    ];
    for index in 0..ends.len() {
        world.add(["eu", "us"][index % 2], "lobby", index, &in_play("m", &["ada"])).await?;
    }
    let mut watcher = watch_matches(&world, &world.door.rest(), ends.len()).await?;
    let of_ada = playing(&world, &json!({"lists": {"players": {"containsValue": "ada"}}}));
    let mut of_ada = Watcher::open(&world.door.rest(), &of_ada).await?;
    of_ada.until("SYNCED").await?;

    world.us.patch(Kind::GAME_SERVER, "us-lobby-1", &in_play("m", &["bob"])).await?;
    assert_eq!(next_about_a_server(&mut watcher).await?, "CHANGED us-lobby-1");
    assert_eq!(next_about_a_server(&mut of_ada).await?, "LEFT us-lobby-1");

    for (index, (change, reason)) in ends.iter().enumerate() {
        let region = ["eu", "us"][index % 2];
        let (ns, name) = (world.region(region), format!("{region}-lobby-{index}"));
        if change.is_null() {
            ns.delete(Kind::GAME_SERVER, &name).await?
        } else {
            ns.patch(Kind::GAME_SERVER, &name, change).await?
        };
        assert_eq!(next_about_a_server(&mut watcher).await?, format!("ENDED {name} {reason}"));
    }

    let signal =
        unchecked(&json!({"usher.dev/claim-window": "1h", "usher.dev/claim-signal": "label:joined"}));
    world.stock("us", "arena", 1, &signal).await?;
    let given = world.allocate("arena", &json!({})).await?;
    assert_eq!(next_about_a_server(&mut watcher).await?, "CHANGED us-arena-0");
    world.call("release", &json!({"releaseToken": given["releaseToken"]}), &[]).await?;
    assert_eq!(next_about_a_server(&mut watcher).await?, "ENDED us-arena-0 RELEASED");

    world.door.signal(rig::Signal::SIGTERM)?;
    assert!(format!("{:#}", watcher.until("never").await.unwrap_err()).contains("start the watch again"));
    Ok(())
}

async fn a_watcher_is_told_of_a_gap_and_then_of_what_it_missed(ns: Namespace) -> Result {
    let world = World::start(ns).await?;
    for (region, index) in [("eu", 0), ("us", 0), ("us", 1), ("us", 2)] {
        world.add(region, "lobby", index, &in_play("m", &[])).await?;
    }
    let mut watcher = watch_matches(&world, &world.door.rest(), 4).await?;

    world.link.silence();
    let gap = watcher.next().await?;
    assert!(gap["type"] == "UNREACHABLE" && gap["cluster"] == "us" && gap["reason"] != "", "{gap}");
    world.eu.delete(Kind::GAME_SERVER, "eu-lobby-0").await?;
    assert_eq!(told(&[watcher.next().await?]), ["ENDED eu-lobby-0 DELETED"]);
    let mut latecomer = Watcher::open(&world.door.rest(), &playing(&world, &json!({}))).await?;
    assert_eq!(told(&latecomer.until("SYNCED").await?), ["UNREACHABLE"]);

    world.us.patch(Kind::GAME_SERVER, "us-lobby-0", &json!({"status": {"state": "Unhealthy"}})).await?;
    world.us.delete(Kind::GAME_SERVER, "us-lobby-0").await?;
    world.us.patch(Kind::GAME_SERVER, "us-lobby-1", &in_play("m", &["ada"])).await?;
    world.add("us", "lobby", 3, &in_play("m", &[])).await?;
    let mut direct = Watcher::open(
        &world.remote.rest(),
        &json!({"request": {"namespace": world.us.name()}, "anyState": true}),
    )
    .await?;
    while name_of(&direct.next().await?) != "us-lobby-3" {}
    world.link.heal()?;

    let missed = ["CHANGED us-lobby-1", "CHANGED us-lobby-3", "ENDED us-lobby-0 CRASHED"];
    assert_eq!(told(&watcher.until("CAUGHT_UP").await?), missed);
    assert_eq!(
        told(&latecomer.until("CAUGHT_UP").await?),
        ["CHANGED us-lobby-1", "CHANGED us-lobby-2", "CHANGED us-lobby-3"]
    );

    let of_both = fixtures::merged(playing(&world, &json!({})), &json!({"regions": ["eu", "us"]}));
    let mut watcher = Watcher::open(&world.door.rest(), &of_both).await?;
    watcher.until("SYNCED").await?;
    world.eu.delete(Kind::POLICY, "us").await?;
    watcher.until("REMOVED").await?;
    world.add("eu", "lobby", 4, &in_play("m", &[])).await?;
    assert_eq!(told(&[watcher.next().await?]), ["CHANGED eu-lobby-4"]);
    Ok(())
}

async fn a_slow_reader_is_told_to_start_again_and_holds_up_no_one(ns: Namespace) -> Result {
    let world = World::start(ns).await?;
    world.add("us", "lobby", 0, &in_play("m", &[])).await?;
    let mut quick =
        watch_matches(&world, &Client::local(Protocol::RestHttp2, world.door.address()), 1).await?;
    let (http, origin) = world.door.grpc().transport();
    let request = rig::Request::parse(&playing(&world, &json!({}))["request"])?.message().clone();
    let request = WatchServersRequest { request: Some(request), ..Default::default() };
    let mut slow = MatchmakingClient::with_origin(http, origin).watch_servers(request).await?.into_inner();
    while slow.message().await?.is_some_and(|event| event.r#type() != Type::Synced) {}

    // More than its backlog and the connection's buffers hold together.
    for round in 0..70 {
        let patch =
            json!({"metadata": {"annotations": {"roster": format!("{round}{}", "x".repeat(240_000))}}});
        world.us.patch(Kind::GAME_SERVER, "us-lobby-0", &patch).await?;
        assert_eq!(next_about_a_server(&mut quick).await?, "CHANGED us-lobby-0");
    }

    let ended = loop {
        if let Err(status) = slow.message().await.map(|event| event.expect("it ends with a status")) {
            break status;
        }
    };
    assert!(ended.code() == Code::Aborted && ended.message().contains("start it again"), "{ended:?}");
    Ok(())
}
