//! The chart's service accounts and RBAC, so that a role under test may do what it may when installed, and no more.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    process::Command,
};

use crate::{ControlPlane, Result, Value, json, run, scratch_file};

const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../deploy/helm/usher");
/// Not `usher`, which is left for tests that install the chart themselves.
const RELEASE: &str = "rig-usher";
/// The accounts' namespace. What the chart grants there is granted in each test's namespace too.
pub const HOME: &str = "default";
/// An account with the grants of every role, for a process that runs several.
const SEVERAL: &str = "several";

pub struct Accounts {
    kubeconfigs: HashMap<&'static str, PathBuf>,
    local_grants: Vec<Value>,
}

impl Accounts {
    pub async fn create(plane: &ControlPlane) -> Result<Self> {
        let mut helm = Command::new("helm");
        helm.env("KUBECONFIG", scratch_file("kubeconfig", "")?);
        helm.args(["template", RELEASE, CHART, "--namespace", HOME, "--show-only=templates/rbac.yaml"]);
        helm.arg("--set=image.repository=usher,crds.install=false,certificates.source=cert-manager");
        helm.arg("--show-only=templates/game-namespaces.yaml");
        helm.arg(format!("--set=sidecar.serviceAccount.name={}", account("sidecar")));
        let mut grants: Vec<Value> = serde_saphyr::from_multiple(&run(&mut helm, "").await?.success()?)?;
        grants.retain(|object| object["apiVersion"] == "rbac.authorization.k8s.io/v1");
        for grant in &mut grants {
            if let Some(subjects) = grant.get_mut("subjects").and_then(Value::as_array_mut) {
                subjects.push(json!({"kind": "ServiceAccount", "name": account(SEVERAL), "namespace": HOME}));
            }
            plane.api().create(grant).await?;
        }

        let mut kubeconfigs = HashMap::new();
        for role in ["gateway", "controllers", "extensions", "sidecar", SEVERAL] {
            let metadata = json!({"name": account(role), "namespace": HOME});
            plane
                .api()
                .create(&json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata}))
                .await?;
            kubeconfigs.insert(role, plane.kubeconfig_for(HOME, &account(role)).await?);
        }
        grants.retain(|grant| grant["metadata"]["namespace"] == HOME);
        Ok(Self { kubeconfigs, local_grants: grants })
    }

    /// Makes `namespace` one of the chart's `gameNamespaces`, and a place for the controllers' Lease.
    pub async fn admit(&self, plane: &ControlPlane, namespace: &str) -> Result {
        for mut grant in self.local_grants.iter().cloned() {
            grant["metadata"]["namespace"] = namespace.into();
            plane.api().create(&grant).await?;
        }
        Ok(())
    }

    pub fn kubeconfig(&self, roles: &str) -> &Path {
        self.kubeconfigs.get(roles).unwrap_or(&self.kubeconfigs[SEVERAL])
    }
}

fn account(role: &str) -> String {
    format!("{RELEASE}-{role}")
}
