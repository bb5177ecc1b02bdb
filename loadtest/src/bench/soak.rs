//! `loadtest soak`: every role in several regions, under load and one disruption after another, and then a verdict.

mod api_route;
mod certificates;
mod disruptions;
mod growth;
mod ledger;
mod matches;
mod region;
mod sabotage;
mod services;
mod world;

use std::{path::PathBuf, sync::Arc, time::Duration};

use anyhow::{Context, Result, anyhow};
use clap::value_parser;
use tokio_util::sync::CancellationToken;

use self::{
    growth::{Gauge, Growth},
    ledger::Finding,
    matches::Matches,
    services::Services,
    world::World,
};
use super::{
    Table, UsherPath,
    gateway::USHER,
    require,
    table::{Line, Target},
};
use crate::{
    Verdict, duration,
    load::{Load, Summary},
    terminal,
};

const NONE: Target = Target::AtMost(0.0);
const SERVED: Line = Line::worst("Matches served", Target::None);
const RETRIES: Line = Line::worst("Calls that were sent again", Target::None);
const DISRUPTIONS: Line = Line::worst("Rollouts, rotations and faults", Target::None);
const UNSERVED: Line = Line::worst("Matches never served", NONE);
const FINDINGS: [(Finding, Line); 4] = [
    (Finding::Duplicate, Line::worst("Servers or rooms given out twice", NONE)),
    (Finding::Forgotten, Line::worst("Repeated keys that did not get their server", NONE)),
    (Finding::Stray, Line::worst("Strays", NONE)),
    (Finding::Ended, Line::worst("Matches ended in play", NONE)),
];
const GROWTH: [(Gauge, Line); 3] = [
    (Gauge::Memory, Line::worst("Processes whose memory grew", NONE)),
    (Gauge::Tasks, Line::worst("Processes whose tasks grew", NONE)),
    (Gauge::Files, Line::worst("Processes whose file descriptors grew", NONE)),
];

#[derive(clap::Args)]
#[group(skip)]
#[command(after_help = "Examples:
  loadtest soak --keep soak-logs
  loadtest soak --duration 5m --seed 7 --only crash,rotation -- --log-level debug
  loadtest soak --duration 30s --sabotage")]
pub struct Args {
    #[command(flatten)]
    usher: UsherPath,
    /// How long the load lasts. In a run of a few minutes, warming up can pass for growth
    #[arg(long, value_name = "DURATION", default_value = "30m", value_parser = long_enough)]
    duration: Duration,
    /// Matches a second, over all regions
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = value_parser!(u8).range(1..=100))]
    rate: u8,
    /// How many regions, each with two API servers of its own
    #[arg(long, value_name = "N", default_value_t = 2, value_parser = value_parser!(u8).range(2..=5))]
    regions: u8,
    /// Fixes the order, place and length of the disruptions [default: a random one, which is printed]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Draw only from these disruptions
    #[arg(long, value_name = "DISRUPTIONS", value_delimiter = ',', ignore_case = true)]
    only: Vec<disruptions::Disruption>,
    /// In place of disruptions, do the damage that each check looks for, to see that it fails
    #[arg(long, conflicts_with_all = ["seed", "only"])]
    sabotage: bool,
    /// Write the verdict as JSON, every sample as CSV, every retry, and every process's log into this folder
    #[arg(long, value_name = "DIR")]
    keep: Option<PathBuf>,
    /// More arguments for `usher serve`
    #[arg(last = true)]
    serve: Vec<String>,
}

fn long_enough(text: &str) -> Result<Duration, String> {
    let duration = duration::parse(text)?;
    if duration < Duration::from_secs(10) { Err("a soak lasts at least 10s".into()) } else { Ok(duration) }
}

/// Tells what happens, with the time as usher's logs have it.
fn report_step(text: impl std::fmt::Display) {
    terminal::note(format_args!("{} {text}", jiff::Timestamp::now().strftime("%H:%M:%S%.3f")));
}

pub async fn run(args: Args) -> Result<Verdict> {
    let usher = args.usher.find()?;
    require(&["etcd", "kube-apiserver", "haproxy"])?;
    if let Some(folder) = &args.keep {
        std::fs::create_dir_all(folder).with_context(|| format!("cannot create {}", folder.display()))?;
    }
    report_step(format_args!("Starting {} regions.", args.regions));
    let world = Arc::new(World::start(&usher, &args).await?);
    let services = Services::start(&world.regions[0]).await?;
    let mut growth = Growth::of(&world, &services);

    let mut table = Table::new(vec![USHER], USHER);
    let outcome = soak(&args, &world, &services, &mut growth, &mut table).await;
    for (gauge, line) in GROWTH {
        growth.grown(gauge).into_iter().for_each(|count| table.record(line, USHER, count as f64));
    }
    terminal::print(format_args!("{}\n\n{}", growth.markdown(), table.markdown()));
    if let Some(folder) = &args.keep {
        world.keep_logs(&services)?;
        std::fs::write(folder.join("samples.csv"), growth.csv())?;
        std::fs::write(folder.join("verdict.json"), format!("{:#}\n", table.json()))?;
    }
    outcome.map(|()| table.verdict())
}

async fn soak(
    args: &Args,
    world: &Arc<World>,
    services: &Services,
    growth: &mut Growth<'_>,
    table: &mut Table,
) -> Result<()> {
    let (matches, over) = (Arc::new(Matches::new(world.clone())), CancellationToken::new());
    let load = async {
        let matches = matches.clone();
        let load = Load::rate(args.rate.into(), args.duration);
        let samples = load.drive_until(&over, move |_| matches.clone().make()).await;
        over.cancel();
        samples
    };
    let disrupt = async {
        // A disruption that cannot go on ends the run, which still reports what it has seen.
        let _ends_the_run = over.drop_guard_ref();
        if args.sabotage {
            return sabotage::run(world, &over).await.map(|()| 0);
        }
        disruptions::run(world, args.seed.unwrap_or_else(|| rand::random::<u32>().into()), &args.only, &over)
            .await
    };
    let watch = async {
        let _ends_the_run = over.drop_guard_ref();
        tokio::select! {
            () = over.cancelled() => Ok(()),
            failed = growth.follow(args.duration) => failed,
            failed = services.exercise(world) => failed,
            interrupted = terminal::interrupted() => interrupted.and(Err(anyhow!("it was interrupted"))),
        }
    };
    let (samples, disruptions, watched) = tokio::join!(load, disrupt, watch);

    report_step("The load is over. Waiting for the last matches, and for revocations.");
    let audited = matches.close_books().await;
    let (summary, retries) = (Summary::of(&samples), matches.retries());
    if let Some(folder) = &args.keep {
        std::fs::write(folder.join("retries.log"), retries.concat())?;
    }
    table.record(SERVED, USHER, summary.allocated as f64);
    table.record(RETRIES, USHER, retries.len() as f64);
    if let Ok(disruptions) = disruptions {
        table.record(DISRUPTIONS, USHER, disruptions as f64);
    }
    table.record(UNSERVED, USHER, summary.failed as f64);
    for (finding, line) in FINDINGS {
        table.record(line, USHER, matches.count(finding) as f64);
    }
    disruptions.and(watched).and(audited)
}
