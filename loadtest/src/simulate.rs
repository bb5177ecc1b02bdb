//! Simulated nodes as commands, for trying controllers or running another test suite against them.

use std::{
    io::Write,
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use rig::{Api, ControlPlane, Nodes, NodesOptions, Tuning, Usher};

use crate::{Verdict, bench::UsherPath, terminal};

#[derive(clap::Args)]
struct Size {
    /// How many nodes
    #[arg(long, default_value_t = 10, value_parser = clap::value_parser!(u16).range(1..=5000))]
    nodes: u16,
    /// How many Pods fit on each
    #[arg(long, default_value_t = 110)]
    pods_per_node: u16,
}

impl Size {
    fn options(&self, bind: bool) -> NodesOptions {
        NodesOptions { count: self.nodes.into(), pods_per_node: self.pods_per_node.into(), bind }
    }
}

#[derive(clap::Args)]
pub struct NodesArgs {
    /// The cluster, whose API server must be on loopback and have no real nodes
    #[arg(long, value_name = "FILE")]
    kubeconfig: PathBuf,
    /// Bind Pods to nodes too, for a cluster with no kube-scheduler
    #[arg(long)]
    bind: bool,
    #[command(flatten)]
    size: Size,
}

pub async fn nodes(args: NodesArgs) -> Result<Verdict> {
    let api = Api::connect(&args.kubeconfig).await?;
    // Simulated nodes rewrite the status of every Pod, which would wreck a real cluster.
    ensure!(api.is_on_loopback(), "the API server in {} is not on loopback", args.kubeconfig.display());
    for node in api.list(&rig::Kind::NODE.collection(None)).await? {
        let kubelet = node["status"]["nodeInfo"]["kubeletVersion"].as_str().unwrap_or_default();
        ensure!(kubelet.is_empty(), "node {} has a real kubelet", node["metadata"]["name"]);
    }
    let _nodes = Nodes::start(&api, args.size.options(args.bind)).await?;
    terminal::print(format_args!("Simulating {} nodes until interrupted.", args.size.nodes));
    terminal::interrupted().await.map(|()| Verdict::Passed)
}

#[derive(clap::Args)]
pub struct ClusterArgs {
    /// Where to write the cluster's kubeconfig. The file must not exist, and is removed at the end
    #[arg(long, value_name = "FILE")]
    kubeconfig: PathBuf,
    #[command(flatten)]
    usher: UsherPath,
    #[command(flatten)]
    size: Size,
    /// More arguments for `usher serve`
    #[arg(last = true)]
    serve: Vec<String>,
}

pub async fn cluster(args: ClusterArgs) -> Result<Verdict> {
    ensure!(!args.kubeconfig.exists(), "{} exists already", args.kubeconfig.display());
    crate::bench::require(&["etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"])?;
    let plane = ControlPlane::real(&args.usher.find()?, Tuning::Cheap).await?;
    plane.namespace_named("agones-system").await?;
    let _nodes = Nodes::start(plane.api(), args.size.options(false)).await?;
    let usher = Usher::serve(&plane, "gateway,controllers,extensions").args(&args.serve).start().await?;
    let extensions = usher.listener("extensions").await?;
    plane.register_webhooks(extensions).await?;
    plane.register_allocation_api(extensions).await?;
    tokio::try_join!(plane.start_controller_manager(), plane.start_scheduler())?;

    write_private(&args.kubeconfig, &std::fs::read(plane.kubeconfig())?)
        .with_context(|| format!("cannot write {}", args.kubeconfig.display()))?;
    let pki = rig::Pki::shared();
    terminal::print(format_args!(
        "The cluster runs until interrupted.\n  kubeconfig  {}\n  status      http://{}/\n  usher's log {}\n  \
         gateway     --target https://{} --ca {} --cert {} --key {}",
        args.kubeconfig.display(),
        usher.listener("admin").await?,
        usher.log_file().display(),
        usher.address(),
        pki.ca.file.display(),
        pki.client.certificate_file().display(),
        pki.client.key_file().display(),
    ));
    terminal::interrupted().await?;
    std::fs::remove_file(&args.kubeconfig)?;
    Ok(Verdict::Passed)
}

fn write_private(path: &Path, content: &[u8]) -> std::io::Result<()> {
    std::fs::File::options().write(true).create_new(true).mode(0o600).open(path)?.write_all(content)
}
