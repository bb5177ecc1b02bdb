//! Checks an installation, and says how to fix what is wrong. It changes nothing.

mod access;
mod certificates;
mod components;
mod crds;
mod finding;
mod permissions;
mod policies;

use std::{collections::BTreeMap, time::Duration};

use anyhow::Context;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use serde::de::DeserializeOwned;
use serde_json::Value;
use usher_api::{Fleet, GameServerAllocationPolicy};
use usher_kube::{ApiError, Cluster, Collection, ObjectKey};

use self::finding::{Finding, Report};
use super::installation::{Workload, routes};
use crate::extensions::Hook;

/// Warns of certificates that expire within `notice`. Calls the policies' endpoints only if it `verifies`.
pub async fn check(cluster: Cluster, notice: Duration, verifies: bool) -> anyhow::Result<Report> {
    let installed = Installation::read(cluster).await?;
    let mut report = Report::default();
    report.add("crds", crds::check(&installed).await);
    report.add("components", components::check(&installed).await);
    report.add("permissions", permissions::check(&installed).await);
    report.add("certificates", certificates::check(&installed, notice).await);
    report.add("access", access::check(&installed).await);
    report.add("policies", policies::check(&installed, verifies).await);
    Ok(report)
}

/// The objects that several checks need, read once.
struct Installation {
    cluster: Cluster,
    workloads: Vec<Workload>,
    policies: Vec<GameServerAllocationPolicy>,
    fleets: Vec<Value>,
    hooks: Vec<Hook>,
}

impl Installation {
    async fn read(cluster: Cluster) -> anyhow::Result<Self> {
        let workloads = Workload::all(&cluster).await.context("cannot list Deployments")?;
        let policies =
            list_if_defined(&cluster, routes()).await.context("cannot list allocation policies")?;
        let fleets =
            list_if_defined(&cluster, Collection::of::<Fleet>()).await.context("cannot list Fleets")?;
        let hooks = Hook::all(&cluster).await.context("cannot list webhooks")?;
        Ok(Self { cluster, workloads, policies, fleets, hooks })
    }

    async fn secret(&self, key: &ObjectKey) -> Result<Option<Secret>, ApiError> {
        self.cluster.find::<Secret, _>(key).await
    }

    /// The files in a ConfigMap. One that is missing has none.
    async fn config_map(&self, key: &ObjectKey) -> Result<BTreeMap<String, String>, ApiError> {
        Ok(self.cluster.find::<ConfigMap, ConfigMap>(key).await?.and_then(|map| map.data).unwrap_or_default())
    }
}

/// A missing CRD is a finding of its own.
async fn list_if_defined<T: DeserializeOwned>(cluster: &Cluster, of: Collection) -> Result<Vec<T>, ApiError> {
    match cluster.list(&of).await {
        Err(ApiError::NotFound(_)) => Ok(Vec::new()),
        listed => listed,
    }
}

/// What one check found, unless it could not look.
type Findings = Result<Vec<Finding>, ApiError>;
