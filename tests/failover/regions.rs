//! A preferred region that fails in each way, and comes back.

use std::time::Duration;

use rig::{Calls, Code, Fault, Namespace, Request, Result, Usher, ensure, eventually};

use crate::world::{Matchmaker, Region, await_metric, front_door, served_by};

rig::on_real!(
    a_refusing_region_is_tried_once_and_gets_its_traffic_back,
    a_silent_region_is_left_and_its_late_allocation_is_taken_back,
    a_slow_region_is_waited_for,
    a_region_whose_api_server_hangs_gets_no_more_calls,
    a_distant_region_on_a_lossy_link_keeps_its_traffic,
    a_region_that_failed_is_still_the_last_hope,
    a_broken_region_is_not_reported_as_full,
    nor_is_one_whose_long_poll_is_lost,
    one_deadline_covers_every_hop,
    metrics_follow_each_cluster,
);

async fn two_regions(ns: &Namespace) -> Result<(Region, Region, Usher, Matchmaker)> {
    let (eu, us) = Region::pair(ns).await?;
    let (door, matchmaker) = front_door(ns, vec![eu.policy(1), us.policy(2)]).await?;
    matchmaker.until_served_by("eu").await?;
    Ok((eu, us, door, matchmaker))
}

async fn calls_to(door: &Usher, cluster: &str) -> Result<f64> {
    Ok(door.metrics().await?.sum("usher_cluster_calls_total", &[("cluster", cluster)]))
}

/// The call that meets the fault is served by `us`, and later ones go there without trying `eu`.
async fn eu_is_passed_over(door: &Usher, matchmaker: &Matchmaker) -> Result {
    matchmaker.expect_from("us").await?;
    let tried = calls_to(door, "eu").await?;
    for _ in 0..5 {
        matchmaker.expect_from("us").await?;
    }
    assert_eq!(calls_to(door, "eu").await?, tried, "later calls tried the failed region");
    Ok(())
}

async fn a_refusing_region_is_tried_once_and_gets_its_traffic_back(ns: Namespace) -> Result {
    let (eu, us, door, matchmaker) = two_regions(&ns).await?;

    eu.link.refuse().await;
    eu_is_passed_over(&door, &matchmaker).await?;

    eu.link.heal()?;
    matchmaker.until_served_by("eu").await?;
    matchmaker.books_balance(&[&eu.ns, &us.ns]).await
}

async fn a_silent_region_is_left_and_its_late_allocation_is_taken_back(ns: Namespace) -> Result {
    let (eu, us, door, matchmaker) = two_regions(&ns).await?;

    eu.link.silence();
    eu_is_passed_over(&door, &matchmaker).await?;

    eu.link.heal()?;
    await_metric(&door, "usher_revocations_total", &[("cluster", "eu"), ("outcome", "done")], 1.0).await?;
    matchmaker.until_served_by("eu").await?;
    matchmaker.books_balance(&[&eu.ns, &us.ns]).await
}

async fn a_slow_region_is_waited_for(ns: Namespace) -> Result {
    let (eu, us, _door, matchmaker) = two_regions(&ns).await?;

    eu.api.inject(Calls::Writes, Fault::Delay(Duration::from_secs(2)));
    matchmaker.until_served_by("eu").await?;

    eu.api.heal();
    matchmaker.books_balance(&[&eu.ns, &us.ns]).await
}

async fn a_region_whose_api_server_hangs_gets_no_more_calls(ns: Namespace) -> Result {
    let (eu, us, door, matchmaker) = two_regions(&ns).await?;

    eu.api.inject(Calls::All, Fault::Hang);
    eu_is_passed_over(&door, &matchmaker).await?;
    assert!(eu.gateway.grpc().is_serving("").await?, "it should still answer probes");

    eu.api.heal();
    matchmaker.until_served_by("eu").await?;
    matchmaker.books_balance(&[&eu.ns, &us.ns]).await
}

async fn a_distant_region_on_a_lossy_link_keeps_its_traffic(ns: Namespace) -> Result {
    let (eu, us) = Region::pair(&ns).await?;
    eu.link.delay(Duration::from_millis(250));
    eu.link.lose(0.01);
    let (_door, matchmaker) = front_door(&ns, vec![eu.policy(1), us.policy(2)]).await?;

    eventually("eight calls running go to eu", || async {
        for _ in 0..8 {
            ensure!(served_by(&matchmaker.ask(&matchmaker.room()).await?, "eu"), "one went to us");
        }
        Ok(())
    })
    .await?;
    matchmaker.books_balance(&[&eu.ns, &us.ns]).await
}

async fn a_region_that_failed_is_still_the_last_hope(ns: Namespace) -> Result {
    let (eu, us) = tokio::try_join!(Region::start(&ns, "eu", 5), Region::start(&ns, "us", 1))?;
    let (_door, matchmaker) = front_door(&ns, vec![eu.policy(1), us.policy(2)]).await?;
    // Its probes go on failing, so only a real call can find that it works.
    eu.calls.inject(Calls::All, Fault::Status(503));
    matchmaker.expect_from("us").await?;

    eu.calls.heal();
    eu.calls.inject(Calls::Path("/Check"), Fault::Status(503));
    matchmaker.expect_from("eu").await?;
    matchmaker.books_balance(&[&eu.ns, &us.ns]).await
}

