//! The Deployments that run a role, usher's or Agones'.

use std::collections::BTreeMap;

use k8s_openapi::api::apps::v1::Deployment;
use serde_json::Value;
use usher_kube::{ApiError, Cluster, Collection, ObjectKey};

use super::{Role, items, key_of, text};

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

    /// Whether it forwards by policy, and so reads policies' Secrets.
    pub fn forwards(&self) -> bool {
        self.role != Role::Controllers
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
        let (containers, volumes) = (items(pod, "/spec/containers"), items(pod, "/spec/volumes"));
        let projected = || volumes.iter().flat_map(|volume| items(volume, "/projected/sources"));
        let beside = |name: &str| ObjectKey::new(&key.namespace, name);
        let secret =
            |source: &Value, field| Some((beside(source[field].as_str()?), source["optional"] == true));
        let secrets = projected().filter_map(|source| secret(&source["secret"], "name"));
        let whole = volumes.iter().filter_map(|volume| secret(&volume["secret"], "secretName"));
        (deployment["spec"]["replicas"] != 0).then(|| Self {
            role,
            is_usher: is_ours || containers.iter().any(runs_usher),
            account: beside(account.unwrap_or("default")),
            secrets: secrets.chain(whole).collect(),
            config_maps: projected()
                .filter_map(|from| from["configMap"]["name"].as_str())
                .map(beside)
                .collect(),
            access_rules: access_rules(&pod["spec"]).map(|(name, file)| (beside(name), file.to_owned())),
            sdk_account: containers.iter().find_map(sdk_account).map(String::from),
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
