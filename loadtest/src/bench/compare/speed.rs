//! The rows about latency and throughput.

use std::{
    collections::{HashMap, HashSet},
    net::SocketAddr,
    time::Duration,
};

use anyhow::Result;
use futures::future::try_join_all;
use rig::{Client, ControlPlane, Pki, Protocol, Request, TcpProxy, Tuning, Value, fixtures, json};

use super::{
    Lab, RAW,
    cost::ControlPlaneCost,
    raw,
    stock::{ARENA, LOBBY, ROOMS},
    summarise,
};
use crate::{
    bench::{
        gateway::{AGONES_TUNED, Gateway, Make},
        table::{Line, Target},
    },
    duration::millis,
    load::{self, Answer, Latencies, Load, Pace, Sample, Summary, fresh_key},
};

const CALLERS: usize = 40;
const COUNTER_CALLERS: usize = 200;
const CALL_LIMIT: Duration = Duration::from_secs(60);
const NONE: Target = Target::AtMost(0.0);

const MEDIAN: Line = Line::median("One caller: median", "ms", Target::AtMostTimes(1.5, RAW));
const TAIL: Line = Line::median("One caller: 99th percentile", "ms", Target::None);
const KEYED_MEDIAN: Line =
    Line::median("One caller, with a key: median", "ms", Target::AtMostTimes(2.0, RAW));
const LATENCY_FAILED: Line = Line::worst("One caller: failed", NONE);

pub const BURST_RATE: Line = Line::median("40 callers, one replica", "/s", Target::AtLeastTimes(0.9, RAW));
pub const BURST_COST: [Line; 2] = [
    Line::median("One replica: API server and etcd CPU per allocation", "ms", Target::None),
    Line::median("One replica: conflicts", "%", Target::None),
];
const BURST_FAILED: Line = Line::worst("40 callers, one replica: failed or given twice", NONE);
const CPU: Line = Line::median("Gateway CPU per allocation", "ms", Target::AtMostTimes(0.2, AGONES_TUNED));

pub const REPLICAS_RATE: Line =
    Line::median("40 callers, three replicas", "/s", Target::AtLeastTimes(0.8, RAW));
pub const REPLICAS_COST: [Line; 2] = [
    Line::median("Three replicas: API server and etcd CPU per allocation", "ms", Target::None),
    Line::median("Three replicas: conflicts", "%", Target::None),
];
const REPLICAS_FAILED: Line = Line::worst("Three replicas: failed or given twice", NONE);
const SPARE_NODES: Line = Line::worst("Three replicas: nodes beyond a perfect packing", Target::AtMost(1.0));

pub const COUNTER_RATES: [Line; 3] = [
    Line::median("200 callers filling counters", "/s", Target::AtLeastTimes(10.0, RAW)),
    Line::median("Counters, with keys", "/s", Target::AtLeastTimes(5.0, RAW)),
    Line::median("Counters, forwarded", "/s", Target::AtLeastTimes(5.0, RAW)),
];
const COUNTERS_FAILED: Line = Line::worst("Counters: failed", NONE);
const MISCOUNTED: Line = Line::worst("Counters: servers with a wrong count", NONE);
const SPARE_SERVERS: Line = Line::worst("Counters: servers beyond a perfect packing", Target::AtMost(1.0));

const HOP: Line = Line::median("Forwarding: over a direct call with a key", "ms", Target::AtMost(2.0));
const CONNECTIONS: Line = Line::worst("Forwarding: connections opened", Target::AtMost(1.0));

