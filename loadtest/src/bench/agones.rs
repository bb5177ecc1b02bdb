//! Running Agones' own programs outside a cluster.
//!
//! They listen on every interface and read fixed paths, so the whole benchmark moves into a network that has
//! only loopback, and each allocator gets mounts of its own.

use std::{
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use rig::{Pki, Port, Process, Value};
use tokio::net::TcpStream;

/// Holds the network namespace that the benchmark was started in.
const OUTER_NETWORK: &str = "LOADTEST_OUTER_NETWORK";

/// Puts the allocator's files where it looks for them. It is opened first, since it may be under /home.
const MOUNT_AND_RUN: &str = r#"
set -e
exec 3<"$0"
mount -t tmpfs tmpfs /home
mount -t tmpfs tmpfs /var/run
account=/var/run/secrets/kubernetes.io/serviceaccount
mkdir -p /home/allocator/tls /home/allocator/client-ca $account
printf %s "$RIG_CERTIFICATE" >/home/allocator/tls/tls.crt
printf %s "$RIG_KEY" >/home/allocator/tls/tls.key
printf %s "$RIG_CLIENT_CA" >/home/allocator/client-ca/ca.crt
printf %s "$RIG_API_CA" >$account/ca.crt
printf %s "$RIG_TOKEN" >$account/token
exec /proc/self/fd/3 "$@"
"#;

/// A folder of Agones' binaries. Holding one shows that this process is isolated.
#[derive(Clone)]
pub struct Agones {
    folder: PathBuf,
}

impl Agones {
    /// Replaces this process with an isolated copy of itself, unless it is that copy.
    pub fn isolated(folder: &Path, programs: &[&str]) -> Result<Self> {
        for path in programs.iter().map(|program| folder.join(program)) {
            ensure!(path.is_file(), "--agones: {} does not exist", path.display());
        }
        let network = std::fs::read_link("/proc/self/ns/net").context("--agones needs Linux")?;
        if std::env::var_os(OUTER_NETWORK).is_some_and(|outer| outer != network) {
            return Ok(Self { folder: std::path::absolute(folder)? });
        }
        for tool in ["unshare", "ip", "mount"] {
            ensure!(
                rig::find_tool(tool).is_some(),
                "--agones needs {tool} on PATH, from util-linux or iproute2"
            );
        }
        let is_root = std::os::unix::fs::MetadataExt::uid(&std::fs::metadata("/proc/self")?) == 0;
        let error = Command::new("unshare")
            .args((!is_root).then_some("--map-root-user"))
            .args(["--net", "sh", "-c", r#"ip link set lo up && exec "$0" "$@""#])
            .arg(std::env::current_exe()?)
            .args(std::env::args_os().skip(1))
            .env(OUTER_NETWORK, network)
            .exec();
        Err(error).context("cannot run unshare")
    }

    pub fn program(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }

    /// An allocator with the chart's settings or, if `tuned`, a 1 ms batch wait and no rate limit.
    pub async fn allocator(&self, kubeconfig: &Path, tuned: bool) -> Result<(Process, Port)> {
        let config: Value = serde_json::from_slice(&std::fs::read(kubeconfig)?)?;
        let text =
            |pointer| config.pointer(pointer).and_then(Value::as_str).context("not a kubeconfig of the rig");
        let server: std::net::SocketAddr =
            text("/clusters/0/cluster/server")?.trim_start_matches("https://").parse()?;
        let api_ca = String::from_utf8(
            BASE64_STANDARD.decode(text("/clusters/0/cluster/certificate-authority-data")?)?,
        )?;

        let (pki, port) = (Pki::shared(), Port::reserve()?);
        let mut command = Command::new("unshare");
        command
            .args(["--mount", "sh", "-c", MOUNT_AND_RUN])
            .arg(self.folder.join("allocator"))
            .args(["--http-port", "--grpc-port"].map(|flag| format!("{flag}={}", port.number())))
            .env("KUBERNETES_SERVICE_HOST", server.ip().to_string())
            .env("KUBERNETES_SERVICE_PORT", server.port().to_string())
            .env("RIG_TOKEN", text("/users/0/user/token")?)
            .env("RIG_API_CA", api_ca)
            .env("RIG_CERTIFICATE", &pki.server.certificate)
            .env("RIG_KEY", &pki.server.key)
            .env("RIG_CLIENT_CA", &pki.ca.pem);
        if tuned {
            command.args([
                "--allocation-batch-wait-time=1ms",
                "--api-server-qps=100000",
                "--api-server-qps-burst=100000",
            ]);
        }
        let process = Process::spawn("Agones' allocator", &mut command)?;
        listening(&process, &port).await?;
        Ok((process, port))
    }

    /// The controller and the extensions with the chart's settings, and the port of the webhooks.
    pub async fn controllers(&self, kubeconfig: &Path) -> Result<([Process; 2], Port)> {
        let command = |program: &str| {
            let mut command = Command::new(self.folder.join(program));
            // Without a named product, they would look for a cloud's metadata service.
            command.args([
                "--cloud-product=generic",
                "--num-workers=100",
                "--api-server-qps=400",
                "--api-server-qps-burst=500",
            ]);
            command.arg("--kubeconfig").arg(kubeconfig).env("POD_NAMESPACE", "agones-system");
            command
        };
        let (identity, webhooks, probes) = (&Pki::shared().server, Port::reserve()?, Port::reserve()?);
        let mut extensions = command("extensions");
        extensions
            .arg("--cert-file")
            .arg(identity.certificate_file())
            .arg("--key-file")
            .arg(identity.key_file());
        extensions.args([
            format!("--webhook-port={}", webhooks.number()),
            format!("--http-port={}", probes.number()),
        ]);
        let extensions = Process::spawn("Agones' extensions", &mut extensions)?;
        let controller = Process::spawn(
            "Agones' controller",
            command("controller").args(["--min-port=7000", "--max-port=8000"]),
        )?;
        listening(&extensions, &webhooks).await?;
        Ok(([controller, extensions], webhooks))
    }
}

/// Agones opens a port only once its caches are full.
async fn listening(process: &Process, port: &Port) -> Result<()> {
    process.until("it listens", || async { Ok(TcpStream::connect(port.address()).await.map(drop)?) }).await
}
