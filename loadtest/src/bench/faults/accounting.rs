//! The rows that ask whether every Allocated server has a match on it.

use std::{collections::HashSet, time::Duration};

use anyhow::{Result, ensure};
use futures::future::{join_all, try_join_all};
use rig::{Calls, Client, Fault, Protocol, TcpProxy, eventually};
use tokio::time::{Instant, sleep};

use super::{
    Figures,
    world::{Region, Stock, World},
};
use crate::{
    bench::table::{Line, Target},
    load::{Load, Outcome, fresh_key},
};

const NONE: Target = Target::AtMost(0.0);
/// How long strays may take to go.
const SETTLING: Duration = Duration::from_secs(12);

const SLOW_ABANDONED: Line = Line::worst("Takes 2 s: of 3 calls, not waited for", NONE);
const SLOW_STRAYS: Line = Line::worst("Takes 2 s: servers beyond the answers", NONE);
const LOST_STRAYS: Line = Line::worst("5 replies lost: servers left for no one", NONE);
const LOST_RECLAIMED: Line =
    Line::median("5 replies lost: reclaimed after healing in", "s", Target::AtMost(10.0));
const KEY_ANSWERS: Line = Line::worst("30 keys, each to three replicas: extra answers", NONE);
const KEY_STRAYS: Line = Line::worst("30 keys, each to three replicas: extra servers", NONE);
const RESTART_FAILED: Line = Line::worst("Replicas restarted under load: failed calls", NONE);
const RESTART_STRAYS: Line = Line::worst("Replicas restarted under load: servers beyond the answers", NONE);
const RETRY_SERVERS: Line = Line::worst("Front door dies, retry at another: servers", Target::AtMost(1.0));

async fn allocated(regions: &[Region]) -> Result<usize> {
    Ok(try_join_all(regions.iter().map(Region::allocated)).await?.iter().sum())
}

/// How many more than `expected` servers are Allocated once things settle, and how long that took.
async fn strays(regions: &[Region], expected: usize) -> Result<(f64, Duration)> {
    let start = Instant::now();
    loop {
        let found = allocated(regions).await?;
        ensure!(found >= expected, "{expected} servers were given out, but only {found} are Allocated");
        if found == expected || start.elapsed() > SETTLING {
            return Ok(((found - expected) as f64, start.elapsed()));
        }
        sleep(Duration::from_millis(100)).await;
    }
}

fn served<'a>(outcomes: impl IntoIterator<Item = &'a Outcome>) -> usize {
    outcomes
        .into_iter()
        .flatten()
        .map(|answer| (&answer.source, &answer.server))
        .collect::<HashSet<_>>()
        .len()
}

pub async fn slow(world: &World<'_>) -> Result<Figures> {
    let regions = world.two_regions(Stock::Servers(30)).await?;
    let (door, policies) = world.door_to(&regions).await?;
    let (caller, request) = (world.caller(&door.client), policies.one_server(0));
    // The front door first learns that this region is usually quick.
    let mut calls = Load::callers(1, 10, SETTLING).drive(caller.repeat(&request)).await;
    ensure!(calls.iter().all(|call| regions[0].served(&call.outcome)), "a healthy region was passed over");

    regions[0].api.inject(Calls::Writes, Fault::Delay(Duration::from_secs(2)));
    let slow = Load::callers(1, 3, Duration::from_secs(120)).drive(caller.repeat(&request)).await;
    let abandoned = slow.iter().filter(|call| !regions[0].served(&call.outcome)).count();
    calls.extend(slow);
    let (strays, _) = strays(&regions, served(calls.iter().map(|call| &call.outcome))).await?;
    Ok(vec![(SLOW_ABANDONED, abandoned as f64), (SLOW_STRAYS, strays)])
}

/// Allocations get through but their replies do not, and until the link heals nothing else gets through.
pub async fn lost_reply(world: &World<'_>) -> Result<Figures> {
    let regions = world.two_regions(Stock::Servers(50)).await?;
    let proxies = regions[0].intercept().await?;
    let (door, policies) = world.door_to(&regions).await?;
    for proxy in &proxies {
        proxy.inject(Calls::All, Fault::Hang);
        proxy.inject(Calls::Path("/Allocate"), Fault::LoseReply);
    }

    let caller = world.caller(&door.client);
    let outcomes = join_all((0..5).map(|_| caller.call(&policies.one_server(0)))).await;
    sleep(Duration::from_secs(2)).await;
    ensure!(regions[0].allocated().await? > 0, "no reply was lost");
    proxies.iter().for_each(rig::HttpProxy::heal);

    let (strays, took) = strays(&regions, served(&outcomes)).await?;
    Ok(vec![
        (LOST_STRAYS, strays),
        (LOST_RECLAIMED, if strays > 0.0 { f64::INFINITY } else { took.as_secs_f64() }),
    ])
}

