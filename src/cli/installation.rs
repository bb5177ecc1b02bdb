//! What is installed in a cluster, by usher's chart or by Agones', as `usher join` and `usher doctor` find it.

use std::{collections::BTreeMap, fmt, path::Path};

use anyhow::{Context, bail};
use k8s_openapi::api::{apps::v1::Deployment, authorization::v1::SubjectAccessReview};
use kube::config::{Config, KubeConfigOptions, Kubeconfig};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::{
    cluster::{ApiError, Cluster, Collection, ObjectKey, ObjectPath},
    routing::MARK_LABEL,
};

/// The names that both charts give to the gateway's Service and Secrets.
pub const SERVICE: &str = "agones-allocator";
pub const SERVER_SECRET: &str = "allocator-tls";
pub const SERVER_CA_SECRET: &str = "allocator-tls-ca";
pub const CLIENT_CA_SECRET: &str = "allocator-client-ca";

/// Uses `context` of `kubeconfig`, or of the files that kubectl would read.
pub async fn connect(kubeconfig: Option<&Path>, context: Option<&str>) -> anyhow::Result<Cluster> {
    let Some(context) = context else { return Ok(Cluster::connect(kubeconfig, None).await?) };
    let file = kubeconfig
        .map_or_else(Kubeconfig::read, Kubeconfig::read_from)
        .context("cannot read the kubeconfig")?;
    let known: Vec<_> = file.contexts.iter().map(|each| each.name.as_str()).collect();
    if !known.contains(&context) {
        bail!("the kubeconfig has no context {context:?}; it has {known:?}");
    }
    let options = KubeConfigOptions { context: Some(context.to_owned()), ..KubeConfigOptions::default() };
    let usable = async { Cluster::configured(&Config::from_custom_kubeconfig(file, &options).await?) };
    usable
        .await
        .map_err(anyhow::Error::from_boxed)
        .with_context(|| format!("cannot use the context {context:?}"))
}

/// The object of kind `K` at `key`, read as `T`, if there is one.
pub async fn find<K, T>(cluster: &Cluster, key: &ObjectKey) -> Result<Option<T>, ApiError>
where
    K: kube::Resource<DynamicType = ()>,
    T: DeserializeOwned,
{
    match cluster.get(&ObjectPath::of::<K>(key)).await {
        Err(ApiError::NotFound(_)) => Ok(None),
        found => found.map(Some),
    }
}

pub fn routes() -> Collection {
    Collection::of::<crate::resources::GameServerAllocationPolicy>().labelled(&format!("!{MARK_LABEL}"))
}

/// The string at `pointer`, or an empty one.
pub fn text<'a>(object: &'a Value, pointer: &str) -> &'a str {
    object.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
}

/// The list at `pointer`, or an empty one.
pub fn items<'a>(object: &'a Value, pointer: &str) -> &'a [Value] {
    object.pointer(pointer).and_then(Value::as_array).map_or(&[], Vec::as_slice)
}

pub fn key_of(object: &Value) -> ObjectKey {
    ObjectKey::new(text(object, "/metadata/namespace"), text(object, "/metadata/name"))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Gateway,
    Controllers,
    Extensions,
}

impl Role {
    /// Whether it forwards by policy, and so reads policies' Secrets.
    pub fn forwards(self) -> bool {
        self != Self::Controllers
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Gateway => "gateway",
            Self::Controllers => "controllers",
            Self::Extensions => "extensions",
        })
    }
}

/// A Deployment that runs one role, with at least one replica.
#[derive(Clone, Debug)]
pub struct Workload {
    pub key: ObjectKey,
    pub role: Role,
    pub is_usher: bool,
    pub account: ObjectKey,
    pub pod_labels: BTreeMap<String, String>,
    /// The Secrets that it mounts, and whether each may be absent.
    pub secrets: Vec<(ObjectKey, bool)>,
}

impl Workload {
    pub async fn all(cluster: &Cluster) -> Result<Vec<Self>, ApiError> {
        let deployments: Vec<Value> = cluster.list(&Collection::of::<Deployment>()).await?;
        Ok(deployments.iter().filter_map(Self::of).collect())
    }

