//! Lets one cluster's gateways allocate in another.
//!
//! The caller gets a client certificate of its own, which the other cluster pins. No CA's key is needed, so it
//! works the same on usher's chart, on Agones' and with cert-manager.

mod apply;
mod export;
mod object;
mod plan;
mod snapshot;

use std::path::{Path, PathBuf};

use anyhow::ensure;

pub use self::{apply::Verification, plan::Options};
use self::{export::Export, plan::Plan, snapshot::NamedCluster};
use crate::{connect, routing::EndpointAddress};

pub struct Config {
    pub kubeconfig: Option<PathBuf>,
    pub from: Side,
    pub to: Side,
    pub options: Options,
    /// To join both ways: the first cluster's endpoints, which are discovered if there are none.
    pub reverse: Option<Vec<EndpointAddress>>,
    pub mode: Mode,
}

/// A kubeconfig context, and what policies and certificates call its cluster.
pub struct Side {
    pub context: String,
    pub name: String,
}

pub enum Mode {
    Apply(Verification),
    /// Write manifests into this folder, or with none print them.
    Export(Option<PathBuf>),
}

pub async fn run(Config { kubeconfig, from, to, options, reverse, mode }: Config) -> anyhow::Result<()> {
    let open = async |Side { context, name }: Side| {
        anyhow::Ok(NamedCluster {
            name,
            cluster: connect::cluster(kubeconfig.as_deref(), Some(&context)).await?,
        })
    };
    let (from, to) = (open(from).await?, open(to).await?);
    ensure!(from.name != to.name, "both clusters would be called {}; --from and --to must differ", to.name);

    // Both directions are planned and checked before either is changed.
    let folder = if let Mode::Export(folder) = &mode { folder.as_deref() } else { None };
    let _lock = folder.map(export::lock).transpose()?;
    let mut joins = vec![Join::new(&from, &to, &options, folder).await?];
    if let Some(endpoints) = reverse {
        let back = Options {
            namespace: joins[0].plan.to_namespace.clone(),
            to_namespace: Some(options.namespace.clone()),
            endpoints,
            endpoint_flag: "--from-endpoint",
            ..options
        };
        joins.push(Join::new(&to, &from, &back, folder).await?);
    }
    let Mode::Apply(verification) = mode else {
        return joins.into_iter().try_for_each(|join| join.export.write(&join.plan));
    };
    for Join { plan, .. } in joins.iter().filter(|_| verification.verifies) {
        apply::check_endpoints(plan).await?;
    }
    for Join { from, to, plan, .. } in &joins {
        apply::apply(from, to, plan, verification).await?;
    }
    Ok(())
}

/// One direction.
struct Join<'a> {
    from: &'a NamedCluster,
    to: &'a NamedCluster,
    plan: Plan,
    export: Export,
}

impl<'a> Join<'a> {
    async fn new(
        from: &'a NamedCluster,
        to: &'a NamedCluster,
        options: &Options,
        folder: Option<&Path>,
    ) -> anyhow::Result<Self> {
        let export = Export::open(folder, &from.name, &to.name)?;
        let plan = Plan::new(&snapshot::read(from, to, options, &export).await?, options)?;
        Ok(Self { from, to, plan, export })
    }
}
