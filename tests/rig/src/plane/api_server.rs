//! One kube-apiserver process, and the ways in which it can fail.

use std::{
    net::SocketAddr,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use http::Method;
use parking_lot::Mutex;

use super::{Tuning, real::go_program, write_kubeconfig};
use crate::{Api, Context, Port, Process, Result, Signal, TcpProxy};

const FLAGS: [&str; 12] = [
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
];

/// What the API servers of one control plane have in common.
pub struct Settings {
    pub tuning: Tuning,
    /// The flags that name certificates and keys.
    pub files: Vec<String>,
    pub ca: String,
    pub admin_token: String,
}

/// Dropping it kills it.
pub struct ApiServer {
    settings: Arc<Settings>,
    port: Port,
    kubeconfig: PathBuf,
    etcd: SocketAddr,
    /// Only an added server has one. The first is measured, and must not pay for a proxy.
    etcd_link: Option<TcpProxy>,
    process: Mutex<Option<Arc<Process>>>,
}

impl ApiServer {
    pub(super) async fn start(
        settings: Arc<Settings>,
        etcd: SocketAddr,
        etcd_link: Option<TcpProxy>,
    ) -> Result<Self> {
        let port = Port::reserve()?;
        let kubeconfig = write_kubeconfig(port.address(), &settings.ca, &settings.admin_token)?;
        let etcd = etcd_link.as_ref().map_or(etcd, TcpProxy::address);
        let server = Self { settings, port, kubeconfig, etcd, etcd_link, process: Mutex::default() };
        server.restart().await?;
        Ok(server)
    }

    /// It stays the same through restarts.
    pub fn address(&self) -> SocketAddr {
        self.port.address()
    }

    /// With every permission, and straight to this server.
    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    /// Its way to etcd, to refuse, silence and heal.
    pub fn etcd_link(&self) -> Result<&TcpProxy> {
        self.etcd_link.as_ref().context("only an added API server can lose etcd")
    }

    /// SIGSTOP freezes it and SIGCONT thaws it. After SIGTERM it answers 429 until its open calls have ended.
    pub fn signal(&self, signal: Signal) -> Result {
        self.running()?.signal(signal)
    }

    /// Waits for the exit that SIGTERM leads to.
    pub async fn exited(&self) -> Result {
        self.running()?.exited().await.map(drop)
    }

    pub fn kill(&self) {
        self.process.lock().take().inspect(|process| process.kill());
    }

    /// Kills it if it runs, starts it, and waits until it is ready.
    pub async fn restart(&self) -> Result {
        self.kill();
        let mut command = go_program("kube-apiserver", self.settings.tuning);
        command.args(FLAGS).args(&self.settings.files).arg("--shutdown-send-retry-after");
        command.arg(format!("--etcd-servers=http://{}", self.etcd));
        command.arg(format!("--secure-port={}", self.port.number()));
        let process = Process::spawn("kube-apiserver", &mut command)?;
        let api = Api::connect(&self.kubeconfig).await?;
        process
            .until("it becomes ready", || api.send(Method::GET, "/readyz", "text/plain", Vec::new()))
            .await?;
        *self.process.lock() = Some(Arc::new(process));
        Ok(())
    }

    pub(super) fn cpu_time(&self) -> Result<Duration> {
        self.running().map_or(Ok(Duration::ZERO), |process| process.cpu_time())
    }

    fn running(&self) -> Result<Arc<Process>> {
        self.process.lock().clone().context("kube-apiserver does not run")
    }
}
