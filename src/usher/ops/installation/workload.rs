//! The Deployments that run a role, usher's or Agones'.

use std::{collections::BTreeMap, fmt};

use k8s_openapi::api::apps::v1::Deployment;
use serde_json::Value;
use usher_kube::{ApiError, Cluster, Collection, ObjectKey};

use super::{items, key_of, text};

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
    /// The ConfigMaps that it mounts beside Secrets, as the chart does for more client CAs.
    pub config_maps: Vec<ObjectKey>,
    /// The ConfigMap and the key that hold its access rules, if it is given them as the chart does.
    pub access_rules: Option<(ObjectKey, String)>,
    /// The account that it gives game Pods, if it names one.
    pub sdk_account: Option<String>,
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
        let config_maps = items(pod, "/spec/volumes")
            .iter()
            .flat_map(|volume| items(volume, "/projected/sources"))
            .filter_map(|source| source["configMap"]["name"].as_str())
            .map(|name| ObjectKey::new(&key.namespace, name));
        (deployment["spec"]["replicas"] != 0).then(|| Self {
            role,
            is_usher: is_ours || items(pod, "/spec/containers").iter().any(runs_usher),
            account: ObjectKey::new(&key.namespace, account.unwrap_or("default")),
            secrets: secrets.collect(),
            config_maps: config_maps.collect(),
            access_rules: access_rules(&pod["spec"])
                .map(|(name, file)| (ObjectKey::new(&key.namespace, name), file.to_owned())),
            sdk_account: items(pod, "/spec/containers").iter().find_map(sdk_account).map(String::from),
            pod_labels: pod_labels.clone(),
            key: key.clone(),
        })
    }
}

/// Follows `--access-rules=FILE` through the mount of its folder to a ConfigMap's name and key.
fn access_rules(pod: &Value) -> Option<(&str, &str)> {
    items(pod, "/containers").iter().find_map(|container| {
        let mut flags = items(container, "/args").iter().filter_map(Value::as_str);
        let (folder, file) = flags.find_map(|flag| flag.strip_prefix("--access-rules="))?.rsplit_once('/')?;
        let mount = items(container, "/volumeMounts").iter().find(|mount| mount["mountPath"] == folder)?;
        let source =
            &items(pod, "/volumes").iter().find(|volume| volume["name"] == mount["name"])?["configMap"];
        let renamed = items(source, "/items").iter().find(|item| item["path"] == file);
        Some((source["name"].as_str()?, renamed.map_or(file, |item| text(item, "/key"))))
    })
}

/// By flag, as usher's chart sets it, or by variable, as Agones' does.
fn sdk_account(container: &Value) -> Option<&str> {
    let mut flags = items(container, "/args").iter().filter_map(Value::as_str);
    let variable = items(container, "/env").iter().find(|variable| variable["name"] == "SDK_SERVICE_ACCOUNT");
    flags.find_map(|flag| flag.strip_prefix("--sdk-service-account=")).or_else(|| variable?["value"].as_str())
}
