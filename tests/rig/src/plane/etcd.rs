//! One etcd member, which can be put back to an earlier copy of its data.

use std::{
    net::SocketAddr,
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};

use parking_lot::Mutex;

use super::{Tuning, real::go_program};
use crate::{Context, Port, Process, Result, Signal, ensure, http_get, run, scratch_dir};

/// A copy of etcd's data, good for one restore.
pub struct Backup(PathBuf);

pub struct Etcd {
    tuning: Tuning,
    client: Port,
    peer: Port,
    /// With its data folder.
    running: Mutex<Option<(Process, PathBuf)>>,
}

impl Etcd {
    pub async fn start(tuning: Tuning) -> Result<Self> {
        let etcd =
            Self { tuning, client: Port::reserve()?, peer: Port::reserve()?, running: Mutex::default() };
        etcd.run_on(&scratch_dir("etcd")?.join("data")).await?;
        Ok(etcd)
    }

    pub fn address(&self) -> SocketAddr {
        self.client.address()
    }

    pub fn cpu_time(&self) -> Result<Duration> {
        self.with(|process, _| process.cpu_time())
    }

    /// etcd stands still meanwhile, so the copy is what a crash would have left.
    pub async fn back_up(&self) -> Result<Backup> {
        let copy = scratch_dir("etcd")?.join("data");
        let data = self.with(|process, data| process.signal(Signal::SIGSTOP).map(|()| data.to_owned()))?;
        let copied = run(Command::new("cp").arg("-Rp").arg(data).arg(&copy), "").await;
        self.with(|process, _| process.signal(Signal::SIGCONT))?;
        copied?.success().map(|_| Backup(copy))
    }

    pub async fn restore(&self, backup: Backup) -> Result {
        self.running.lock().take();
        self.run_on(&backup.0).await
    }

    fn with<T>(&self, act: impl FnOnce(&Process, &Path) -> Result<T>) -> Result<T> {
        let running = self.running.lock();
        let (process, data) = running.as_ref().context("etcd does not run")?;
        act(process, data)
    }

    async fn run_on(&self, data: &Path) -> Result {
        let [client, peer] = [&self.client, &self.peer].map(|port| format!("http://{}", port.address()));
        let mut command = go_program("etcd", self.tuning);
        command.arg("--data-dir").arg(data);
        command.args(["--listen-client-urls", &client, "--advertise-client-urls", &client]);
        command.args(["--listen-peer-urls", &peer, "--initial-advertise-peer-urls", &peer]);
        command.args(["--initial-cluster", &format!("default={peer}"), "--quota-backend-bytes=8000000000"]);
        if self.tuning == Tuning::Cheap {
            command.args(["--unsafe-no-fsync", "--heartbeat-interval=50", "--election-timeout=250"]);
        }
        let process = Process::spawn("etcd", &mut command)?;
        let healthy = || async {
            ensure!(http_get(&format!("{client}/health")).await?.status.is_success(), "it has no leader yet");
            Ok(())
        };
        process.until("it becomes healthy", healthy).await?;
        *self.running.lock() = Some((process, data.to_owned()));
        Ok(())
    }
}
