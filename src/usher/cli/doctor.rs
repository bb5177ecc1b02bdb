//! `usher doctor`: looks a cluster over, and says how to fix what it finds. It changes nothing.

mod access;
mod certificates;
mod components;
mod crds;
mod finding;
mod permissions;
mod policies;

use std::{path::PathBuf, process::ExitCode, time::Duration};

use anyhow::Context;
use k8s_openapi::api::core::v1::Secret;
use serde::de::DeserializeOwned;
use serde_json::Value;
use usher_api::{Fleet, GameServerAllocationPolicy};
use usher_kube::{ApiError, Cluster, Collection, ObjectKey};

use self::finding::{Finding, Report};
use super::{
    installation::{Workload, find, routes},
    output::{Format, print},
    runtime,
};
use crate::{connect, extensions::Hook};

const EXAMPLES: &str = "Exit status: 0 if it found no problem, whatever it warns of, and 1 if it found one.

Examples:
  usher doctor
  usher doctor --context us --warn-days 60
  usher doctor --no-verify --output json";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The file that names the cluster [default: KUBECONFIG, then ~/.kube/config, then the Pod's account]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,

    /// The context in that file [default: the current one]
    #[arg(long, value_name = "CONTEXT")]
    context: Option<String>,

    /// Warn of certificates that expire within this many days
    #[arg(long, value_name = "N", default_value_t = 30)]
    warn_days: u16,

    /// Do not call the policies' endpoints, as when they cannot be reached from here
    #[arg(long)]
    no_verify: bool,

    /// How to print the findings
    #[arg(short, long, value_name = "FORMAT", default_value = "text", ignore_case = true)]
    output: Format,
}

/// What several checks need.
struct Patient {
    cluster: Cluster,
    workloads: Vec<Workload>,
    policies: Vec<GameServerAllocationPolicy>,
    fleets: Vec<Value>,
    hooks: Vec<Hook>,
}

impl Patient {
    async fn admit(cluster: Cluster) -> anyhow::Result<Self> {
        Ok(Self {
            workloads: Workload::all(&cluster).await.context("cannot list Deployments")?,
            policies: list_if_defined(&cluster, &routes())
                .await
                .context("cannot list allocation policies")?,
            fleets: list_if_defined(&cluster, &Collection::of::<Fleet>())
                .await
                .context("cannot list Fleets")?,
            hooks: Hook::all(&cluster).await.context("cannot list webhooks")?,
            cluster,
        })
    }

    async fn secret(&self, key: &ObjectKey) -> Result<Option<Secret>, ApiError> {
        find::<Secret, _>(&self.cluster, key).await
    }
}

/// A missing CRD is a finding of its own.
async fn list_if_defined<T: DeserializeOwned>(
    cluster: &Cluster,
    kind: &Collection,
) -> Result<Vec<T>, ApiError> {
    match cluster.list(kind).await {
        Err(ApiError::NotFound(_)) => Ok(Vec::new()),
        listed => listed,
    }
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let report = runtime::single_threaded(async {
        let patient =
            Patient::admit(connect::cluster(args.kubeconfig.as_deref(), args.context.as_deref()).await?)
                .await?;
        let notice = Duration::from_hours(24) * args.warn_days.into();
        let mut report = Report::default();
        report.add("crds", crds::check(&patient).await);
        report.add("components", components::check(&patient).await);
        report.add("permissions", permissions::check(&patient).await);
        report.add("certificates", certificates::check(&patient, notice).await);
        report.add("access", access::check(&patient).await);
        report.add("policies", policies::check(&patient, !args.no_verify).await);
        Ok(report)
    })?;
    match args.output {
        Format::Json => print(serde_json::to_string(&report)?)?,
        Format::Text => print(&report)?,
    }
    Ok(if report.has_problems() { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

/// What one check found, unless it could not look.
type Findings = Result<Vec<Finding>, ApiError>;
