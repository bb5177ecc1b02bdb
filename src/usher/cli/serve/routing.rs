//! The flags of allocation, which the gateway and the extensions share.

use std::time::Duration;

use usher_api::{Gates, parse_duration};

use crate::{routing::Settings, serve::config::default_routing};

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// What replies and metrics call this cluster when no policy names it
    #[arg(long, value_name = "NAME", default_value = "local")]
    cluster_name: String,

    /// Route by policy even the requests that have no multiClusterSetting
    #[arg(long)]
    route_by_policy: bool,

    /// The most for one call to one cluster of a policy
    #[arg(long, env = "REMOTE_ALLOCATION_TIMEOUT", value_name = "DURATION", default_value = "10s")]
    #[arg(value_parser = between(Duration::from_millis(1), Duration::from_hours(1)))]
    remote_allocation_timeout: Duration,

    /// The most for a whole request, over all clusters. A caller's grpc-timeout can shorten it
    #[arg(long, env = "TOTAL_REMOTE_ALLOCATION_TIMEOUT", value_name = "DURATION", default_value = "30s")]
    #[arg(value_parser = between(Duration::from_millis(1), Duration::from_hours(1)))]
    total_remote_allocation_timeout: Duration,

    /// Requests in flight, past which new ones are refused as UNAVAILABLE. One cluster can hold half
    #[arg(long, value_name = "N", default_value = "2048", value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    max_in_flight: u32,

    /// Requests that may wait for a server, beside those in flight. One caller can hold three quarters
    #[arg(long, value_name = "N", default_value = "16384", value_parser = clap::value_parser!(u32).range(1..=30_000))]
    max_waiting: u32,

    /// How long an idempotency-key is remembered
    #[arg(long, value_name = "DURATION", default_value = "10m")]
    #[arg(value_parser = between(Duration::from_secs(1), Duration::from_hours(24)))]
    receipt_lifetime: Duration,

    /// Refuse requests that set agones.dev/ labels or annotations, other than agones.dev/sdk-*
    #[arg(long)]
    protect_agones_metadata: bool,
}

fn between(least: Duration, most: Duration) -> impl Fn(&str) -> Result<Duration, String> + Clone {
    move |text| match parse_duration(text) {
        Ok(duration) if (least..=most).contains(&duration) => Ok(duration),
        Ok(_) => Err(format!("must be from {least:?} to {}h", most.as_secs() / 3600)),
        Err(error) => Err(error.to_string()),
    }
}

impl Args {
    pub fn config(&self, gates: Gates) -> Settings {
        let defaults = default_routing(self.cluster_name.trim(), gates);
        Settings {
            route_by_policy: self.route_by_policy,
            call_timeout: self.remote_allocation_timeout,
            total_timeout: self.total_remote_allocation_timeout,
            max_in_flight: self.max_in_flight as usize,
            max_waiting: self.max_waiting as usize,
            protect_agones_metadata: self.protect_agones_metadata,
            allocator: usher_allocation::Settings {
                receipt_lifetime: self.receipt_lifetime,
                ..defaults.allocator
            },
            ..defaults
        }
    }
}

#[cfg(test)]
mod tests {
    use clap::{Args as _, FromArgMatches as _};

    use super::*;

    #[test]
    fn the_flags_default_to_what_usher_dev_runs_with() {
        let command = Args::augment_args(clap::Command::new("serve")).mut_args(|flag| flag.env(None));
        let flags = Args::from_arg_matches(&command.get_matches_from(["serve"])).unwrap();
        let limits = |it: Settings| {
            (
                it.call_timeout,
                it.total_timeout,
                it.max_in_flight,
                it.max_waiting,
                it.allocator.receipt_lifetime,
            )
        };
        assert_eq!(
            limits(flags.config(Gates::default())),
            limits(default_routing("local", Gates::default()))
        );
    }
}