async fn a_broken_region_is_not_reported_as_full(ns: Namespace) -> Result {
    let (_eu, us, door, matchmaker) = two_regions(&ns).await?;
    let hopeless = Request::routed(ns.name(), "no-such-fleet");
    eventually("every region says that it is full", || async {
        let refusal = matchmaker.ask(&hopeless).await.expect_err("no region has that fleet");
        ensure!(refusal.code == Code::ResourceExhausted, "{refusal}");
        Ok(())
    })
    .await?;

    us.link.refuse().await;
    // The second call finds the region already at the back of the plan.
    for client in [door.grpc(), door.rest()] {
        let refusal = client.allocate(&hopeless).await.expect_err("no region has that fleet");
        assert_eq!(refusal.code, Code::Unavailable, "{refusal}");
        let words: Vec<_> = refusal.message.split(|c: char| !c.is_alphanumeric()).collect();
        assert!(words.contains(&"eu") && words.contains(&"us"), "each cluster has a reason: {refusal}");
    }
    Ok(())
}

async fn nor_is_one_whose_long_poll_is_lost(ns: Namespace) -> Result {
    let eu = Region::start(&ns, "eu", 3).await?;
    let (_door, matchmaker) = front_door(&ns, vec![eu.policy(1)]).await?;
    matchmaker.expect_from("eu").await?;
    eu.calls.inject(Calls::Path("/Allocate"), Fault::Status(503));
    eu.calls.inject(Calls::Path("/Offer"), Fault::Hang);

    let refusal = matchmaker.ask(&matchmaker.server().header("usher-wait", "5s")).await.unwrap_err();

    assert_eq!(refusal.code, Code::Unavailable, "{refusal:?}");
    Ok(())
}

async fn one_deadline_covers_every_hop(ns: Namespace) -> Result {
    let (eu, us, door, matchmaker) = two_regions(&ns).await?;
    // Slow enough to miss the deadline, but not to be given up on without one.
    for region in [&eu, &us] {
        region.api.inject(Calls::Writes, Fault::Delay(Duration::from_secs(2)));
    }

    for client in [door.grpc(), door.rest()] {
        let request = matchmaker.server().timeout(Duration::from_millis(700));
        let refusal = client.allocate(&request).await.expect_err("no region can answer in time");
        assert!(matches!(refusal.code, Code::DeadlineExceeded | Code::Unavailable), "{refusal}");
    }

    // The write that was on its way lands, and is undone.
    eventually("the abandoned allocation is taken back", || async {
        ensure!(!eu.ns.servers_in("Shutdown").await?.is_empty(), "not yet");
        Ok(())
    })
    .await?;
    eu.api.heal();
    us.api.heal();
    matchmaker.books_balance(&[&eu.ns, &us.ns]).await
}

async fn metrics_follow_each_cluster(ns: Namespace) -> Result {
    let (eu, _us, door, matchmaker) = two_regions(&ns).await?;
    let (to_eu, to_us) = (("cluster", "eu"), ("cluster", "us"));
    // The gateway also sees the policies of other tests, which have an `eu` too.
    let endpoint = eu.link.address().to_string();
    let our_eu = [to_eu, ("endpoint", endpoint.as_str())];
    assert_eq!(door.metrics().await?.get("usher_cluster_healthy", &our_eu), Some(1.0));

    eu.link.silence();
    matchmaker.expect_from("us").await?;
    matchmaker.ask(&Request::routed(ns.name(), "no-such-fleet")).await.expect_err("no region has that fleet");

    let metrics = door.metrics().await?;
    for (name, labels) in [
        ("usher_cluster_calls_total", &[to_eu, ("outcome", "allocated"), ("region", "eu")][..]),
        ("usher_cluster_calls_total", &[to_eu, ("outcome", "unknown")]),
        ("usher_cluster_calls_total", &[to_us, ("outcome", "allocated")]),
        ("usher_cluster_calls_total", &[to_us, ("outcome", "full")]),
        ("usher_cluster_call_duration_seconds_count", &[to_us]),
        ("usher_failovers_total", &[to_eu]),
        ("usher_revocations_pending", &[to_eu]),
    ] {
        assert!(metrics.sum(name, labels) >= 1.0, "{name}{labels:?} is missing from\n{}", metrics.text);
    }
    assert_eq!(metrics.get("usher_cluster_healthy", &our_eu), Some(0.0));

    eu.link.heal()?;
    matchmaker.until_served_by("eu").await?;
    eventually("eu is healthy, with nothing to revoke", || async {
        let metrics = door.metrics().await?;
        ensure!(metrics.get("usher_cluster_healthy", &our_eu) == Some(1.0), "it is not healthy");
        ensure!(metrics.sum("usher_revocations_pending", &[to_eu]) == 0.0, "a revocation is pending");
        Ok(())
    })
    .await
}
