//! Finding the cluster that has already served a key.

use std::{sync::Arc, time::Duration};

use futures::future::join_all;
use tokio::time::{Instant, timeout};
use tracing::warn;
use usher_allocation::Key;

use super::{
    metrics::Metrics,
    request::Request,
    table::Route,
    upstream::{Connection, Upstream},
};
use crate::wire::pb::usher::{FindRequest, receipts_client::ReceiptsClient};

const SEARCH_TIMEOUT: Duration = Duration::from_secs(2);

/// For a marked retry, moves the cluster that has the key's latest receipt to the front of the plan.
pub async fn put_holder_first(plan: &mut [Arc<Route>], request: &Request<'_>, metrics: &Metrics) {
    if !request.options.is_retry || plan.len() < 2 {
        return;
    }
    let issued = search(plan.iter(), request).await.into_iter().enumerate();
    let mut found: Vec<(i64, usize)> =
        issued.filter_map(|(position, issued)| Some((issued?, position))).collect();
    found.sort_unstable();
    let Some((_, latest)) = found.pop() else { return };
    for (_, earlier) in found {
        let policy = &plan[earlier].policy;
        metrics.duplicate(policy);
        warn!(
            cluster = &*policy.cluster,
            "a key has a receipt here and a later one elsewhere; this one is left"
        );
    }
    plan[..=latest].rotate_right(1);
}

/// For each route, when the request's key was given a receipt there. All are asked at once.
pub async fn search<'a>(
    routes: impl Iterator<Item = &'a Arc<Route>>,
    request: &Request<'_>,
) -> Vec<Option<i64>> {
    let limit = SEARCH_TIMEOUT.min(request.deadline.saturating_duration_since(Instant::now()) / 2);
    let mut searches = Vec::new();
    for route in routes {
        searches.push(async move { timeout(limit, find(route, request.options.key.as_ref()?)).await.ok()? });
    }
    join_all(searches).await
}

async fn find(route: &Route, key: &Key) -> Option<i64> {
    let namespace = route.namespace();
    if let Upstream::Local(local) = &route.upstream {
        return local.allocator().find_receipt(namespace, key).await.ok().flatten();
    }
    for endpoint in route.endpoints().iter().filter(|endpoint| endpoint.last_error().is_none()) {
        let connecting = timeout(Connection::check_timeout(endpoint.round_trip()), endpoint.connection());
        let Ok(Ok(connection)) = connecting.await else { continue };
        let mut client = connection.client(ReceiptsClient::with_origin);
        let request = FindRequest { namespace: namespace.to_owned(), key: key.as_str().to_owned() };
        if let Ok(reply) = connection.while_healthy(client.find(request)).await {
            return reply.issued;
        }
    }
    None
}
