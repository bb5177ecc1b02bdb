//! The regions of a soak, and what they have in common.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use parking_lot::Mutex;
use rig::{Client, Process, Protocol, eventually};
use tokio::time::sleep;
use tokio_util::task::TaskTracker;

use super::{Args, certificates::Certificates, region::Region, services::Services};

const NAMES: [&str; 5] = ["eu", "us", "asia", "africa", "oceania"];
const PROTOCOLS: [Protocol; 3] = [Protocol::Grpc, Protocol::Rest, Protocol::RestHttp2];
/// A gateway reads changed certificates within about a second.
const RELOAD: Duration = Duration::from_secs(3);

pub struct World {
    pub regions: Vec<Region>,
    /// Has a token for each match that is being retried.
    pub retrying: TaskTracker,
    certificates: Mutex<Certificates>,
    /// For each region, a client of its front door in each protocol.
    doors: Mutex<Vec<Vec<Client>>>,
    logs: Option<PathBuf>,
}

impl World {
    pub async fn start(usher: &Path, args: &Args) -> Result<Self> {
        let certificates = Certificates::new()?;
        let start = |name: &&str| Region::start(name.to_string(), usher, args, &certificates);
        let regions = try_join_all(NAMES.iter().take(args.regions.into()).map(start)).await?;
        try_join_all(regions.iter().map(|region| region.route_to(&regions))).await?;
        let world = Self {
            doors: Mutex::new(doors(&regions, &certificates)?),
            regions,
            retrying: TaskTracker::new(),
            certificates: Mutex::new(certificates),
            logs: args.keep.clone(),
        };
        world.comes_to_rest().await?;
        Ok(world)
    }

    pub fn index_of(&self, region: &str) -> Result<usize> {
        let index = self.regions.iter().position(|each| each.name == region);
        index.with_context(|| format!("no region is called {region:?}"))
    }

    /// The front door of the region whose `turn` it is, by any protocol.
    pub fn door(&self, turn: usize) -> Client {
        self.doors.lock()[turn % self.regions.len()][rand::random_range(0..PROTOCOLS.len())].clone()
    }

    pub fn certificates(&self) -> Certificates {
        self.certificates.lock().clone()
    }

    /// Replaces the CA of every gateway, policy and matchmaker.
    pub async fn rotate(&self) -> Result<()> {
        for step in self.certificates().steps_to(Certificates::new()?) {
            try_join_all(self.regions.iter().map(|region| region.install(&step))).await?;
            *self.doors.lock() = doors(&self.regions, &step)?;
            *self.certificates.lock() = step;
            sleep(RELOAD).await;
        }
        // Only the new CA is trusted now, so a replica that has missed a step cannot answer this.
        let certificates = self.certificates();
        for gateway in self.regions.iter().flat_map(|r| [r.steady.gateway, r.replaceable().gateway]) {
            let client = certificates.client(Protocol::Grpc, gateway)?;
            eventually("a gateway uses the new CA", || async { Ok(client.is_serving("").await?) }).await?;
        }
        Ok(())
    }

    /// Waits for the matchmakers too: a retry that met the next fault would have met two.
    pub async fn comes_to_rest(&self) -> Result<()> {
        eventually("every match has its server", || async {
            ensure!(self.retrying.is_empty(), "{} are being retried", self.retrying.len());
            Ok(())
        })
        .await?;
        try_join_all(self.regions.iter().map(Region::comes_to_rest)).await.map(drop)
    }

    pub fn keep_log(&self, name: &str, process: &Process) -> Result<()> {
        let Some(folder) = &self.logs else { return Ok(()) };
        let path = folder.join(format!("{name}-{}.log", process.id()));
        std::fs::copy(process.log_file(), &path)
            .with_context(|| format!("cannot write {}", path.display()))?;
        Ok(())
    }

    pub fn keep_logs(&self, services: &Services) -> Result<()> {
        for region in &self.regions {
            self.keep_log(&format!("{}-steady", region.name), &region.steady.usher)?;
            self.keep_log(&region.name, &region.replaceable().usher)?;
        }
        self.keep_log("sidecar", &services.sidecar).and(self.keep_log("ping", &services.ping))
    }
}

fn doors(regions: &[Region], certificates: &Certificates) -> Result<Vec<Vec<Client>>> {
    let clients = |region: &Region| {
        PROTOCOLS.iter().map(|protocol| certificates.client(*protocol, region.front.address())).collect()
    };
    regions.iter().map(clients).collect()
}
