//! `loadtest servers`: finding and following matches among many servers in five regions.
//!
//! The region whose matches end, and which allocates, has a real API server. The others only hold servers, and have
//! usher's embedded store, since a small machine cannot run five API servers of that size.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::value_parser;
use futures::{StreamExt as _, TryStreamExt as _, future::try_join_all, stream};
use rig::{
    Client, ControlPlane, HttpClient, Kind, Namespace, Pki, Request, Store, Streaming, Tuning, Usher,
    eventually, fixtures, json,
    pb::usher::v1::{
        ListServersRequest, ListServersResponse, ServerEvent, WatchServersRequest,
        matchmaking_client::MatchmakingClient, server_event::Type,
    },
};
use tokio::time::Instant;

use super::{
    Common, Table,
    gateway::USHER,
    mebibytes, size,
    table::{Line, Target, median},
};
use crate::{
    Verdict,
    duration::millis,
    load::{self, Load, Summary},
    terminal,
};

const REGIONS: usize = 5;
const NAMESPACE: &str = "games";
/// The region with the real API server. The front door is in the first.
const REAL: usize = 1;
const FINDS: usize = 2000;
const ENDS: usize = 200;
const CONNECTIONS: usize = 4;

const FIND_MEDIAN: Line = Line::median("Finding one match: median", "ms", Target::None);
const FIND_P99: Line = Line::median("Finding one match: 99th percentile", "ms", Target::AtMost(10.0));
const WATCH_MEMORY: Line =
    Line::median("The watchers' memory, over all gateways", "MiB", Target::AtMost(50.0));
const END_MEDIAN: Line =
    Line::median("From before the write of an end until it is heard: median", "ms", Target::None);
const END_SLOWEST: Line = Line::median("The same: slowest", "ms", Target::AtMost(100.0));
const LISTED: Line = Line::median("Listing every server, again and again", "/s", Target::None);
const SLOWED: Line = Line::median("Allocation meanwhile is slower by", "%", Target::AtMost(10.0));

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    #[command(flatten)]
    common: Common,
    /// Servers in play, over all regions
    #[arg(long, value_name = "N", default_value_t = 100_000, value_parser = size)]
    servers: usize,
    /// Watchers, each of one match
    #[arg(long, value_name = "N", default_value_t = 1000, value_parser = size)]
    watchers: usize,
    /// Allocations in each burst. Every round has one with a list under way, and one without. Short ones differ twofold by themselves
    #[arg(long, value_name = "N", default_value_t = 4000, value_parser = size)]
    allocations: usize,
    /// Rounds of those bursts
    #[arg(long, value_name = "N", default_value_t = 5, value_parser = value_parser!(u8).range(1..))]
    rounds: u8,
}

pub async fn run(args: Args) -> Result<Verdict> {
    ensure!(args.common.agones.is_none(), "--agones: this benchmark measures only usher");
    ensure!(args.watchers <= args.servers / REGIONS, "--watchers: each needs a match of one region");
    let (usher, _) = args.common.prepare(&[])?;
    terminal::note(format_args!("Creating {} servers.", args.servers));
    let regions = try_join_all((0..REGIONS).map(|index| Region::start(index, &usher, &args))).await?;
    let mut lab = Lab::new(&args, regions).await?;
    let outcome = async {
        lab.find().await?;
        lab.watch().await?;
        lab.allocate_while_listing().await
    };
    let outcome = outcome.await;
    args.common.finish(&lab.table, outcome)
}

struct Region {
    ns: Namespace,
    gateway: Usher,
}

impl Region {
    async fn start(index: usize, usher: &std::path::Path, args: &Args) -> Result<Self> {
        let plane = match index {
            REAL => ControlPlane::real(usher, Tuning::Stock).await?,
            _ => ControlPlane::start(Store::Embedded, usher).await?,
        };
        let ns = plane.namespace_named(NAMESPACE).await?;
        let in_play = |number: usize| {
            let players = ["a", "b", "c", "d"].map(|player| format!("{player}-{index}-{number}"));
            let status =
                json!({"state": "Allocated", "lists": {"players": {"capacity": 8, "values": players}}});
            let change =
                json!({"metadata": {"labels": {"match": match_name(index, number)}}, "status": status});
            fixtures::merged(fixtures::fleet_server("lobby", number), &change)
        };
        ns.create_all((0..args.servers / REGIONS).map(in_play).collect()).await?;
        if index == REAL {
            ns.create_all(fixtures::fleet_servers("arena", args.allocations * 2 * usize::from(args.rounds)))
                .await?;
        }
        Ok(Self { gateway: Usher::gateway(&plane).start().await?, ns })
    }
}

fn match_name(region: usize, number: usize) -> String {
    format!("m-{region}-{number}")
}

/// For the servers in play that have `labels`.
fn in_play(labels: &rig::Value) -> Option<rig::pb::allocation::AllocationRequest> {
    let selector = json!({"gameServerState": "ALLOCATED", "matchLabels": labels});
    let request = json!({"namespace": NAMESPACE, "multiClusterSetting": {"enabled": true}, "gameServerSelectors": [selector]});
    Some(Request::new(&request).message().clone())
}

fn matchmaking(client: &Client) -> MatchmakingClient<HttpClient> {
    let (http, origin) = client.transport();
    MatchmakingClient::with_origin(http, origin)
}

async fn list(client: &Client, request: ListServersRequest) -> Result<ListServersResponse> {
    let reply = matchmaking(client).list_servers(request).await?.into_inner();
    ensure!(reply.unreachable.is_empty(), "{:?}", reply.unreachable);
    Ok(reply)
}

