//! Whether each of usher's service accounts, and each game's, may do what its role does.

use std::collections::BTreeSet;

use futures::future::try_join_all;
use k8s_openapi::api::core::v1::ServiceAccount;
use serde::de::IgnoredAny;

use super::{Finding, Findings, Installation, finding::Verdict};
use crate::ops::installation::{Permission, Role, Workload, key_of, text};

const SDK_ACCOUNT: &str = "agones-sdk";

/// Verbs on a resource, and where they are needed.
struct Need(&'static str, &'static str, Scope);

#[derive(Clone, Copy)]
enum Scope {
    Cluster,
    /// Each namespace that has a Fleet.
    Games,
    /// The account's own namespace: the object of this name, or any if it is empty.
    Home(&'static str),
    /// One object of kube-system.
    System(&'static str),
}

use Scope::{Cluster, Games, Home, System};
use usher_kube::{ApiError, ObjectKey};

const ALLOCATING: &[Need] = &[
    Need("list watch", "gameservers.agones.dev", Cluster),
    Need("patch", "gameservers.agones.dev", Games),
    Need("list watch", "gameserverallocationpolicies.multicluster.agones.dev", Cluster),
    Need("create", "events", Games),
];
const AVOIDING_NODES: &[Need] = &[Need("list watch", "nodes", Cluster)];
const WAITING: &[Need] = &[Need("create list patch delete", "leases.coordination.k8s.io", Games)];
const AUTHENTICATING: &[Need] =
    &[Need("list watch", "configmaps", System("extension-apiserver-authentication"))];
const CONTROLLING: &[Need] = &[
    Need("list watch", "pods", Cluster),
    Need("get create patch delete", "pods", Games),
    Need("list watch", "nodes", Cluster),
    Need("create", "events", Games),
    Need("list watch", "gameservers.agones.dev", Cluster),
    Need("get create update patch delete", "gameservers.agones.dev", Games),
    Need("list watch", "gameserversets.agones.dev", Cluster),
    Need("get create patch delete", "gameserversets.agones.dev", Games),
    Need("patch", "gameserversets.agones.dev/status", Games),
    Need("list watch", "fleets.agones.dev", Cluster),
    Need("patch", "fleets.agones.dev", Games),
    Need("patch", "fleets.agones.dev/status", Games),
    Need("list watch", "fleetautoscalers.autoscaling.agones.dev", Cluster),
    Need("patch", "fleetautoscalers.autoscaling.agones.dev/status", Games),
    Need("create", "leases.coordination.k8s.io", Home("")),
    Need("get update", "leases.coordination.k8s.io", Home("agones-controller-lock")),
];
const SEEING_DEMAND: &[Need] = &[Need("list watch", "leases.coordination.k8s.io", Cluster)];
const SIDECAR: &[Need] = &[Need("list watch patch", "gameservers.agones.dev", Home(""))];

pub async fn check(installed: &Installation) -> Findings {
    let games: BTreeSet<_> =
        installed.fleets.iter().map(|fleet| text(fleet, "/metadata/namespace")).collect();
    let mut findings = Vec::new();
    for Workload { role, account, .. } in installed.workloads.iter().filter(|workload| workload.is_usher) {
        let (required, for_demand): (&[&[Need]], _) = match role {
            Role::Gateway => (&[ALLOCATING], WAITING),
            Role::Extensions => (&[ALLOCATING, AUTHENTICATING], WAITING),
            Role::Controllers => (&[CONTROLLING], SEEING_DEMAND),
        };
        let review = Review { installed, account, games: &games };
        let before = findings.len();
        for needs in required {
            findings
                .extend(review.lacking(needs, Verdict::Problem, &format!("which the {role} must")).await?);
        }
        let loss = "so autoscalers do not hear of waiting requests";
        findings.extend(review.lacking(for_demand, Verdict::Warning, loss).await?);
        if !matches!(role, Role::Controllers) {
            let loss = "so matches go to nodes that are dead or about to go";
            findings.extend(review.lacking(AVOIDING_NODES, Verdict::Problem, loss).await?);
        }
        if findings.len() == before {
            findings.push(Finding::ok(review.subject(), format_args!("has the permissions of the {role}")));
        }
    }
    for account in sidecar_accounts(installed) {
        findings.extend(Review { installed, account: &account, games: &games }.as_sidecar().await?);
    }
    Ok(findings)
}

fn sidecar_accounts(installed: &Installation) -> BTreeSet<ObjectKey> {
    let given = installed.workloads.iter().find_map(|workload| workload.sdk_account.as_deref());
    let usual = given.unwrap_or(SDK_ACCOUNT);
    let account = |fleet| {
        let named = text(fleet, "/spec/template/spec/template/spec/serviceAccountName");
        ObjectKey::new(&key_of(fleet).namespace, if named.is_empty() { usual } else { named })
    };
    installed.fleets.iter().map(account).collect()
}

struct Review<'a> {
    installed: &'a Installation,
    account: &'a ObjectKey,
    games: &'a BTreeSet<&'a str>,
}

impl Review<'_> {
    fn subject(&self) -> String {
        format!("serviceaccount/{}", self.account)
    }

    async fn as_sidecar(&self) -> Findings {
        if self.installed.cluster.find::<ServiceAccount, IgnoredAny>(self.account).await?.is_none() {
            let fix = format!(
                "add {} to the chart's gameNamespaces (gameservers.namespaces in Agones'), or create the account",
                self.account.namespace
            );
            return Ok(vec![Finding::problem(
                self.subject(),
                "does not exist, so game Pods cannot start",
                fix,
            )]);
        }
        let lacking = self.lacking(SIDECAR, Verdict::Problem, "which a game's sidecar must").await?;
        let complete = || vec![Finding::ok(self.subject(), "has the permissions of a game's sidecar")];
        Ok(if lacking.is_empty() { complete() } else { lacking })
    }

    async fn lacking(&self, needs: &[Need], verdict: Verdict, consequence: &str) -> Findings {
        let mut findings = Vec::new();
        for Need(verbs, resource, scope) in needs {
            let (namespaces, name) = match *scope {
                Cluster => (vec![""], ""),
                Games => (self.games.iter().copied().collect(), ""),
                Home(name) => (vec![self.account.namespace.as_str()], name),
                System(name) => (vec!["kube-system"], name),
            };
            for namespace in namespaces {
                let lacked =
                    self.lacked(verbs.split(' ').map(|verb| Permission { verb, resource, namespace, name }));
                let lacked = lacked.await?.join(",");
                if !lacked.is_empty() {
                    let place = if namespace.is_empty() { "all namespaces" } else { namespace };
                    let message = format!("may not {lacked} {resource} in {place}, {consequence}");
                    let grant = grant(self.account, Permission { verb: &lacked, resource, namespace, name });
                    findings.push(Finding::new(verdict, self.subject(), message, grant));
                }
            }
        }
        Ok(findings)
    }

    async fn lacked<'p>(
        &self,
        permissions: impl Iterator<Item = Permission<'p>>,
    ) -> Result<Vec<&'p str>, ApiError> {
        let ask = |permission: Permission<'p>| async move {
            Ok((!permission.is_held_by(self.account, &self.installed.cluster).await?)
                .then_some(permission.verb))
        };
        try_join_all(permissions.map(ask)).await.map(|verbs| verbs.into_iter().flatten().collect())
    }
}

/// The commands that give `account` a permission, whose verb may be several with commas between them.
pub fn grant(account: &ObjectKey, Permission { verb, resource, namespace, name }: Permission<'_>) -> String {
    let role = [&account.name, verb, resource, name].join("-").replace([',', '/'], "-");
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
