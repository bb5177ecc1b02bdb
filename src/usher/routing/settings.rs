//! What an operator chooses for allocation, which the gateway and the extensions share.

use std::{convert::Infallible, sync::Arc, time::Duration};

use clap::builder::RangedI64ValueParser;
use usher_api::{Gate, Gates, matches::MatchIdLabels, parse_duration};

#[derive(Clone, Debug, clap::Args)]
#[group(skip)]
pub struct Settings {
    /// What replies and metrics call this cluster when no policy names it
    #[arg(long, value_name = "NAME", default_value = "local")]
    #[arg(value_parser = |name: &str| Ok::<Arc<str>, Infallible>(name.trim().into()))]
    pub cluster_name: Arc<str>,

    /// Route by policy even the requests that have no multiClusterSetting
    #[arg(long)]
    pub route_by_policy: bool,

    /// The most for one call to one cluster of a policy
    #[arg(long = "remote-allocation-timeout", env = "REMOTE_ALLOCATION_TIMEOUT", value_name = "DURATION")]
    #[arg(default_value = "10s", value_parser = between(Duration::from_millis(1), Duration::from_hours(1)))]
    pub call_timeout: Duration,

    /// The most for a whole request, over all clusters. A caller's grpc-timeout can shorten it
    #[arg(
        long = "total-remote-allocation-timeout",
        env = "TOTAL_REMOTE_ALLOCATION_TIMEOUT",
        value_name = "DURATION"
    )]
    #[arg(default_value = "30s", value_parser = between(Duration::from_millis(1), Duration::from_hours(1)))]
    pub total_timeout: Duration,

    /// When a connection to another cluster is replaced, so that a name or balancer that has moved is followed
    #[arg(long, value_name = "DURATION", default_value = "2m")]
    #[arg(value_parser = between(Duration::from_secs(1), Duration::from_hours(24)))]
    pub max_connection_age: Duration,

    /// Requests in flight, past which new ones are refused as UNAVAILABLE. One cluster can hold half
    #[arg(long, value_name = "N", default_value = "2048", value_parser = count_up_to(1_000_000))]
    pub max_in_flight: usize,

    /// Requests that may wait for a server, beside those in flight. One caller can hold three quarters
    #[arg(long, value_name = "N", default_value = "16384", value_parser = count_up_to(30_000))]
    pub max_waiting: usize,

    /// How long an idempotency-key is remembered
    #[arg(long, value_name = "DURATION", default_value = "10m")]
    #[arg(value_parser = between(Duration::from_secs(1), Duration::from_hours(24)))]
    pub receipt_lifetime: Duration,

    /// Refuse requests that set agones.dev/ labels or annotations, other than agones.dev/sdk-*
    #[arg(long)]
    pub protect_agones_metadata: bool,

    #[arg(skip)]
    pub gates: Gates,

    #[arg(skip)]
    pub match_id_labels: MatchIdLabels,
}

impl Settings {
    pub(super) fn allocator(&self) -> usher_allocation::Settings {
        let rank_by_players = self.gates.enabled(Gate::PlayerAllocationFilter);
        let (receipt_lifetime, match_id_labels) = (self.receipt_lifetime, self.match_id_labels.clone());
        usher_allocation::Settings { receipt_lifetime, rank_by_players, match_id_labels }
    }
}

impl Default for Settings {
    fn default() -> Self {
        crate::config::flag_defaults()
    }
}

fn count_up_to(most: i64) -> RangedI64ValueParser<usize> {
    RangedI64ValueParser::new().range(1..=most)
}

fn between(least: Duration, most: Duration) -> impl Fn(&str) -> Result<Duration, String> + Clone {
    move |text| match parse_duration(text) {
        Ok(duration) if (least..=most).contains(&duration) => Ok(duration),
        Ok(_) => Err(format!("must be from {least:?} to {}h", most.as_secs() / 3600)),
        Err(error) => Err(error.to_string()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_defaults_are_the_documented_limits() {
        let settings = Settings::default();
        assert_eq!([settings.call_timeout, settings.total_timeout].map(|limit| limit.as_secs()), [10, 30]);
        assert_eq!(settings.max_connection_age, Duration::from_mins(2));
        assert_eq!([settings.max_in_flight, settings.max_waiting], [2048, 16384]);
        assert_eq!(settings.receipt_lifetime, usher_allocation::Settings::default().receipt_lifetime);
    }
}
