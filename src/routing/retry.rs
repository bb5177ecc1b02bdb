//! A marked retry's search for the cluster that has already served its key.

use std::{sync::Arc, time::Duration};

use futures::future::join_all;
use tokio::time::{Instant, timeout, timeout_at};
use tracing::warn;

use super::{
    Router,
    directory::{Target, Way},
    link::Link,
};
use crate::{
    allocation::Key,
    wire::pb::usher::{FindRequest, receipts_client::ReceiptsClient},
};

/// The longest that a marked retry waits to hear which clusters have its receipt.
pub const SEARCH_FOR_RECEIPT: Duration = Duration::from_secs(2);

/// Moves the cluster that has the key's latest receipt to the front of the plan.
pub async fn put_receipt_first(router: &Router, plan: &mut [Arc<Target>], key: &Key, deadline: Instant) {
    let now = Instant::now();
    let until = now + SEARCH_FOR_RECEIPT.min(deadline.saturating_duration_since(now) / 2);
    let searches = plan.iter().map(|target| timeout_at(until, find_receipt(router, target, key)));
    let issued = join_all(searches).await.into_iter().enumerate();
    let mut found: Vec<(i64, usize)> =
        issued.filter_map(|(position, issued)| Some((issued.ok()??, position))).collect();
    found.sort_unstable();
    let Some((_, latest)) = found.pop() else { return };
    for (_, earlier) in found {
        let policy = &plan[earlier].policy;
        router.0.metrics.duplicate(policy);
        warn!(
            cluster = &*policy.cluster,
            "a key has a receipt here and a later one elsewhere; this one is left"
        );
    }
    plan[..=latest].rotate_right(1);
}

pub async fn find_receipt(router: &Router, target: &Target, key: &Key) -> Option<i64> {
    let namespace = &target.policy.connection.namespace;
    if matches!(target.way, Way::Local) {
        return router.allocator().find_receipt(namespace, key).await.ok().flatten();
    }
    for remote in target.remotes().iter().filter(|remote| remote.trouble().is_none()) {
        let Ok(Ok(link)) = timeout(Link::patience(remote.round_trip()), remote.link()).await else {
            continue;
        };
        let mut client = link.client(ReceiptsClient::with_origin);
        let request = FindRequest { namespace: namespace.clone(), key: key.as_str().to_owned() };
        tokio::select! {
            biased;
            reply = client.find(request) => if let Ok(reply) = reply {
                return reply.get_ref().issued;
            },
            _ = link.until_hopeless() => {}
        }
    }
    None
}