impl Lab<'_> {
    async fn ready_arena(&self) -> Result<Vec<Value>> {
        // With servers to spare, a gateway that packs badly has room to show it.
        self.stock.ready(ARENA, (self.args.allocations * 3 / 2).max(self.args.calls * 2)).await
    }

    fn arena(&self) -> Request {
        Request::fleet(self.stock.ns.name(), ARENA)
    }

    fn one_caller(&self) -> Load {
        let pace = Pace::Callers { count: 1, pause: Duration::from_millis(15) };
        Load { pace, calls: self.args.calls as u64, duration: self.args.time_limit }
    }

    fn many_callers(&self) -> Load {
        Load::callers(CALLERS, self.args.allocations, self.args.time_limit)
    }

    pub(super) async fn gateway(&self, make: &Make) -> Result<Gateway> {
        let gateway = make.start(&self.plane).await?;
        gateway.warm_up(&Request::fleet(self.stock.ns.name(), "none")).await?;
        Ok(gateway)
    }

    /// A gateway in another cluster that forwards everything to `remote`, and the namespace to ask it for.
    async fn front_door(&self, make: &Make, remote: SocketAddr) -> Result<(Gateway, String)> {
        let plane =
            self.front.get_or_try_init(|| ControlPlane::real(self.plane.usher(), Tuning::Cheap)).await?;
        let ns = plane.namespace().await?;
        ns.create(&fixtures::client_secret(Pki::shared())).await?;
        ns.create(&fixtures::remote_policy("remote", 1, 100, self.stock.ns.name(), &[remote])).await?;
        let gateway = make.start(plane).await?;
        gateway.warm_up(&Request::routed(ns.name(), "none")).await?;
        Ok((gateway, ns.name().to_owned()))
    }

    pub(super) async fn raw_latency(&mut self) -> Result<()> {
        let latencies =
            Latencies::of(&raw::write(&self.plane, &self.ready_arena().await?, self.one_caller()).await?);
        for (line, percentile) in [(MEDIAN, 50.0), (TAIL, 99.0), (KEYED_MEDIAN, 50.0)] {
            self.table.record(line, RAW, latencies.at(percentile).unwrap_or(f64::INFINITY));
        }
        Ok(())
    }

    pub(super) async fn latency(&mut self, make: &Make) -> Result<()> {
        self.ready_arena().await?;
        let gateway = self.gateway(make).await?;
        let mut samples = send(self.one_caller(), &[&gateway], self.arena(), false).await;
        let mut figures =
            vec![(MEDIAN, Latencies::of(&samples).at(50.0)), (TAIL, Latencies::of(&samples).at(99.0))];
        // Agones ignores keys.
        if make.honours_keys() {
            let keyed = send(self.one_caller(), &[&gateway], self.arena(), true).await;
            figures.push((KEYED_MEDIAN, Latencies::of(&keyed).at(50.0)));
            samples.extend(keyed);
        }
        for (line, figure) in figures {
            self.table.record(line, make.name(), figure.unwrap_or(f64::INFINITY));
        }
        self.table.record(LATENCY_FAILED, make.name(), summarise(&samples).failed as f64);
        Ok(())
    }

    pub(super) async fn raw_rate(&mut self, rates: &[Line], costs: Option<&[Line; 2]>) -> Result<()> {
        let servers = self.ready_arena().await?;
        let cost = match costs {
            Some(lines) => Some((ControlPlaneCost::begin(&self.plane).await?, lines)),
            None => None,
        };
        let summary = Summary::of(&raw::write(&self.plane, &servers, self.many_callers()).await?);
        for line in rates {
            self.table.record(*line, RAW, summary.allocated_per_second);
        }
        let Some((cost, lines)) = cost else { return Ok(()) };
        self.record_cost(cost, lines, RAW, summary.allocated).await
    }

    async fn record_cost(
        &mut self,
        cost: ControlPlaneCost,
        lines: &[Line],
        subject: &'static str,
        allocations: usize,
    ) -> Result<()> {
        for (line, figure) in lines.iter().zip(cost.end(&self.plane, allocations).await?) {
            self.table.record(*line, subject, figure);
        }
        Ok(())
    }

    pub(super) async fn burst(&mut self, make: &Make) -> Result<()> {
        self.ready_arena().await?;
        let gateway = self.gateway(make).await?;
        let cost = ControlPlaneCost::begin(&self.plane).await?;
        let before = gateway.process().cpu_time()?;
        let samples = send(self.many_callers(), &[&gateway], self.arena(), false).await;
        // The watch events and Kubernetes Events that trail the last answer are part of the cost.
        tokio::time::sleep(Duration::from_millis(500)).await;
        let cpu = gateway.process().cpu_time()? - before;

        let summary = summarise(&samples);
        self.table.record(BURST_RATE, make.name(), summary.allocated_per_second);
        self.table.record(
            BURST_FAILED,
            make.name(),
            (samples.len() - distinct(&samples, |answer| &answer.server)) as f64,
        );
        self.table.record(CPU, make.name(), millis(cpu) / summary.allocated as f64);
        self.record_cost(cost, &BURST_COST, make.name(), summary.allocated).await
    }

    pub(super) async fn replicas(&mut self, make: &Make) -> Result<()> {
        self.ready_arena().await?;
        let gateways = try_join_all((0..3).map(|_| self.gateway(make))).await?;
        let cost = ControlPlaneCost::begin(&self.plane).await?;
        let samples =
            send(self.many_callers(), &gateways.iter().collect::<Vec<_>>(), self.arena(), false).await;

        let (summary, servers) = (summarise(&samples), distinct(&samples, |answer| &answer.server));
        let spare_nodes =
            distinct(&samples, |answer| &answer.node) - servers.div_ceil(fixtures::SERVERS_PER_NODE);
        self.table.record(REPLICAS_RATE, make.name(), summary.allocated_per_second);
        self.table.record(REPLICAS_FAILED, make.name(), (samples.len() - servers) as f64);
        self.table.record(SPARE_NODES, make.name(), spare_nodes as f64);
        self.record_cost(cost, &REPLICAS_COST, make.name(), summary.allocated).await
    }

    pub(super) async fn counters(&mut self, make: &Make) -> Result<()> {
        let [plain, keyed, forwarded] = COUNTER_RATES;
        self.fill_counters(make, plain, false, false).await?;
        if make.honours_keys() {
            self.fill_counters(make, keyed, true, false).await?;
        }
        self.fill_counters(make, forwarded, false, true).await
    }

    async fn fill_counters(&mut self, make: &Make, rate: Line, keyed: bool, forwarded: bool) -> Result<()> {
        self.stock.ready(LOBBY, self.args.increments.div_ceil(ROOMS) * 2).await?;
        let gateway = self.gateway(make).await?;
        let load = Load::callers(COUNTER_CALLERS, self.args.increments, self.args.time_limit);
        let samples = if forwarded {
            let (front, namespace) = self.front_door(make, gateway.address).await?;
            send(load, &[&front], one_room(&namespace, true), keyed).await
        } else {
            send(load, &[&gateway], one_room(self.stock.ns.name(), false), keyed).await
        };

        let mut answered: HashMap<&str, i64> = HashMap::new();
        for answer in answers(&samples) {
            *answered.entry(&answer.server).or_default() += 1;
        }
        let wrong = |server: &&Value| {
            let expected = server["metadata"]["name"].as_str().and_then(|name| answered.get(name));
            server["status"]["counters"]["rooms"]["count"].as_i64().unwrap_or(0)
                != expected.copied().unwrap_or(0)
        };
        let miscounted = self.stock.list(LOBBY).await?.iter().filter(wrong).count();
        let summary = summarise(&samples);
        self.table.record(rate, make.name(), summary.allocated_per_second);
        self.table.record(COUNTERS_FAILED, make.name(), summary.failed as f64);
        self.table.record(MISCOUNTED, make.name(), miscounted as f64);
        self.table.record(
            SPARE_SERVERS,
            make.name(),
            answered.len() as f64 - summary.allocated.div_ceil(ROOMS) as f64,
        );
        Ok(())
    }

    /// Direct and forwarded calls take turns, and each crosses one proxy, which counts the connections.
    pub(super) async fn forwarding(&mut self, make: &Make) -> Result<()> {
        self.ready_arena().await?;
        let remote = self.gateway(make).await?;
        let (direct_link, link) = (TcpProxy::start(&[remote.address])?, TcpProxy::start(&[remote.address])?);
        let (front, namespace) = self.front_door(make, link.address()).await?;
        let routes = [
            (Client::local(Protocol::Grpc, direct_link.address()), self.arena()),
            (front.client.clone(), Request::routed(&namespace, ARENA)),
        ];
        let call = move |number: usize| {
            let (client, request) = &routes[number % 2];
            load::allocate(client.clone(), request.key(&fresh_key()), CALL_LIMIT)
        };
        let samples = Load { calls: self.args.calls as u64 * 2, ..self.one_caller() }.drive(call).await;

        summarise(&samples);
        let [direct, forwarded] =
            [0, 1].map(|first| Latencies::of(samples.iter().skip(first).step_by(2)).at(50.0));
        self.table.record(
            HOP,
            make.name(),
            forwarded.zip(direct).map_or(f64::INFINITY, |(with, without)| with - without),
        );
        self.table.record(CONNECTIONS, make.name(), link.connections() as f64);
        Ok(())
    }
}

