//! `usher servers`: lists or follows the servers of every region.

use std::{process::ExitCode, time::Duration};

use tokio::time::timeout;
use tonic::{Request, Status};
use usher_api::{keys, parse_duration};

use super::{
    allocate::{self, Selection},
    output::Format,
};
use crate::{
    runtime,
    terminal::{self, print, printable, table},
    wire::{
        json,
        pb::{
            allocation::AllocationResponse,
            usher::{
                ListServersRequest, ListServersResponse, ListedServer, ServerEvent, Unreachable,
                WatchServersRequest, matchmaking_client::MatchmakingClient, server_event::Type,
            },
        },
        servers::{host_and_port, read_reason},
    },
};

const AFTER_HELP: &str = "\
Exit codes:
  0  every cluster answered
  2  the arguments or the request are invalid
  4  the gateway or some cluster did not answer, so servers may be missing
  5  the gateway refuses this caller, or has no policy for the request

Examples:
  usher servers --fleet arena
  usher servers -l match=m-42 --watch
  usher servers --list-contains players=ada -o json";

const PAGE_SIZE: i32 = 1000;
/// Three of the gateway's heartbeats.
const SILENCE: Duration = Duration::from_secs(45);
const INCOMPLETE: u8 = 4;

type Client = MatchmakingClient<allocate::Transport>;

#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
#[group(skip)]
pub struct Args {
    /// Go on to print each change, and why each match ends
    #[arg(short, long)]
    watch: bool,

    /// Only these regions
    #[arg(long, value_name = "REGION", value_delimiter = ',', conflicts_with = "local")]
    regions: Vec<String>,

    /// How long each page may take
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = parse_duration)]
    timeout: Duration,

    /// How to print them. JSON is what the REST API would send, with all pages in one
    #[arg(short, long, value_name = "FORMAT", default_value = "text", ignore_case = true)]
    output: Format,

    #[command(flatten, next_help_heading = "Connection")]
    connection: allocate::Connection,

    #[command(flatten, next_help_heading = "Which servers")]
    selection: Selection,
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let ((request, any_state), regions) = (args.selection.build()?, args.regions.clone());
    let mut message = ListServersRequest {
        request: Some(request),
        any_state,
        regions,
        page_size: PAGE_SIZE,
        ..Default::default()
    };
    let mut client = args.connection.client(MatchmakingClient::with_origin)?;
    runtime::single_threaded(async {
        let outcome = loop {
            let outcome = if args.watch {
                args.watch(&mut client, &message).await?
            } else {
                args.list(&mut client, &message).await?
            };
            match outcome {
                // A gateway with no policies has only its own cluster.
                Err(status)
                    if status.code() == tonic::Code::FailedPrecondition && args.keep_local(&mut message) =>
                {
                    terminal::note(
                        "The namespace has no policy, so only the gateway's own cluster is asked.",
                    );
                }
                outcome => break outcome,
            }
        };
        outcome.or_else(|status| allocate::refused(&args.connection.explain(status), args.output))
    })
}

impl Args {
    /// Returns whether that changed the request.
    fn keep_local(&self, message: &mut ListServersRequest) -> bool {
        let setting = message.request.as_mut().and_then(|request| request.multi_cluster_setting.as_mut());
        let by_default =
            setting.filter(|setting| setting.policy_selector.is_none() && self.regions.is_empty());
        by_default.is_some_and(|setting| std::mem::take(&mut setting.enabled))
    }

    async fn within<T>(
        &self,
        limit: Duration,
        call: impl Future<Output = Result<T, Status>>,
    ) -> Result<T, Status> {
        let late = |_| {
            Status::deadline_exceeded(format!(
                "{} did not answer within {limit:?}",
                self.connection.endpoint()
            ))
        };
        timeout(limit, call).await.map_err(late)?
    }

    async fn list(
        &self,
        client: &mut Client,
        message: &ListServersRequest,
    ) -> anyhow::Result<Result<ExitCode, Status>> {
        let mut all = ListServersResponse::default();
        loop {
            let mut request =
                Request::new(ListServersRequest { page_token: all.next_page_token, ..message.clone() });
            request.set_timeout(self.timeout.min(Duration::from_hours(24)));
            let page = match self.within(self.timeout, client.list_servers(request)).await {
                Ok(page) => page.into_inner(),
                Err(status) => return Ok(Err(status)),
            };
            all.servers.extend(page.servers);
            all.unreachable.extend(page.unreachable);
            all.next_page_token = page.next_page_token;
            if all.next_page_token.is_empty() {
                break;
            }
        }
        if self.output == Format::Json {
            print(String::from_utf8_lossy(&json::encode(&all)))?;
        } else {
            if !all.servers.is_empty() {
                let headings = ["CLUSTER", "SERVER", "STATE", "ADDRESS", "FLEET", "ALLOCATED", "DETAILS"]
                    .map(String::from);
                print(table([headings].into_iter().chain(all.servers.iter().map(row))))?;
            } else if all.unreachable.is_empty() {
                terminal::note("No server matches.");
            }
            for Unreachable { cluster, reason, .. } in &all.unreachable {
                terminal::note(printable(&format!(
                    "warning: {cluster} could not be asked, so servers may be missing: {reason}"
                )));
            }
        }
        Ok(Ok(if all.unreachable.is_empty() { ExitCode::SUCCESS } else { ExitCode::from(INCOMPLETE) }))
    }

