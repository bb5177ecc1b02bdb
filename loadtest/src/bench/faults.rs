//! `loadtest faults`: what callers see while a region fails, and what is left behind.
//!
//! The regions are namespaces of one API server, each with gateways and proxies of its own. Front doors live
//! on a second API server. Every row starts afresh, so no gateway remembers an earlier fault.

mod accounting;
mod control_plane;
mod replicas;
mod timing;
mod world;

use std::time::Duration;

use anyhow::{Context, Result};
use clap::value_parser;
use futures::{StreamExt, stream};
use rig::{ControlPlane, Tuning};

use self::world::Stage;
use super::{
    Agones, Common, Rows, Table, chosen,
    gateway::Make,
    in_turn, size,
    table::{Line, Target},
};
use crate::{Verdict, duration, terminal};

const UNSERVED: Line = Line::worst("Calls unserved, in the worst row", Target::AtMost(0.0));

/// What one row measured.
type Figures = Vec<(Line, f64)>;

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
enum Row {
    /// The preferred region refuses connections
    Refused,
    /// It goes silent on an open connection
    Silent,
    /// It is alive, but takes 2 s to answer
    Slow,
    /// It answers probes, but its API server hangs
    Hung,
    /// It comes back after 2 s
    ShortOutage,
    /// It comes back after --long-outage
    LongOutage,
    /// It allocates, but the reply is lost
    LostReply,
    /// One key is sent to three replicas at once
    OneKey,
    /// Replicas are restarted under load
    Restart,
    /// The front door dies mid-call, and the retry goes to another
    DoorDies,
    /// One replica of three dies behind haproxy
    ReplicaDies,
    /// One of three freezes behind nginx
    ReplicaFreezes,
    /// One of a cluster's two API servers is rolled
    ApiRolls,
    /// It loses etcd
    ApiLosesEtcd,
    /// It freezes
    ApiFreezes,
    /// etcd is restored from a copy
    EtcdRestored,
    /// No fault: five regions, 250 ms round trips, 1% loss
    Lossy,
}

/// Whose gateway is the front door, and whose are the regions'.
#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Setup {
    /// usher in front of usher
    Usher,
    /// usher in front of Agones
    AgonesRemote,
    /// usher in front of one address with both behind it
    Mixed,
    /// Agones in front of Agones
    Agones,
}

impl Setup {
    fn name(self) -> &'static str {
        match self {
            Self::Usher => "usher → usher",
            Self::AgonesRemote => "usher → Agones",
            Self::Mixed => "usher → both",
            Self::Agones => "Agones → Agones",
        }
    }

    /// The front door's make, and the makes behind a region's address. `None` if that needs Agones.
    fn makes(self, agones: Option<&Agones>) -> Option<(Make, Vec<Make>)> {
        // Tuned, so that the batch wait does not drown what is being measured.
        let agones = agones.map(|programs| Make::Agones { programs: programs.clone(), tuned: true });
        Some(match self {
            Self::Usher => (Make::Usher, vec![Make::Usher]),
            Self::AgonesRemote => (Make::Usher, vec![agones?]),
            Self::Mixed => (Make::Usher, vec![Make::Usher, agones?]),
            Self::Agones => (agones.clone()?, vec![agones?]),
        })
    }
}

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    #[command(flatten)]
    common: Common,
    #[command(flatten)]
    rows: Rows<Row>,
    /// Run only these columns [default: all that the binaries allow]
    #[arg(long, value_name = "SETUPS", value_delimiter = ',', ignore_case = true, requires = "agones")]
    setups: Vec<Setup>,
    /// Rows to run at once. Most of their time is waiting, but each one's start disturbs the others' timings
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u8).range(1..))]
    jobs: u8,
    /// Long enough for a gateway's back-off to reach its cap
    #[arg(long, value_name = "DURATION", default_value = "70s", value_parser = duration::parse)]
    long_outage: Duration,
    /// Calls over the lossy links, at 100 a second
    #[arg(long, value_name = "N", default_value_t = 3000, value_parser = size)]
    lossy_calls: usize,
}

pub async fn run(args: Args) -> Result<Verdict> {
    let (usher, agones) = args.common.prepare(&["allocator"])?;
    terminal::note("Starting two API servers.");
    let (doors, regions) = tokio::try_join!(
        ControlPlane::real(&usher, Tuning::Cheap),
        ControlPlane::real(&usher, Tuning::Cheap)
    )?;
    let stage = |setup: Setup| {
        let (front, remote) = setup.makes(agones.as_ref())?;
        Some((setup.name(), Stage { doors: doors.clone(), regions: regions.clone(), front, remote }))
    };
    let stages: Vec<_> = chosen(&args.setups).into_iter().filter_map(stage).collect();
    let mut table = Table::new(stages.iter().map(|(name, _)| *name).collect(), Setup::Usher.name());

    let mut runs = Vec::new();
    for (row, round) in args.rows.rounds(&[Row::LongOutage, Row::Lossy]) {
        runs.extend(in_turn(&stages, round).into_iter().map(|(name, stage)| (row, name, stage)));
    }
    let args = &args;
    let run = |(row, name, stage): (Row, &'static str, Stage)| async move {
        let figures = measure(row, &stage, args).await.with_context(|| format!("row {row:?} of {name}"))?;
        anyhow::Ok((name, figures))
    };
    let mut results = stream::iter(runs).map(run).buffered(args.jobs.into());
    // One row that cannot finish should not cost the others their figures.
    let mut outcome = Ok(());
    let mut unserved = Vec::new();
    while let Some(result) = results.next().await {
        match result {
            Ok((name, (figures, failed))) => {
                figures.into_iter().for_each(|(line, value)| table.record(line, name, value));
                unserved.push((name, failed));
            }
            Err(error) => {
                terminal::note(format_args!("{error:#}"));
                outcome = Err(error);
            }
        }
    }
    for (name, _) in &stages {
        if let Some(worst) = unserved.iter().filter(|(of, _)| of == name).map(|(_, failed)| *failed).max() {
            table.record(UNSERVED, name, worst as f64);
        }
    }
    args.common.finish(&table, outcome)
}

/// The row's figures, and how many of its calls failed.
async fn measure(row: Row, stage: &Stage, args: &Args) -> Result<(Figures, usize)> {
    let world = world::World::new(stage);
    let figures = match row {
        Row::Refused => timing::refused(&world).await,
        Row::Silent => timing::silent(&world).await,
        Row::Slow => accounting::slow(&world).await,
        Row::Hung => timing::hung(&world).await,
        Row::ShortOutage => timing::outage(&world, Duration::from_secs(2), timing::AFTER_SHORT).await,
        Row::LongOutage => timing::outage(&world, args.long_outage, timing::AFTER_LONG).await,
        Row::LostReply => accounting::lost_reply(&world).await,
        Row::OneKey => accounting::one_key(&world).await,
        Row::Restart => accounting::restart(&world).await,
        Row::DoorDies => accounting::door_dies(&world).await,
        Row::ReplicaDies => replicas::dies(&world).await,
        Row::ReplicaFreezes => replicas::freezes(&world).await,
        Row::ApiRolls => control_plane::rolls(stage).await,
        Row::ApiLosesEtcd => control_plane::loses_etcd(stage).await,
        Row::ApiFreezes => control_plane::freezes(stage).await,
        Row::EtcdRestored => control_plane::restored(stage).await,
        Row::Lossy => timing::lossy(&world, args.lossy_calls).await,
    };
    Ok((figures?, world.unserved()))
}