async fn until(events: &mut Streaming<ServerEvent>, kind: Type) -> Result<()> {
    while events.message().await?.context("the watch has ended")?.r#type() != kind {}
    Ok(())
}

struct Lab<'a> {
    args: &'a Args,
    regions: Vec<Region>,
    client: Client,
    table: Table,
}

impl<'a> Lab<'a> {
    async fn new(args: &'a Args, regions: Vec<Region>) -> Result<Self> {
        let remote = |(index, region): (usize, &Region)| {
            fixtures::remote_policy(
                &format!("region-{index}"),
                if index == REAL { 1 } else { 2 },
                100,
                NAMESPACE,
                &[region.gateway.address()],
            )
        };
        let own =
            [fixtures::client_secret(Pki::shared()), fixtures::local_policy("region-0", 2, 100, NAMESPACE)];
        regions[0].ns.create_all(regions.iter().enumerate().skip(1).map(remote).chain(own).collect()).await?;
        let lab =
            Self { args, client: regions[0].gateway.grpc(), regions, table: Table::new(vec![USHER], USHER) };
        try_join_all((0..REGIONS).map(|region| {
            eventually("every region answers", {
                let lab = &lab;
                move || lab.find_one(region, 0)
            })
        }))
        .await?;
        Ok(lab)
    }

    async fn find_one(&self, region: usize, number: usize) -> Result<f64> {
        let request = ListServersRequest {
            request: in_play(&json!({"match": match_name(region, number)})),
            ..Default::default()
        };
        let began = Instant::now();
        let found = list(&self.client, request).await?.servers.len();
        ensure!(found == 1, "{found} servers were found for one match");
        Ok(millis(began.elapsed()))
    }

    async fn find(&mut self) -> Result<()> {
        let mut times = Vec::new();
        for turn in 0..FINDS.min(self.args.servers) {
            times.push(
                self.find_one(turn % REGIONS, rand::random_range(0..self.args.servers / REGIONS)).await?,
            );
            // Spread over several of the gateways' periodic tasks.
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
        times.sort_by(f64::total_cmp);
        self.table.record(FIND_MEDIAN, USHER, times[times.len() / 2]);
        self.table.record(FIND_P99, USHER, times[times.len() * 99 / 100]);
        Ok(())
    }

    async fn watch(&mut self) -> Result<()> {
        let memory =
            || self.regions.iter().map(|region| region.gateway.anonymous_memory()).sum::<Result<u64>>();
        let (before, clients) = (memory()?, [(); CONNECTIONS].map(|()| self.regions[0].gateway.grpc()));
        let open = async |number: usize| {
            let request = WatchServersRequest {
                request: in_play(&json!({"match": match_name(REAL, number)})),
                ..Default::default()
            };
            let mut events =
                matchmaking(&clients[number % CONNECTIONS]).watch_servers(request).await?.into_inner();
            until(&mut events, Type::Synced).await.map(|()| events)
        };
        let mut watchers: Vec<_> =
            stream::iter(0..self.args.watchers).map(open).buffered(100).try_collect().await?;
        let added = mebibytes(memory()?.saturating_sub(before));

        let (mut times, end) = (Vec::new(), json!({"status": {"state": "Shutdown"}}));
        for (number, events) in watchers.iter_mut().enumerate().take(ENDS) {
            let (name, began) = (format!("lobby-{number:05}"), Instant::now());
            let heard = async { until(events, Type::Ended).await.map(|()| millis(began.elapsed())) };
            times.push(
                tokio::try_join!(self.regions[REAL].ns.patch(Kind::GAME_SERVER, &name, &end), heard)?.1,
            );
        }
        self.table.record(WATCH_MEMORY, USHER, added);
        self.table.record(END_MEDIAN, USHER, median(times.clone()).unwrap_or(f64::INFINITY));
        self.table.record(END_SLOWEST, USHER, times.into_iter().fold(0.0, f64::max));
        Ok(())
    }

    async fn allocate_while_listing(&mut self) -> Result<()> {
        for round in 0..self.args.rounds {
            let mut rates = [0.0; 2];
            for is_listing in super::in_turn(&[false, true], round) {
                let (mut listed, began) = (0, Instant::now());
                rates[usize::from(is_listing)] = tokio::select! {
                    rate = self.burst() => rate?,
                    Err(error) = self.list_for_ever(&mut listed), if is_listing => return Err(error),
                };
                if is_listing {
                    self.table.record(LISTED, USHER, listed as f64 / began.elapsed().as_secs_f64());
                }
            }
            self.table.record(SLOWED, USHER, (1.0 - rates[1] / rates[0]) * 100.0);
        }
        Ok(())
    }

    async fn burst(&self) -> Result<f64> {
        let (client, request) = (self.client.clone(), Request::routed(NAMESPACE, "arena"));
        let call = move |_| load::allocate(client.clone(), request.clone(), rig::PATIENCE);
        let summary = Summary::of(&Load::callers(40, self.args.allocations, rig::PATIENCE).drive(call).await);
        ensure!(summary.failed == 0, "allocations failed: {:?}", summary.errors);
        Ok(summary.allocated_per_second)
    }

    /// In the region that allocates, in pages of the largest size.
    async fn list_for_ever(&self, listed: &mut usize) -> Result<std::convert::Infallible> {
        let (client, regions) = (self.regions[0].gateway.grpc(), vec![format!("region-{REAL}")]);
        let mut request = ListServersRequest {
            request: in_play(&json!({})),
            regions,
            page_size: 1000,
            ..Default::default()
        };
        loop {
            let page = list(&client, request.clone()).await?;
            (*listed, request.page_token) = (*listed + page.servers.len(), page.next_page_token);
        }
    }
}
