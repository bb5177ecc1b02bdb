//! The sidecar's process, in each of its modes.

use std::{
    convert::Infallible,
    future,
    net::{IpAddr, SocketAddr},
    path::PathBuf,
    pin::pin,
    sync::{Arc, OnceLock},
    time::Duration,
};

use anyhow::{Context, anyhow};
use http::Request;
use tokio::time::{sleep, timeout};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};
use tracing::{info, warn};
use usher_api::{Gate, Gates};
use usher_kube::{ObjectKey, Tasks, random};

use crate::{
    connect,
    net::Listener,
    runtime::Signals,
    sdk::{self, Backend, Checklist, Ports, Session, Sidecar, Syncer, local},
};

/// How long the last changes may take to be stored. A Pod has 30 s to stop by default.
const FLUSH_LIMIT: Duration = Duration::from_secs(10);
/// Enough to answer the call that ended the game.
const DRAIN_LIMIT: Duration = Duration::from_millis(200);

pub struct Config {
    /// Where gRPC and REST listen. `None` is localhost.
    pub address: Option<IpAddr>,
    pub grpc_port: u16,
    pub http_port: u16,
    pub gates: Gates,
    pub start_delay: Duration,
    /// Without a cluster: when to exit. Zero is never.
    pub timeout: Duration,
    pub mode: Mode,
}

pub enum Mode {
    InCluster(InCluster),
    /// Serves a built-in GameServer, or the one in this manifest.
    Local(Option<PathBuf>),
    /// As `Local`, and succeeds only if exactly these calls were made.
    Conformance {
        calls: String,
        sdk: Option<String>,
    },
}

pub struct InCluster {
    pub kubeconfig: Option<PathBuf>,
    pub server: ObjectKey,
    pub probe_address: SocketAddr,
    pub write_delay: Duration,
    pub graceful_termination: bool,
}

pub async fn run(config: &Config) -> anyhow::Result<()> {
    let mut signals = Signals::listen()?;
    tokio::select! {
        () = sleep(config.start_delay) => {}
        () = signals.next() => return Ok(()),
    }
    match &config.mode {
        Mode::InCluster(pod) => in_cluster(config, pod, signals).await,
        Mode::Local(file) => local(config, file.clone(), signals).await,
        Mode::Conformance { calls, sdk } => conformance(config, calls, sdk.as_deref(), signals).await,
    }
}

async fn bind(config: &Config) -> anyhow::Result<Ports> {
    Ok(Ports::bind(config.address, config.grpc_port, config.http_port).await?.announce())
}

async fn local(config: &Config, file: Option<PathBuf>, signals: Signals) -> anyhow::Result<()> {
    let mut manifest = file.map(local::Manifest::new);
    let server = manifest.as_mut().map(local::Manifest::load).transpose()?;
    let server = server.unwrap_or_else(|| local::built_in("1234".into()));
    let sidecar = Sidecar::new(server, Backend::Local, config.gates);
    let reload = async {
        match manifest {
            Some(manifest) => manifest.follow(&sidecar).await,
            None => future::pending::<Infallible>().await,
        }
    };
    tokio::select! {
        outcome = serve_locally(config, &sidecar, None, signals) => outcome,
        never = reload => match never {},
    }
}

async fn conformance(config: &Config, list: &str, sdk: Option<&str>, signals: Signals) -> anyhow::Result<()> {
    let server = local::built_in(random::draw::<u32>().to_string());
    let checklist = Checklist::default();
    let sidecar = Sidecar::new(server, Backend::Local, config.gates);
    serve_locally(config, &sidecar, Some(checklist.clone()), signals).await?;
    checklist.compare(list)?;
    info!(sdk, "every call on the list was made, and no other");
    Ok(())
}

