//! A gateway under measurement: usher or Agones.

use std::{
    net::SocketAddr,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use rig::{Client, Code, ControlPlane, Port, Process, Protocol, Request, Usher, eventually};

use super::Agones;

pub const USHER: &str = "usher";
pub const BASELINE: &str = "Baseline";
pub const AGONES: &str = "Agones";
pub const AGONES_TUNED: &str = "Agones tuned";

#[derive(Clone)]
pub enum Make {
    Usher,
    /// Another build of usher.
    Baseline(PathBuf),
    Agones {
        programs: Agones,
        tuned: bool,
    },
}

impl Make {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Usher => USHER,
            Self::Baseline(_) => BASELINE,
            Self::Agones { tuned: false, .. } => AGONES,
            Self::Agones { tuned: true, .. } => AGONES_TUNED,
        }
    }

    /// Agones ignores them.
    pub fn honours_keys(&self) -> bool {
        !matches!(self, Self::Agones { .. })
    }

    pub async fn start(&self, plane: &ControlPlane) -> Result<Gateway> {
        self.start_with(plane, plane.kubeconfig()).await
    }

    /// Starts one that reaches `plane` through `kubeconfig`.
    pub async fn start_with(&self, plane: &ControlPlane, kubeconfig: &Path) -> Result<Gateway> {
        let usher = async |binary| {
            let usher = Usher::gateway(plane).binary(binary).flag("--kubeconfig", kubeconfig).start().await?;
            anyhow::Ok((usher.address(), Running::Usher(usher)))
        };
        let (address, running) = match self {
            Self::Usher => usher(plane.usher()).await?,
            Self::Baseline(binary) => usher(binary).await?,
            Self::Agones { programs, tuned } => {
                let (process, port) = programs.allocator(kubeconfig, *tuned).await?;
                (port.address(), Running::Agones { process, _port: port })
            }
        };
        Ok(Gateway { client: Client::local(Protocol::Grpc, address), address, running })
    }
}

pub struct Gateway {
    pub address: SocketAddr,
    pub client: Client,
    running: Running,
}

enum Running {
    Usher(Usher),
    Agones { process: Process, _port: Port },
}

impl Gateway {
    pub fn process(&self) -> &Process {
        match &self.running {
            Running::Usher(usher) => usher,
            Running::Agones { process, .. } => process,
        }
    }

    /// How often it has given a call to another cluster. Agones keeps no such count.
    pub async fn failovers(&self) -> Result<Option<f64>> {
        let Running::Usher(usher) = &self.running else { return Ok(None) };
        Ok(Some(usher.metrics().await?.sum("usher_failovers_total", &[])))
    }

    /// How many requests it has given a server. Only usher's is known.
    pub async fn allocations(&self) -> Result<usize> {
        let Running::Usher(usher) = &self.running else { return Ok(0) };
        let name = "agones_gameserver_allocations_duration_seconds_count";
        Ok(usher.metrics().await?.sum(name, &[("status", "Allocated")]) as usize)
    }

    /// How many requests are waiting for capacity.
    pub async fn waiting(&self) -> Result<usize> {
        let Running::Usher(usher) = &self.running else { return Ok(0) };
        Ok(usher.metrics().await?.sum("usher_requests_waiting", &[]) as usize)
    }

    /// Repeats a request that nothing matches until the answer is "full", which opens every connection on its way.
    pub async fn warm_up(&self, hopeless: &Request) -> Result<()> {
        eventually("the gateway answers", || async {
            let refusal = self.client.allocate(hopeless).await.err().context("a server was allocated")?;
            ensure!(refusal.code == Code::ResourceExhausted, "{refusal}");
            Ok(())
        })
        .await
    }
}
