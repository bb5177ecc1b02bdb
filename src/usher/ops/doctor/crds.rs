//! Whether the CustomResourceDefinitions are there, and can hold what usher writes.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use serde_json::Value;
use usher_api::crds;

use super::{Finding, Findings, Installation};
use crate::ops::installation::{Role, items, key_of};

const INSTALL: &str = "usher crds | kubectl apply --server-side --force-conflicts -f -";
/// All that a gateway reads.
const GATEWAYS: [&str; 2] = ["GameServer", "GameServerAllocationPolicy"];

pub async fn check(installed: &Installation) -> Findings {
    let is_gateway_alone = !installed.workloads.is_empty()
        && installed.workloads.iter().all(|workload| workload.role == Role::Gateway);
    let mut findings = Vec::new();
    for ours in crds() {
        let name = key_of(&ours);
        let is_needed =
            !is_gateway_alone || GATEWAYS.iter().any(|kind| ours["spec"]["names"]["kind"] == *kind);
        match installed.cluster.find::<CustomResourceDefinition, Value>(&name).await? {
            Some(installed) => findings.push(assess(&name.name, &installed)),
            None if is_needed => findings.push(Finding::problem(name, "is missing", INSTALL)),
            None => {}
        }
    }
    Ok(findings)
}

fn assess(name: &str, crd: &Value) -> Finding {
    if crd["metadata"]["deletionTimestamp"].is_string() {
        let fix = format!("see which of its objects still have finalizers; once it is gone, run {INSTALL}");
        return Finding::problem(name, "is being deleted, so nothing of its kind can be created", fix);
    }
    let is_served = |version: &&Value| version["name"] == "v1" && version["served"] == true;
    let Some(v1) = items(crd, "/spec/versions").iter().find(is_served) else {
        return Finding::problem(name, "does not serve version v1", INSTALL);
    };
    let status = &v1["schema"]["openAPIV3Schema"]["properties"]["status"];
    let keeps = |field| {
        status["properties"][field].is_object() || status["x-kubernetes-preserve-unknown-fields"] == true
    };
    if crd["spec"]["names"]["kind"] == "GameServer" && !(keeps("counters") && keeps("lists")) {
        let message = "has no counters or lists, so the API server drops changes to them";
        return Finding::warning(name, message, INSTALL);
    }
    Finding::ok(name, "is served")
}
