//! Carrying out a plan, in an order that fails no call: trust the new certificate, use it, drop the old.

use std::time::Duration;

use anyhow::{Context, bail};
use futures::future::try_join_all;
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::{config::Verification, object::Object, plan::Plan, snapshot::NamedCluster};
use crate::{
    ops::probe::{ProbeError, how_to_add_name, probe},
    terminal::{print, printable},
};

/// Each replica gets the new pin in its own time, so a load balancer is asked for many connections.
const CONNECTIONS: usize = 20;
const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// For the caller's gateways to see their new Secret, which they watch.
const PROPAGATION_DELAY: Duration = Duration::from_secs(3);

/// Fails on a permanent error, before anything has been changed.
pub async fn check_endpoints(plan: &Plan) -> anyhow::Result<()> {
    for endpoint in &plan.endpoints {
        let Err(error) = probe(endpoint, &plan.credentials).await else { continue };
        let advice = match error {
            ProbeError::Refused(_) | ProbeError::Unhealthy(_) => continue,
            ProbeError::Credentials(_) => "pass --renew, or --server-ca if the CA is at fault",
            ProbeError::Unreachable(_) => {
                "check the address, or pass --no-verify if only the clusters reach it"
            }
            ProbeError::Untrusted(_) => "renew it if it has expired, or pass its CA as --server-ca",
            ProbeError::WrongName(_) => &how_to_add_name(&endpoint.host),
        };
        let error = printable(&error.to_string());
        bail!("nothing was changed, because of {endpoint}: {error}. To fix it, {advice}");
    }
    Ok(())
}

pub async fn apply(
    from: &NamedCluster,
    to: &NamedCluster,
    plan: &Plan,
    verification: Verification,
) -> anyhow::Result<()> {
    let is_newly_pinned = !plan.trust.is_current();
    write(to, &plan.trust, false).await?;
    if let Err(refusal) = until_accepted(&to.name, plan, verification, is_newly_pinned).await {
        if is_newly_pinned {
            unpin(to, plan, std::slice::from_ref(&plan.pin)).await?;
        }
        return Err(refusal);
    }
    for object in &plan.route {
        write(from, object, true).await?;
    }
    if !plan.stale_pins.is_empty() {
        sleep(PROPAGATION_DELAY).await;
        unpin(to, plan, &plan.stale_pins).await?;
    }
    let (from, to, until) = (&from.name, &to.name, plan.expires.strftime("%Y-%m-%d"));
    if plan.found_no_gateway {
        print(format!("{from}: found no gateway Deployment; see that yours may list and watch that Secret"))?;
    }
    print(format_args!("{from} can allocate in {to}, with a certificate that lasts until {until}."))
}

async fn until_accepted(to: &str, plan: &Plan, how: Verification, is_new: bool) -> anyhow::Result<()> {
    let Verification { wait, no_verify } = how;
    if no_verify {
        if plan.is_renewal {
            print(format_args!("{to}: waiting {wait:?} for its gateways to get the new certificate"))?;
            sleep(wait).await;
        }
        return Ok(());
    }
    if is_new {
        print(format_args!("{to}: waiting up to {wait:?} for its gateways to accept the certificate"))?;
    }
    let (start, connections) = (Instant::now(), if is_new { CONNECTIONS } else { 1 });
    for endpoint in &plan.endpoints {
        let round = || try_join_all((0..connections).map(|_| probe(endpoint, &plan.credentials)));
        while let Err(error) = round().await {
            if start.elapsed() >= wait {
                let advice =
                    format!("See that its Pods mount all of {}, or pass a longer --wait", plan.trust);
                bail!("after {wait:?}, {endpoint}: {}. {advice}", printable(&error.to_string()));
            }
            sleep(POLL_INTERVAL).await;
        }
        print(format_args!("{to}: {endpoint} accepts the certificate"))?;
    }
    Ok(())
}

/// With `if_unchanged`, two joins at once cannot leave one's certificate in use and only the other's pinned.
async fn write(side: &NamedCluster, object: &Object, if_unchanged: bool) -> anyhow::Result<()> {
    let (written, verb): (Result<IgnoredAny, _>, _) = match &object.stored {
        Some(_) if object.is_current() => (Ok(IgnoredAny), "unchanged"),
        Some(stored) => {
            let mut patch = object.wanted.clone();
            if if_unchanged {
                patch["metadata"]["resourceVersion"] = stored["metadata"]["resourceVersion"].clone();
            }
            (side.cluster.merge_patch(&object.path, &patch).await, "updated")
        }
        None => (side.cluster.create(&object.collection, &object.manifest()).await, "created"),
    };
    written
        .with_context(|| format!("cannot write {object} in {}; it is safe to run this again", side.name))?;
    print(format_args!("{}: {object} {verb}", side.name))
}

async fn unpin(to: &NamedCluster, plan: &Plan, pins: &[String]) -> anyhow::Result<()> {
    let gone: Value = pins.iter().map(|pin| (pin.clone(), Value::Null)).collect();
    let (trust, pins) = (&plan.trust, pins.join(", "));
    let removed = to.cluster.merge_patch::<IgnoredAny>(&trust.path, &json!({"data": gone})).await;
    removed.with_context(|| format!("cannot remove {pins} from {trust} in {}", to.name))?;
    print(format_args!("{}: {trust} no longer has {pins}", to.name))
}
