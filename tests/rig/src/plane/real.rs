//! A control plane of Kubernetes' own programs.

use std::{process::Command, sync::Arc, time::Duration};

use tokio::sync::OnceCell;

use super::{
    api_server::{ApiServer, Settings},
    etcd::Etcd,
};
use crate::{Authority, Identity, Pki, Process, Result, TcpProxy, scratch_file};

/// What a real control plane is set up for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tuning {
    /// For tests: no fsync, and memory traded for CPU.
    Cheap,
    /// For measurements: a write costs what it costs by default.
    Stock,
}

/// Client-side rate limits that never bind.
const UNLIMITED: [&str; 2] = ["--kube-api-qps=5000", "--kube-api-burst=5000"];

pub struct Real {
    pub pki: Pki,
    pub front_proxy: Identity,
    settings: Arc<Settings>,
    controller_manager: OnceCell<Process>,
    scheduler: OnceCell<Process>,
    pub api_server: ApiServer,
    pub etcd: Etcd,
}

impl Real {
    pub async fn start(tuning: Tuning) -> Result<Self> {
        let etcd = Etcd::start(tuning).await?;

        let pki = Pki::new()?;
        let token = format!("{:032x}", rand::random::<u128>());
        let front_proxy_ca = Authority::new("front-proxy-ca")?;
        let front_proxy = front_proxy_ca.client("front-proxy-client")?;
        let signer = crate::pki::new_key()?;
        let files = [
            ("tls-cert-file", pki.server.certificate_file()),
            ("tls-private-key-file", pki.server.key_file()),
            ("client-ca-file", pki.ca.file.clone()),
            ("token-auth-file", scratch_file("tokens.csv", format!("{token},admin,admin,system:masters\n"))?),
            ("service-account-key-file", scratch_file("accounts.pub", signer.public_key_pem())?),
            ("service-account-signing-key-file", scratch_file("accounts.key", signer.serialize_pem())?),
            ("requestheader-client-ca-file", front_proxy_ca.file),
            ("proxy-client-cert-file", front_proxy.certificate_file()),
            ("proxy-client-key-file", front_proxy.key_file()),
        ];
        let files = files.iter().map(|(flag, path)| format!("--{flag}={}", path.display())).collect();
        let settings = Arc::new(Settings { tuning, files, ca: pki.ca.pem.clone(), admin_token: token });
        Ok(Self {
            api_server: ApiServer::start(settings.clone(), etcd.address(), None).await?,
            pki,
            front_proxy,
            settings,
            controller_manager: OnceCell::new(),
            scheduler: OnceCell::new(),
            etcd,
        })
    }

    pub fn cpu_time(&self) -> Result<Duration> {
        Ok(self.api_server.cpu_time()? + self.etcd.cpu_time()?)
    }

    pub async fn add_api_server(&self) -> Result<ApiServer> {
        let etcd = self.etcd.address();
        ApiServer::start(self.settings.clone(), etcd, Some(TcpProxy::start(&[etcd])?)).await
    }

    pub async fn start_controller_manager(&self) -> Result {
        let controllers = "--controllers=garbagecollector,namespace,resourcequota,serviceaccount";
        let start = || self.start_client("kube-controller-manager", vec![controllers], "garbage");
        self.controller_manager.get_or_try_init(start).await.map(drop)
    }

    pub async fn start_scheduler(&self) -> Result {
        let start = || self.start_client("kube-scheduler", Vec::new(), "Starting Kubernetes Scheduler");
        self.scheduler.get_or_try_init(start).await.map(drop)
    }

    /// Both programs catch up on whatever was made before they started, so a sign of life is enough.
    async fn start_client(&self, program: &str, args: Vec<&str>, sign_of_life: &str) -> Result<Process> {
        let mut command = go_program(program, self.settings.tuning);
        command.arg("--kubeconfig").arg(self.api_server.kubeconfig());
        command.args(["--leader-elect=false", "--secure-port=0"]).args(UNLIMITED).args(args);
        let process = Process::spawn(program, &mut command)?;
        process.logged(sign_of_life).await?;
        Ok(process)
    }
}

pub fn go_program(name: &str, tuning: Tuning) -> Command {
    let mut command = Command::new(name);
    if tuning == Tuning::Cheap {
        command.env("GOGC", "400").env("GOMEMLIMIT", "1500MiB");
    }
    command
}
