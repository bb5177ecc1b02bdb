//! Many callers and several replicas, with nothing between the replicas but the API server.

use futures::{StreamExt, TryStreamExt, future::try_join_all, stream};
use rig::{Allocation, Code, Namespace, Request, Result, Usher, fixtures, json};

use crate::support::*;

rig::on_both!(
    a_burst_fills_a_shared_server_before_it_opens_another,
    replicas_that_share_servers_never_overfill_one,
    a_label_that_a_request_flips_admits_only_that_request,
);

const CALLERS: usize = 40;

async fn replicas(ns: &Namespace, count: usize) -> Result<Vec<Usher>> {
    let launch = Usher::gateway(ns.plane());
    try_join_all((0..count).map(|_| launch.start())).await
}

/// Sends `request` `count` times, to each replica and over each protocol in turn.
async fn burst(replicas: &[Usher], request: &Request, count: usize) -> Result<Vec<Allocation>> {
    let clients: Vec<_> = replicas.iter().flat_map(both_protocols).collect();
    let calls = stream::iter(clients.iter().cycle().take(count)).map(|client| client.allocate(request));
    Ok(calls.buffer_unordered(CALLERS).try_collect().await?)
}

async fn a_burst_fills_a_shared_server_before_it_opens_another(ns: Namespace) -> Result {
    ns.create_all(fixtures::shared_servers(FLEET, 10, "rooms", 25)).await?;

    burst(&replicas(&ns, 1).await?, &a_room(&ns), 100).await?;

    let mut taken = rooms_taken(&ns).await?;
    taken.retain(|count| *count > 0);
    assert_eq!(taken, [25; 4]);
    Ok(())
}

async fn replicas_that_share_servers_never_overfill_one(ns: Namespace) -> Result {
    ns.create_all(fixtures::shared_servers(FLEET, 4, "rooms", 25)).await?;
    let replicas = replicas(&ns, 3).await?;

    let answers = burst(&replicas, &a_room(&ns), 100).await?;

    // A counter stops at its capacity, so only the answers would show one room given twice.
    for server in ns.servers_in("Allocated").await? {
        assert_eq!(answers.iter().filter(|answer| answer.name == server).count(), 25, "{server}");
    }
    assert_eq!(rooms_taken(&ns).await?, [25; 4]);
    assert_refused(replicas[0].grpc().allocate(&a_room(&ns)).await, Code::ResourceExhausted, "");
    Ok(())
}

async fn a_label_that_a_request_flips_admits_only_that_request(ns: Namespace) -> Result {
    let open = json!({"metadata": {"labels": {"open": "true"}}, "status": {"state": "Allocated"}});
    ns.create(&fixtures::merged(servers(1).remove(0), &open)).await?;
    let replicas = replicas(&ns, 2).await?;
    let selector = json!({"gameServerState": "ALLOCATED", "matchLabels": {"open": "true"}});
    let request =
        asking(&ns, &json!({"gameServerSelectors": [selector], "metadata": {"labels": {"open": "false"}}}));

    let clients: Vec<_> = replicas.iter().map(Usher::grpc).collect();
    let calls = clients.iter().cycle().take(20).map(|client| client.allocate(&request));
    let outcomes = futures::future::join_all(calls).await;

    let refusals: Vec<_> = outcomes.into_iter().filter_map(|outcome| Some(outcome.err()?.code)).collect();
    assert_eq!(refusals, [Code::ResourceExhausted; 19]);
    Ok(())
}
