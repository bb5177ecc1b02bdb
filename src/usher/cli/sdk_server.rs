//! `usher sdk-server`: the sidecar, with the flags and variables of Agones' own.

use std::{
    convert::Infallible,
    future,
    net::{IpAddr, SocketAddr},
    path::PathBuf,
    pin::pin,
    sync::{Arc, OnceLock},
    time::Duration,
};

use anyhow::{Context, ensure};
use http::Request;
use tokio::time::{sleep, timeout};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};
use tracing::{info, warn};
use usher_api::{Gate, Gates, parse_bool, parse_duration};
use usher_kube::{ObjectKey, random};

use super::{
    modes::Given,
    runtime::{Signals, single_threaded},
};
use crate::{
    connect,
    net::{Listener, every_interface},
    sdk::{self, Checklist, Home, Link, Ports, Session, Sidecar, local},
    telemetry::LogArgs,
};

/// How long the last changes may take to be stored. A Pod has 30 s to stop by default.
const FLUSH_LIMIT: Duration = Duration::from_secs(10);
/// Enough to answer the call that ended the game.
const DRAIN_LIMIT: Duration = Duration::from_millis(200);

/// The flags that only a sidecar in a cluster reads.
const CLUSTER_FLAGS: [&str; 8] = [
    "gameserver-name",
    "pod-namespace",
    "kubeconfig",
    "health-port",
    "health-address",
    "graceful-termination",
    "request-rate-limit",
    "requests-rate-limit",
];

const EXAMPLES: &str = "\
Examples:
  usher sdk-server --local
  usher sdk-server --gameserver-name arena-x7k2p --pod-namespace games";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The GameServer to serve
    #[arg(long, env = "GAMESERVER_NAME", value_name = "NAME")]
    gameserver_name: Option<String>,
    /// Its namespace
    #[arg(long, env = "POD_NAMESPACE", value_name = "NAMESPACE")]
    pod_namespace: Option<String>,
    /// The cluster to use, when not running in a Pod
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,

    /// Where gRPC and REST listen. With a cluster, it must be a loopback address
    #[arg(long, env = "ADDRESS", default_value = "localhost")]
    address: String,
    /// The port for gRPC
    #[arg(long, env = "GRPC_PORT", value_name = "PORT", default_value_t = 9357)]
    grpc_port: u16,
    /// The port for REST and WebSocket
    #[arg(long, env = "HTTP_PORT", value_name = "PORT", default_value_t = 9358)]
    http_port: u16,
    /// The port for the kubelet's probes
    #[arg(long, env = "HEALTH_PORT", value_name = "PORT", default_value_t = 8080)]
    health_port: u16,
    /// The address for the kubelet's probes [default: every interface]
    #[arg(long, env = "USHER_HEALTH_ADDRESS", value_name = "IP")]
    health_address: Option<IpAddr>,

    /// Serve a made-up GameServer, with no cluster
    #[arg(long, env = "LOCAL")]
    local: bool,
    /// With --local: take the GameServer from this manifest, again each time that it is saved
    #[arg(short, long, env = "FILE")]
    file: Option<PathBuf>,
    /// Conformance mode: as --local, and exit with 0 only if exactly these calls were made
    #[arg(long, env = "TEST", value_name = "CALL,...")]
    test: Option<String>,
    /// A name for the SDK under test, for the log
    #[arg(long, env = "SDK_NAME", value_name = "NAME")]
    sdk_name: Option<String>,
    /// Wait this long before starting
    #[arg(long, env = "DELAY", value_name = "SECONDS", default_value_t = 0)]
    delay: u32,
    /// With --local or --test: exit after this long. 0 is never
    #[arg(long, env = "TIMEOUT", value_name = "SECONDS", default_value_t = 0)]
    timeout: u32,

    /// When not a native sidecar: after SIGTERM, keep serving until the game has shut down
    #[arg(long, value_name = "BOOL", default_value = "true", value_parser = parse_bool)]
    #[arg(action = clap::ArgAction::Set, num_args = 0..=1, default_missing_value = "true")]
    graceful_termination: bool,
    /// How long a change other than one of state waits for more to share its write [default: 500ms]
    #[arg(long, env = "REQUEST_RATE_LIMIT", value_name = "DURATION", value_parser = parse_duration)]
    request_rate_limit: Option<Duration>,
    /// The same setting, as Agones' controller spells it
    #[arg(long, env = "REQUESTS_RATE_LIMIT", hide = true, value_parser = parse_duration)]
    requests_rate_limit: Option<Duration>,
    /// Features to turn on or off, as Name=true&Other=false
    #[arg(long, env = "FEATURE_GATES", value_name = "GATES", default_value = "")]
    feature_gates: Gates,
    #[command(flatten)]
    log: LogArgs,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    args.log.install();
    single_threaded(async {
        let mut signals = Signals::listen()?;
        tokio::select! {
            () = sleep(Duration::from_secs(args.delay.into())) => {}
            () = signals.next() => return Ok(()),
        }
        match args.calls_to_test() {
            Some(list) => conformance(args, list, signals).await,
            None if args.local => local(args, signals).await,
            None => in_cluster(args, signals).await,
        }
    })
}

impl Args {
    pub fn refuse_unused(&self, given: &Given) -> anyhow::Result<()> {
        let is_test = self.calls_to_test().is_some();
        ensure!(
            !(is_test && self.local),
            "--test (TEST) and --local (LOCAL) are different modes; --test alone needs no cluster either"
        );
        if !self.local {
            given.refuse(&["file"], "without --local")?;
        }
        if !is_test {
            given.refuse(&["sdk-name"], "without --test")?;
        }
        if self.local || is_test {
            given.refuse(&CLUSTER_FLAGS, "with --local or --test")
        } else {
            given.refuse(&["timeout"], "without --local or --test")
        }
    }

