//! Carrying out a plan, in an order that fails no call: trust the new certificate, use it, drop the old.

use std::time::Duration;

use anyhow::{Context, bail};
use futures::future::try_join_all;
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::{object::Object, plan::Plan, survey::Site};
use crate::cli::{
    output::{print, printable},
    probe::{Trouble, how_to_add_name, probe},
};

/// Each replica gets the new pin in its own time, so a load balancer is asked for many connections.
const CONNECTIONS: usize = 20;
const PAUSE: Duration = Duration::from_secs(1);
/// For the caller's gateways to see their new Secret, which they watch.
const HANDOVER: Duration = Duration::from_secs(3);

#[derive(Clone, Copy)]
pub struct Patience {
    pub wait: Duration,
    pub verifies: bool,
}

/// Finds what no waiting would mend, while nothing has been changed.
pub async fn check_endpoints(plan: &Plan) -> anyhow::Result<()> {
    for endpoint in &plan.endpoints {
        let Err(trouble) = probe(endpoint, &plan.credentials).await else { continue };
        let advice = match trouble {
            Trouble::Refused(_) | Trouble::Unwell(_) => continue,
            Trouble::Credentials(_) => "pass --renew, or --server-ca if the CA is at fault".to_owned(),
            Trouble::Unreachable(_) => {
                "check the address, or pass --no-verify if only the clusters reach it".to_owned()
            }
            Trouble::Untrusted(_) => "renew it if it has expired, or pass its CA as --server-ca".to_owned(),
            Trouble::WrongName(_) => how_to_add_name(&endpoint.host),
        };
        bail!(
            "nothing was changed, because of {endpoint}: {}. To fix it, {advice}",
            printable(&trouble.to_string())
        );
    }
    Ok(())
}

pub async fn apply(from: &Site, to: &Site, plan: &Plan, patience: Patience) -> anyhow::Result<()> {
    let is_newly_pinned = !plan.trust.is_current();
    write(to, &plan.trust, false).await?;
    if let Err(refusal) = until_accepted(to, plan, patience, is_newly_pinned).await {
        if is_newly_pinned {
            unpin(to, plan, std::slice::from_ref(&plan.pin)).await?;
        }
        return Err(refusal);
    }
    for object in &plan.route {
        write(from, object, true).await?;
    }
    if !plan.stale_pins.is_empty() {
        sleep(HANDOVER).await;
        unpin(to, plan, &plan.stale_pins).await?;
    }
    if plan.found_no_gateway {
        print(format_args!(
            "{}: found no gateway Deployment; see that yours may list and watch that Secret",
            from.name
        ))?;
    }
    let until = plan.expires.strftime("%Y-%m-%d");
    print(format_args!(
        "{} can allocate in {}, with a certificate that lasts until {until}.",
        from.name, to.name
    ))
}

async fn until_accepted(to: &Site, plan: &Plan, patience: Patience, is_new: bool) -> anyhow::Result<()> {
    let Patience { wait, verifies } = patience;
    if !verifies {
        if plan.is_renewal {
            print(format_args!("{}: waiting {wait:?} for its gateways to get the new certificate", to.name))?;
            sleep(wait).await;
        }
        return Ok(());
    }
    if is_new {
        print(format_args!(
            "{}: waiting up to {wait:?} for its gateways to accept the certificate",
            to.name
        ))?;
    }
    let start = Instant::now();
    for endpoint in &plan.endpoints {
        let round = || {
            try_join_all(
                (0..if is_new { CONNECTIONS } else { 1 }).map(|_| probe(endpoint, &plan.credentials)),
            )
        };
        while let Err(trouble) = round().await {
            if start.elapsed() >= wait {
                bail!(
                    "after {wait:?}, {endpoint}: {}. See that its Pods mount all of {}, or pass a longer --wait",
                    printable(&trouble.to_string()),
                    plan.trust
                );
            }
            sleep(PAUSE).await;
        }
        print(format_args!("{}: {endpoint} accepts the certificate", to.name))?;
    }
    Ok(())
}

/// With `if_unchanged`, two joins at once cannot leave one's certificate in use and only the other's pinned.
async fn write(site: &Site, object: &Object, if_unchanged: bool) -> anyhow::Result<()> {
    let (written, verb): (Result<IgnoredAny, _>, _) = match &object.stored {
        Some(_) if object.is_current() => (Ok(IgnoredAny), "unchanged"),
        Some(stored) => {
            let mut patch = object.wanted.clone();
            if if_unchanged {
                patch["metadata"]["resourceVersion"] = stored["metadata"]["resourceVersion"].clone();
            }
            (site.cluster.merge_patch(&object.path, &patch).await, "updated")
        }
        None => (site.cluster.create(&object.collection, &object.manifest()).await, "created"),
    };
    written
        .with_context(|| format!("cannot write {object} in {}; it is safe to run this again", site.name))?;
    print(format_args!("{}: {object} {verb}", site.name))
}

async fn unpin(to: &Site, plan: &Plan, pins: &[String]) -> anyhow::Result<()> {
    let gone: Value = pins.iter().map(|pin| (pin.clone(), Value::Null)).collect();
    let (trust, pins) = (&plan.trust, pins.join(", "));
    let removed = to.cluster.merge_patch::<IgnoredAny>(&trust.path, &json!({"data": gone})).await;
    removed.with_context(|| format!("cannot remove {pins} from {trust} in {}", to.name))?;
    print(format_args!("{}: {trust} no longer has {pins}", to.name))
}
