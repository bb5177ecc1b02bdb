//! `loadtest sizing`: the autoscaler's own sizing code on a recorded trace, beside rules that are tuned in hindsight.

mod model;
mod trace;

use std::{path::PathBuf, time::Duration};

use anyhow::{Context as _, Result, ensure};

use self::{
    model::{Model, Outcome, Rule},
    trace::Trace,
};
use super::{
    Table,
    gateway::USHER,
    table::{Line, Target},
};
use crate::{Verdict, duration, terminal};

const ORACLE: &str = "Oracle";
const FIXED: &str = "Fixed buffer";
const PERCENTAGE: &str = "Percentage buffer";
/// Halvings of the range in which a rule's setting is looked for.
const BISECTIONS: u32 = 12;

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// A CSV file whose first two columns are a time and a count of arrivals. A time is a date with its time of day,
    /// or a number of seconds
    #[arg(value_name = "FILE")]
    trace: PathBuf,
    /// Scale the trace so that its busiest moment has this many matches a second
    #[arg(long, value_name = "RATE", default_value_t = 1.0, value_parser = between(0.001, 1000.0))]
    peak: f64,
    /// How long a game takes to be Ready
    #[arg(long, value_name = "DURATION", default_value = "60s", value_parser = duration::parse)]
    start_up: Duration,
    /// How long a match lasts
    #[arg(long = "match", value_name = "DURATION", default_value = "10m", value_parser = duration::parse)]
    length: Duration,
    /// The percentage of requests that should find a server
    #[arg(long, value_name = "PERCENT", default_value_t = 99.9, value_parser = between(50.0, 99.999))]
    service_level: f64,
}

fn between(least: f64, most: f64) -> impl Fn(&str) -> Result<f64, String> + Clone {
    move |text| {
        let number = text.trim().trim_end_matches('%').parse().ok();
        number
            .filter(|number| (least..=most).contains(number))
            .ok_or(format!("not a number from {least} to {most}"))
    }
}

pub fn run(args: &Args) -> Result<Verdict> {
    let file = || args.trace.display().to_string();
    let rates =
        Trace::read(&std::fs::read(&args.trace).with_context(file)?).with_context(file)?.rates(args.peak);
    ensure!(rates.len() > 2 * model::WARM_UP, "{}: it must cover more than an hour", file());
    let seconds = |time: Duration| time.as_secs().max(1) as usize;
    let model = Model::new(rates, seconds(args.start_up), seconds(args.length));
    let (level, loss) = (args.service_level / 100.0, 1.0 - args.service_level / 100.0);

    // Each rule gives more servers as its setting rises from 0 to 1.
    let tuned = |rule: &dyn Fn(f64) -> Rule| {
        let (mut low, mut high, mut best) = (0.0_f64, 1.0, model.run(rule(1.0)));
        for _ in 0..BISECTIONS {
            let outcome = model.run(rule(low.midpoint(high)));
            if outcome.refused <= loss {
                (high, best) = (low.midpoint(high), outcome);
            } else {
                low = low.midpoint(high);
            }
        }
        best
    };
    let ample = 2.0 * args.peak * args.start_up.as_secs_f64() + 50.0;
    let percentage = |least| tuned(&|share| Rule::Percentage { share: share * 0.99, least });
    let by_cost = |outcome: &Outcome| (outcome.refused > loss, outcome.idle.to_bits());
    let outcomes = [
        (USHER, Some(model.run(Rule::ServiceLevel(level)))),
        (ORACLE, Some(tuned(&|setting| Rule::Oracle { loss: 1e-9_f64.powf(setting) }))),
        (FIXED, Some(tuned(&|setting| Rule::Fixed((setting * ample).ceil() as usize)))),
        (PERCENTAGE, [1, 4, 16, 64].map(percentage).into_iter().min_by_key(by_cost)),
    ];

    let refused = Line::median("Refused", "%", Target::AtMost((2e8 * loss).round() / 1e6));
    let idle = Line::median("Idle Ready servers, on average", "servers", Target::AtMostTimes(1.5, ORACLE));
    let mut table = Table::new(outcomes.iter().map(|(name, _)| *name).collect(), USHER);
    for (name, outcome) in outcomes.into_iter().filter_map(|(name, outcome)| Some((name, outcome?))) {
        table.record(refused, name, 100.0 * outcome.refused);
        table.record(idle, name, outcome.idle);
    }
    terminal::print(table.markdown());
    Ok(table.verdict())
}
