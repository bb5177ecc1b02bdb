//! What a front door learns of a region when the signs are indirect.

use std::time::Duration;

use futures::future::try_join_all;
use rig::{Calls, Context, Fault, Namespace, Request, Result, Usher, ensure, eventually};

use crate::world::{ARENA, Region, await_metric, front_door, served_by};

rig::on_real!(
    a_silent_region_is_learnt_from_a_caller_that_had_no_time_to_wait,
    usher_behind_a_proxy_that_was_failing_is_not_taken_for_agones,
    marked_retries_reach_their_receipts_while_a_recovered_region_is_on_trial,
);

/// Why `door` came to hold `region` to be failing, each time that it did.
fn failures(door: &Usher, region: &Region) -> Vec<String> {
    let (records, endpoint) = (door.log_records(), region.link.address().to_string());
    let about_it = records.iter().filter(|record| record["endpoint"] == *endpoint);
    about_it.filter_map(|record| record["reason"].as_str().map(String::from)).collect()
}

async fn await_failure(door: &Usher, region: &Region, number: usize) -> Result<String> {
    eventually("the region is held to be failing", || async {
        failures(door, region).into_iter().nth(number).context("it is not")
    })
    .await
}

async fn a_silent_region_is_learnt_from_a_caller_that_had_no_time_to_wait(ns: Namespace) -> Result {
    let (eu, us) = Region::pair(&ns).await?;
    let (door, matchmaker) = front_door(&ns, vec![eu.policy(1), us.policy(2)]).await?;
    matchmaker.until_served_by("eu").await?;
    let earlier = failures(&door, &eu).len();
    // Long enough to start a health check, and too short to see it fail.
    let hurried = matchmaker.room().timeout(Duration::from_millis(500));

    eu.link.silence();
    let _ = matchmaker.ask(&hurried).await;

    // Were that check's finding lost, only a later probe would notice, by failing to connect.
    let reason = await_failure(&door, &eu, earlier).await?;
    assert!(reason.contains("silent"), "{reason}");
    let tried = async || {
        Ok::<_, rig::Error>(door.metrics().await?.sum("usher_cluster_calls_total", &[("cluster", "eu")]))
    };
    eventually("a hurried caller goes straight to us", || async {
        let (before, server) = (tried().await?, matchmaker.ask(&hurried).await?);
        ensure!(served_by(&server, "us") && tried().await? == before, "it tried eu");
        Ok(())
    })
    .await
}

async fn usher_behind_a_proxy_that_was_failing_is_not_taken_for_agones(ns: Namespace) -> Result {
    let (eu, us) = Region::pair(&ns).await?;
    // The proxy itself answers the call that opens the connection, without usher's header.
    eu.calls.inject(Calls::All, Fault::Status(503));
    let (door, matchmaker) = front_door(&ns, vec![eu.policy(1), us.policy(2)]).await?;
    await_failure(&door, &eu, 0).await?;
    eu.calls.heal();
    matchmaker.until_served_by("eu").await?;

    eu.calls.inject(Calls::Path("/Allocate"), Fault::LoseReply);
    let _ = matchmaker.ask(&matchmaker.server().timeout(Duration::from_secs(4))).await;

    // Stock Agones is never asked to revoke, so the server would stay Allocated.
    await_metric(&door, "usher_revocations_total", &[("cluster", "eu")], 1.0).await?;
    assert_eq!(door.metrics().await?.sum("usher_revocations_total", &[("outcome", "impossible")]), 0.0);
    matchmaker.books_balance(&[&eu.ns, &us.ns]).await
}

async fn marked_retries_reach_their_receipts_while_a_recovered_region_is_on_trial(ns: Namespace) -> Result {
    let (eu, us) = Region::pair(&ns).await?;
    let (door, matchmaker) = front_door(&ns, vec![eu.policy(1), us.policy(2)]).await?;
    let (keys, direct) = (["match-1", "match-2", "match-3"], eu.gateway.grpc());
    let firsts = keys.map(|key| Request::fleet(eu.ns.name(), ARENA).key(key));
    let given = try_join_all(firsts.iter().map(|first| matchmaker.ask_at(&direct, first))).await?;
    matchmaker.until_served_by("eu").await?;
    eu.calls.inject(Calls::Path("/Allocate"), Fault::Status(503));
    matchmaker.until_served_by("us").await?;
    // The first retry is the trial, and is still under way when the others arrive.
    eu.calls.inject(Calls::Path("/Allocate"), Fault::Delay(Duration::from_secs(1)));
    let endpoint = eu.link.address().to_string();
    await_metric(&door, "usher_cluster_healthy", &[("endpoint", &endpoint)], 1.0).await?;

    let retries = keys.map(|key| matchmaker.server().key(key).retry());
    let again = try_join_all(retries.iter().map(|retry| matchmaker.ask(retry))).await?;

    for (given, again) in given.iter().zip(&again) {
        assert_eq!(again.name, given.name);
    }
    matchmaker.books_balance(&[&eu.ns, &us.ns]).await
}
