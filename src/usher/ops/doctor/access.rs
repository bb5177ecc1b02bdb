//! Whether a gateway's access rules load, and which of the CAs that it trusts they let vouch for clients.

use usher_kube::{ApiError, ObjectKey};

use super::{Finding, Findings, Installation};
use crate::{
    gateway::Rules,
    ops::installation::{CLIENT_CA_SECRET, Workload},
    tls::{ClientAuthorizer as _, Issuer, IssuerRefusal},
};

pub async fn check(installed: &Installation) -> Findings {
    let mut findings = Vec::new();
    for workload in &installed.workloads {
        let Some((key, file)) = &workload.access_rules else { continue };
        let subject = format!("configmap/{key} {file}");
        let text = installed.config_map(key).await?.remove(file);
        let rules = text.ok_or_else(|| "it is missing".to_owned());
        match rules.and_then(|text| Rules::parse(&text)) {
            Ok(rules) => {
                findings.push(Finding::ok(subject, "holds valid access rules"));
                for (subject, pem) in trusted(installed, workload).await? {
                    findings.extend(Issuer::in_pem(&pem).iter().map(|ca| assess(&subject, ca, &rules)));
                }
            }
            Err(fault) => findings.push(Finding::problem(
                subject,
                format_args!("no new gateway can start with these access rules: {fault}"),
                "correct them: see docs/access.md in usher's manual",
            )),
        }
    }
    Ok(findings)
}

/// The files of client CAs where the charts keep them, each with its place.
async fn trusted(installed: &Installation, gateway: &Workload) -> Result<Vec<(String, Vec<u8>)>, ApiError> {
    let key = ObjectKey::new(&gateway.key.namespace, CLIENT_CA_SECRET);
    let data = installed.secret(&key).await?.and_then(|secret| secret.data).unwrap_or_default();
    let mut files: Vec<_> =
        data.into_iter().map(|(name, pem)| (format!("secret/{key} {name}"), pem.0)).collect();
    for key in &gateway.config_maps {
        let data = installed.config_map(key).await?;
        files.extend(data.into_iter().map(|(name, pem)| (format!("configmap/{key} {name}"), pem.into())));
    }
    files.retain(|(place, _)| place.ends_with(".crt") || place.ends_with(".pem"));
    Ok(files)
}

fn assess(subject: &str, issuer: &Issuer, rules: &Rules) -> Finding {
    let name = &issuer.subject;
    match rules.check_issuer(issuer) {
        Ok(()) => Finding::ok(subject, format_args!("{name:?} may vouch for any client")),
        Err(IssuerRefusal::IsClient(client)) => {
            Finding::ok(subject, format_args!("pins the client {client:?}, and vouches for no other"))
        }
        Err(IssuerRefusal::NoKeyCertSign(fingerprint)) => Finding::warning(
            subject,
            format_args!("{name:?} lacks the key usage keyCertSign, so clients that it signed are refused"),
            format_args!(
                "if it is a CA, add \"{fingerprint}\" to issuers in the access rules; if it is a client, \
                 give it an entry with its exact name"
            ),
        ),
    }
}
