//! The controllers' host ports and leader election, by Agones' own flags.

use std::{collections::BTreeMap, ops::RangeInclusive, time::Duration};

use anyhow::{Context as _, anyhow, bail, ensure};
use usher_api::{DEFAULT_PORT_RANGE, parse_bool, parse_duration, syntax};

use crate::controllers::Settings;

#[derive(clap::Args)]
#[group(skip)]
pub struct ControllersConfig {
    /// The lowest host port to give a game server
    #[arg(long, env = "MIN_PORT", value_name = "PORT", default_value_t = 7000)]
    min_port: u16,

    /// The highest host port to give a game server
    #[arg(long, env = "MAX_PORT", value_name = "PORT", default_value_t = 8000)]
    max_port: u16,

    /// More ranges, which a port names in `range`, such as '{"voice":[9000,9100]}'
    #[arg(long, env = "ADDITIONAL_PORT_RANGES", value_name = "JSON")]
    additional_port_ranges: Option<String>,

    #[command(flatten)]
    pub settings: Settings,

    /// Write only while holding the Lease agones-controller-lock
    #[arg(long, env = "LEADER_ELECTION", value_name = "BOOL", default_value_t = true, value_parser = parse_bool)]
    #[arg(action = clap::ArgAction::Set, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub leader_election: bool,

    /// How long a standby waits for a leader that has gone silent
    #[arg(long, value_name = "DURATION", default_value = "15s", value_parser = parse_duration)]
    pub lease_duration: Duration,

    /// The Lease's namespace [default: agones-system, or default if that does not exist]
    #[arg(long, env = "POD_NAMESPACE", value_name = "NAME")]
    pub pod_namespace: Option<String>,

    /// auto and generic mean the same. gke-autopilot is not supported
    #[arg(long, env = "CLOUD_PRODUCT", value_name = "NAME", default_value = "auto")]
    cloud_product: String,
}

impl ControllersConfig {
    pub(super) fn check(&mut self) -> anyhow::Result<()> {
        match self.cloud_product.trim().to_ascii_lowercase().as_str() {
            "auto" | "generic" => {}
            "gke-autopilot" => {
                bail!("--cloud-product: gke-autopilot is not supported; use a GKE Standard cluster")
            }
            other => bail!("--cloud-product: {other:?} must be auto or generic"),
        }
        let allowed = Duration::from_secs(1)..=Duration::from_hours(1);
        ensure!(allowed.contains(&self.lease_duration), "--lease-duration must be from 1s to 1h");
        if let Some(namespace) = &self.pod_namespace {
            syntax::dns_label(namespace).map_err(|rule| anyhow!("--pod-namespace {rule}"))?;
        }
        self.read_port_ranges()?;
        self.settings.sidecar.check()
    }

    pub(super) fn read_port_ranges(&mut self) -> anyhow::Result<()> {
        let more: Option<BTreeMap<String, (u16, u16)>> =
            serde_json::from_str(self.additional_port_ranges.as_deref().unwrap_or("null"))
                .context(r#"--additional-port-ranges must look like {"voice":[9000,9100]}"#)?;
        let mut ranges = BTreeMap::<String, RangeInclusive<u16>>::new();
        let default = (DEFAULT_PORT_RANGE.to_owned(), (self.min_port, self.max_port));
        for (name, (low, high)) in std::iter::once(default).chain(more.unwrap_or_default()) {
            let flags =
                if ranges.is_empty() { "--min-port and --max-port" } else { "--additional-port-ranges" };
            ensure!(0 < low && low <= high, "{flags}: {low} to {high} is not a range of ports");
            if ranges.contains_key(&name) {
                bail!("{flags}: range {name:?} is set by --min-port and --max-port");
            }
            let overlaps = |other: &RangeInclusive<u16>| low <= *other.end() && *other.start() <= high;
            if let Some((other, _)) = ranges.iter().find(|(_, other)| overlaps(other)) {
                bail!("{flags}: range {name:?} overlaps range {other:?}");
            }
            ranges.insert(name, low..=high);
        }
        self.settings.port_ranges = ranges;
        Ok(())
    }
}