/// Three front doors, whose connections lead to three different replicas of the region.
pub async fn one_key(world: &World<'_>) -> Result<Figures> {
    const KEYS: usize = 30;
    let regions = [world.region(Stock::Servers(KEYS * 4), 3).await?];
    let policies = world.policies(&[regions.iter().collect()]).await?;
    let doors = try_join_all((0..3).map(|_| world.door(&policies))).await?;

    let mut extra_answers = 0;
    for _ in 0..KEYS {
        let request = policies.one_server(0).key(&fresh_key());
        let outcomes = join_all(doors.iter().map(|door| world.caller(&door.client).call(&request))).await;
        extra_answers += served(&outcomes).saturating_sub(1);
    }
    Ok(vec![(KEY_ANSWERS, extra_answers as f64), (KEY_STRAYS, strays(&regions, KEYS).await?.0)])
}

/// Each front door and each of the region's replicas is replaced in turn, as a rollout would: its successor
/// joins the load balancer in its place, and then it gets SIGTERM. There is no other region to hide a failure.
pub async fn restart(world: &World<'_>) -> Result<Figures> {
    const CALLS: u64 = 400;
    let mut regions = [world.region(Stock::Servers(CALLS as usize + 20), 2).await?];
    let policies = world.policies(&[regions.iter().collect()]).await?;
    let mut doors = try_join_all((0..2).map(|_| world.door(&policies))).await?;
    let addresses = |gateways: &[crate::bench::gateway::Gateway]| {
        gateways.iter().map(|gateway| gateway.address).collect::<Vec<_>>()
    };
    let balancer = TcpProxy::start(&addresses(&doors))?;
    let caller = world.caller(&Client::local(Protocol::Grpc, balancer.address()));

    let stop = tokio_util::sync::CancellationToken::new();
    let load = Load { calls: CALLS, ..Load::rate(40.0, Duration::from_secs(60)) };
    let calls = load.drive_until(&stop, caller.repeat(&policies.one_server(0)));
    let rollout = async {
        let [region] = &mut regions;
        for index in 0..2 {
            sleep(Duration::from_millis(300)).await;
            let old = std::mem::replace(&mut doors[index], world.door(&policies).await?);
            balancer.set_backends(&addresses(&doors));
            old.process().terminate().await?;

            let old =
                std::mem::replace(&mut region.replicas[index], world.replica(&region.api, index).await?);
            region.link.set_backends(&region.addresses());
            old.process().terminate().await?;
        }
        sleep(Duration::from_millis(500)).await;
        stop.cancel();
        anyhow::Ok(())
    };
    let (calls, rollout) = tokio::join!(calls, rollout);
    rollout?;

    let failed = calls.iter().filter(|call| call.outcome.is_err()).count();
    let (strays, _) = strays(&regions, served(calls.iter().map(|call| &call.outcome))).await?;
    Ok(vec![(RESTART_FAILED, failed as f64), (RESTART_STRAYS, strays)])
}

/// The two front doors prefer different regions, so a retry that asks nobody takes a second server.
pub async fn door_dies(world: &World<'_>) -> Result<Figures> {
    let regions = world.two_regions(Stock::Servers(10)).await?;
    let proxies = regions[0].intercept().await?;
    let policies = world.policies(&[regions.iter().collect(), regions.iter().rev().collect()]).await?;
    let (doomed, other) = (world.door(&policies).await?, world.door(&policies).await?);
    let key = fresh_key();

    proxies.iter().for_each(|proxy| proxy.inject(Calls::Path("/Allocate"), Fault::LoseReply));
    let first = policies.one_server(0).key(&key);
    let kill = async {
        let allocated = eventually("the first call allocates", || async {
            ensure!(regions[0].allocated().await? > 0, "not yet");
            Ok(())
        });
        allocated.await.map(|()| doomed.process().kill())
    };
    let (answer, killed) = tokio::join!(doomed.client.allocate(&first), kill);
    killed?;
    ensure!(answer.is_err(), "the front door answered before it could be killed");
    proxies.iter().for_each(rig::HttpProxy::heal);

    let _ = world.caller(&other.client).call(&policies.one_server(1).key(&key).retry()).await;
    Ok(vec![(RETRY_SERVERS, allocated(&regions).await? as f64)])
}