/// A room on a server that is in use if any has one, else on a Ready server.
fn one_room(namespace: &str, routed: bool) -> Request {
    let selector = |state| json!({"matchLabels": {"agones.dev/fleet": LOBBY}, "gameServerState": state, "counters": {"rooms": {"minAvailable": 1}}});
    Request::new(&json!({
        "namespace": namespace,
        "multiClusterSetting": {"enabled": routed},
        "gameServerSelectors": [selector("ALLOCATED"), selector("READY")],
        "counters": {"rooms": {"action": "Increment", "amount": 1}},
    }))
}

/// Sends `request` to each gateway in turn.
async fn send(load: Load, gateways: &[&Gateway], request: Request, keyed: bool) -> Vec<Sample> {
    let clients: Vec<_> = gateways.iter().map(|gateway| gateway.client.clone()).collect();
    let call = move |number: usize| {
        let request = if keyed { request.key(&fresh_key()) } else { request.clone() };
        load::allocate(clients[number % clients.len()].clone(), request, CALL_LIMIT)
    };
    load.drive(call).await
}

fn answers(samples: &[Sample]) -> impl Iterator<Item = &Answer> {
    samples.iter().filter_map(|sample| sample.outcome.as_ref().ok())
}

fn distinct(samples: &[Sample], field: fn(&Answer) -> &String) -> usize {
    answers(samples).map(field).collect::<HashSet<_>>().len()
}
