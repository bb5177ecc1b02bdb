//! The rows in which one replica of three fails behind a real load balancer.

use std::time::Duration;

use anyhow::{Context, Result};
use rig::{Balancer, Signal};
use tokio::time::sleep;

use super::{
    Figures,
    world::{Region, Stock, World},
};
use crate::{
    bench::{
        require,
        table::{Line, Target},
    },
    load::{Latencies, Load, Sample},
};

const CALLS: usize = 300;

const BUSIEST: Line = Line::median("haproxy: the busiest replica's share", "%", Target::AtMost(70.0));
const KILLED_LEFT: Line =
    Line::worst("haproxy, a replica dies: calls that left the region", Target::AtMost(0.0));
const FROZEN_LEFT: Line =
    Line::median("nginx, a replica freezes: calls that left the region", "%", Target::AtMost(40.0));
const FROZEN_SLOWEST: Line = Line::median("nginx, a replica freezes: 99th percentile", "ms", Target::None);

async fn regions(world: &World<'_>) -> Result<[Region; 2]> {
    Ok(tokio::try_join!(
        world.region(Stock::Servers(CALLS * 2 + 50), 3),
        world.region(Stock::Servers(CALLS), 1)
    )?
    .into())
}

fn left(region: &Region, calls: &[Sample]) -> f64 {
    calls.iter().filter(|call| !region.served(&call.outcome)).count() as f64
}

pub async fn dies(world: &World<'_>) -> Result<Figures> {
    require(&["haproxy"])?;
    let regions @ [preferred, _] = &regions(world).await?;
    let haproxy = Balancer::haproxy(&preferred.addresses(), Duration::from_secs(60)).await?;
    preferred.link.set_backends(&[haproxy.address()]);
    let (door, policies) = world.door_to(regions).await?;
    let (caller, request) = (world.caller(&door.client), policies.one_server(0));
    let load = || Load::callers(8, CALLS, Duration::from_secs(60)).drive(caller.repeat(&request));

    load().await;
    let mut served = Vec::new();
    for replica in &preferred.replicas {
        served.push((replica.allocations().await?, replica));
    }
    let (most, busiest) =
        served.into_iter().max_by_key(|(count, _)| *count).context("there is no replica")?;
    let kill = async {
        sleep(Duration::from_millis(200)).await;
        busiest.process().kill();
    };
    let (calls, ()) = tokio::join!(load(), kill);
    let share = (most > 0).then_some((BUSIEST, most as f64 * 100.0 / CALLS as f64));
    Ok(share.into_iter().chain([(KILLED_LEFT, left(preferred, &calls))]).collect())
}

pub async fn freezes(world: &World<'_>) -> Result<Figures> {
    require(&["nginx"])?;
    let regions @ [preferred, _] = &regions(world).await?;
    let nginx = Balancer::nginx(&preferred.addresses(), &[]).await?;
    preferred.link.set_backends(&[nginx.address()]);
    let (door, policies) = world.door_to(regions).await?;

    preferred.replicas[0].process().signal(Signal::SIGSTOP)?;
    let load = Load { calls: CALLS as u64, ..Load::rate(20.0, Duration::from_secs(60)) };
    let calls = load.drive(world.caller(&door.client).repeat(&policies.one_server(0))).await;
    Ok(vec![
        (FROZEN_LEFT, left(preferred, &calls) * 100.0 / calls.len() as f64),
        (FROZEN_SLOWEST, Latencies::of(&calls).at(99.0).unwrap_or(f64::INFINITY)),
    ])
}
