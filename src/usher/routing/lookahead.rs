//! Asking the rest of a plan, all at once, whether it is full too.
//!
//! Allocations go one cluster at a time, or two would each give a server. So without this, "none" would take a round
//! trip for every cluster.

use std::{collections::HashMap, sync::Arc, time::Duration};

use tokio::time::{Instant, timeout_at};
use tokio_util::task::AbortOnDropHandle;
use usher_allocation::{Key, SelectorKey};
use usher_api::demand::FleetReport;
use usher_kube::resume_panic;

use super::{
    demand::fleet_for,
    request::Request,
    table::Route,
    upstream::{Connection, Upstream},
};
use crate::wire::{
    matchmaking::write_selector_key,
    pb::usher::{PeekRequest, Want, capacity_client::CapacityClient},
};

/// A cluster that was full longer ago than this is asked again.
const FRESH_FOR: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Lookahead {
    /// By position in the plan. Each says when that cluster was found full, if it was.
    peeks: HashMap<usize, AbortOnDropHandle<Option<Instant>>>,
    /// The positions before this have been considered.
    reached: usize,
}

impl Lookahead {
    /// Peeks at the clusters after `next`, which is about to be called. It stops at one whose report has a server,
    /// so an overflow that works costs no more calls.
    pub fn start<'k>(
        &mut self,
        request: &Request<'_>,
        plan: &[Arc<Route>],
        next: usize,
        key_at: impl Fn(&Route) -> Option<&'k Key>,
    ) {
        if next < self.reached {
            return;
        }
        let mut want = None;
        for (position, route) in plan.iter().enumerate().skip(next) {
            self.reached = position + 1;
            if reports_a_server(route, request) {
                break;
            } else if position > next {
                let want = want.get_or_insert_with(|| write_selector_key(&SelectorKey::of(&request.spec)));
                self.peeks.extend(peek(route, want, key_at(route)).map(|peek| (position, peek)));
            }
        }
    }

    /// False if the cluster may have a server, was not asked, or has not answered by `deadline`.
    pub async fn is_full(&mut self, position: usize, deadline: Instant) -> bool {
        let Some(peek) = self.peeks.remove(&position) else { return false };
        let Some(found) = timeout_at(deadline, peek).await.ok().and_then(resume_panic).flatten() else {
            return false;
        };
        let is_fresh = found.elapsed() < FRESH_FOR;
        if !is_fresh {
            *self = Self::default();
        }
        is_fresh
    }
}

fn reports_a_server(route: &Route, request: &Request<'_>) -> bool {
    let has_one = |fleet: &FleetReport| fleet.ready > 0;
    let fleets = route.fleets();
    fleets
        .is_some_and(|all| fleet_for(&request.spec, &all, None, has_one).is_some_and(|fleet| has_one(fleet)))
}

/// None if the cluster cannot be asked.
fn peek(route: &Route, want: &Want, key: Option<&Key>) -> Option<AbortOnDropHandle<Option<Instant>>> {
    if !matches!(&route.upstream, Upstream::Remote(_, report) if !report.is_refused()) {
        return None;
    }
    let endpoint = route.healthy_endpoint().filter(|endpoint| endpoint.has_been_usher())?.clone();
    let permit = endpoint.try_acquire_peek()?;
    let request = PeekRequest {
        namespace: route.namespace().to_owned(),
        want: Some(want.clone()),
        key: key.map(|key| key.as_str().to_owned()).unwrap_or_default(),
    };
    // Enough to find the cluster silent, after which the request passes it over without a call.
    let limit = Instant::now() + Connection::check_timeout(endpoint.round_trip()) * 2;
    Some(AbortOnDropHandle::new(tokio::spawn(async move {
        let _permit = permit;
        let call = endpoint.call(CapacityClient::with_origin, request, |mut client, request| async move {
            client.peek(request).await
        });
        matches!(timeout_at(limit, call).await, Ok(Ok(reply)) if reply.full).then(Instant::now)
    })))
}
