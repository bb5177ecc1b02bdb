//! A key that is sent again with no mark, after the plan has changed.

use rig::{Calls, Client, Fault, Kind, Namespace, Request, Result, Usher, fixtures, json};

use crate::world::{ARENA, Region, await_arenas, await_metric, front_door, served_by};

rig::on_both!(
    it_gets_its_server_at_any_replica_whatever_has_changed,
    a_first_call_asks_no_one_while_reports_are_current_and_everyone_whose_report_is_not,
    a_holder_that_cannot_be_reached_is_counted,
);

const FIND: &str = "POST Find";

/// A gateway follows the policies of every test, so each names its clusters differently.
async fn await_reports(door: &Usher, clusters: [&str; 2]) -> Result {
    for cluster in clusters {
        await_metric(door, "usher_cluster_report_current", &[("cluster", cluster)], 1.0).await?;
    }
    Ok(())
}

/// Through `usher.v1`, for a player with these latencies.
async fn by_latency(client: &Client, ns: &Namespace, key: &str, [north, south]: [u32; 2]) -> Result<String> {
    let selectors = [json!({"matchLabels": {"agones.dev/fleet": ARENA}})];
    let body = json!({
        "request": {"namespace": ns.name(), "gameServerSelectors": selectors},
        "players": [{"id": "ann", "latencyMs": {"north": north, "south": south}}],
        "maxLatencyMs": 100,
    });
    let headers = [("idempotency-key".parse()?, key.parse()?)].into_iter().collect();
    let reply = client.post("/v1/allocate", headers, body.to_string()).await?.json()?;
    Ok(reply["server"]["gameServerName"].as_str().map_or_else(|| reply.to_string(), str::to_owned))
}

async fn it_gets_its_server_at_any_replica_whatever_has_changed(ns: Namespace) -> Result {
    let (north, south) = tokio::try_join!(Region::start(&ns, "north", 0), Region::start(&ns, "south", 3))?;
    let (door, matchmaker) = front_door(&ns, vec![north.policy(1), south.policy(2)]).await?;
    let request = matchmaker.server().key("match-1");
    let first = matchmaker.ask(&request).await?;
    assert!(served_by(&first, "south"));
    let played = by_latency(&door.rest(), &ns, "match-2", [500, 20]).await?;
    assert!(played.starts_with("south-"), "{played}");

    // The first region refills. A replica that starts now has heard of neither key, except from a report.
    north.ns.create_all(fixtures::fleet_servers(ARENA, 3)).await?;
    let other = Usher::gateway(ns.plane()).start().await?;
    await_reports(&other, ["north", "south"]).await?;
    let everywhere = async || -> Result {
        for replica in [&door, &other] {
            assert_eq!(replica.grpc().allocate(&request).await?.name, first.name);
            for latencies in [[20, 500], [500, 500]] {
                assert_eq!(by_latency(&replica.rest(), &ns, "match-2", latencies).await?, played);
            }
        }
        Ok(())
    };
    everywhere().await?;

    ns.patch(Kind::POLICY, "south", &json!({"spec": {"weight": 0}})).await?;
    for replica in [&door, &other] {
        rig::eventually("the weight applies", || async {
            let status = replica.admin("/status.json").await?.json()?;
            let is_unused = |it: &rig::Value| it["namespace"] == ns.name() && it["state"] == "unused";
            rig::ensure!(
                status["allocation"]["regions"].as_array().is_some_and(|all| all.iter().any(is_unused))
            );
            Ok(())
        })
        .await?;
    }
    everywhere().await?;
    assert_eq!(north.ns.servers_in("Ready").await?.len(), 3);
    Ok(())
}

async fn a_first_call_asks_no_one_while_reports_are_current_and_everyone_whose_report_is_not(
    ns: Namespace,
) -> Result {
    let (east, west) = tokio::try_join!(Region::start(&ns, "east", 9), Region::start(&ns, "west", 9))?;
    let (door, matchmaker) = front_door(&ns, vec![east.policy(1), west.policy(2)]).await?;
    await_reports(&door, ["east", "west"]).await?;
    for number in 0..5 {
        matchmaker.ask(&matchmaker.server().key(&format!("match-{number}"))).await?;
    }
    assert_eq!(east.calls.count(FIND) + west.calls.count(FIND), 0);

    // It is served behind the back of the front door, whose replacement can then get no report from there.
    let direct = west.gateway.grpc().allocate(&Request::fleet(west.ns.name(), ARENA).key("match-9")).await?;
    west.calls.inject(Calls::Path("/Report"), Fault::Status(503));
    let blind = Usher::gateway(ns.plane()).start().await?;
    assert_eq!(blind.grpc().allocate(&matchmaker.server().key("match-9")).await?.name, direct.name);
    assert_eq!(west.calls.count(FIND), 1);
    await_arenas(&east.ns, 5).await.map(drop)
}

async fn a_holder_that_cannot_be_reached_is_counted(ns: Namespace) -> Result {
    let (eu, us) = Region::pair(&ns).await?;
    let (door, matchmaker) = front_door(&ns, vec![eu.policy(1), us.policy(2)]).await?;
    let request = matchmaker.server().key("match-1");
    assert!(served_by(&matchmaker.ask(&request).await?, "eu"));

    eu.link.refuse().await;
    assert!(served_by(&matchmaker.ask(&request).await?, "us"));
    await_metric(&door, "usher_keys_served_twice_total", &[("cause", "unreachable")], 1.0).await
}
