//! Asking the API server what a service account may do.

use futures::future::try_join_all;
use k8s_openapi::api::authorization::v1::SubjectAccessReview;
use serde_json::{Value, json};
use usher_kube::{ApiError, Cluster, Collection, ObjectKey};

/// The verbs by which a gateway watches a policy's Secret.
pub const SECRET_VERBS: [&str; 2] = ["list", "watch"];

/// Verbs on one resource. An empty namespace means all of them, and an empty name any object.
pub struct Permission<'a> {
    pub verbs: Vec<&'a str>,
    /// As kubectl spells it: `fleets.agones.dev/status`.
    pub resource: &'a str,
    pub namespace: &'a str,
    pub name: &'a str,
}

impl<'a> Permission<'a> {
    pub fn to_watch(secret: &'a ObjectKey) -> Self {
        Self {
            verbs: SECRET_VERBS.into(),
            resource: "secrets",
            namespace: &secret.namespace,
            name: &secret.name,
        }
    }

    /// The part of it that `account` lacks, if any. Asks the API server, so that every authorizer has its say.
    pub async fn denied_to(&self, account: &ObjectKey, cluster: &Cluster) -> Result<Option<Self>, ApiError> {
        let (resource, subresource) = self.resource.split_once('/').unwrap_or((self.resource, ""));
        let (resource, group) = resource.split_once('.').unwrap_or((resource, ""));
        let if_denied = async |verb: &'a str| {
            let review = json!({"spec": {
                "user": format!("system:serviceaccount:{}:{}", account.namespace, account.name),
                "groups": ["system:authenticated", "system:serviceaccounts", format!("system:serviceaccounts:{}", account.namespace)],
                "resourceAttributes": {
                    "verb": verb, "group": group, "resource": resource, "subresource": subresource,
                    "namespace": self.namespace, "name": self.name,
                },
            }});
            let answer: Value = cluster.create(&Collection::of::<SubjectAccessReview>(), &review).await?;
            Ok::<_, ApiError>((answer["status"]["allowed"] != true).then_some(verb))
        };
        let denied = try_join_all(self.verbs.iter().copied().map(if_denied)).await?;
        let verbs: Vec<_> = denied.into_iter().flatten().collect();
        Ok((!verbs.is_empty()).then_some(Self { verbs, ..*self }))
    }

    /// The commands that give it to `account`.
    pub fn grant_command(&self, account: &ObjectKey) -> String {
        let Self { resource, namespace, name, .. } = *self;
        let verb = &self.verbs.join(",");
        let role = [account.name.as_str(), verb, resource, name].join("-").replace([',', '/'], "-");
        let role = role.trim_end_matches('-');
        let (kubectl, kind) = match namespace {
            "" => ("kubectl".to_owned(), "clusterrole"),
            namespace => (format!("kubectl --namespace {namespace}"), "role"),
        };
        let only = if name.is_empty() { String::new() } else { format!(" --resource-name {name}") };
        format!(
            "{kubectl} create {kind} {role} --verb {verb} --resource {resource}{only} && \
             {kubectl} create {kind}binding {role} --{kind} {role} --serviceaccount {}:{}",
            account.namespace, account.name
        )
    }
}
