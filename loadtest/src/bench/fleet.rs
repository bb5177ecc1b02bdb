//! `loadtest fleet`: what the controllers spend to take a Fleet from nothing to Ready.
//!
//! Every measurement gets a new control plane. The controllers reach it through a proxy that counts their
//! writes; the simulated nodes go round it.

use std::{path::Path, time::Duration};

use anyhow::{Result, ensure};
use clap::value_parser;
use rig::{
    ControlPlane, Event, HttpProxy, Kind, Namespace, Nodes, NodesOptions, Process, Tuning, Usher, fixtures,
    json,
};
use tokio::time::{Instant, sleep, timeout};

use super::{
    Agones, Common, Table,
    gateway::{AGONES, USHER},
    in_turn, mebibytes, size,
    table::{Line, Target},
};
use crate::{
    Verdict,
    duration::{self, millis},
    terminal,
};

/// The column that holds usher's figures for the larger Fleet.
const LARGE: &str = "usher, large Fleet";

const TIME: Line = Line::median("From 0 to all Ready", "s", Target::AtMostTimes(0.666, AGONES));
const WRITES: Line = Line::median("API writes per server", "writes", Target::AtMostTimes(0.5, AGONES));
const CPU: Line = Line::median("CPU per server", "ms", Target::AtMostTimes(0.2, AGONES));
const MEMORY: Line =
    Line::median("Anonymous memory, controllers and webhooks", "MiB", Target::AtMostTimes(0.2, AGONES));
const IDLE: Line = Line::worst("Writes while idle, but for the Lease", Target::AtMost(0.0));
/// "Flat", allowing for the noise of a single long run.
const FLAT: Target = Target::AtMost(1.25);
const WRITES_GROWTH: Line = Line::median("Writes per server, large Fleet over small", "times", FLAT);
const CPU_GROWTH: Line = Line::median("CPU per server, large Fleet over small", "times", FLAT);

/// A pause in the writes this long means that the controllers have finished.
const QUIET: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    #[command(flatten)]
    common: Common,
    /// The Fleet's size
    #[arg(long, value_name = "N", default_value_t = 500, value_parser = size)]
    servers: usize,
    /// The size of a second Fleet, run once on usher to see whether cost per server is flat; 0 for none
    #[arg(long, value_name = "N", default_value_t = 5000, value_parser = value_parser!(u16))]
    large: u16,
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = value_parser!(u8).range(1..))]
    rounds: u8,
    /// How long to watch the finished Fleet for writes, in the last round. Agones resyncs every 30 s
    #[arg(long, value_name = "DURATION", default_value = "35s", value_parser = duration::parse)]
    idle: Duration,
}

struct Figures {
    time: Duration,
    writes_per_server: f64,
    cpu_ms_per_server: f64,
    memory: u64,
    idle_writes: Option<usize>,
}

impl Figures {
    fn record(&self, table: &mut Table, subject: &'static str) {
        table.record(TIME, subject, self.time.as_secs_f64());
        table.record(WRITES, subject, self.writes_per_server);
        table.record(CPU, subject, self.cpu_ms_per_server);
        table.record(MEMORY, subject, mebibytes(self.memory));
        if let Some(writes) = self.idle_writes {
            table.record(IDLE, subject, writes as f64);
        }
    }
}

pub async fn run(args: Args) -> Result<Verdict> {
    let (usher, agones) = args.common.prepare(&["controller", "extensions"])?;
    let subjects: Vec<_> =
        [(USHER, None)].into_iter().chain(agones.as_ref().map(|agones| (AGONES, Some(agones)))).collect();
    let columns = subjects.iter().map(|(name, _)| *name).chain((args.large > 0).then_some(LARGE));
    let mut table = Table::new(columns.collect(), USHER);

    let outcome = async {
        for round in 0..args.rounds {
            let idle = Some(args.idle).filter(|idle| round + 1 == args.rounds && !idle.is_zero());
            for (name, agones) in in_turn(&subjects, round) {
                measure(&usher, agones, args.servers, idle).await?.record(&mut table, name);
            }
        }
        if args.large > 0 {
            let large = measure(&usher, None, args.large.into(), None).await?;
            large.record(&mut table, LARGE);
            for (growth, line, figure) in
                [(WRITES_GROWTH, WRITES, large.writes_per_server), (CPU_GROWTH, CPU, large.cpu_ms_per_server)]
            {
                table.record(growth, USHER, figure / table.value(line, USHER).unwrap_or(f64::NAN));
            }
        }
        Ok(())
    };
    let outcome = outcome.await;
    args.common.finish(&table, outcome)
}

