//! Who runs each role, what Agones has left running, and whether the API server's calls reach anyone.

use k8s_openapi::api::core::v1::Service;
use serde_json::Value;

use super::{Finding, Findings, Hook, Installation, finding::Verdict};
use crate::ops::installation::{Role, Workload};

pub async fn check(installed: &Installation) -> Findings {
    let workloads = &installed.workloads;
    let has = |role| workloads.iter().any(|workload| workload.role == role);
    let mut findings: Vec<_> = workloads.iter().map(|workload| assess(workload, workloads)).collect();
    if !has(Role::Gateway) {
        findings.push(Finding::warning(
            "gateway",
            "no Deployment runs it, so its permissions and certificates were not checked",
            "install the chart, or label your own Pods app.kubernetes.io/name=usher,app.kubernetes.io/component=gateway",
        ));
    }
    if !has(Role::Controllers) && !installed.fleets.is_empty() {
        findings.push(Finding::problem(
            "controllers",
            "no Deployment runs them, so Fleets are not restocked",
            "install usher's controllers, or scale Agones' back up",
        ));
    }
    for hook in &installed.hooks {
        findings.extend(check_hook(installed, hook).await?);
    }
    Ok(findings)
}

fn assess(workload: &Workload, all: &[Workload]) -> Finding {
    let Workload { key, role, is_usher, .. } = workload;
    let subject = format!("deployment/{key}");
    let is_leftover = !is_usher && all.iter().any(|other| other.is_usher && other.role == *role);
    let stop = format!("kubectl --namespace {} scale deployment {} --replicas 0", key.namespace, key.name);
    let has_our_gateway = all.iter().any(|other| other.is_usher && other.role == Role::Gateway);
    let (verdict, message) = match role {
        Role::Controllers if !is_usher && !is_leftover && has_our_gateway => {
            let loss =
                "so Fleets do not grow for requests that wait or are refused, nor keep a service level";
            return Finding::ok(subject, format_args!("runs Agones' {role}, {loss}"));
        }
        _ if !is_leftover => {
            let whose = if *is_usher { "usher's" } else { "Agones'" };
            return Finding::ok(subject, format_args!("runs {whose} {role}"));
        }
        Role::Controllers => {
            (Verdict::Problem, "runs Agones' controller beside usher's, and either may act on a Fleet")
        }
        Role::Extensions => (Verdict::Warning, "runs Agones' extensions beside usher's"),
        Role::Gateway => {
            (Verdict::Warning, "runs Agones' allocator beside usher's, and ignores idempotency keys")
        }
    };
    Finding::new(verdict, subject, message, stop)
}

/// A webhook that reaches no one blocks every new GameServer, and such an APIService the deletion of namespaces.
async fn check_hook(installed: &Installation, Hook { object, service, .. }: &Hook) -> Findings {
    let Some(key) = service else { return Ok(Vec::new()) };
    let fix = format!("start the extensions behind it, or if it is left over: kubectl delete {object}");
    let problem = |fault| Finding::problem(object, format_args!("calls the Service {key}, {fault}"), &fix);
    let Some(service) = installed.cluster.find::<Service, Value>(key).await? else {
        return Ok(vec![problem("which does not exist")]);
    };
    // Without a selector, its endpoints are managed by hand, and cannot be checked.
    let Some(selector) = service["spec"]["selector"].as_object() else { return Ok(Vec::new()) };
    let is_selected = |workload: &&Workload| {
        let has = |(label, value): (&String, &Value)| {
            workload.pod_labels.get(label).is_some_and(|ours| value == ours)
        };
        workload.key.namespace == key.namespace && selector.iter().all(has)
    };
    Ok(vec![match installed.workloads.iter().find(is_selected) {
        Some(workload) => Finding::ok(object, format_args!("calls deployment/{}", workload.key)),
        None => problem("behind which nothing runs"),
    }])
}
