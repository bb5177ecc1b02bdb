//! What one sidecar costs beside an idle game, and how soon that game hears of an allocation.

use std::{
    fs,
    path::Path,
    process::Command,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use futures::{
    Stream, StreamExt,
    future::try_join_all,
    stream::{self, BoxStream},
};
use http::Version;
use rig::{
    ControlPlane, Event, Kind, Namespace, PATIENCE, Port, Process, Tuning, client_tls, fixtures, http_client,
    http_get, json,
    pb::agones::dev::sdk::{Empty, sdk_client::SdkClient},
};
use tokio::{
    sync::mpsc,
    time::{sleep, timeout},
};
use tokio_util::task::AbortOnDropHandle;

use super::{
    Common, in_turn, mebibytes, size,
    table::{Line, Table, Target, median},
};
use crate::Verdict;

const A_THIRD: Target = Target::AtMostTimes(0.33, "Agones");
const MEMORY: Line = Line::median("Anonymous memory", "MiB", A_THIRD);
const CPU: Line = Line::median("CPU beside an idle game", "ms/min", A_THIRD);
const HEARS: Line = Line::median("Game hears of an allocation, median", "ms", Target::AtMost(10.0));
const HEARS_LATE: Line = Line::median("The same, 99th percentile", "ms", Target::AtMost(10.0));

/// Agones' examples ping this often.
const PING_PERIOD: Duration = Duration::from_secs(2);
/// The kubelet's probes, as the controller sets them up.
const PROBES: [(&str, Duration); 2] =
    [("healthz", Duration::from_secs(3)), ("gshealthz", Duration::from_secs(5))];
const LAST_ALLOCATED: &str = "agones.dev/last-allocated";

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    common: Common,
    /// How many sidecars of each kind to run. Each counts as a round
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..))]
    sidecars: u8,
    /// How long to leave them idle, all at the same time
    #[arg(long, default_value = "60s", value_parser = crate::duration::parse)]
    idle: Duration,
    /// How many allocations to time on each
    #[arg(long, default_value_t = 200, value_parser = size)]
    allocations: usize,
}

pub async fn run(args: Args) -> Result<Verdict> {
    let (usher, agones) = args.common.prepare(&["sdk-server"])?;
    let mut subjects = vec![("usher", usher.clone())];
    subjects.extend(agones.map(|agones| ("Agones", agones.program("sdk-server"))));
    let mut table = Table::new(subjects.iter().map(|(name, _)| *name).collect(), "usher");
    let outcome = async {
        let ns = ControlPlane::real(&usher, Tuning::Stock).await?.namespace().await?;
        let mut games = Vec::new();
        for (subject, program) in (0..args.sidecars).flat_map(|round| in_turn(&subjects, round)) {
            games.push(Game::start(&ns, games.len(), subject, &program).await?);
        }
        measure_idle(&games, args.idle, &mut table).await?;
        for game in &mut games {
            let mut delays = game.time_allocations(&ns, args.allocations).await?;
            delays.sort_by(f64::total_cmp);
            table.record(HEARS_LATE, game.subject, delays[(delays.len() * 99).div_ceil(100) - 1]);
            table.record(HEARS, game.subject, median(delays).context("no allocation was timed")?);
        }
        Ok(())
    };
    let outcome = outcome.await;
    args.common.finish(&table, outcome)
}

async fn measure_idle(games: &[Game], idle: Duration, table: &mut Table) -> Result<()> {
    // The first ping and the first probes are part of starting.
    sleep(PING_PERIOD).await;
    let before = games.iter().map(|game| cpu_time(&game.sidecar)).collect::<Result<Vec<_>>>()?;
    sleep(idle).await;
    for (game, before) in games.iter().zip(before) {
        anyhow::ensure!(!game.upkeep.is_finished(), "{}'s sidecar failed a ping or a probe", game.subject);
        let share = cpu_time(&game.sidecar)?.saturating_sub(before).div_duration_f64(idle);
        table.record(MEMORY, game.subject, mebibytes(game.sidecar.anonymous_memory()?));
        table.record(CPU, game.subject, share * 60_000.0);
    }
    Ok(())
}

/// From the scheduler's own count, since an idle sidecar uses less than `stat` can show.
fn cpu_time(process: &Process) -> Result<Duration> {
    let of_thread = |thread: std::io::Result<fs::DirEntry>| {
        let counts = fs::read_to_string(thread?.path().join("schedstat"))?;
        Ok(Duration::from_nanos(counts.split(' ').next().unwrap_or_default().parse()?))
    };
    fs::read_dir(format!("/proc/{}/task", process.id()))?.map(of_thread).sum()
}

