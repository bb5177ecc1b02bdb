//! Whether each allocation policy leads anywhere: its Secret, permission to read it, and every endpoint.

use std::collections::BTreeSet;

use futures::{StreamExt as _, TryStreamExt as _, future::join_all, stream};
use k8s_openapi::api::core::v1::Namespace;
use serde::de::IgnoredAny;
use usher_api::{ConnectionInfo, GameServerAllocationPolicy, syntax};
use usher_kube::ObjectKey;

use super::{Finding, Findings, Installation};
use crate::{
    ops::{
        installation::Permission,
        probe::{ProbeError, how_to_add_name, probe},
    },
    routing::{Credentials, EndpointAddress, Network, Tls},
};

const CONCURRENCY: usize = 16;
const JOIN: &str = "run usher join, which writes the Secret and has the other cluster trust it";

/// The Secret of a policy that leads to another cluster.
pub fn secret_of(policy: &GameServerAllocationPolicy) -> Option<ObjectKey> {
    let connection = policy.spec.connection_info.as_ref().filter(|to| !to.allocation_endpoints.is_empty())?;
    let name = connection.secret_name.trim();
    // What cannot name a Secret must not reach a command that someone will paste.
    syntax::dns_subdomain(name).ok().map(|()| ObjectKey::new(&ObjectKey::of(policy).namespace, name))
}

pub async fn check(installed: &Installation, verifies: bool) -> Findings {
    let each = stream::iter(&installed.policies).map(|policy| check_one(installed, policy, verifies));
    each.buffered(CONCURRENCY).try_concat().await
}

async fn check_one(
    installed: &Installation,
    policy: &GameServerAllocationPolicy,
    verifies: bool,
) -> Findings {
    let (key, connection) = (ObjectKey::of(policy), policy.spec.connection_info.clone().unwrap_or_default());
    let subject = format!("policy/{key}");
    let edit = format!("kubectl --namespace {} edit gameserverallocationpolicy {}", key.namespace, key.name);
    let problem = |message: &str| Finding::problem(&subject, message, &edit);
    let mut findings = Vec::new();
    if policy.spec.weight <= 0 {
        findings.push(Finding::warning(&subject, "has weight 0, so it is never tried", &edit));
    }
    if connection.namespace.is_empty() {
        findings.push(problem("has no connectionInfo.namespace, so it finds no servers"));
    } else if connection.allocation_endpoints.is_empty() {
        let namespace = ObjectKey::new("", &connection.namespace);
        findings.push(match installed.cluster.find::<Namespace, IgnoredAny>(&namespace).await? {
            Some(_) => Finding::ok(&subject, format_args!("leads to {namespace} in this cluster")),
            None => problem(&format!("leads to {namespace}, which does not exist")),
        });
    } else if let Some(secret) = secret_of(policy) {
        findings.extend(check_readers(installed, &subject, &secret).await?);
        findings.extend(check_remote(installed, &subject, &connection, &secret, verifies).await?);
    } else {
        findings.push(problem("has endpoints, but no valid connectionInfo.secretName"));
    }
    Ok(findings)
}

async fn check_readers(installed: &Installation, subject: &str, secret: &ObjectKey) -> Findings {
    let forwarding = installed.workloads.iter().filter(|workload| workload.forwards());
    let mut findings = Vec::new();
    for account in forwarding.map(|workload| &workload.account).collect::<BTreeSet<_>>() {
        let needed = Permission::to_watch(secret);
        if needed.denied_to(account, &installed.cluster).await?.is_some() {
            let message = format!("serviceaccount/{account} may not read its Secret");
            findings.push(Finding::problem(subject, message, needed.grant_command(account)));
        }
    }
    Ok(findings)
}

async fn check_remote(
    installed: &Installation,
    subject: &str,
    connection: &ConnectionInfo,
    key: &ObjectKey,
    verifies: bool,
) -> Findings {
    let secret = installed.secret(key).await?.ok_or_else(|| format!("Secret {} does not exist", key.name));
    let credentials = match secret.and_then(|secret| Credentials::of(connection, &secret)) {
        Ok(credentials) => credentials,
        Err(fault) => return Ok(vec![Finding::problem(subject, fault, JOIN)]),
    };
    let check = async |written: &String| {
        let endpoint = match written.parse::<EndpointAddress>() {
            Ok(endpoint) => endpoint,
            Err(fault) => {
                return Finding::problem(subject, fault, "correct connectionInfo.allocationEndpoints");
            }
        };
        let outcome = if verifies {
            probe(&endpoint, &credentials)
                .await
                .map(|who| format!("{who} answers, and accepts the certificate"))
        } else {
            let prepared = Tls.prepare(&endpoint, &credentials).map_err(ProbeError::Credentials);
            prepared.map(|_| "was not called".to_owned())
        };
        assess(&format!("{subject} {endpoint}"), &endpoint.host, outcome)
    };
    Ok(join_all(connection.allocation_endpoints.iter().map(check)).await)
}

fn assess(subject: &str, host: &str, outcome: Result<String, ProbeError>) -> Finding {
    let error = match outcome {
        Ok(message) => return Finding::ok(subject, message),
        Err(error) => error,
    };
    let fix = match error {
        ProbeError::Credentials(_) => "run usher join --renew, or correct the Secret",
        ProbeError::Refused(_) => JOIN,
        ProbeError::Untrusted(_) => {
            "renew it there if it has expired; else run usher join, which copies its CA"
        }
        ProbeError::WrongName(_) => &how_to_add_name(host),
        ProbeError::Unreachable(_) => {
            "check the address, its Service and the firewall; pass --no-verify if only gateways reach it"
        }
        ProbeError::Unhealthy(_) => "run usher doctor in that cluster, and look at its gateways' logs",
    };
    Finding::problem(subject, error, fix)
}
