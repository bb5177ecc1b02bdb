//! `usher allocate`: asks a gateway, usher's or Agones', for one game server over gRPC.

mod connection;
pub(super) mod file;
mod flags;
mod report;

use std::{process::ExitCode, time::Duration};

use anyhow::Context;
use tonic::{Code, Request, Response, Status, metadata::AsciiMetadataValue};

use super::{output::Format, runtime};
use crate::{
    config::parse_duration,
    telemetry::causes,
    wire::pb::allocation::{AllocationRequest, AllocationResponse},
};

/// Lets the gateway's own account of a missed deadline arrive before we give up on it.
const REPLY_GRACE: Duration = Duration::from_millis(500);
/// The longest that we ask for; `grpc-timeout` has a limited range.
const LONGEST_TIMEOUT: Duration = Duration::from_secs(24 * 3600);

const AFTER_HELP: &str = "\
Exit codes:
  0  a server was allocated
  1  a file could not be used, or the gateway failed in some other way
  2  the arguments or the request are invalid
  3  no server matches
  4  the gateway or its clusters did not answer; repeat with the same --idempotency-key, and --retry
  5  the gateway refuses this caller or this key, or has no policy for the request

Examples:
  usher allocate --endpoint eu.example.com --cacert ca.crt --cert client.crt --key client.key --fleet arena
  usher allocate --fleet arena --multi-cluster --set-label map=docks --idempotency-key match-42
  usher allocate -f config/request.json -o json";

#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
#[group(skip)]
pub struct Args {
    /// Names this request, so that a repeat gets the same server
    #[arg(long, value_name = "KEY")]
    idempotency_key: Option<String>,

    /// Marks this as a repeat, so that every cluster is asked for the first answer
    #[arg(long, requires = "idempotency_key")]
    retry: bool,

    /// How long the whole request may take
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = parse_duration)]
    timeout: Duration,

    /// How to print the answer. JSON is the body that the REST API would send
    #[arg(short, long, value_name = "FORMAT", default_value = "text", ignore_case = true)]
    output: Format,

    #[command(flatten, next_help_heading = "Connection")]
    connection: connection::Args,

    #[command(flatten, next_help_heading = "Request")]
    request: flags::Args,
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let request = args.with_headers(args.request.build()?)?;
    match runtime::single_threaded(args.call(request))? {
        Ok(reply) => report::allocated(&reply, args.output).map(|()| ExitCode::SUCCESS),
        Err(status) => report::refused(&status, args.output).map(|()| exit_code(status.code())),
    }
}

impl Args {
    fn with_headers(&self, message: AllocationRequest) -> anyhow::Result<Request<AllocationRequest>> {
        let mut request = Request::new(message);
        request.set_timeout(self.timeout.min(LONGEST_TIMEOUT));
        if let Some(key) = &self.idempotency_key {
            let key = key.parse().context("--idempotency-key must be visible ASCII")?;
            request.metadata_mut().insert("idempotency-key", key);
        }
        if self.retry {
            request.metadata_mut().insert("usher-retry", AsciiMetadataValue::from_static("1"));
        }
        Ok(request)
    }

    async fn call(
        &self,
        request: Request<AllocationRequest>,
    ) -> anyhow::Result<Result<Response<AllocationResponse>, Status>> {
        let mut client = self.connection.client()?;
        let endpoint = self.connection.endpoint();
        let limit = self.timeout.saturating_add(REPLY_GRACE);
        let Ok(outcome) = tokio::time::timeout(limit, client.allocate(request)).await else {
            let message = format!("{endpoint} did not answer within {:?}", self.timeout);
            return Ok(Err(Status::deadline_exceeded(message)));
        };
        // Only a status made on this side has a cause, and its code says nothing about the gateway's verdict.
        Ok(outcome.map_err(|status| match std::error::Error::source(&status) {
            Some(cause) => {
                let hint = self.connection.hint();
                Status::unavailable(format!("no answer from {endpoint}: {}{hint}", causes(cause)))
            }
            None => status,
        }))
    }
}

fn exit_code(code: Code) -> ExitCode {
    ExitCode::from(match code {
        Code::InvalidArgument | Code::OutOfRange => 2,
        Code::ResourceExhausted => 3,
        Code::Unavailable | Code::DeadlineExceeded | Code::Aborted | Code::Cancelled => 4,
        Code::FailedPrecondition | Code::PermissionDenied | Code::Unauthenticated => 5,
        _ => 1,
    })
}