async fn serve_locally(
    config: &Config,
    sidecar: &Sidecar,
    checklist: Option<Checklist>,
    mut signals: Signals,
) -> anyhow::Result<()> {
    if let Some(address) = config.address.filter(|ip| !ip.is_loopback()) {
        warn!(%address, "the SDK has no authentication, and other machines can reach it");
    }
    let ports = bind(config).await?;
    tokio::select! {
        () = ports.serve(sidecar.clone(), checklist, CancellationToken::new()) => {}
        never = sidecar.run_timers() => match never {},
        () = sleep(config.timeout), if !config.timeout.is_zero() => {}
        () = signals.next() => {}
    }
    Ok(())
}

async fn in_cluster(config: &Config, pod: &InCluster, mut signals: Signals) -> anyhow::Result<()> {
    let cluster = connect::cluster(pod.kubeconfig.as_deref(), None).await?;
    let probed = Arc::new(OnceLock::new());
    let tasks = cluster.tasks().clone();
    let _probes = serve_probes(pod.probe_address, &tasks, probed.clone()).await?;

    let syncer = tokio::select! {
        syncer = Syncer::open(cluster, pod.server.clone(), config.gates) => syncer,
        task = tasks.until_one_dies() => return Err(died(task)),
        () = signals.next() => return Ok(()),
    };
    let sidecar = probed.get_or_init(|| syncer.sidecar().clone());
    tokio::select! {
        outcome = serve_until_signalled(config, pod.graceful_termination, sidecar, &tasks, signals.next()) => outcome,
        never = syncer.run_writer(pod.write_delay) => match never {},
        never = sidecar.run_timers() => match never {},
    }
}

async fn serve_probes(
    address: SocketAddr,
    tasks: &Tasks,
    sidecar: Arc<OnceLock<Sidecar>>,
) -> anyhow::Result<AbortOnDropHandle<()>> {
    let listener = Listener::bind(address).await?.announce("sdk-probes");
    let answer =
        move |request: Request<_>| future::ready(sdk::answer_probe(sidecar.get(), request.uri().path()));
    Ok(tasks.spawn("probes", listener.serve(None, answer, CancellationToken::new())))
}

fn died(task: &str) -> anyhow::Error {
    anyhow!("the {task} task ended unexpectedly")
}

/// A task that dies ends it too, with an error, once the game's changes are stored. The kubelet then restarts us.
async fn serve_until_signalled(
    config: &Config,
    is_graceful: bool,
    sidecar: &Sidecar,
    tasks: &Tasks,
    signal: impl Future<Output = ()>,
) -> anyhow::Result<()> {
    let stop = CancellationToken::new();
    let mut serving = pin!(bind(config).await?.serve(sidecar.clone(), None, stop.clone()));
    let signalled = async {
        signal.await;
        // The kubelet signals a native sidecar after the game has exited, but a plain one together with it.
        if is_graceful && !config.gates.enabled(Gate::SidecarContainers) {
            info!("told to stop; serving until the game has shut down");
            sidecar.until(Session::game_is_over).await;
        }
    };
    tokio::select! {
        () = &mut serving => {}
        () = signalled => {}
        _ = tasks.until_one_dies() => {}
    }
    stop.cancel();
    let _ = timeout(DRAIN_LIMIT, serving).await;
    timeout(FLUSH_LIMIT, sidecar.flush()).await.ok().with_context(|| {
        format!("the game's last changes could not be stored within {FLUSH_LIMIT:?}, and are lost")
    })?;
    tasks.dead().map(died).map_or(Ok(()), Err)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_task_that_dies_ends_the_sidecar_with_its_name() {
        let config = Config {
            address: None,
            grpc_port: 0,
            http_port: 0,
            gates: Gates::default(),
            start_delay: Duration::ZERO,
            timeout: Duration::ZERO,
            mode: Mode::Local(None),
        };
        let sidecar = Sidecar::new(local::built_in("uid".into()), Backend::Local, Gates::default());
        let tasks = Tasks::default();
        let _watch = tasks.spawn("watch", async { panic!("on purpose") });
        let served = timeout(
            Duration::from_secs(30),
            serve_until_signalled(&config, true, &sidecar, &tasks, future::pending()),
        );
        assert_eq!(served.await.unwrap().unwrap_err().to_string(), "the watch task ended unexpectedly");
    }
}
