//! `loadtest capacity`: whether players get matches while Fleets have to grow.
//!
//! Every measurement gets two new clusters. The front door is in `home`, and prefers `far`.

mod world;

use std::{path::Path, time::Duration};

use anyhow::Result;
use rig::{Answered, Request, Value, json};
use tokio::time::{Instant, sleep, sleep_until};

use self::world::{Scaling, World};
use super::{
    Agones, Common, Table, chosen,
    gateway::{AGONES, USHER},
    table::{Line, Target},
};
use crate::{Verdict, duration};

const BUFFER: u32 = 5;
const MAXIMUM: u32 = 2000;
/// In matches a second.
const RATE: f64 = 4.0;
/// The time after a loss that a plain Fleet is given.
const GRACE: Duration = Duration::from_secs(25);

const NONE: Target = Target::AtMost(0.0);
const LOSS_EARLY: Line = Line::median("Loss: refused in the first 25 s", "%", Target::None);
const LOSS_LATE: Line = Line::median("Loss: refused from then on", "%", Target::AtMost(2.0));
const LOSS_SIZE: Line = Line::median("Loss: largest size over the load's", "times", Target::AtMost(2.0));
const HEADROOM_EARLY: Line =
    Line::median("With headroom: refused in the first 25 s", "%", Target::AtMost(2.0));
const HEADROOM_LATE: Line = Line::median("With headroom: refused from then on", "%", Target::AtMost(2.0));
const OVERFLOW_FAILED: Line = Line::worst("Overflow: failed", NONE);
const OVERFLOW_WAKE: Line = Line::median("Overflow: from a wait until it wakes", "s", Target::AtMost(2.0));
const PENDING_FAILED: Line = Line::worst("Overflow, Pods Pending: failed", NONE);
const PENDING_FLAPS: Line = Line::worst("Overflow, Pods Pending: times that it shrank", NONE);
const RAMP_FAILED: Line = Line::worst("Tenfold rise: failed", NONE);
const RAMP_WAIT: Line = Line::median("Tenfold rise: 99th percentile wait", "start-ups", Target::AtMost(1.0));
/// One buffer in each start-up time, at the usual service level, needs under three buffers.
const LOOP_SIZE: Line = Line::median("A caller loops: largest size", "buffers", Target::AtMost(3.0));
const HOPELESS_SIZE: Line = Line::median("The same, and nothing could match", "buffers", Target::AtMost(1.0));

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Row {
    /// The region that serves four matches a second dies, under plain Buffer autoscalers
    Loss,
    /// The same after 90 s, with a service level and headroom
    Headroom,
    /// The first cluster is at its maximum, and the second idles at zero
    Overflow,
    /// The same, and the second has no node for a minute
    Pending,
    /// Traffic rises tenfold in two minutes, with a service level
    Ramp,
    /// One caller repeats a refused request 100 times a second
    Loop,
}

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    #[command(flatten)]
    common: Common,
    /// Run only these rows
    #[arg(long, value_name = "ROWS", value_delimiter = ',', ignore_case = true)]
    only: Vec<Row>,
    /// How long a game takes to be Ready
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = duration::parse)]
    start_up: Duration,
    /// How long a match lasts
    #[arg(long = "match", value_name = "DURATION", default_value = "30s", value_parser = duration::parse)]
    length: Duration,
}

type Figures = Vec<(Line, f64)>;

pub async fn run(args: Args) -> Result<Verdict> {
    let (usher, agones) = args.common.prepare(&["allocator", "controller", "extensions"])?;
    let subjects: Vec<_> =
        [(USHER, None)].into_iter().chain(agones.as_ref().map(|agones| (AGONES, Some(agones)))).collect();
    let mut table = Table::new(subjects.iter().map(|(name, _)| *name).collect(), USHER);
    let outcome = async {
        for row in chosen(&args.only) {
            // Agones has no headroom, and a Fleet of its that is at zero stays there.
            let applies =
                |(_, agones): &&(_, Option<_>)| agones.is_none() || matches!(row, Row::Loss | Row::Ramp);
            for (name, agones) in subjects.iter().filter(applies) {
                let figures = measure(row, &usher, *agones, &args).await?;
                figures.into_iter().for_each(|(line, figure)| table.record(line, name, figure));
            }
        }
        Ok(())
    };
    let outcome = outcome.await;
    args.common.finish(&table, outcome)
}

