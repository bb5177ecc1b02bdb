//! `loadtest routing`: what a front door costs by itself, for each forward and for each policy.

use std::{path::PathBuf, time::Duration};

use anyhow::{Result, ensure};
use futures::future::try_join_all;
use rig::{
    CannedGateway, ControlPlane, Kind, Launch, Namespace, Pki, Request, TcpProxy, Tuning, Usher, Value,
    eventually, fixtures,
};
use tokio::time::Instant;

use super::{
    Common, Rows, Table,
    gateway::{BASELINE, USHER},
    in_turn,
    table::{Line, Target, median},
};
use crate::{
    Verdict,
    duration::{self, millis},
    load::{self, Load, Summary},
};

const CALLERS: usize = 200;
const MATCHMAKERS: usize = 4;
const ROUND_TRIP: Duration = Duration::from_millis(50);
const POLICIES: [u32; 2] = [20, 200];

/// The rate, the rate for each second of the front door's CPU time, and the cores that it kept busy.
const ONE_THREAD: [Line; 3] = [
    Line::median("One thread: forwards", "/s", Target::None),
    Line::median("One thread: forwards for each core", "/s", Target::None),
    Line::median("One thread: cores used", "cores", Target::None),
];
const BY_DEFAULT: [Line; 3] = [
    Line::median("By default: forwards", "/s", Target::None),
    Line::median("By default: forwards for each core", "/s", Target::None),
    Line::median("By default: cores used", "cores", Target::None),
];
const FAILED: Line = Line::worst("Forwards that failed", Target::AtMost(0.0));
const PLAN_CPU: Line = Line::median("200 full clusters: the front door's CPU", "ms", Target::None);
const PLAN_GROWTH: Line =
    Line::median("200 full clusters: CPU over that of 20", "times", Target::AtMost(10.0));
const PLAN_TIME: Line = Line::median("200 full clusters: time to answer", "round trips", Target::AtMost(2.5));

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Row {
    /// 200 callers, forwarded to remotes that answer at once
    Forwards,
    /// Every cluster is full, with 20 policies and with 200
    Policies,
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
    /// How long each measurement lasts
    #[arg(long, value_name = "DURATION", default_value = "4s", value_parser = duration::parse)]
    duration: Duration,
}

pub async fn run(args: Args) -> Result<Verdict> {
    ensure!(args.common.agones.is_none(), "--agones: this benchmark measures only usher");
    let (usher, _) = args.common.prepare(&[])?;
    let plane = ControlPlane::real(&usher, Tuning::Cheap).await?;
    let subjects =
        Vec::from_iter([(USHER, usher)].into_iter().chain(args.baseline.clone().map(|it| (BASELINE, it))));
    let mut table = Table::new(subjects.iter().map(|(name, _)| *name).collect(), USHER);
    let outcome = async {
        for (row, round) in args.rows.rounds(&[]) {
            for (name, binary) in in_turn(&subjects, round) {
                let lab = Lab {
                    plane: &plane,
                    launch: Usher::gateway(&plane).binary(&binary),
                    duration: args.duration,
                };
                let figures = match row {
                    Row::Forwards => lab.forwards().await?,
                    Row::Policies => lab.policies().await?,
                };
                figures.into_iter().for_each(|(line, value)| table.record(line, name, value));
            }
        }
        Ok(())
    };
    let outcome = outcome.await;
    args.common.finish(&table, outcome)
}

struct Lab<'a> {
    plane: &'a ControlPlane,
    launch: Launch,
    duration: Duration,
}