    fn of(deployment: &Value) -> Option<Self> {
        let (key, pod) = (key_of(deployment), &deployment["spec"]["template"]);
        let pod_labels: BTreeMap<String, String> =
            serde_json::from_value(pod["metadata"]["labels"].clone()).ok()?;
        let label = |name: &str| pod_labels.get(name).map_or("", String::as_str);
        let is_ours = label("app.kubernetes.io/name") == "usher";
        let role = match (is_ours, label("app.kubernetes.io/component"), label("agones.dev/role")) {
            (true, "gateway", _) => Role::Gateway,
            (true, "controllers", _) | (_, _, "controller") => Role::Controllers,
            (true, "extensions", _) | (_, _, "extensions") => Role::Extensions,
            _ if label("multicluster.agones.dev/role") == "allocator" => Role::Gateway,
            _ => return None,
        };
        // Agones' own Deployment, with usher's image swapped in.
        let runs_usher =
            |container| text(container, "/image").rsplit('/').next().is_some_and(|n| n.starts_with("usher"));
        let account = Some(text(pod, "/spec/serviceAccountName")).filter(|name| !name.is_empty());
        let secret = |source: &Value, field| {
            Some((
                ObjectKey::new(&key.namespace, source["secret"][field].as_str()?),
                source["secret"]["optional"] == true,
            ))
        };
        let secrets = items(pod, "/spec/volumes").iter().flat_map(|volume| {
            let projected =
                items(volume, "/projected/sources").iter().filter_map(|source| secret(source, "name"));
            projected.chain(secret(volume, "secretName"))
        });
        (deployment["spec"]["replicas"] != 0).then(|| Self {
            role,
            is_usher: is_ours || items(pod, "/spec/containers").iter().any(runs_usher),
            account: ObjectKey::new(&key.namespace, account.unwrap_or("default")),
            secrets: secrets.collect(),
            pod_labels: pod_labels.clone(),
            key: key.clone(),
        })
    }
}

/// One verb on one resource. An empty namespace means all of them, and an empty name any object.
#[derive(Clone, Copy, Debug)]
pub struct Permission<'a> {
    pub verb: &'a str,
    /// As kubectl spells it: `fleets.agones.dev/status`.
    pub resource: &'a str,
    pub namespace: &'a str,
    pub name: &'a str,
}

impl Permission<'_> {
    /// Asks the API server, so that every authorizer has its say.
    pub async fn is_held_by(self, account: &ObjectKey, cluster: &Cluster) -> Result<bool, ApiError> {
        let Self { verb, resource, namespace, name } = self;
        let (resource, subresource) = resource.split_once('/').unwrap_or((resource, ""));
        let (resource, group) = resource.split_once('.').unwrap_or((resource, ""));
        let review = json!({"spec": {
            "user": format!("system:serviceaccount:{}:{}", account.namespace, account.name),
            "groups": ["system:authenticated", "system:serviceaccounts", format!("system:serviceaccounts:{}", account.namespace)],
            "resourceAttributes": {
                "verb": verb, "group": group, "resource": resource, "subresource": subresource,
                "namespace": namespace, "name": name,
            },
        }});
        let answer: Value = cluster.create(&Collection::of::<SubjectAccessReview>(), &review).await?;
        Ok(answer["status"]["allowed"] == true)
    }
}

/// The verbs by which a gateway follows a policy's Secret.
pub const SECRET_VERBS: [&str; 2] = ["list", "watch"];

pub async fn can_follow(
    cluster: &Cluster,
    account: &ObjectKey,
    secret: &ObjectKey,
) -> Result<bool, ApiError> {
    for verb in SECRET_VERBS {
        let permission =
            Permission { verb, resource: "secrets", namespace: &secret.namespace, name: &secret.name };
        if !permission.is_held_by(account, cluster).await? {
            return Ok(false);
        }
    }
    Ok(true)
}
