//! The controllers' flags, which are Agones' own.

use std::{collections::BTreeMap, num::NonZeroUsize, ops::RangeInclusive, time::Duration};

use anyhow::{Context as _, anyhow, bail, ensure};
use usher_api::{DEFAULT_PORT_RANGE, Gates, Quantity, parse_duration, syntax};

use crate::{
    controllers::{Batch, Settings, Sidecar},
    serve::config::{ControllersConfig, LeaderElection},
};

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// The lowest host port to give a game server
    #[arg(long, env = "MIN_PORT", value_name = "PORT", default_value_t = 7000)]
    min_port: u16,

    /// The highest host port to give a game server
    #[arg(long, env = "MAX_PORT", value_name = "PORT", default_value_t = 8000)]
    max_port: u16,

    /// More ranges, which a port names in `range`, such as '{"voice":[9000,9100]}'
    #[arg(long, env = "ADDITIONAL_PORT_RANGES", value_name = "JSON")]
    additional_port_ranges: Option<String>,

    /// The SDK sidecar's image: usher's own, or Agones' SDK server. None is published, so the default works only
    /// on nodes that have been given an image of that name
    #[arg(long, env = "SIDECAR_IMAGE", value_name = "IMAGE", default_value_t = defaults().sidecar.image)]
    sidecar_image: String,

    /// Pull the sidecar's image for every Pod
    #[arg(long, env = "ALWAYS_PULL_SIDECAR")]
    always_pull_sidecar: bool,

    /// The sidecar's CPU request; 0 sets none
    #[arg(long, env = "SIDECAR_CPU_REQUEST", value_name = "QUANTITY", default_value = "0")]
    sidecar_cpu_request: String,

    /// The sidecar's CPU limit; 0 sets none
    #[arg(long, env = "SIDECAR_CPU_LIMIT", value_name = "QUANTITY", default_value = "0")]
    sidecar_cpu_limit: String,

    /// The sidecar's memory request; 0 sets none
    #[arg(long, env = "SIDECAR_MEMORY_REQUEST", value_name = "QUANTITY", default_value = "0")]
    sidecar_memory_request: String,

    /// The sidecar's memory limit; 0 sets none
    #[arg(long, env = "SIDECAR_MEMORY_LIMIT", value_name = "QUANTITY", default_value = "0")]
    sidecar_memory_limit: String,

    /// The user that the sidecar runs as, which cannot be root
    #[arg(long, env = "SIDECAR_RUN_AS_USER", value_name = "UID", default_value_t = defaults().sidecar.run_as_user)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=i64::from(i32::MAX)))]
    sidecar_run_as_user: u32,

    /// The least time between two of a sidecar's writes of labels, counters and lists
    #[arg(long, env = "SIDECAR_REQUESTS_RATE_LIMIT", value_name = "DURATION", default_value = "500ms")]
    #[arg(value_parser = parse_duration)]
    sidecar_requests_rate_limit: Duration,

    /// Where the sidecar answers probes. Change it if games listen on this TCP port
    #[arg(long, value_name = "PORT", default_value_t = defaults().sidecar.health_port)]
    #[arg(value_parser = clap::value_parser!(u16).range(1..))]
    sidecar_health_port: u16,

    /// The service account of game Pods whose template names none
    #[arg(long, env = "SDK_SERVICE_ACCOUNT", value_name = "NAME")]
    #[arg(default_value_t = defaults().sidecar.service_account)]
    sdk_service_account: String,

    /// Objects of each kind to work on at once
    #[arg(long, env = "NUM_WORKERS", value_name = "N", default_value_t = defaults().workers)]
    num_workers: NonZeroUsize,

    /// Servers that a set creates in one pass
    #[arg(long, env = "MAX_GAME_SERVER_CREATIONS_PER_BATCH", value_name = "N")]
    #[arg(default_value_t = defaults().creations.size)]
    max_game_server_creations_per_batch: NonZeroUsize,

    /// Servers that a set creates at once
    #[arg(long, env = "MAX_CREATION_PARALLELISM", value_name = "N", default_value_t = defaults().creations.parallelism)]
    max_creation_parallelism: NonZeroUsize,

    /// Servers that a set shuts down in one pass
    #[arg(long, env = "MAX_GAME_SERVER_DELETIONS_PER_BATCH", value_name = "N")]
    #[arg(default_value_t = defaults().deletions.size)]
    max_game_server_deletions_per_batch: NonZeroUsize,

    /// Servers that a set shuts down at once
    #[arg(long, env = "MAX_DELETION_PARALLELISM", value_name = "N", default_value_t = defaults().deletions.parallelism)]
    max_deletion_parallelism: NonZeroUsize,

    /// A set creates no more servers while this many of its own are starting
    #[arg(long, env = "MAX_POD_PENDING_COUNT", value_name = "N", default_value_t = defaults().max_pending)]
    max_pod_pending_count: NonZeroUsize,

    /// Write only while holding the Lease agones-controller-lock
    #[arg(
        long,
        env = "LEADER_ELECTION",
        value_name = "BOOL",
        default_value_t = true,
        default_missing_value = "true"
    )]
    #[arg(action = clap::ArgAction::Set, num_args = 0..=1, require_equals = true, value_parser = usher_api::parse_bool)]
    leader_election: bool,

    /// How long a standby waits for a leader that has gone silent
    #[arg(long, value_name = "DURATION", default_value = "15s", value_parser = parse_duration)]
    lease_duration: Duration,

    /// The Lease's namespace [default: agones-system, or default if that does not exist]
    #[arg(long, env = "POD_NAMESPACE", value_name = "NAME")]
    pod_namespace: Option<String>,

    /// auto and generic mean the same. gke-autopilot is not supported
    #[arg(long, env = "CLOUD_PRODUCT", value_name = "NAME", default_value = "auto")]
    cloud_product: String,
}

