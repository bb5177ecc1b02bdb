//! Asking the API server what a service account may do.

use k8s_openapi::api::authorization::v1::SubjectAccessReview;
use serde_json::{Value, json};
use usher_kube::{ApiError, Cluster, Collection, ObjectKey};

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

/// The verbs by which a gateway watches a policy's Secret.
pub const SECRET_VERBS: [&str; 2] = ["list", "watch"];

pub async fn can_watch(cluster: &Cluster, account: &ObjectKey, secret: &ObjectKey) -> Result<bool, ApiError> {
    for verb in SECRET_VERBS {
        let permission =
            Permission { verb, resource: "secrets", namespace: &secret.namespace, name: &secret.name };
        if !permission.is_held_by(account, cluster).await? {
            return Ok(false);
        }
    }
    Ok(true)
}