    fn calls_to_test(&self) -> Option<&str> {
        self.test.as_deref().filter(|list| !list.is_empty())
    }

    /// `None` is localhost.
    fn address(&self) -> anyhow::Result<Option<IpAddr>> {
        match self.address.trim().trim_matches(['[', ']']) {
            name if name.eq_ignore_ascii_case("localhost") => Ok(None),
            "" => Ok(Some(every_interface(0).ip())),
            ip => {
                ip.parse().map(Some).with_context(|| format!("--address {ip:?} must be localhost or an IP"))
            }
        }
    }

    async fn ports(&self) -> anyhow::Result<Ports> {
        Ok(Ports::bind(self.address()?, self.grpc_port, self.http_port).await?.announce())
    }
}

async fn local(args: &Args, signals: Signals) -> anyhow::Result<()> {
    let mut manifest = args.file.clone().map(local::Manifest::new);
    let server = manifest.as_mut().map(local::Manifest::load).transpose()?;
    let server = server.unwrap_or_else(|| local::built_in("1234".into()));
    let sidecar = Sidecar::new(server, Home::Local, args.feature_gates);
    let reload = async {
        match manifest {
            Some(manifest) => manifest.follow(&sidecar).await,
            None => future::pending::<Infallible>().await,
        }
    };
    tokio::select! {
        outcome = serve_locally(args, &sidecar, None, signals) => outcome,
        never = reload => match never {},
    }
}

async fn conformance(args: &Args, list: &str, signals: Signals) -> anyhow::Result<()> {
    let server = local::built_in(random::draw::<u32>().to_string());
    let checklist = Checklist::default();
    let sidecar = Sidecar::new(server, Home::Local, args.feature_gates);
    serve_locally(args, &sidecar, Some(checklist.clone()), signals).await?;
    checklist.compare(list)?;
    info!(sdk = args.sdk_name, "every call on the list was made, and no other");
    Ok(())
}

async fn serve_locally(
    args: &Args,
    sidecar: &Sidecar,
    checklist: Option<Checklist>,
    mut signals: Signals,
) -> anyhow::Result<()> {
    if args.address()?.is_some_and(|ip| !ip.is_loopback()) {
        warn!(address = args.address, "the SDK has no authentication, and other machines can reach it");
    }
    let ports = args.ports().await?;
    tokio::select! {
        () = ports.serve(sidecar.clone(), checklist, CancellationToken::new()) => {}
        never = sidecar.keep_time() => match never {},
        () = sleep(Duration::from_secs(args.timeout.into())), if args.timeout > 0 => {}
        () = signals.next() => {}
    }
    Ok(())
}

async fn in_cluster(args: &Args, mut signals: Signals) -> anyhow::Result<()> {
    let name = args
        .gameserver_name
        .as_deref()
        .context("name the GameServer with --gameserver-name, or pass --local")?;
    let namespace =
        args.pod_namespace.as_deref().context("give the GameServer's namespace with --pod-namespace")?;
    ensure!(
        args.address()?.is_none_or(|ip| ip.is_loopback()),
        "--address {:?} is not loopback: the SDK has no authentication, so anyone could end the match",
        args.address
    );
    let cluster = connect::cluster(args.kubeconfig.as_deref(), None).await?;
    let probed = Arc::new(OnceLock::new());
    let _probes = serve_probes(args, probed.clone()).await?;

    let link = tokio::select! {
        link = Link::open(cluster, ObjectKey::new(namespace.trim(), name.trim()), args.feature_gates) => link,
        () = signals.next() => return Ok(()),
    };
    let sidecar = probed.get_or_init(|| link.sidecar().clone());
    let delay = args.request_rate_limit.or(args.requests_rate_limit).unwrap_or(sdk::DEFAULT_WRITE_DELAY);
    tokio::select! {
        outcome = serve_until_told(args, sidecar, signals) => outcome,
        never = link.keep_writing(delay) => match never {},
        never = sidecar.keep_time() => match never {},
    }
}

async fn serve_probes(args: &Args, sidecar: Arc<OnceLock<Sidecar>>) -> anyhow::Result<AbortOnDropHandle<()>> {
    let port = args.health_port;
    let address = args.health_address.map_or(every_interface(port), |ip| SocketAddr::new(ip, port));
    let listener = Listener::bind(address).await?.announce("sdk-probes");
    let answer =
        move |request: Request<_>| future::ready(sdk::answer_probe(sidecar.get(), request.uri().path()));
    Ok(AbortOnDropHandle::new(tokio::spawn(listener.serve(None, answer, CancellationToken::new()))))
}

async fn serve_until_told(args: &Args, sidecar: &Sidecar, mut signals: Signals) -> anyhow::Result<()> {
    let stop = CancellationToken::new();
    let mut serving = pin!(args.ports().await?.serve(sidecar.clone(), None, stop.clone()));
    let told = async {
        signals.next().await;
        // The kubelet signals a native sidecar after the game has exited, but a plain one together with it.
        if args.graceful_termination && !args.feature_gates.enabled(Gate::SidecarContainers) {
            info!("told to stop; serving until the game has shut down");
            sidecar.until(Session::game_is_over).await;
        }
    };
    tokio::select! {
        () = &mut serving => {}
        () = told => {}
    }
    stop.cancel();
    let _ = timeout(DRAIN_LIMIT, serving).await;
    timeout(FLUSH_LIMIT, sidecar.flush()).await.ok().with_context(|| {
        format!("the game's last changes could not be stored within {FLUSH_LIMIT:?}, and are lost")
    })
}
