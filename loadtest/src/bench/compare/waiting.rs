//! The row about requests that wait for capacity, which Agones cannot do.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rig::{Client, Kind, PATIENCE, Protocol, Request, eventually, json};
use tokio::{
    task::JoinSet,
    time::{Instant, sleep, timeout},
};

use super::{Lab, stock::Stock};
use crate::{
    bench::{
        gateway::{Gateway, Make, USHER},
        mebibytes,
        table::{Line, Target, median},
    },
    duration::millis,
    load::{self, Outcome},
};

const MEMORY: Line = Line::median("Waiting: memory of the requests", "MiB", Target::AtMost(100.0));
/// CPU time is counted in steps of 10 ms, so this is the least that a few seconds can show.
const CPU: Line = Line::median("Waiting: CPU over an idle gateway", "% of a core", Target::AtMost(0.2));
const TAKEN: Line = Line::median("Waiting: from Ready to answered, median", "ms", Target::AtMost(50.0));
const SLOWEST: Line = Line::median("Waiting: from Ready to answered, slowest", "ms", Target::None);

/// A fleet that has no Ready server.
const SCARCE: &str = "scarce";
const ARRIVALS: usize = 20;
const PER_CONNECTION: usize = 1000;

impl Lab<'_> {
    pub(super) async fn waiting(&mut self) -> Result<()> {
        let mut arrivals = Vec::new();
        for index in 0..ARRIVALS.min(self.args.waiting) {
            let mut server = Stock::server(SCARCE, index);
            server["status"]["state"] = "Scheduled".into();
            let server = self.stock.ns.create(&server).await?;
            arrivals.push(server["metadata"]["name"].as_str().context("a server has no name")?.to_owned());
        }
        let gateway = self.gateway(&Make::Usher).await?;
        let (idle_cpu, idle_memory) =
            (self.cpu_share(&gateway).await?, gateway.process().anonymous_memory()?);

        let mut calls = self.fill_queue(&gateway).await?;
        let cpu = self.cpu_share(&gateway).await?;
        let memory = gateway.process().anonymous_memory()?;
        ensure!(gateway.waiting().await? == self.args.waiting, "requests stopped waiting too soon");

        // Timed from before the write that makes a server Ready, so that write and the allocation's both count.
        let mut delays = Vec::new();
        for name in &arrivals {
            let began = Instant::now();
            self.stock.ns.patch(Kind::GAME_SERVER, name, &json!({"status": {"state": "Ready"}})).await?;
            let answered = timeout(PATIENCE, calls.join_next()).await.ok().flatten();
            let answer = answered.with_context(|| format!("no waiting request took {name}"))??;
            delays.push(millis(began.elapsed()));
            ensure!(answer.as_ref().is_ok_and(|answer| answer.server == *name), "{name}: {answer:?}");
            self.stock.ns.delete(Kind::GAME_SERVER, name).await?;
        }

        self.table.record(MEMORY, USHER, mebibytes(memory.saturating_sub(idle_memory)));
        self.table.record(CPU, USHER, (cpu - idle_cpu) * 100.0);
        self.table.record(TAKEN, USHER, median(delays.clone()).unwrap_or(f64::INFINITY));
        self.table.record(SLOWEST, USHER, delays.into_iter().fold(0.0, f64::max));
        Ok(())
    }

    /// Sends a connection's worth at a time, since a larger burst would be shed before it came to wait.
    async fn fill_queue(&self, gateway: &Gateway) -> Result<JoinSet<Outcome>> {
        let request = Request::fleet(self.stock.ns.name(), SCARCE).header("usher-wait", "5m");
        let mut calls = JoinSet::new();
        while calls.len() < self.args.waiting {
            let client = Client::local(Protocol::Grpc, gateway.address);
            client.is_serving("").await?;
            for _ in 0..PER_CONNECTION.min(self.args.waiting - calls.len()) {
                calls.spawn(load::allocate(client.clone(), request.clone(), Duration::from_mins(5)));
            }
            let sent = calls.len();
            let all_wait = eventually("the requests wait", || async {
                let waiting = gateway.waiting().await?;
                ensure!(waiting == sent, "{waiting} of {sent} do");
                Ok(())
            });
            all_wait.await.with_context(|| format!("first answer: {:?}", calls.try_join_next()))?;
        }
        Ok(calls)
    }

    /// The share of one core that `gateway` uses while it is left alone.
    async fn cpu_share(&self, gateway: &Gateway) -> Result<f64> {
        let before = gateway.process().cpu_time()?;
        sleep(self.args.idle).await;
        Ok((gateway.process().cpu_time()? - before).div_duration_f64(self.args.idle))
    }
}
