//! `usher serve`: any of the three roles in one process, with the settings that they share.

mod controllers;
mod extensions;
mod gateway;
mod routing;

use std::{collections::BTreeSet, net::SocketAddr, num::NonZeroU32, path::PathBuf, time::Duration};

use usher_api::{Gates, parse_duration};
use usher_kube::RateLimit;

use super::modes::GivenFlags;
use crate::{
    net::parse_address,
    runtime,
    serve::{
        self,
        config::{Config, Roles},
    },
    telemetry::{Collector, LogArgs},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
enum Role {
    /// Answers matchmakers, over gRPC and REST
    Gateway,
    /// Keeps fleets stocked
    Controllers,
    /// Answers the API server: admission webhooks and GameServerAllocation
    Extensions,
}

// The headings of the help, which also say whose flags are whose.
const GATEWAY: &str = "Gateway";
const ALLOCATION: &str = "Allocation, for the gateway and extensions";
const CONTROLLERS: &str = "Controllers";
const EXTENSIONS: &str = "Extensions";

const EXAMPLES: &str = "\
Examples:
  usher serve --roles gateway --tls-dir certs/server --client-ca-dir certs/client-ca
  usher serve --roles controllers --min-port 7000 --max-port 8000
  usher serve --config config/front-door.yaml --otlp-endpoint http://localhost:4317";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
#[group(skip)]
pub struct Args {
    /// A YAML file of settings, keyed by flag name. Flags and variables override it
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,

    /// What this process does
    #[arg(long, value_delimiter = ',', ignore_case = true, default_value = "gateway,controllers,extensions")]
    roles: Vec<Role>,

    /// The cluster to use [default: KUBECONFIG, then ~/.kube/config, then the Pod's service account]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,

    /// Agones' feature gates, such as 'PlayerTracking=true&WasmAutoscaler=true'
    #[arg(long, env = "FEATURE_GATES", value_name = "GATES", default_value = "", hide_default_value = true)]
    feature_gates: Gates,

    /// Where to serve /live, /ready, /metrics and the status page, over plain HTTP
    #[arg(long, value_name = "ADDR", default_value = ":8080", value_parser = parse_address)]
    admin_listen: SocketAddr,

    /// Show the status page to anyone who can reach that port, and not only on localhost
    #[arg(long)]
    expose_status: bool,

    /// Calls a second to the API server, at most [default: no limit]
    #[arg(long, env = "API_SERVER_QPS", value_name = "N")]
    api_server_qps: Option<NonZeroU32>,

    /// Calls that may go at once under that limit [default: one second's worth]
    #[arg(long, env = "API_SERVER_QPS_BURST", value_name = "N")]
    api_server_qps_burst: Option<NonZeroU32>,

    /// Threads that do the work [default: one for each core with the controllers, and otherwise 1]
    #[arg(long, env = "TOKIO_WORKER_THREADS", value_name = "N")]
    #[arg(value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,

    /// How long to keep serving after SIGTERM has failed readiness, so that load balancers can notice
    #[arg(long, env = "READINESS_SHUTDOWN_DURATION", value_name = "DURATION", default_value = "0s")]
    #[arg(value_parser = parse_duration)]
    readiness_shutdown_duration: Duration,

    /// How long calls in flight then have to finish
    #[arg(long, value_name = "DURATION", default_value = "60s", value_parser = parse_duration)]
    drain_timeout: Duration,

    /// An OpenTelemetry collector to send metrics and traces to, over gRPC
    #[arg(long, env = "OTEL_EXPORTER_OTLP_ENDPOINT", value_name = "URL")]
    otlp_endpoint: Option<Collector>,

    #[command(flatten)]
    log: LogArgs,

    #[command(flatten)]
    unused: Unused,

    #[command(flatten, next_help_heading = GATEWAY)]
    gateway: gateway::Args,

    #[command(flatten, next_help_heading = ALLOCATION)]
    routing: routing::Args,

    #[command(flatten, next_help_heading = CONTROLLERS)]
    controllers: controllers::Args,

    #[command(flatten, next_help_heading = EXTENSIONS)]
    extensions: extensions::Args,
}

/// Agones' flags that change nothing here. They are taken so that its manifests work unchanged.
#[derive(clap::Args)]
struct Unused {
    #[arg(long, env = "PROMETHEUS_EXPORTER", hide = true)]
    prometheus_exporter: bool,
    #[arg(long, env = "STACKDRIVER_EXPORTER", hide = true)]
    stackdriver_exporter: bool,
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

pub fn run(args: &Args) -> anyhow::Result<()> {
    let serving = serve::run(args.config()?);
    // One thread allocates many times faster than an API server writes, and a second mostly costs wake-ups.
    match args.threads.or((!args.has(Role::Controllers)).then_some(1)) {
        Some(count) => runtime::on_threads(count, serving),
        None => runtime::multi_threaded(serving),
    }
}

impl Args {
    pub fn refuse_unused(&self, given: &GivenFlags) -> anyhow::Result<()> {
        let [gateway, controllers, extensions] =
            [Role::Gateway, Role::Controllers, Role::Extensions].map(|role| self.has(role));
        for (flag, heading) in given.flags() {
            let is_port_range = ["min-port", "max-port", "additional-port-ranges"].contains(&flag);
            let (is_used, roles) = match heading {
                Some(GATEWAY) => (gateway, "gateway"),
                Some(ALLOCATION) => (gateway || extensions, "gateway or extensions"),
                Some(CONTROLLERS) if is_port_range => {
                    (controllers || extensions, "controllers or extensions")
                }
                Some(CONTROLLERS) => (controllers, "controllers"),
                Some(EXTENSIONS) => (extensions, "extensions"),
                _ => continue,
            };
            if !is_used {
                given.refuse(&[flag], &format!("unless --roles has {roles}"))?;
            }
        }
        if self.api_server_qps.is_none() {
            given.refuse(&["api-server-qps-burst"], "without --api-server-qps")?;
        }
        self.gateway.refuse_unused(given)
    }

    fn config(&self) -> anyhow::Result<Config> {
        let gates = self.feature_gates;
        let extensions = || self.known_port_ranges().map(|ranges| self.extensions.config(ranges));
        let no_stackdriver = "there is no Stackdriver exporter: scrape /metrics, or set --otlp-endpoint";
        Ok(Config {
            log: self.log.clone(),
            collector: self.otlp_endpoint.clone(),
            warnings: Vec::from_iter(self.unused.stackdriver_exporter.then_some(no_stackdriver)),
            kubeconfig: self.kubeconfig.clone(),
            rate_limit: self.rate_limit(),
            gates,
            shutdown_notice: self.readiness_shutdown_duration,
            drain_timeout: self.drain_timeout,
            roles: Roles {
                admin_address: self.admin_listen,
                expose_status: self.expose_status,
                routing: self.routing.config(gates),
                gateway: self.has(Role::Gateway).then(|| self.gateway.config()).transpose()?,
                controllers: self
                    .has(Role::Controllers)
                    .then(|| self.controllers.config(gates))
                    .transpose()?,
                extensions: self.has(Role::Extensions).then(extensions).transpose()?,
            },
        })
    }

    fn has(&self, role: Role) -> bool {
        self.roles.contains(&role)
    }

    /// Controllers in another process may have ranges that this one was never told of.
    fn known_port_ranges(&self) -> anyhow::Result<Option<BTreeSet<String>>> {
        let names: BTreeSet<_> = self.controllers.port_ranges()?.into_keys().collect();
        Ok((self.has(Role::Controllers) || names.len() > 1).then_some(names))
    }

    fn rate_limit(&self) -> Option<RateLimit> {
        let per_second = self.api_server_qps?;
        Some(RateLimit { per_second, burst: self.api_server_qps_burst.unwrap_or(per_second) })
    }
}
