//! `usher sdk-server`: the sidecar, with the flags and variables of Agones' own.

use std::{
    net::{IpAddr, SocketAddr},
    path::PathBuf,
    time::Duration,
};

use anyhow::{Context, ensure};
use usher_api::{Gates, parse_bool, parse_duration};
use usher_kube::ObjectKey;

use super::modes::GivenFlags;
use crate::{
    net::every_interface,
    runtime::single_threaded,
    sdk::DEFAULT_WRITE_DELAY,
    serve::sidecar::{self, Config, InCluster, Mode},
    telemetry::LogArgs,
};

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
    single_threaded(sidecar::run(&Config {
        mode: match args.calls_to_test() {
            Some(calls) => Mode::Conformance { calls: calls.to_owned(), sdk: args.sdk_name.clone() },
            None if args.local => Mode::Local(args.file.clone()),
            None => Mode::InCluster(args.in_cluster()?),
        },
        address: args.address()?,
        grpc_port: args.grpc_port,
        http_port: args.http_port,
        gates: args.feature_gates,
        start_delay: Duration::from_secs(args.delay.into()),
        timeout: Duration::from_secs(args.timeout.into()),
    }))
}

impl Args {
    pub fn refuse_unused(&self, given: &GivenFlags) -> anyhow::Result<()> {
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

    fn in_cluster(&self) -> anyhow::Result<InCluster> {
        let name = self
            .gameserver_name
            .as_deref()
            .context("name the GameServer with --gameserver-name, or pass --local")?;
        let namespace =
            self.pod_namespace.as_deref().context("give the GameServer's namespace with --pod-namespace")?;
        ensure!(
            self.address()?.is_none_or(|ip| ip.is_loopback()),
            "--address {:?} is not loopback: the SDK has no authentication, so anyone could end the match",
            self.address
        );
        let port = self.health_port;
        Ok(InCluster {
            kubeconfig: self.kubeconfig.clone(),
            server: ObjectKey::new(namespace.trim(), name.trim()),
            probe_address: self.health_address.map_or(every_interface(port), |ip| SocketAddr::new(ip, port)),
            write_delay: self.request_rate_limit.or(self.requests_rate_limit).unwrap_or(DEFAULT_WRITE_DELAY),
            graceful_termination: self.graceful_termination,
        })
    }
}
