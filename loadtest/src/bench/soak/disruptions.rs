//! The rollouts, rotations and faults of a soak.
//!
//! They come one at a time, each once every region has recovered from the last. Two at once can leave a stray
//! that the manual owns to, as when a gateway is killed with revocations that it could not yet deliver.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::SliceRandom};
use rig::{Calls, Fault, Kind, Signal, eventually, json};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::{
    api_route::ApiRoute,
    region::{ARENA, LOBBY, Region},
    report_step,
    world::World,
};
use crate::bench::chosen;

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Disruption {
    /// A replica is replaced, and gets SIGTERM
    Rollout,
    /// Both Fleets get a new image
    FleetRollout,
    /// The CA is replaced everywhere
    Rotation,
    /// A replica gets SIGKILL
    Crash,
    /// A replica freezes
    Freeze,
    /// The link from other regions refuses connections
    LinkRefused,
    /// It passes nothing, and then delivers late
    LinkSilent,
    /// It passes requests but not replies
    LinkDeaf,
    /// It has 250 ms round trips and 2% loss
    LinkLossy,
    /// The front door refuses matchmakers
    DoorRefused,
    /// Its replies to them are lost
    DoorDeaf,
    /// The API server answers 500
    ApiFailing,
    /// It answers writes with 429
    ApiThrottling,
    /// It answers nothing
    ApiHung,
    /// It takes 2 s over each write
    ApiSlow,
    /// It stores writes, and does not answer them
    ApiDeaf,
    /// Its watches stall, and then expire
    WatchesLost,
    /// It is killed and started again
    ApiRestart,
    /// The second API server, which has every connection, is rolled while the balancer moves on
    SecondApiRolled,
    /// It freezes
    SecondApiFrozen,
    /// It loses etcd
    SecondApiCutOff,
}

#[derive(Debug, PartialEq)]
struct Turn {
    disruption: Disruption,
    region: usize,
    /// Which replicas a fault of the API server reaches: one, the other or both.
    replicas: std::ops::Range<usize>,
    length: Duration,
    pause: Duration,
}

/// Deals from a deck that is shuffled whenever it runs out, so that no disruption is left out for long.
fn turns(seed: u64, mut deck: Vec<Disruption>, regions: usize) -> impl Iterator<Item = Turn> {
    let mut random = StdRng::seed_from_u64(seed);
    let round = move || {
        deck.shuffle(&mut random);
        let turn = |disruption: &Disruption| Turn {
            disruption: *disruption,
            region: random.random_range(0..regions),
            replicas: [0..1, 1..2, 0..2][random.random_range(0..3usize)].clone(),
            length: Duration::from_millis(random.random_range(1000..10_000)),
            pause: Duration::from_millis(random.random_range(2000..6000)),
        };
        deck.iter().map(turn).collect::<Vec<_>>()
    };
    std::iter::repeat_with(round).flatten()
}

/// Causes disruptions until the run is `over`, and returns how many.
pub async fn run(world: &World, seed: u64, only: &[Disruption], over: &CancellationToken) -> Result<usize> {
    report_step(format_args!("The seed is {seed}."));
    let mut count = 0;
    for turn in turns(seed, chosen(only), world.regions.len()) {
        if over.run_until_cancelled(sleep(turn.pause)).await.is_none() {
            break;
        }
        let region = &world.regions[turn.region];
        count += 1;
        report_step(format_args!("{count}: {:?} in {}", turn.disruption, region.name));
        let caused = cause(&turn, count, world, region).await;
        region.heal()?;
        caused.and(world.comes_to_rest().await).with_context(|| format!("disruption {count}, {turn:?}"))?;
    }
    Ok(count)
}

