//! Reading what two clusters hold that bears on joining one to the other.

use std::collections::BTreeSet;

use anyhow::{Context, bail, ensure};
use k8s_openapi::api::{
    core::v1::{Namespace, Secret, Service},
    rbac::v1::{Role, RoleBinding},
};
use kube::Resource;
use serde_json::Value;
use usher_kube::{ApiError, Cluster, Collection, ObjectKey};

use super::{
    Options,
    export::Export,
    plan::{Callee, Caller, Snapshot, secret_name},
};
use crate::ops::installation::{
    CLIENT_CA_SECRET, Permission, SERVER_CA_SECRET, SERVER_SECRET, SERVICE, Workload, key_of, routes, text,
};

/// A cluster, and what to call it.
pub struct NamedCluster {
    pub name: String,
    pub cluster: Cluster,
}

impl NamedCluster {
    async fn find<K: Resource<DynamicType = ()>>(&self, key: &ObjectKey) -> anyhow::Result<Option<Value>> {
        self.cluster.find::<K, _>(key).await.with_context(|| format!("cannot read {} {key}", K::kind(&())))
    }

    async fn namespace_uid(&self, name: &str) -> anyhow::Result<String> {
        let namespace = self.find::<Namespace>(&ObjectKey::new("", name)).await?;
        Ok(text(&namespace.with_context(|| format!("there is no namespace {name}"))?, "/metadata/uid")
            .to_owned())
    }
}

pub async fn read(
    from: &NamedCluster,
    to: &NamedCluster,
    options: &Options,
    export: &Export,
) -> anyhow::Result<Snapshot> {
    let mut caller = caller(from, &to.name, options).await.with_context(|| format!("in {}", from.name))?;
    caller.add_exported(export.route(), &ObjectKey::new(&options.namespace, &secret_name(&to.name)));
    let games = caller.to_namespace(&to.name, options);
    let callee = async { anyhow::Ok((to.namespace_uid(&games).await?, callee(to, options).await?)) };
    let (games_uid, mut callee) = callee.await.with_context(|| format!("in {}", to.name))?;
    ensure!(games_uid != caller.namespace_uid, "{} and {} are the same cluster", from.name, to.name);
    callee.add_exported(export.trust());
    Ok(Snapshot { caller, callee })
}

async fn caller(side: &NamedCluster, to: &str, options: &Options) -> anyhow::Result<Caller> {
    let namespace_uid = side.namespace_uid(&options.namespace).await?;
    let policies = match side.cluster.list(&routes().in_namespace(&options.namespace)).await {
        Err(ApiError::NotFound(_)) => {
            bail!("the CRD of allocation policies is missing; install usher or Agones first")
        }
        listed => listed.context("cannot list the allocation policies")?,
    };
    let key = ObjectKey::new(&options.namespace, &secret_name(to));
    let workloads = Workload::all(&side.cluster).await.context("cannot list Deployments")?;
    let accounts: BTreeSet<_> = workloads.into_iter().filter(Workload::forwards).map(|w| w.account).collect();
    let mut all_can_read = true;
    for account in &accounts {
        let denied = Permission::to_watch(&key).denied_to(account, &side.cluster).await;
        all_can_read &= denied.context("cannot review permissions")?.is_none();
    }
    Ok(Caller {
        name: side.name.clone(),
        namespace_uid,
        policies,
        secret: side.find::<Secret>(&key).await?,
        exported_secret: None,
        role: side.find::<Role>(&key).await?,
        binding: side.find::<RoleBinding>(&key).await?,
        accounts,
        all_can_read,
    })
}

async fn callee(side: &NamedCluster, options: &Options) -> anyhow::Result<Callee> {
    let given = options.gateway_namespace.as_deref();
    let services = Collection::of::<Service>().in_namespace(given.unwrap_or_default()).named(SERVICE);
    let mut services: Vec<Value> = side.cluster.list(&services).await.context("cannot list Services")?;
    let namespace = match (given, services.as_slice()) {
        (Some(given), _) => side.namespace_uid(given).await.map(|_| given.to_owned())?,
        (None, [only]) => key_of(only).namespace.into(),
        (None, []) => {
            bail!("there is no Service {SERVICE}; install the gateway, or pass --gateway-namespace")
        }
        (None, _) => bail!("several namespaces have a Service {SERVICE}; pass --gateway-namespace"),
    };
    let secret = async |name| side.find::<Secret>(&ObjectKey::new(&namespace, name)).await;
    let (trust, server_ca) = (secret(CLIENT_CA_SECRET).await?, secret(SERVER_CA_SECRET).await?);
    let mut server_ca =
        server_ca.map(|secret| text(&secret, "/data/tls-ca.crt").to_owned()).unwrap_or_default();
    if server_ca.is_empty() && options.server_ca.is_none() {
        // cert-manager keeps the CA beside the certificate.
        server_ca = text(&secret(SERVER_SECRET).await?.unwrap_or_default(), "/data/ca.crt").to_owned();
    }
    let (name, service) = (side.name.clone(), services.pop());
    Ok(Callee { name, namespace, service, trust, exported_trust: None, server_ca })
}
