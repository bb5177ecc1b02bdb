//! The rows about memory.

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use futures::future::try_join_all;
use rig::{Kind, Request};
use tokio::time::sleep;

use super::{
    Lab,
    stock::{ARENA, Stock},
    summarise,
};
use crate::{
    bench::{
        gateway::{AGONES_TUNED, Make},
        mebibytes,
        table::{Line, Target, median},
    },
    load::{self, Failure, Load, fresh_key},
    terminal,
};

const TENTH_OF_AGONES: Target = Target::AtMostTimes(0.1, AGONES_TUNED);
const MEMORY: Line = Line::median("Anonymous memory with many servers", "MiB", TENTH_OF_AGONES);
const AFTER_CHURN: Line = Line::median("Churn: memory in its last fifth", "MiB", TENTH_OF_AGONES);
/// "Flat", allowing for the steps in which an allocator takes memory.
const GROWTH: Line =
    Line::median("Churn: growth from its second fifth to its last", "%", Target::AtMost(5.0));
const CHURN_FAILED: Line = Line::worst("Churn: failed", Target::AtMost(0.0));

const READINGS: u32 = 50;

impl Lab<'_> {
    async fn many_servers(&self) -> Result<usize> {
        Ok(self.stock.ready(ARENA, self.args.servers).await?.len())
    }

    pub(super) async fn memory(&mut self, make: &Make) -> Result<()> {
        self.many_servers().await?;
        let gateway = self.gateway(make).await?;
        // One allocation and one scrape build what is built on demand; the pause lets start-up garbage go.
        gateway.client.allocate(&Request::fleet(self.stock.ns.name(), ARENA)).await?;
        gateway.failovers().await?;
        sleep(Duration::from_secs(2)).await;
        self.table.record(MEMORY, make.name(), mebibytes(gateway.process().anonymous_memory()?));
        Ok(())
    }

    /// usher and tuned Agones run side by side, since neither's memory depends on the other's CPU. Both see
    /// every change, and they take turns to allocate.
    pub(super) async fn churn(&mut self) -> Result<()> {
        let first_new = self.many_servers().await?;
        let makes: Vec<_> =
            self.makes.iter().filter(|make| !matches!(make, Make::Agones { tuned: false, .. })).collect();
        let gateways = try_join_all(makes.iter().map(|make| self.gateway(make))).await?;
        terminal::note(format_args!("Churning {first_new} servers for {:?}.", self.args.churn));

        let clients: Arc<[_]> = gateways.iter().map(|gateway| gateway.client.clone()).collect();
        let (ns, request) = (self.stock.ns.clone(), Request::fleet(self.stock.ns.name(), ARENA));
        let play_a_match = move |number: usize| {
            let (ns, client) = (ns.clone(), clients[number % clients.len()].clone());
            let allocated = load::allocate(client, request.key(&fresh_key()), Duration::from_secs(30));
            async move {
                let answer = allocated.await?;
                let replaced = async {
                    ns.delete(Kind::GAME_SERVER, &answer.server).await?;
                    ns.create(&Stock::server(ARENA, first_new + number)).await
                };
                replaced.await.map(|_| answer).map_err(|error| Failure::new("REPLACE", format!("{error:#}")))
            }
        };
        let read_memory = async {
            let mut readings = vec![Vec::new(); gateways.len()];
            for _ in 0..READINGS {
                sleep(self.args.churn / READINGS).await;
                for (gateway, readings) in gateways.iter().zip(&mut readings) {
                    readings.push(mebibytes(gateway.process().anonymous_memory()?));
                }
            }
            anyhow::Ok(readings)
        };
        let load = Load::rate(self.args.churn_rate.into(), self.args.churn);
        let (samples, readings) = tokio::join!(load.drive(play_a_match), read_memory);

        for (index, (make, readings)) in makes.iter().zip(readings?).enumerate() {
            let fifth = |number| {
                readings.chunks(READINGS as usize / 5).nth(number).and_then(|fifth| median(fifth.to_vec()))
            };
            let (early, late) = fifth(1).zip(fifth(4)).unwrap_or((f64::NAN, f64::NAN));
            let own: Vec<_> = samples.iter().skip(index).step_by(makes.len()).cloned().collect();
            self.table.record(AFTER_CHURN, make.name(), late);
            self.table.record(GROWTH, make.name(), (late / early - 1.0) * 100.0);
            self.table.record(CHURN_FAILED, make.name(), summarise(&own).failed as f64);
        }
        Ok(())
    }
}