    async fn watch(
        &self,
        client: &mut Client,
        message: &ListServersRequest,
    ) -> anyhow::Result<Result<ExitCode, Status>> {
        let ListServersRequest { request, any_state, regions, .. } = message.clone();
        let opening = client.watch_servers(WatchServersRequest { request, any_state, regions });
        let mut events = match self.within(self.timeout, opening).await {
            Ok(events) => events.into_inner(),
            Err(status) => return Ok(Err(status)),
        };
        loop {
            let event = match self.within(SILENCE, events.message()).await {
                Ok(Some(event)) => event,
                Ok(None) => return Ok(Err(Status::unavailable("the gateway ended the watch"))),
                Err(status) => return Ok(Err(status)),
            };
            let line = match (event.r#type(), self.output) {
                (Type::Heartbeat, _) => continue,
                (_, Format::Json) => String::from_utf8_lossy(&json::encode(&event)).into_owned(),
                (_, Format::Text) => {
                    format!("{} {}", jiff::Zoned::now().strftime("%T"), printable(&describe(&event)))
                }
            };
            if !terminal::try_print(line)? {
                return Ok(Ok(ExitCode::SUCCESS));
            }
        }
    }
}

fn row(listed: &ListedServer) -> [String; 7] {
    let server = listed.server.clone().unwrap_or_default();
    let fleet = server.metadata.as_ref().and_then(|metadata| metadata.labels.get(keys::FLEET)).cloned();
    let time = listed.allocated_at.parse::<jiff::Timestamp>().map(|time| format!("{time:.0}"));
    let (cluster, state) = (listed.cluster.clone(), listed.state.clone());
    [
        cluster,
        server.game_server_name.clone(),
        state,
        address(&server),
        fleet.unwrap_or_default(),
        time.unwrap_or_default(),
        details(&server),
    ]
}

fn describe(event: &ServerEvent) -> String {
    let (ServerEvent { cluster, reason, state, .. }, server) =
        (event, event.server.clone().unwrap_or_default());
    let (name, details) = (&server.game_server_name, details(&server));
    let line = match (event.r#type(), read_reason(event.end_reason)) {
        (Type::Ended, Some(reason)) => format!("{cluster}  {name}  ended: {reason}  {details}"),
        (Type::Ended | Type::Left, _) => format!("{cluster}  {name}  is gone, or no longer matches"),
        (Type::Changed, _) => format!("{cluster}  {name}  {state}  {}  {details}", address(&server)),
        (Type::Unreachable, _) => format!("{cluster} cannot be reached: {reason}"),
        (Type::CaughtUp, _) => format!("{cluster} is back, and has caught up"),
        (Type::Removed, _) => format!("{cluster} is no longer watched: {reason}"),
        (Type::Synced, _) => "Those are all. Changes follow.".to_owned(),
        (Type::Heartbeat | Type::Unspecified, _) => {
            format!("{cluster} sent an event that this version does not know")
        }
    };
    line.trim_end().to_owned()
}

fn address(server: &AllocationResponse) -> String {
    host_and_port(&server.address, server.ports.first().map(|port| port.port))
}

/// Its labels, but for those that every server of a Fleet has, and how full it is.
fn details(server: &AllocationResponse) -> String {
    let labels = server.metadata.iter().flat_map(|metadata| &metadata.labels);
    let labels = labels.filter(|(key, _)| ![keys::FLEET, keys::GAME_SERVER_SET].contains(&key.as_str()));
    let counters = server.counters.iter().map(|(name, it)| (name, it.count.unwrap_or(0), it.capacity));
    let lists = server.lists.iter().map(|(name, it)| (name, it.values.len() as i64, it.capacity));
    let tallies = counters
        .chain(lists)
        .map(|(name, count, capacity)| format!("{name}:{count}/{}", capacity.unwrap_or(0)));
    labels.map(|(key, value)| format!("{key}={value}")).chain(tallies).collect::<Vec<_>>().join(" ")
}