async fn cause(turn: &Turn, number: usize, world: &World, region: &Region) -> Result<()> {
    let routes = &region.api[turn.replicas.clone()];
    let inject = |calls, fault| routes.iter().for_each(|api| api.proxy.inject(calls, fault));
    match turn.disruption {
        Disruption::Rollout => return roll_replica(world, region).await,
        Disruption::FleetRollout => return roll_fleets(region, number).await,
        Disruption::Rotation => return world.rotate().await,
        Disruption::Crash => {
            region.replaceable().usher.kill();
            return world.keep_log(&region.name, &region.replace_replica().await?.usher);
        }
        Disruption::ApiRestart => return region.ns.plane().restart_api_server().await,
        Disruption::SecondApiRolled | Disruption::SecondApiFrozen | Disruption::SecondApiCutOff => {
            return fail_second_api_server(turn, world, region).await;
        }
        Disruption::Freeze => {
            region.replaceable().usher.signal(Signal::SIGSTOP)?;
            sleep(turn.length).await;
            return region.replaceable().usher.signal(Signal::SIGCONT);
        }
        Disruption::LinkRefused => region.link.refuse().await,
        Disruption::LinkSilent => region.link.silence(),
        Disruption::LinkDeaf => region.link.drop_replies(),
        Disruption::LinkLossy => {
            region.link.delay(Duration::from_millis(250));
            region.link.lose(0.02);
        }
        Disruption::DoorRefused => region.front.refuse().await,
        Disruption::DoorDeaf => region.front.drop_replies(),
        Disruption::ApiFailing => inject(Calls::All, Fault::Status(500)),
        Disruption::ApiThrottling => inject(Calls::Writes, Fault::Status(429)),
        Disruption::ApiHung => inject(Calls::All, Fault::Hang),
        Disruption::ApiSlow => inject(Calls::Writes, Fault::Delay(Duration::from_secs(2))),
        Disruption::ApiDeaf => inject(Calls::Writes, Fault::LoseReply),
        Disruption::WatchesLost => inject(Calls::Watches, Fault::Hang),
    }
    sleep(turn.length).await;
    if turn.disruption == Disruption::WatchesLost {
        routes.iter().for_each(|api| api.proxy.expire_watches());
    }
    Ok(())
}

async fn fail_second_api_server(turn: &Turn, world: &World, region: &Region) -> Result<()> {
    let second = &region.second_api_server;
    try_join_all(region.api.iter().map(|api| api.move_to(second.address()))).await?;
    sleep(turn.pause).await;
    world.comes_to_rest().await?;

    region.api.iter().for_each(ApiRoute::move_on);
    match turn.disruption {
        Disruption::SecondApiFrozen => second.signal(Signal::SIGSTOP)?,
        Disruption::SecondApiCutOff => second.etcd_link()?.refuse().await,
        _ => second.signal(Signal::SIGTERM)?,
    }
    // Long enough, at times, for a frozen one to be found out.
    sleep(turn.length * 2).await;
    second.etcd_link()?.heal()?;
    second.restart().await
}

async fn roll_replica(world: &World, region: &Region) -> Result<()> {
    let old = region.replace_replica().await?;
    let ended = old.usher.terminate().await;
    world.keep_log(&region.name, &old.usher)?;
    let status = ended?;
    ensure!(status.success(), "the old replica ended with {status}");
    Ok(())
}

/// Done once every Ready server has the new image. Allocated ones keep the old.
async fn roll_fleets(region: &Region, version: usize) -> Result<()> {
    let image = json!(format!("example.com/game:v{version}"));
    let pointer = "/spec/template/spec/containers/0/image";
    let pod = json!({"spec": {"containers": [{"name": "game", "image": image}]}});
    let patch = json!({"spec": {"template": {"spec": {"template": pod}}}});
    for fleet in [ARENA, LOBBY] {
        eventually("a Fleet takes its new image", || region.ns.patch(Kind::FLEET, fleet, &patch)).await?;
    }
    eventually("the Fleets have rolled out", || async {
        sleep(Duration::from_secs(2)).await;
        let mut servers = region.ns.list(Kind::GAME_SERVER).await?;
        servers.retain(|server| server["metadata"]["ownerReferences"].is_array());
        let old =
            servers.iter().filter(|s| s["status"]["state"] == "Ready" && s.pointer(pointer) != Some(&image));
        ensure!(old.clone().count() == 0, "{} Ready servers have an old image", old.count());
        Ok(())
    })
    .await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_seed_fixes_the_disruptions_and_each_round_has_them_all() {
        let all = chosen::<Disruption>(&[]);
        let dealt = |seed| turns(seed, all.clone(), 3).take(all.len() * 2).collect::<Vec<_>>();
        assert_eq!(dealt(7), dealt(7));
        assert_ne!(dealt(7), dealt(8));
        for round in dealt(7).chunks(all.len()) {
            assert!(all.iter().all(|disruption| round.iter().any(|turn| turn.disruption == *disruption)));
        }
    }
}
