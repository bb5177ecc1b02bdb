//! The flags and the wiring of allocation, which the gateway and extensions roles share.

use std::{sync::Arc, time::Duration};

use usher_api::{Gate, parse_duration};

use super::context::Context;
use crate::routing::{Router, Settings, Tls};

/// How long shutdown waits for undos and revocations that are still pending after the drain.
const FLUSH: Duration = Duration::from_secs(5);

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
    pub fn start(&self, context: &Context) -> Router {
        let settings = Settings {
            cluster_name: self.cluster_name.trim().into(),
            route_by_policy: self.route_by_policy,
            call_timeout: self.remote_allocation_timeout,
            total_timeout: self.total_remote_allocation_timeout,
            max_in_flight: self.max_in_flight as usize,
            max_waiting: self.max_waiting as usize,
            protect_agones_metadata: self.protect_agones_metadata,
            counts_and_lists: context.gates.enabled(Gate::CountsAndLists),
            allocator: usher_allocation::Settings {
                receipt_lifetime: self.receipt_lifetime,
                rank_by_players: context.gates.enabled(Gate::PlayerAllocationFilter),
            },
        };
        let router =
            Router::start(&context.cluster, settings, Arc::new(Tls), &context.meter, context.stop.clone());
        let (checked, flushed) = (router.clone(), router.clone());
        context.admin.ready_when("allocation", move || checked.readiness());
        context.after_drain(async move { flushed.flush(FLUSH).await });
        router
    }
}