async fn measure(
    usher: &Path,
    agones: Option<&Agones>,
    servers: usize,
    idle: Option<Duration>,
) -> Result<Figures> {
    let plane = ControlPlane::real(usher, Tuning::Stock).await?;
    let installed = Instant::now();
    plane.namespace_named("agones-system").await?;
    let pods_per_node = fixtures::SERVERS_PER_NODE;
    let options = NodesOptions { count: servers.div_ceil(pods_per_node) + 2, pods_per_node, bind: true };
    let _nodes = Nodes::start(plane.api(), options).await?;
    let proxy = HttpProxy::api_server(&plane, "controllers").await?;

    let (ours, theirs);
    let (processes, webhooks): (&[Process], _) = if let Some(agones) = agones {
        theirs = agones.controllers(proxy.kubeconfig()).await?;
        (&theirs.0, theirs.1.address())
    } else {
        ours = Usher::serve(&plane, "controllers,extensions")
            .flag("--kubeconfig", proxy.kubeconfig())
            .start()
            .await?;
        (std::slice::from_ref(&*ours), ours.listener("extensions").await?)
    };
    plane.register_webhooks(webhooks).await?;
    let ns = plane.namespace().await?;
    // One server shows that the controllers are at work. The API server delays creates while a CRD is new.
    ns.create(&fixtures::fleet("warm-up", 1)).await?;
    ns.await_field(Kind::FLEET, "warm-up", "/status/readyReplicas", 1).await?;
    ns.create(&fixtures::fleet("arena", 0)).await?;
    tokio::time::sleep_until(installed + Duration::from_secs(6)).await;
    let writes = || proxy.writes().values().sum::<usize>();
    settle(writes).await;

    let cpu = || processes.iter().map(Process::cpu_time).sum::<Result<Duration>>();
    let (writes_before, cpu_before) = (proxy.writes(), cpu()?);
    let time = scale_up(&ns, servers).await?;
    let memory = processes.iter().map(Process::anonymous_memory).sum::<Result<_>>()?;
    settle(writes).await;
    let (cpu, writes_after) = (cpu()? - cpu_before, writes());

    let share = |(call, count): (&String, &usize)| {
        format!("{:.2} {call}", (count - writes_before.get(call).unwrap_or(&0)) as f64 / servers as f64)
    };
    terminal::note(format_args!(
        "  per server: {}",
        proxy.writes().iter().map(share).collect::<Vec<_>>().join(", ")
    ));
    sleep(idle.unwrap_or_default()).await;
    Ok(Figures {
        time,
        writes_per_server: (writes_after - writes_before.values().sum::<usize>()) as f64 / servers as f64,
        cpu_ms_per_server: millis(cpu) / servers as f64,
        memory,
        idle_writes: idle.map(|_| writes() - writes_after),
    })
}

/// The time until the Fleet's own status says that all its servers are Ready.
async fn scale_up(ns: &Namespace, servers: usize) -> Result<Duration> {
    let (all_ready, limit) = (tokio::sync::Notify::new(), Duration::from_secs(120 + servers as u64 / 2));
    let fleets = Kind::FLEET.collection(Some(ns.name()));
    let watch = ns.api().follow(&fleets, |event| {
        let fleets = match event {
            Event::Listed(fleets) => fleets,
            Event::Applied(fleet) | Event::Deleted(fleet) => vec![fleet],
        };
        if fleets
            .iter()
            .any(|fleet| fleet["metadata"]["name"] == "arena" && fleet["status"]["readyReplicas"] == servers)
        {
            all_ready.notify_one();
        }
    });
    let start = Instant::now();
    ns.patch(Kind::FLEET, "arena", &json!({"spec": {"replicas": servers}})).await?;
    let done = tokio::select! {
        () = watch => false,
        waited = timeout(limit, all_ready.notified()) => waited.is_ok(),
    };
    ensure!(done, "after {limit:?} the Fleet's status is {}", ns.get(Kind::FLEET, "arena").await?["status"]);
    Ok(start.elapsed())
}

/// Waits for the writes to stop, or for a minute if they do not: the idle figure will then show it.
async fn settle(writes: impl Fn() -> usize) {
    for _ in 0..30 {
        let before = writes();
        sleep(QUIET).await;
        if writes() == before {
            return;
        }
    }
}