fn defaults() -> Settings {
    Settings::default()
}

impl Args {
    pub fn config(&self, gates: Gates) -> anyhow::Result<ControllersConfig> {
        match self.cloud_product.trim().to_ascii_lowercase().as_str() {
            "auto" | "generic" => {}
            "gke-autopilot" => {
                bail!("--cloud-product: gke-autopilot is not supported; use a GKE Standard cluster")
            }
            other => bail!("--cloud-product: {other:?} must be auto or generic"),
        }
        let hour = Duration::from_secs(3600);
        ensure!(
            (Duration::from_secs(1)..=hour).contains(&self.lease_duration),
            "--lease-duration must be from 1s to 1h"
        );
        if let Some(namespace) = &self.pod_namespace {
            syntax::dns_label(namespace).map_err(|rule| anyhow!("--pod-namespace {rule}"))?;
        }
        let settings = Settings {
            gates,
            port_ranges: self.port_ranges()?,
            sidecar: self.sidecar()?,
            workers: self.num_workers,
            creations: Batch {
                size: self.max_game_server_creations_per_batch,
                parallelism: self.max_creation_parallelism,
            },
            deletions: Batch {
                size: self.max_game_server_deletions_per_batch,
                parallelism: self.max_deletion_parallelism,
            },
            max_pending: self.max_pod_pending_count,
        };
        let election =
            LeaderElection { namespace: self.pod_namespace.clone(), lease_duration: self.lease_duration };
        Ok(ControllersConfig { settings, election: self.leader_election.then_some(election) })
    }

    pub fn port_ranges(&self) -> anyhow::Result<BTreeMap<String, RangeInclusive<u16>>> {
        let more: Option<BTreeMap<String, (u16, u16)>> =
            serde_json::from_str(self.additional_port_ranges.as_deref().unwrap_or("null"))
                .context(r#"--additional-port-ranges must look like {"voice":[9000,9100]}"#)?;
        let mut ranges = BTreeMap::<String, RangeInclusive<u16>>::new();
        let default = (DEFAULT_PORT_RANGE.to_owned(), (self.min_port, self.max_port));
        for (name, (low, high)) in std::iter::once(default).chain(more.unwrap_or_default()) {
            let flags =
                if ranges.is_empty() { "--min-port and --max-port" } else { "--additional-port-ranges" };
            ensure!(0 < low && low <= high, "{flags}: {low} to {high} is not a range of ports");
            ensure!(
                !ranges.contains_key(&name),
                "{flags}: range {name:?} is set by --min-port and --max-port"
            );
            if let Some((other, _)) =
                ranges.iter().find(|(_, other)| low <= *other.end() && *other.start() <= high)
            {
                bail!("{flags}: range {name:?} overlaps range {other:?}");
            }
            ranges.insert(name, low..=high);
        }
        Ok(ranges)
    }

    fn sidecar(&self) -> anyhow::Result<Sidecar> {
        ensure!(!self.sidecar_image.trim().is_empty(), "--sidecar-image must name an image");
        syntax::dns_subdomain(&self.sdk_service_account)
            .map_err(|rule| anyhow!("--sdk-service-account {rule}"))?;
        let mut sidecar = Sidecar {
            image: self.sidecar_image.trim().to_owned(),
            always_pull: self.always_pull_sidecar,
            requests: BTreeMap::new(),
            limits: BTreeMap::new(),
            run_as_user: self.sidecar_run_as_user,
            write_interval: self.sidecar_requests_rate_limit,
            health_port: self.sidecar_health_port,
            service_account: self.sdk_service_account.clone(),
        };
        for (resource, request, limit) in [
            ("cpu", &self.sidecar_cpu_request, &self.sidecar_cpu_limit),
            ("memory", &self.sidecar_memory_request, &self.sidecar_memory_limit),
        ] {
            let requested = amount(resource, "request", request, &mut sidecar.requests)?;
            let allowed = amount(resource, "limit", limit, &mut sidecar.limits)?;
            ensure!(
                allowed == Quantity::ZERO || requested <= allowed,
                "--sidecar-{resource}-request is above --sidecar-{resource}-limit"
            );
        }
        Ok(sidecar)
    }
}

/// Reads one of the sidecar's resource flags, and adds it to `all` unless it is zero.
fn amount(
    resource: &'static str,
    bound: &str,
    text: &str,
    all: &mut BTreeMap<&'static str, String>,
) -> anyhow::Result<Quantity> {
    let flag = format!("--sidecar-{resource}-{bound}");
    let amount: Quantity = text.parse().with_context(|| flag.clone())?;
    ensure!(amount >= Quantity::ZERO, "{flag} must not be negative");
    if amount > Quantity::ZERO {
        all.insert(resource, text.trim().to_owned());
    }
    Ok(amount)
}
