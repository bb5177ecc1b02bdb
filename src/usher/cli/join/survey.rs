//! Reading what two clusters hold that bears on joining one to the other.

use std::collections::BTreeSet;

use anyhow::{Context, bail, ensure};
use k8s_openapi::api::{
    core::v1::{Namespace, Secret, Service},
    rbac::v1::{Role, RoleBinding},
};
use serde_json::Value;
use usher_kube::{ApiError, Cluster, Collection, ObjectKey};

use super::{
    export::Export,
    plan::{Callee, Caller, Survey, Wishes, secret_name},
};
use crate::cli::installation::{
    CLIENT_CA_SECRET, SERVER_CA_SECRET, SERVER_SECRET, SERVICE, Workload, can_follow, find, key_of, routes,
    text,
};

/// A cluster, and what to call it.
pub struct Site {
    pub name: String,
    pub cluster: Cluster,
}

impl Site {
    async fn find<K: kube::Resource<DynamicType = ()>>(
        &self,
        key: &ObjectKey,
    ) -> anyhow::Result<Option<Value>> {
        find::<K, _>(&self.cluster, key).await.with_context(|| format!("cannot read {} {key}", K::kind(&())))
    }

    async fn namespace_uid(&self, name: &str) -> anyhow::Result<String> {
        let namespace = self.find::<Namespace>(&ObjectKey::new("", name)).await?;
        Ok(text(&namespace.with_context(|| format!("there is no namespace {name}"))?, "/metadata/uid")
            .to_owned())
    }
}

pub async fn read(from: &Site, to: &Site, wishes: &Wishes, export: &Export) -> anyhow::Result<Survey> {
    let mut caller = caller(from, &to.name, wishes).await.with_context(|| format!("in {}", from.name))?;
    caller.add_exported(export.route(), &ObjectKey::new(&wishes.namespace, &secret_name(&to.name)));
    let games = caller.to_namespace(&to.name, wishes);
    let callee = async { anyhow::Ok((to.namespace_uid(&games).await?, callee(to, wishes).await?)) };
    let (games_uid, mut callee) = callee.await.with_context(|| format!("in {}", to.name))?;
    ensure!(games_uid != caller.namespace_uid, "{} and {} are the same cluster", from.name, to.name);
    callee.add_exported(export.trust());
    Ok(Survey { caller, callee })
}

async fn caller(site: &Site, to: &str, wishes: &Wishes) -> anyhow::Result<Caller> {
    let namespace_uid = site.namespace_uid(&wishes.namespace).await?;
    let policies = match site.cluster.list(&routes().in_namespace(&wishes.namespace)).await {
        Err(ApiError::NotFound(_)) => {
            bail!("the CRD of allocation policies is missing; install usher or Agones first")
        }
        listed => listed.context("cannot list the allocation policies")?,
    };
    let key = ObjectKey::new(&wishes.namespace, &secret_name(to));
    let workloads = Workload::all(&site.cluster).await.context("cannot list Deployments")?;
    let accounts: BTreeSet<_> =
        workloads.into_iter().filter(|w| w.role.forwards()).map(|w| w.account).collect();
    let mut all_can_read = true;
    for account in &accounts {
        all_can_read &=
            can_follow(&site.cluster, account, &key).await.context("cannot review permissions")?;
    }
    Ok(Caller {
        name: site.name.clone(),
        namespace_uid,
        policies,
        secret: site.find::<Secret>(&key).await?,
        exported_secret: None,
        role: site.find::<Role>(&key).await?,
        binding: site.find::<RoleBinding>(&key).await?,
        accounts,
        all_can_read,
    })
}

async fn callee(site: &Site, wishes: &Wishes) -> anyhow::Result<Callee> {
    let given = wishes.gateway_namespace.as_deref();
    let services = Collection::of::<Service>().in_namespace(given.unwrap_or_default()).named(SERVICE);
    let mut services: Vec<Value> = site.cluster.list(&services).await.context("cannot list Services")?;
    let namespace = match (given, services.as_slice()) {
        (Some(given), _) => site.namespace_uid(given).await.map(|_| given.to_owned())?,
        (None, [only]) => key_of(only).namespace.into(),
        (None, []) => {
            bail!("there is no Service {SERVICE}; install the gateway, or pass --gateway-namespace")
        }
        (None, _) => bail!("several namespaces have a Service {SERVICE}; pass --gateway-namespace"),
    };
    let secret = async |name| site.find::<Secret>(&ObjectKey::new(&namespace, name)).await;
    let (trust, server_ca) = (secret(CLIENT_CA_SECRET).await?, secret(SERVER_CA_SECRET).await?);
    let mut server_ca =
        server_ca.map(|secret| text(&secret, "/data/tls-ca.crt").to_owned()).unwrap_or_default();
    if server_ca.is_empty() && wishes.server_ca.is_none() {
        // cert-manager keeps the CA beside the certificate.
        server_ca = text(&secret(SERVER_SECRET).await?.unwrap_or_default(), "/data/ca.crt").to_owned();
    }
    Ok(Callee {
        name: site.name.clone(),
        service: services.pop(),
        trust,
        exported_trust: None,
        server_ca,
        namespace,
    })
}
