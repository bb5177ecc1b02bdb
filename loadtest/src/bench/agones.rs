//! Running Agones' own programs outside a cluster.
//!
//! They listen on every interface and read fixed paths, so the whole benchmark moves into a network that has
//! only loopback, and each program gets a root folder of its own.

use std::{
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use rig::{Pki, Port, Process, Value, scratch_dir};
use tokio::net::TcpStream;

/// Holds the network namespace that the benchmark was started in.
const OUTER_NETWORK: &str = "LOADTEST_OUTER_NETWORK";

/// Runs program `$0` on a root made of the files in `$1` and the system's libraries. The root is a tmpfs on the
/// empty folder `$2`, so that nothing outside the mount namespace can see, or delete through, what it binds.
const IN_OWN_ROOT: &str = r#"
set -e
files=$1 root=$2
shift 2
mount -t tmpfs tmpfs "$root"
cp -R "$files/." "$root"
for folder in /dev /etc /lib /lib64 /proc /sys /usr; do
    if [ -d $folder ]; then mkdir "$root$folder" && mount --rbind $folder "$root$folder"; fi
done
touch "$root/program" && mount --bind "$0" "$root/program"
exec unshare --root "$root" /program "$@"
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

    /// A command that runs `program` with `files`, by path and content, as nearly all that it can see.
    fn with_files(&self, program: &str, files: &[(&str, &str)]) -> Result<Command> {
        let staged = scratch_dir("files")?;
        for (path, content) in files {
            let path = staged.join(path);
            path.parent().map(std::fs::create_dir_all).transpose()?;
            std::fs::write(path, content)?;
        }
        let mut command = Command::new("unshare");
        command
            .args(["--mount", "--propagation=private", "sh", "-c", IN_OWN_ROOT])
            .arg(self.program(program))
            .arg(staged)
            .arg(scratch_dir("root")?);
        Ok(command)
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
        let files = [
            ("home/allocator/tls/tls.crt", pki.server.certificate.as_str()),
            ("home/allocator/tls/tls.key", &pki.server.key),
            ("home/allocator/client-ca/ca.crt", &pki.ca.pem),
            ("var/run/secrets/kubernetes.io/serviceaccount/ca.crt", &api_ca),
            ("var/run/secrets/kubernetes.io/serviceaccount/token", text("/users/0/user/token")?),
        ];
        let mut command = self.with_files("allocator", &files)?;
        command
            .args(["--http-port", "--grpc-port"].map(|flag| format!("{flag}={}", port.number())))
            .env("KUBERNETES_SERVICE_HOST", server.ip().to_string())
            .env("KUBERNETES_SERVICE_PORT", server.port().to_string());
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
        let (identity, kubeconfig) = (&Pki::shared().server, std::fs::read_to_string(kubeconfig)?);
        let files = [
            ("kubeconfig", kubeconfig.as_str()),
            ("certs/server.crt", &identity.certificate),
            ("certs/server.key", &identity.key),
        ];
        let start = |program: &str, args: [String; 2]| {
            let mut command = self.with_files(program, &files)?;
            // Without a named product, they would look for a cloud's metadata service.
            command
                .args(["--cloud-product=generic", "--kubeconfig=/kubeconfig"])
                .env("POD_NAMESPACE", "agones-system");
            command.args(["--num-workers=100", "--api-server-qps=400", "--api-server-qps-burst=500"]);
            Process::spawn(&format!("Agones' {program}"), command.args(args))
        };
        let (webhooks, probes) = (Port::reserve()?, Port::reserve()?);
        let ports =
            [format!("--webhook-port={}", webhooks.number()), format!("--http-port={}", probes.number())];
        let extensions = start("extensions", ports)?;
        let controller = start("controller", ["--min-port=7000", "--max-port=8000"].map(String::from))?;
        listening(&extensions, &webhooks).await?;
        Ok(([controller, extensions], webhooks))
    }
}

/// Agones opens a port only once its caches are full.
async fn listening(process: &Process, port: &Port) -> Result<()> {
    process.until("it listens", || async { Ok(TcpStream::connect(port.address()).await.map(drop)?) }).await
}
