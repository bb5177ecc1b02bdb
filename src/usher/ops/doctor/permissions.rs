//! Whether each of usher's service accounts, and each game's, may do what its role does.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::LazyLock,
};

use k8s_openapi::api::{core::v1::ServiceAccount, rbac::v1::PolicyRule};
use serde::de::IgnoredAny;
use usher_kube::ObjectKey;

use self::Scope::{Cluster, Games, KubeSystem, Own};
use super::{Finding, Findings, Installation, finding::Verdict};
use crate::ops::installation::{Permission, Role, Workload, key_of, text};

const SDK_ACCOUNT: &str = "agones-sdk";

/// The chart's groups of RBAC rules, by name.
static RULES: LazyLock<BTreeMap<String, Vec<PolicyRule>>> = LazyLock::new(|| {
    serde_saphyr::from_str(include_str!("../../../../deploy/helm/usher/rules.yaml"))
        .expect("the chart's rules")
});

/// A group in [`RULES`], and where it is needed.
type Need = (&'static str, Scope);

#[derive(Clone, Copy)]
enum Scope {
    /// `list` and `watch` in all namespaces, for informers. Any other verb need only hold where there is a Fleet.
    Cluster,
    /// Each namespace that has a Fleet.
    Games,
    /// The account's own namespace.
    Own,
    KubeSystem,
}

const GATEWAY: &[Need] = &[("routing", Cluster), ("allocating", Cluster)];
const EXTENSIONS: &[Need] = &[("routing", Cluster), ("allocating", Cluster), ("frontProxy", KubeSystem)];
const CONTROLLERS: &[Need] =
    &[("controllers", Cluster), ("nodes", Cluster), ("pods", Games), ("leadership", Own)];

pub async fn check(installed: &Installation) -> Findings {
    let games: BTreeSet<_> =
        installed.fleets.iter().map(|fleet| text(fleet, "/metadata/namespace")).collect();
    let mut findings = Vec::new();
    for Workload { role, account, .. } in installed.workloads.iter().filter(|workload| workload.is_usher) {
        let (required, for_demand) = match role {
            Role::Gateway => (GATEWAY, ("publishDemand", Games)),
            Role::Extensions => (EXTENSIONS, ("publishDemand", Games)),
            Role::Controllers => (CONTROLLERS, ("watchDemand", Cluster)),
        };
        let review = Review { installed, account, games: &games };
        let before = findings.len();
        for &need in required {
            findings.extend(review.lacking(need, Verdict::Problem, &format!("which the {role} must")).await?);
        }
        let loss = "so Fleets do not grow for requests that wait or are refused";
        findings.extend(review.lacking(for_demand, Verdict::Warning, loss).await?);
        if !matches!(role, Role::Controllers) {
            let loss = "so matches go to nodes that are dead or about to go";
            findings.extend(review.lacking(("nodes", Cluster), Verdict::Problem, loss).await?);
            let loss = "so Fleets do not grow for refused requests, and demand does not overflow";
            findings.extend(review.lacking(("watchFleets", Cluster), Verdict::Warning, loss).await?);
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
            let message = "does not exist, so game Pods cannot start";
            return Ok(vec![Finding::problem(self.subject(), message, fix)]);
        }
        let lacking = self.lacking(("sidecar", Own), Verdict::Problem, "which a game's sidecar must").await?;
        let complete = || vec![Finding::ok(self.subject(), "has the permissions of a game's sidecar")];
        Ok(if lacking.is_empty() { complete() } else { lacking })
    }

    async fn lacking(&self, (group, scope): Need, verdict: Verdict, consequence: &str) -> Findings {
        let mut findings = Vec::new();
        for rule in &RULES[group] {
            let name = rule.resource_names.iter().flatten().next().map_or("", String::as_str);
            let api_group = rule.api_groups.iter().flatten().next().map_or("", String::as_str);
            for resource in rule.resources.iter().flatten() {
                let resource = &qualified(resource, api_group);
                for (namespace, verbs) in self.verbs_by_namespace(&rule.verbs, scope) {
                    let needed = Permission { verbs, resource, namespace, name };
                    if let Some(denied) = needed.denied_to(self.account, &self.installed.cluster).await? {
                        let (verbs, fix) = (denied.verbs.join(","), denied.grant_command(self.account));
                        let place = if namespace.is_empty() { "all namespaces" } else { namespace };
                        let message = format!("may not {verbs} {resource} in {place}, {consequence}");
                        findings.push(Finding::new(verdict, self.subject(), message, fix));
                    }
                }
            }
        }
        Ok(findings)
    }

    /// The empty namespace stands for all of them.
    fn verbs_by_namespace<'v>(&self, verbs: &'v [String], scope: Scope) -> BTreeMap<&str, Vec<&'v str>> {
        let mut needed = BTreeMap::<_, Vec<_>>::new();
        for verb in verbs {
            let namespaces = match scope {
                Cluster if verb == "list" || verb == "watch" => vec![""],
                Cluster | Games => self.games.iter().copied().collect(),
                Own => vec![self.account.namespace.as_str()],
                KubeSystem => vec!["kube-system"],
            };
            for namespace in namespaces {
                needed.entry(namespace).or_default().push(verb.as_str());
            }
        }
        needed
    }
}

/// As kubectl spells it: `fleets.agones.dev/status`.
fn qualified(resource: &str, api_group: &str) -> String {
    let (plural, subresource) = resource.split_at(resource.find('/').unwrap_or(resource.len()));
    if api_group.is_empty() { resource.to_owned() } else { format!("{plural}.{api_group}{subresource}") }
}
