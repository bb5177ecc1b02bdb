//! The flags of one call to a gateway, which `usher allocate` and `usher explain` share.

use std::{process::ExitCode, time::Duration};

use anyhow::Context;
use tonic::{Request, Response, Status, metadata::AsciiMetadataValue};
use usher_api::parse_duration;

use super::{connection, flags, report};
use crate::{
    cli::output::Format,
    runtime,
    wire::{
        headers,
        pb::usher::{AllocateRequest, Player},
    },
};

/// Lets the gateway's own DEADLINE_EXCEEDED arrive before the local timeout fires.
const REPLY_GRACE: Duration = Duration::from_millis(500);
/// The longest that we ask for; `grpc-timeout` has a limited range.
const LONGEST_TIMEOUT: Duration = Duration::from_secs(24 * 3600);

#[derive(clap::Args)]
#[group(skip)]
pub struct Call {
    /// Names this request, so that a repeat gets the same server
    #[arg(long, value_name = "KEY")]
    idempotency_key: Option<String>,

    /// Marks this as a repeat, so that every cluster is asked for the first answer
    #[arg(long, requires = "idempotency_key")]
    retry: bool,

    /// How long the whole request may take, beyond any --wait
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = parse_duration)]
    timeout: Duration,

    /// How to print the answer. JSON is the body that the REST API would send
    #[arg(short, long, value_name = "FORMAT", default_value = "text", ignore_case = true)]
    pub output: Format,

    #[command(flatten, next_help_heading = "Connection")]
    pub connection: connection::Args,

    #[command(flatten, next_help_heading = "Request")]
    request: flags::Args,

    #[command(flatten, next_help_heading = "Options that only usher has")]
    options: Options,
}

#[derive(clap::Args)]
#[group(skip)]
struct Options {
    /// Wait this long for a server if there is none
    #[arg(long, value_name = "DURATION", value_parser = millis)]
    wait: Option<i32>,

    /// The only regions to try, best first
    #[arg(long, value_name = "REGION", value_delimiter = ',', conflicts_with = "player")]
    regions: Vec<String>,

    /// One player's latency to each region, in milliseconds. Give it once for each player
    #[arg(long, value_name = "REGION=MS,...", value_parser = player)]
    player: Vec<Player>,

    /// Leave out the regions in which some player's latency is above this
    #[arg(long, value_name = "MS", requires = "player")]
    max_latency: Option<i32>,

    /// Answer only once the game has acknowledged, and give each server this long
    #[arg(long, value_name = "DURATION", value_parser = millis)]
    acknowledge: Option<i32>,

    /// Take only a server on which every counter and list action applies in full
    #[arg(long)]
    fit: bool,
}

fn millis(text: &str) -> Result<i32, String> {
    let duration = parse_duration(text).map_err(|error| error.to_string())?;
    duration.as_nanos().div_ceil(1_000_000).try_into().map_err(|_| "it is too long".to_owned())
}

fn player(text: &str) -> Result<Player, String> {
    let mut player = Player::default();
    for entry in text.split(',') {
        let latency =
            entry.split_once('=').and_then(|(region, ms)| Some((region.trim(), ms.trim().parse().ok()?)));
        let (region, latency) = latency.ok_or("expected REGION=MS, such as eu=20,us=95")?;
        if player.latency_ms.insert(region.to_owned(), latency).is_some() {
            return Err(format!("{region:?} is given twice"));
        }
    }
    Ok(player)
}

impl Call {
    pub fn message(&self) -> anyhow::Result<AllocateRequest> {
        let Options { wait, regions, player, max_latency, acknowledge, fit } = &self.options;
        Ok(AllocateRequest {
            request: Some(self.request.build()?),
            wait_ms: wait.unwrap_or(0),
            regions: regions.clone(),
            players: player.clone(),
            max_latency_ms: *max_latency,
            acknowledge_ms: acknowledge.unwrap_or(0),
            fit: *fit,
        })
    }

    /// Makes the call, and prints its answer with `show` or else its refusal.
    pub fn send<Q, A>(
        &self,
        message: Q,
        call: impl AsyncFnOnce(Request<Q>) -> Result<Response<A>, Status>,
        show: impl FnOnce(Response<A>) -> anyhow::Result<()>,
    ) -> anyhow::Result<ExitCode> {
        let wait = Duration::from_millis(self.options.wait.unwrap_or(0).unsigned_abs().into());
        let timeout = self.timeout.saturating_add(wait).min(LONGEST_TIMEOUT);
        let mut request = Request::new(message);
        request.set_timeout(timeout);
        if let Some(key) = &self.idempotency_key {
            let key = key.parse().context("--idempotency-key must be visible ASCII")?;
            request.metadata_mut().insert(headers::KEY, key);
        }
        if self.retry {
            request.metadata_mut().insert(headers::RETRY, AsciiMetadataValue::from_static("1"));
        }
        let endpoint = self.connection.endpoint();
        let outcome = runtime::single_threaded(async {
            Ok(tokio::time::timeout(timeout + REPLY_GRACE, call(request)).await)
        })?;
        let status = match outcome {
            Ok(Ok(reply)) => return show(reply).map(|()| ExitCode::SUCCESS),
            Err(_) => Status::deadline_exceeded(format!("{endpoint} did not answer within {timeout:?}")),
            Ok(Err(status)) => self.connection.explain(status),
        };
        report::refused(&status, self.output)
    }
}
