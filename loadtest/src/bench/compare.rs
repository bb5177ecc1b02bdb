//! `loadtest compare`: how near allocation comes to the one write that it needs.

mod cost;
mod memory;
mod raw;
mod speed;
mod stock;
mod waiting;

use std::{collections::BTreeMap, path::PathBuf, time::Duration};

use anyhow::Result;
use clap::value_parser;
use rig::{ControlPlane, Tuning};
use tokio::sync::OnceCell;

use self::stock::Stock;
use super::{
    Common, Rows, Table,
    gateway::{Make, USHER},
    in_turn, size,
};
use crate::{
    Verdict, duration,
    load::{Sample, Summary},
    terminal,
};

const RAW: &str = "raw write";

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Row {
    /// One caller with random pauses, with and without a key
    Latency,
    /// 40 callers on one replica: rate and CPU
    Burst,
    /// 40 callers on three replicas: rate, failures and packing
    Replicas,
    /// 200 callers filling counters on shared servers: plain, with keys, and forwarded
    Counters,
    /// What a second gateway in front adds
    Forwarding,
    /// Requests that wait for capacity: their memory and CPU, and how soon one takes a new server
    Waiting,
    /// Anonymous memory with many servers
    Memory,
    /// Memory while servers are allocated, deleted and replaced
    Churn,
}

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    #[command(flatten)]
    common: Common,
    #[command(flatten)]
    rows: Rows<Row>,
    /// Also measure this other build of usher
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,
    /// Leave out Agones at its default settings, which takes the longest
    #[arg(long, requires = "agones")]
    tuned_only: bool,
    /// Use servers that have no managedFields, as usher's controllers leave them
    #[arg(long)]
    no_managed_fields: bool,
    /// Calls by the one caller
    #[arg(long, value_name = "N", default_value_t = 100, value_parser = size)]
    calls: usize,
    /// Allocations in a burst, from half as many servers again
    #[arg(long, value_name = "N", default_value_t = 1000, value_parser = size)]
    allocations: usize,
    /// Counter increments, on twice the servers of 100 rooms that they need
    #[arg(long, value_name = "N", default_value_t = 4000, value_parser = size)]
    increments: usize,
    /// Requests that wait at once
    #[arg(long, value_name = "N", default_value_t = 10_000, value_parser = size)]
    waiting: usize,
    /// How long their CPU is measured for
    #[arg(long, value_name = "DURATION", default_value = "20s", value_parser = duration::parse)]
    idle: Duration,
    /// Servers for the memory and churn rows
    #[arg(long, value_name = "N", default_value_t = 10_000, value_parser = size)]
    servers: usize,
    /// How long the churn lasts
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = duration::parse)]
    churn: Duration,
    /// Servers allocated and replaced each second of the churn
    #[arg(long, value_name = "N", default_value_t = 40, value_parser = value_parser!(u16).range(1..))]
    churn_rate: u16,
    /// Start no more calls once one measurement has taken this long
    #[arg(long, value_name = "DURATION", default_value = "15s", value_parser = duration::parse)]
    time_limit: Duration,
}

/// What the rows share.
struct Lab<'a> {
    args: &'a Args,
    plane: ControlPlane,
    /// A cluster with no servers, so that a front door adds no watcher to the one under load.
    front: OnceCell<ControlPlane>,
    stock: Stock,
    makes: Vec<Make>,
    table: Table,
}

pub async fn run(args: Args) -> Result<Verdict> {
    let (usher, agones) = args.common.prepare(&["allocator"])?;
    let mut makes = vec![Make::Usher];
    makes.extend(args.baseline.clone().map(Make::Baseline));
    for tuned in [false, true].into_iter().filter(|tuned| *tuned || !args.tuned_only) {
        makes.extend(agones.clone().map(|programs| Make::Agones { programs, tuned }));
    }
    terminal::note("Starting etcd and kube-apiserver.");
    let plane = ControlPlane::real(&usher, Tuning::Stock).await?;
    let table = Table::new(std::iter::once(RAW).chain(makes.iter().map(Make::name)).collect(), USHER);
    let stock = Stock::new(plane.namespace_named("games").await?, !args.no_managed_fields);
    let mut lab = Lab { args: &args, plane, front: OnceCell::new(), stock, makes, table };

    let outcome = async {
        for (row, round) in args.rows.rounds(&[Row::Churn]) {
            lab.measure(row, round).await?;
        }
        Ok(())
    };
    let outcome = outcome.await;
    args.common.finish(&lab.table, outcome)
}

impl Lab<'_> {
    /// Runs one subject at a time, since an idle gateway's watch would tax the others' writes.
    async fn measure(&mut self, row: Row, round: u8) -> Result<()> {
        if row == Row::Churn {
            return self.churn().await;
        }
        let subjects: Vec<_> = std::iter::once(None).chain(self.makes.iter().cloned().map(Some)).collect();
        for subject in in_turn(&subjects, round) {
            match (row, &subject) {
                (Row::Latency, None) => self.raw_latency().await?,
                (Row::Latency, Some(make)) => self.latency(make).await?,
                (Row::Burst, None) => self.raw_rate(&[speed::BURST_RATE], Some(&speed::BURST_COST)).await?,
                (Row::Burst, Some(make)) => self.burst(make).await?,
                (Row::Replicas, None) => {
                    self.raw_rate(&[speed::REPLICAS_RATE], Some(&speed::REPLICAS_COST)).await?;
                }
                (Row::Replicas, Some(make)) => self.replicas(make).await?,
                (Row::Counters, None) => self.raw_rate(&speed::COUNTER_RATES, None).await?,
                (Row::Counters, Some(make)) => self.counters(make).await?,
                (Row::Forwarding, Some(make)) => self.forwarding(make).await?,
                (Row::Memory, Some(make)) => self.memory(make).await?,
                (Row::Waiting, Some(Make::Usher)) => self.waiting().await?,
                (Row::Forwarding | Row::Memory, None) | (Row::Waiting | Row::Churn, _) => {}
            }
        }
        Ok(())
    }
}

/// The summary, after telling the user why calls failed: the commonest messages, and when each was first and last seen.
fn summarise(samples: &[Sample]) -> Summary {
    const SHOWN: usize = 8;
    let mut failures: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for sample in samples {
        if let Err(failure) = &sample.outcome {
            failures
                .entry((&failure.code, terminal::one_line(&failure.message)))
                .or_default()
                .push(sample.due);
        }
    }
    let mut failures = Vec::from_iter(failures);
    failures.sort_by_key(|(_, times)| std::cmp::Reverse(times.len()));
    for ((code, message), times) in failures.iter().take(SHOWN) {
        let (count, all) = (times.len(), samples.len());
        let (first, last) = (times[0], times[count - 1]);
        terminal::note(format_args!(
            "  {count} of {all} calls, {first:.1?} to {last:.1?}: {code}: {message}"
        ));
    }
    Summary::of(samples)
}
