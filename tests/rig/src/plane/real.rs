//! The command lines of Kubernetes' own programs.

use std::{path::PathBuf, process::Command, time::Duration};

use http::Method;
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use super::write_kubeconfig;
use crate::{
    Api, Authority, Identity, Pki, Port, Process, Result, ensure, http_get, scratch_dir, scratch_file,
};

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
    pub kubeconfig: PathBuf,
    tuning: Tuning,
    api_server_args: Vec<String>,
    controller_manager: OnceCell<Process>,
    scheduler: OnceCell<Process>,
    api_server: Mutex<Option<Process>>,
    etcd: Process,
    _ports: [Port; 3],
}

impl Real {
    pub async fn start(tuning: Tuning) -> Result<Self> {
        let [client, peer, secure] = [Port::reserve()?, Port::reserve()?, Port::reserve()?];
        let etcd = start_etcd(tuning, &client, &peer).await?;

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
        let mut args: Vec<_> =
            files.iter().map(|(flag, path)| format!("--{flag}={}", path.display())).collect();
        args.push(format!("--etcd-servers=http://{}", client.address()));
        args.push(format!("--secure-port={}", secure.number()));

        let real = Self {
            kubeconfig: write_kubeconfig(secure.address(), &pki.ca.pem, &token)?,
            pki,
            front_proxy,
            tuning,
            api_server_args: args,
            controller_manager: OnceCell::new(),
            scheduler: OnceCell::new(),
            api_server: Mutex::new(None),
            etcd,
            _ports: [client, peer, secure],
        };
        real.start_api_server().await?;
        Ok(real)
    }

    pub fn cpu_time(&self) -> Result<Duration> {
        let of_api_server = self.api_server.lock().as_ref().map(Process::cpu_time).transpose()?;
        Ok(of_api_server.unwrap_or_default() + self.etcd.cpu_time()?)
    }

    pub fn stop_api_server(&self) {
        self.api_server.lock().take();
    }

    pub async fn start_api_server(&self) -> Result {
        self.stop_api_server();
        let mut command = go_program("kube-apiserver", self.tuning);
        command.args(&self.api_server_args).args([
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            // The reconciler refuses a loopback address.
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=10.96.0.0/24",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://kubernetes.default.svc",
            // Nothing here creates service accounts, or lifts a new node's taint.
            "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
            "--requestheader-allowed-names=front-proxy-client",
            "--requestheader-username-headers=X-Remote-User",
            "--requestheader-group-headers=X-Remote-Group",
            "--requestheader-extra-headers-prefix=X-Remote-Extra-",
            "--profiling=false",
        ]);
        let process = Process::spawn("kube-apiserver", &mut command)?;
        let api = Api::connect(&self.kubeconfig).await?;
        process
            .until("it becomes ready", || api.send(Method::GET, "/readyz", "text/plain", Vec::new()))
            .await?;
        *self.api_server.lock() = Some(process);
        Ok(())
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
        let mut command = go_program(program, self.tuning);
        command.arg("--kubeconfig").arg(&self.kubeconfig);
        command.args(["--leader-elect=false", "--secure-port=0"]).args(UNLIMITED).args(args);
        let process = Process::spawn(program, &mut command)?;
        process.logged(sign_of_life).await?;
        Ok(process)
    }
}

async fn start_etcd(tuning: Tuning, client: &Port, peer: &Port) -> Result<Process> {
    let [client, peer] = [client, peer].map(|port| format!("http://{}", port.address()));
    let mut command = go_program("etcd", tuning);
    command.arg("--data-dir").arg(scratch_dir("etcd")?.join("data"));
    command.args(["--listen-client-urls", &client, "--advertise-client-urls", &client]);
    command.args(["--listen-peer-urls", &peer, "--initial-advertise-peer-urls", &peer]);
    command.args(["--initial-cluster", &format!("default={peer}"), "--quota-backend-bytes=8000000000"]);
    if tuning == Tuning::Cheap {
        command.args(["--unsafe-no-fsync", "--heartbeat-interval=50", "--election-timeout=250"]);
    }
    let process = Process::spawn("etcd", &mut command)?;
    let healthy = || async {
        ensure!(http_get(&format!("{client}/health")).await?.status.is_success(), "it has no leader yet");
        Ok(())
    };
    process.until("it becomes healthy", healthy).await?;
    Ok(process)
}

fn go_program(name: &str, tuning: Tuning) -> Command {
    let mut command = Command::new(name);
    if tuning == Tuning::Cheap {
        command.env("GOGC", "400").env("GOMEMLIMIT", "1500MiB");
    }
    command
}
