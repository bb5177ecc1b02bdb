//! The typed settings of a process. `usher serve` parses them from its flags, and `usher dev` sets them directly.

mod controllers;
mod gateway;

use std::{net::SocketAddr, num::NonZeroU32, path::PathBuf, time::Duration};

use usher_api::{Gates, matches::MatchIdLabels, parse_duration};
use usher_kube::RateLimit;

pub use self::{controllers::ControllersConfig, gateway::GatewayConfig};
use crate::{
    net::parse_address,
    routing,
    telemetry::{Collector, LogArgs},
};

// The headings of the help, which also say whose flags are whose.
pub const GATEWAY: &str = "Gateway";
pub const ALLOCATION: &str = "Allocation, for the gateway and extensions";
pub const CONTROLLERS: &str = "Controllers";
pub const EXTENSIONS: &str = "Extensions";

const EXAMPLES: &str = "\
Examples:
  usher serve --roles gateway --tls-dir certs/server --client-ca-dir certs/client-ca
  usher serve --roles controllers --min-port 7000 --max-port 8000
  usher serve --config config/front-door.yaml --otlp-endpoint http://localhost:4317";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
#[group(skip)]
pub struct Config {
    /// A YAML file of settings, keyed by flag name. Flags and variables override it
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,

    /// What this process does
    #[arg(long, value_delimiter = ',', ignore_case = true, default_value = "gateway,controllers,extensions")]
    pub roles: Vec<Role>,

    /// The cluster to use [default: KUBECONFIG, then ~/.kube/config, then the Pod's service account]
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,

    /// Agones' feature gates, such as 'PlayerTracking=true&WasmAutoscaler=true'
    #[arg(long, env = "FEATURE_GATES", value_name = "GATES", default_value = "", hide_default_value = true)]
    pub feature_gates: Gates,

    /// The keys of the labels that identify a match, joined by commas. Logs, Events and the status page show them
    #[arg(long, value_name = "KEYS", default_value = "", hide_default_value = true)]
    pub match_id_labels: MatchIdLabels,

    /// Where to serve /live, /ready, /metrics and the status page, over plain HTTP
    #[arg(long, value_name = "ADDR", default_value = ":8080", value_parser = parse_address)]
    pub admin_listen: SocketAddr,

    /// Show the status page to anyone who can reach that port, and not only on localhost
    #[arg(long)]
    pub expose_status: bool,

    /// Calls a second to the API server, at most [default: no limit]
    #[arg(long, env = "API_SERVER_QPS", value_name = "N")]
    pub api_server_qps: Option<NonZeroU32>,

    /// Calls that may go at once under that limit [default: one second's worth]
    #[arg(long, env = "API_SERVER_QPS_BURST", value_name = "N")]
    pub api_server_qps_burst: Option<NonZeroU32>,

    /// Threads that do the work [default: one for each core that it may use]
    #[arg(long, env = "TOKIO_WORKER_THREADS", value_name = "N")]
    #[arg(value_parser = clap::value_parser!(u16).range(1..=1024))]
    pub threads: Option<u16>,

    /// How long to keep serving after SIGTERM has failed readiness, so that load balancers can notice
    #[arg(long, env = "READINESS_SHUTDOWN_DURATION", value_name = "DURATION", default_value = "0s")]
    #[arg(value_parser = parse_duration)]
    pub readiness_shutdown_duration: Duration,

    /// How long calls in flight then have to finish
    #[arg(long, value_name = "DURATION", default_value = "60s", value_parser = parse_duration)]
    pub drain_timeout: Duration,

    /// An OpenTelemetry collector to send metrics and traces to, over gRPC or HTTP
    #[arg(long, env = "OTEL_EXPORTER_OTLP_ENDPOINT", value_name = "URL")]
    pub otlp_endpoint: Option<Collector>,

    #[command(flatten)]
    pub log: LogArgs,

    #[command(flatten)]
    pub unused: Unused,

    #[command(flatten, next_help_heading = GATEWAY)]
    pub gateway: GatewayConfig,

    #[command(flatten, next_help_heading = ALLOCATION)]
    pub routing: routing::Settings,

    #[command(flatten, next_help_heading = CONTROLLERS)]
    pub controllers: ControllersConfig,

    #[command(flatten, next_help_heading = EXTENSIONS)]
    pub extensions: ExtensionsConfig,
}

impl Config {
    pub fn has(&self, role: Role) -> bool {
        self.roles.contains(&role)
    }

    /// Applies the rules that span several flags, for the roles that run, and fills in what follows from them.
    pub fn check(&mut self) -> anyhow::Result<()> {
        if self.has(Role::Gateway) {
            self.gateway.check()?;
        }
        if self.has(Role::Controllers) {
            self.controllers.check()?;
        } else if self.has(Role::Extensions) {
            self.controllers.read_port_ranges()?;
        }
        Ok(())
    }

    pub(super) fn rate_limit(&self) -> Option<RateLimit> {
        let per_second = self.api_server_qps?;
        Some(RateLimit { per_second, burst: self.api_server_qps_burst.unwrap_or(per_second) })
    }
}

/// Agones' flags that change nothing here. They are taken so that its manifests work unchanged.
#[derive(clap::Args)]
pub struct Unused {
    #[arg(long, env = "PROMETHEUS_EXPORTER", hide = true)]
    prometheus_exporter: bool,
    #[arg(long, env = "STACKDRIVER_EXPORTER", hide = true)]
    pub stackdriver_exporter: bool,
    #[arg(long, hide = true)]
    stackdriver_labels: Option<String>,
    #[arg(long, hide = true)]
    gcp_project_id: Option<String>,
    #[arg(long, hide = true)]
    allocation_batch_wait_time: Option<String>,
    #[arg(long, hide = true)]
    processor_grpc_address: Option<String>,
    #[arg(long, hide = true)]
    processor_grpc_port: Option<String>,
    #[arg(long, hide = true)]
    processor_max_batch_size: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum Role {
    /// Answers matchmakers, over gRPC and REST
    Gateway,
    /// Keeps fleets stocked
    Controllers,
    /// Answers the API server: admission webhooks and GameServerAllocation
    Extensions,
}

#[derive(clap::Args)]
#[group(skip)]
pub struct ExtensionsConfig {
    /// Where to serve /mutate, /validate and the aggregated allocation API, over TLS
    #[arg(long, value_name = "ADDR", default_value = ":8081", value_parser = parse_address)]
    pub extensions_listen: SocketAddr,

    /// Holds tls.crt and tls.key for that listener. Changes apply without a restart
    #[arg(long, value_name = "DIR", default_value = "/certs")]
    pub extensions_tls_dir: PathBuf,
}
