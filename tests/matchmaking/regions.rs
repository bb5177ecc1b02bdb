use rig::{
    Code, Namespace, Request, Result, json,
    pb::usher::v1::{
        AllocateRequest, Health, ListRegionsRequest, Player, matchmaking_client::MatchmakingClient,
    },
};

use crate::world::{World, assert_refused};

rig::on_real!(
    a_match_goes_where_its_worst_off_player_is_best_and_fails_over_only_within_the_cap,
    a_stock_client_orders_regions_by_a_header,
    regions_are_listed_with_their_health_and_ping_addresses,
    a_bad_option_is_refused_by_name,
    the_openapi_document_describes_routes_that_exist,
);

async fn a_match_goes_where_its_worst_off_player_is_best_and_fails_over_only_within_the_cap(
    ns: Namespace,
) -> Result {
    let world = World::start(ns).await?;
    tokio::try_join!(async { world.stock("eu", "arena", 1, &json!({})).await }, async {
        world.stock("us", "arena", 2, &json!({})).await
    })?;
    let (http, origin) = world.door.grpc().transport();
    let allocate = async |cap| {
        let player =
            |eu, us| Player { id: String::new(), latency_ms: [("eu".into(), eu), ("us".into(), us)].into() };
        let request = AllocateRequest {
            request: Some(Request::fleet(world.eu.name(), "arena").message().clone()),
            // The mean and the policies both favour us.
            players: vec![player(60, 5), player(60, 5), player(10, 100)],
            max_latency_ms: Some(cap),
            ..AllocateRequest::default()
        };
        let reply = MatchmakingClient::with_origin(http.clone(), origin.clone()).allocate(request).await;
        reply.map(|reply| reply.into_inner().region).map_err(rig::Refusal::from)
    };

    assert_eq!(allocate(100).await?, "eu");
    assert_refused(allocate(99).await, Code::ResourceExhausted, "no available");
    assert_eq!(allocate(100).await?, "us");
    let nowhere =
        "maxLatencyMs: no region can be tried: eu: players[0] is 60 ms away, over the cap of 59 ms; us: ";
    assert_refused(allocate(59).await, Code::InvalidArgument, nowhere);
    Ok(())
}

async fn a_stock_client_orders_regions_by_a_header(ns: Namespace) -> Result {
    let world = World::start(ns).await?;
    world.stock("eu", "arena", 1, &json!({})).await?;
    world.stock("us", "arena", 2, &json!({})).await?;
    let (client, plain) = (world.door.grpc(), Request::fleet(world.eu.name(), "arena"));
    let allocate = async |regions| client.allocate(&plain.header("usher-regions", regions)).await;

    assert_eq!(allocate("EU, us").await?.cluster(), Some("eu"));
    assert_refused(allocate("eu").await, Code::ResourceExhausted, "no available");
    assert_eq!(allocate("eu,us").await?.cluster(), Some("us"));
    assert_refused(
        allocate("eu,mars").await,
        Code::InvalidArgument,
        r#"usher-regions: no policy has the region "mars""#,
    );
    Ok(())
}

async fn regions_are_listed_with_their_health_and_ping_addresses(ns: Namespace) -> Result {
    let world = World::start(ns).await?;
    let us = world.await_health("us", "HEALTHY").await?;
    assert_eq!(us["pingAddresses"], json!(["ping.us.example:50000", "https://ping.us.example"]));

    world.link.refuse().await;
    world.await_health("us", "FAILING").await?;

    let (http, origin) = world.door.grpc().transport();
    let request = ListRegionsRequest { namespace: world.eu.name().to_owned() };
    let regions =
        MatchmakingClient::with_origin(http, origin).list_regions(request).await?.into_inner().regions;
    let seen: Vec<_> =
        regions.iter().map(|r| (&*r.name, r.health(), r.clusters[0].reason.is_empty())).collect();
    assert_eq!(seen, [("eu", Health::Healthy, true), ("us", Health::Failing, false)]);
    assert!(world.get("/v1/regions").await?.text().contains("namespace: must name"));
    Ok(())
}

async fn a_bad_option_is_refused_by_name(ns: Namespace) -> Result {
    let world = World::start(ns).await?;
    world.stock("eu", "arena", 1, &json!({})).await?;
    let near = json!([{"latencyMs": {"eu": 5}}]);
    for (more, expected) in [
        (json!({"regions": ["mars"]}), "regions: no policy has"),
        (json!({"players": [{"latencyMs": {"eu": -5}}]}), "players[0].latencyMs"),
        (json!({"players": near, "maxLatency": 1}), "maxLatency: there is no such field"),
        (json!({"players": [{"latency": {"eu": 5}}]}), "players[0].latency: there is no such field"),
        (json!({"players": near, "regions": ["eu"]}), "players: cannot be given with regions"),
        (json!({"request": {"acknowledgeMs": 100}}), "request.acknowledgeMs: there is no such field"),
        (json!({"maxLatencyMs": 50}), "players: maxLatencyMs needs"),
        (
            json!({"regions": ["eu"], "request": {"multiClusterSetting": {"enabled": false}}}),
            "regions: cannot apply",
        ),
        (json!({"waitMs": -1}), "waitMs: must be from 0 to 300000"),
        (json!({"acknowledgeMs": 60_001}), "acknowledgeMs: must be from 0 to 60000"),
        (json!({"request": null}), "request: must say"),
    ] {
        assert_refused(world.allocate("arena", &more).await, Code::InvalidArgument, expected);
    }
    let waits = world.ask("arena", &json!({"waitMs": 5}));
    let twice = world.call("allocate", &waits, &[("usher-wait", "1s")]).await;
    assert_refused(twice, Code::InvalidArgument, "waitMs: cannot be given with usher-wait");
    assert_eq!(world.eu.servers_in("Ready").await?.len(), 1);
    Ok(())
}

async fn the_openapi_document_describes_routes_that_exist(ns: Namespace) -> Result {
    let world = World::start(ns).await?;
    let document = world.get("/v1/openapi.json").await?.json()?;
    let paths = document["paths"].as_object().expect("paths");
    assert_eq!(paths.len(), 7);
    for (path, verbs) in paths {
        let reply = match verbs.get("post") {
            Some(_) => world.door.rest().post(path, http::HeaderMap::new(), "[").await?,
            None => world.get(path).await?,
        };
        assert_eq!(reply.status, 400, "{path}: {}", reply.text());
    }
    Ok(())
}