/// A sidecar, with a stand-in for its game and its kubelet.
struct Game {
    subject: &'static str,
    name: String,
    sidecar: Process,
    /// Each version's `last-allocated`, as the game's watch shows it.
    allocations: BoxStream<'static, Option<String>>,
    upkeep: AbortOnDropHandle<Result<()>>,
    _ports: [Port; 3],
}

impl Game {
    async fn start(ns: &Namespace, index: usize, subject: &'static str, program: &Path) -> Result<Self> {
        let server = ns.create(&fixtures::fleet_server("arena", index)).await?;
        let name = server["metadata"]["name"].as_str().context("a name")?.to_owned();
        let ports = [Port::reserve()?, Port::reserve()?, Port::reserve()?];
        // With no subcommand, as in a Pod, so that both get the same command line.
        let mut command = Command::new(program);
        command.arg("--kubeconfig").arg(ns.plane().kubeconfig());
        command.envs([("GAMESERVER_NAME", name.as_str()), ("POD_NAMESPACE", ns.name())]);
        command.env("USHER_HEALTH_ADDRESS", "127.0.0.1");
        for (flag, port) in ["grpc", "http", "health"].iter().zip(&ports) {
            command.arg(format!("--{flag}-port={}", port.number()));
        }
        let sidecar = Process::spawn(&format!("{subject}'s sidecar"), &mut command)?;

        let http = http_client(client_tls("", None)?, Version::HTTP_2);
        let mut sdk = SdkClient::with_origin(http, format!("http://{}", ports[0].address()).parse()?);
        let watch = || async { Ok(sdk.clone().watch_game_server(Empty {}).await?.into_inner()) };
        let versions = sidecar.until("it serves a watch", watch).await?;
        let allocations = versions.map(|server| server.ok()?.object_meta?.annotations.remove(LAST_ALLOCATED));

        let kubelet = try_join_all(
            PROBES.map(|(path, period)| probe(format!("http://{}/{path}", ports[2].address()), period)),
        );
        let upkeep = AbortOnDropHandle::new(tokio::spawn(async move {
            tokio::select! {
                ended = sdk.health(every(PING_PERIOD).map(|()| Empty {})) => Ok(ended.map(drop)?),
                ended = kubelet => ended.map(drop),
            }
        }));
        Ok(Self { subject, name, sidecar, allocations: allocations.boxed(), upkeep, _ports: ports })
    }

    /// In milliseconds after a watch of our own, straight on the API server, had the same event.
    async fn time_allocations(&mut self, ns: &Namespace, count: usize) -> Result<Vec<f64>> {
        let (seen, mut direct) = mpsc::channel(1);
        let path = format!(
            "{}?fieldSelector=metadata.name%3D{}",
            Kind::GAME_SERVER.collection(Some(ns.name())),
            self.name
        );
        let api = ns.api().clone();
        let report = move |_: Event| {
            let _ = seen.try_send(Instant::now());
        };
        let _watch = AbortOnDropHandle::new(tokio::spawn(async move { api.follow(&path, report).await }));
        direct.recv().await;

        let mut delays = Vec::new();
        for _ in 0..count {
            let now = jiff::Timestamp::now().to_string();
            let patch =
                json!({"metadata": {"annotations": {LAST_ALLOCATED: now}}, "status": {"state": "Allocated"}});
            let heard = async {
                while self.allocations.next().await?.as_ref() != Some(&now) {}
                Some(Instant::now())
            };
            let all =
                async { tokio::join!(ns.patch(Kind::GAME_SERVER, &self.name, &patch), direct.recv(), heard) };
            let (stored, event, heard) = timeout(PATIENCE, all).await.context("the game heard nothing")?;
            stored?;
            let (event, heard) = event.zip(heard).context("a watch has ended")?;
            delays.push(heard.saturating_duration_since(event).as_secs_f64() * 1000.0);
            sleep(Duration::from_millis(10)).await;
        }
        Ok(delays)
    }
}

fn every(period: Duration) -> impl Stream<Item = ()> {
    stream::iter([()]).chain(stream::repeat(period).then(sleep))
}

/// On a new connection each time, as the kubelet does.
async fn probe(url: String, period: Duration) -> Result<()> {
    loop {
        anyhow::ensure!(http_get(&url).await?.status.is_success(), "{url} failed");
        sleep(period).await;
    }
}