impl Lab<'_> {
    async fn forwards(&self) -> Result<Vec<(Line, f64)>> {
        let remotes = try_join_all((0..4).map(|_| CannedGateway::start())).await?;
        let policy = |(n, remote): (_, &CannedGateway)| {
            fixtures::remote_policy(&format!("remote-{n}"), 1, 100, "games", &[remote.address()])
        };
        let ns = self.namespace_with(remotes.iter().enumerate().map(policy).collect()).await?;
        let (request, mut figures) = (Request::routed(ns.name(), "arena"), Vec::new());
        for (lines, launch) in
            [(ONE_THREAD, self.launch.clone().flag("--threads", "1")), (BY_DEFAULT, self.launch.clone())]
        {
            let door = launch.start().await?;
            let clients: Vec<_> = (0..MATCHMAKERS).map(|_| door.grpc()).collect();
            for client in &clients {
                eventually("it forwards", || async { Ok(client.allocate(&request).await?) }).await?;
            }
            let (request, before) = (request.clone(), door.cpu_time()?);
            let call = move |n: usize| {
                load::allocate(clients[n % MATCHMAKERS].clone(), request.clone(), rig::PATIENCE)
            };
            let summary = Summary::of(&Load::callers(CALLERS, usize::MAX, self.duration).drive(call).await);
            let cores = (door.cpu_time()? - before).as_secs_f64() / summary.seconds;
            figures.extend(lines.into_iter().zip([
                summary.allocated_per_second,
                summary.allocated_per_second / cores,
                cores,
            ]));
            figures.push((FAILED, summary.failed as f64));
        }
        self.remove(&ns).await.map(|()| figures)
    }

    async fn policies(&self) -> Result<Vec<(Line, f64)>> {
        let remote = self.launch.start().await?;
        let link = TcpProxy::start(&[remote.address()])?;
        link.delay(ROUND_TRIP);
        let (few, _) = self.full_plan(POLICIES[0], &link).await?;
        let (many, took) = self.full_plan(POLICIES[1], &link).await?;
        Ok(vec![(PLAN_CPU, many), (PLAN_GROWTH, many / few), (PLAN_TIME, took / millis(ROUND_TRIP))])
    }

    /// The front door's CPU time for a request, without what it takes while idle, and the median time to answer. Both
    /// are in milliseconds.
    async fn full_plan(&self, policies: u32, link: &TcpProxy) -> Result<(f64, f64)> {
        let policy = |n| {
            fixtures::remote_policy(&format!("full-{n}"), n, 100, &format!("full-{n}"), &[link.address()])
        };
        let ns = self.namespace_with((1..=policies).map(policy).collect()).await?;
        let (door, request) = (self.launch.start().await?, Request::routed(ns.name(), "arena"));
        let client = door.grpc();
        let refused = async || {
            let began = Instant::now();
            let code = client.allocate(&request).await.err().map(|refusal| refusal.code);
            ensure!(code == Some(rig::Code::ResourceExhausted), "the answer was {code:?}");
            Ok(millis(began.elapsed()))
        };
        eventually("every cluster is full", &refused).await?;

        let (began, before, mut times) = (Instant::now(), door.cpu_time()?, Vec::new());
        while began.elapsed() < self.duration {
            times.push(refused().await?);
        }
        let (busy, after) = (began.elapsed(), door.cpu_time()?);
        tokio::time::sleep(self.duration / 2).await;
        let idle = (door.cpu_time()? - after).mul_f64(busy.div_duration_f64(self.duration / 2));
        self.remove(&ns).await?;
        Ok((
            millis((after - before).saturating_sub(idle)) / times.len() as f64,
            median(times).unwrap_or(f64::INFINITY),
        ))
    }

    async fn namespace_with(&self, policies: Vec<Value>) -> Result<Namespace> {
        let ns = self.plane.namespace().await?;
        ns.create(&fixtures::client_secret(Pki::shared())).await?;
        ns.create_all(policies).await.map(|_| ns)
    }

    /// So that later front doors do not probe ports that have closed.
    async fn remove(&self, ns: &Namespace) -> Result<()> {
        ns.api().delete(&Kind::POLICY.collection(Some(ns.name())), &Value::Null).await.map(drop)
    }
}
