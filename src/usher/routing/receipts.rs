//! Finding the cluster that has already served a key, so that the key alone makes a retry safe.
//!
//! A first call only reads hints: this replica's recent answers, and each cluster's report. A cluster is asked only
//! if it may have the receipt, and is not about to be called anyway.

mod recent;

use std::{cmp::Reverse, sync::Arc, time::Duration};

use futures::future::join_all;
use tokio::time::{Instant, timeout};
use tracing::warn;
use usher_allocation::Key;

pub use self::recent::{KeyLock, RecentKeys};
use super::{
    metrics::Metrics,
    report::Hint,
    request::Request,
    table::{Plan, Route},
    upstream::{Connection, Upstream},
};
use crate::wire::pb::usher::{FindRequest, receipts_client::ReceiptsClient};

const SEARCH_TIMEOUT: Duration = Duration::from_secs(2);

/// What a cluster said of a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Found {
    /// When its receipt was written.
    At(i64),
    Nothing,
    Unanswered,
}

/// Whether the first cluster of `plan` is known to have a receipt for the request's key.
pub fn is_at_first(request: &Request<'_>, plan: &Plan) -> bool {
    let key_and_route = request.options.key.as_ref().zip(plan.first());
    key_and_route.is_some_and(|(key, route)| route.hint(key) == Hint::Present)
}

/// Puts the cluster that has the key's latest receipt at the front of `plan`, even if it is no part of it. Returns
/// that cluster, or else one that is thought to have it and cannot be asked.
///
/// `hints` has every cluster of the namespace once.
async fn put_holder_first(
    plan: &mut Plan,
    mut hints: Vec<(&Arc<Route>, Hint)>,
    request: &Request<'_>,
    metrics: &Metrics,
) -> Option<Arc<Route>> {
    hints.retain(|(_, hint)| *hint != Hint::Absent || request.options.is_retry);
    match (&hints[..], plan.first()) {
        ([], _) => return None,
        ([(only, hint)], Some(first)) if only.is_like(first) => {
            return (*hint == Hint::Present).then(|| first.clone());
        }
        _ => {}
    }
    let answers = search(hints.iter().map(|(route, _)| *route), request).await;
    let (mut holders, mut suspect) = (Vec::new(), None);
    for ((route, hint), found) in hints.into_iter().zip(answers) {
        match found {
            Found::At(issued) => holders.push((Reverse(issued), route)),
            Found::Unanswered if hint == Hint::Present => suspect = Some(route),
            Found::Unanswered | Found::Nothing => {}
        }
    }
    holders.sort_by_key(|(issued, _)| *issued);
    for (_, earlier) in holders.iter().skip(1) {
        metrics.duplicate(&earlier.policy);
        let cluster = &*earlier.policy.cluster;
        warn!(cluster, "a key has a receipt here and a later one elsewhere; this one is left");
    }
    let holder = holders.first().map(|(_, route)| *route).or(suspect)?;
    match plan.iter().position(|route| route.is_like(holder)) {
        Some(position) => plan[..=position].rotate_right(1),
        // Without a receipt there, the call would allocate where the request may not go.
        None if holders.is_empty() => {}
        None => plan.insert(0, holder.clone()),
    }
    Some(holder.clone())
}

/// Asks each route about the request's key, all at once.
pub async fn search<'a>(routes: impl Iterator<Item = &'a Arc<Route>>, request: &Request<'_>) -> Vec<Found> {
    let limit = SEARCH_TIMEOUT.min(request.deadline.saturating_duration_since(Instant::now()) / 2);
    let mut searches = Vec::new();
    for route in routes {
        searches.push(async move {
            let Some(key) = &request.options.key else { return Found::Nothing };
            match timeout(limit, find(route, key)).await {
                Ok(Some(issued)) => issued.map_or(Found::Nothing, Found::At),
                Ok(None) | Err(_) => Found::Unanswered,
            }
        });
    }
    join_all(searches).await
}

/// None if no endpoint answered.
async fn find(route: &Route, key: &Key) -> Option<Option<i64>> {
    let namespace = route.namespace();
    if let Upstream::Local(local) = &route.upstream {
        return local.allocator().find_receipt(namespace, key).await.ok();
    }
    for endpoint in route.endpoints().iter().filter(|endpoint| endpoint.last_error().is_none()) {
        let connecting = timeout(Connection::check_timeout(endpoint.round_trip()), endpoint.connection());
        let Ok(Ok(_)) = connecting.await else { continue };
        let request = FindRequest { namespace: namespace.to_owned(), key: key.as_str().to_owned() };
        let call = endpoint.call(ReceiptsClient::with_origin, request, |mut client, request| async move {
            client.find(request).await
        });
        if let Ok(reply) = call.await {
            return Some(reply.issued);
        }
    }
    None
}
