//! Checked settings. `usher serve` makes them from its flags, and `usher dev` directly.

use std::{collections::BTreeSet, net::SocketAddr, path::PathBuf, time::Duration};

use http::StatusCode;
use usher_api::{Gate, Gates};
use usher_kube::RateLimit;

use crate::{
    controllers,
    gateway::Protocols,
    routing,
    telemetry::{Collector, LogArgs},
};

/// A whole process.
pub struct Config {
    pub log: LogArgs,
    pub collector: Option<Collector>,
    /// About the settings themselves, to be logged once logging has started.
    pub warnings: Vec<&'static str>,
    pub kubeconfig: Option<PathBuf>,
    pub rate_limit: Option<RateLimit>,
    pub gates: Gates,
    /// How long to keep serving after readiness has failed.
    pub shutdown_notice: Duration,
    pub drain_timeout: Duration,
    pub roles: Roles,
}

/// What runs on one cluster. A role that is `None` does not run.
pub struct Roles {
    pub admin_address: SocketAddr,
    pub expose_status: bool,
    /// For the gateway and the extensions, which share one router.
    pub routing: routing::Settings,
    pub gateway: Option<GatewayConfig>,
    pub controllers: Option<ControllersConfig>,
    pub extensions: Option<ExtensionsConfig>,
}

pub struct GatewayConfig {
    /// Each with its name in logs and metrics.
    pub listeners: Vec<(&'static str, SocketAddr, Protocols)>,
    /// `None` serves plaintext.
    pub tls_dir: Option<PathBuf>,
    /// `None` asks callers for no certificate.
    pub client_ca_dir: Option<PathBuf>,
    pub access_rules: Option<PathBuf>,
    pub unallocated_status: StatusCode,
}

pub struct ControllersConfig {
    pub settings: controllers::Settings,
    pub election: Option<LeaderElection>,
}

pub struct LeaderElection {
    pub namespace: Option<String>,
    pub lease_duration: Duration,
}

pub struct ExtensionsConfig {
    pub address: SocketAddr,
    pub tls_dir: PathBuf,
    /// `None` if they are not known here, and so cannot be checked.
    pub port_ranges: Option<BTreeSet<String>>,
}

pub fn default_routing(cluster_name: &str, gates: Gates) -> routing::Settings {
    routing::Settings {
        cluster_name: cluster_name.into(),
        route_by_policy: false,
        call_timeout: Duration::from_secs(10),
        total_timeout: Duration::from_secs(30),
        max_in_flight: 2048,
        max_waiting: 16384,
        protect_agones_metadata: false,
        counts_and_lists: gates.enabled(Gate::CountsAndLists),
        allocator: usher_allocation::Settings {
            rank_by_players: gates.enabled(Gate::PlayerAllocationFilter),
            ..Default::default()
        },
    }
}