async fn measure(row: Row, usher: &Path, agones: Option<&Agones>, args: &Args) -> Result<Figures> {
    let mut world = World::start(usher, agones, args.start_up, row == Row::Pending).await?;
    let plain = Scaling { buffer: BUFFER, maximum: MAXIMUM, annotations: json!({}) };
    let with = |annotations: Value| Scaling { annotations, ..plain };
    match row {
        Row::Loss => loss(&world, args, &plain, Duration::from_secs(30)).await,
        Row::Headroom => {
            let ready =
                with(json!({"usher.dev/service-level": "99.9%", "usher.dev/failover-headroom": "true"}));
            let figures = loss(&world, args, &ready, Duration::from_secs(90)).await?;
            Ok([HEADROOM_EARLY, HEADROOM_LATE].into_iter().zip(figures.into_iter().map(|it| it.1)).collect())
        }
        Row::Overflow | Row::Pending => {
            overflow(&mut world, &with(json!({"usher.dev/scale-to-zero": "true"})), row == Row::Pending).await
        }
        Row::Ramp => ramp(&world, args, &with(json!({"usher.dev/service-level": "99.9%"}))).await,
        Row::Loop => looping(&world, &plain).await,
    }
}

fn refused(calls: &[Answered]) -> f64 {
    calls.iter().filter(|call| !call.is_served).count() as f64
}

fn percent_refused(calls: &[Answered]) -> f64 {
    100.0 * refused(calls) / calls.len() as f64
}

async fn loss(world: &World, args: &Args, home: &Scaling, steady: Duration) -> Result<Figures> {
    let needed = RATE * (args.length + args.start_up).as_secs_f64();
    tokio::try_join!(world.stock_far((2.0 * needed) as u32), world.scale_home(home))?;
    let matches = world.play(world.request(), |_| RATE, args.length);
    sleep(steady).await;
    world.kill_far()?;
    let (lost, sizes) = (Instant::now(), world.follow_size());
    let early = matches.between(lost, lost + GRACE).await;
    let late = matches.between(lost + GRACE, lost + GRACE + Duration::from_secs(45)).await;
    Ok(vec![
        (LOSS_EARLY, percent_refused(&early)),
        (LOSS_LATE, percent_refused(&late)),
        (LOSS_SIZE, sizes.largest() / needed),
    ])
}

/// No match ends, so every request after the first cluster's twenty needs the second.
async fn overflow(world: &mut World, home: &Scaling, is_pending: bool) -> Result<Figures> {
    tokio::try_join!(world.stock_far(20), world.scale_home(home))?;
    for _ in 0..20 {
        world.allocate(&world.request()).await?;
    }
    let (began, sizes) = (Instant::now(), world.follow_size());
    let matches = world.play(world.request().header("usher-wait", "2m"), |_| 1.0, Duration::from_hours(1));
    if is_pending {
        sleep_until(began + Duration::from_mins(1)).await;
        world.add_nodes().await?;
    }
    let calls = matches.between(began, began + Duration::from_secs(70)).await;
    let first = calls.iter().map(|call| call.sent).min().unwrap_or(began);
    Ok(match is_pending {
        true => vec![(PENDING_FAILED, refused(&calls)), (PENDING_FLAPS, sizes.falls() as f64)],
        false => vec![(OVERFLOW_FAILED, refused(&calls)), (OVERFLOW_WAKE, sizes.first_rise_after(first))],
    })
}

async fn ramp(world: &World, args: &Args, home: &Scaling) -> Result<Figures> {
    const STEADY: Duration = Duration::from_secs(20);
    const RISE: Duration = Duration::from_mins(2);
    world.scale_home(home).await?;
    let rate = |time: Duration| 0.5 + 4.5 * time.saturating_sub(STEADY).div_duration_f64(RISE).min(1.0);
    let (began, request) = (Instant::now() + STEADY, world.request().header("usher-wait", "1m"));
    let calls = world.play(request, rate, args.length).between(began, began + RISE).await;
    let wait = |call: &Answered| {
        if call.is_served { call.took.div_duration_f64(args.start_up) } else { f64::INFINITY }
    };
    let mut waits: Vec<_> = calls.iter().map(wait).collect();
    waits.sort_by(f64::total_cmp);
    let late = waits.get(waits.len() * 99 / 100).copied().unwrap_or(f64::NAN);
    Ok(vec![(RAMP_FAILED, refused(&calls)), (RAMP_WAIT, late)])
}

async fn looping(world: &World, home: &Scaling) -> Result<Figures> {
    world.scale_home(home).await?;
    let mut figures = Vec::new();
    // A new server might have the second label, since games set those. None does.
    for (line, label) in [(HOPELESS_SIZE, "mode"), (LOOP_SIZE, "agones.dev/sdk-mode")] {
        let selectors = [json!({"matchLabels": {"agones.dev/fleet": "arena", label: "raid"}})];
        let request = Request::new(&json!({"namespace": world::NAMESPACE, "gameServerSelectors": selectors}));
        let (sizes, mut ticks) = (world.follow_size(), tokio::time::interval(Duration::from_millis(10)));
        for number in 0..3000 {
            ticks.tick().await;
            let outcome = world.allocate(&request.key(&format!("{label}-{number}"))).await;
            anyhow::ensure!(outcome.is_err(), "a server that does not match was allocated");
        }
        figures.push((line, sizes.largest() / f64::from(BUFFER)));
    }
    Ok(figures)
}
