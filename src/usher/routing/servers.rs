//! Listing and watching the servers of every cluster that a request may use.
//!
//! Each cluster answers from its own cache, so no gateway keeps a copy of another's servers. A list asks the clusters
//! for pages. A watch lists once, and then filters each cluster's stream of changes, which all watchers share.

mod backlog;
mod cluster_watch;
mod fanout;
mod list;
mod page_token;
mod scope;
mod search;
mod source;
mod watch;

use std::sync::Arc;

use futures::Stream;
use opentelemetry::metrics::Meter;
use tokio::{sync::Semaphore, time::Instant};
use tonic::Status;
use usher_allocation::{Cause, Failure, Selection, Violation};
use usher_kube::Tasks;

#[cfg(any(test, feature = "fuzzing"))]
pub(super) use self::page_token::PageToken;
use self::{fanout::Fanouts, list::Listing, scope::Scope, watch::Watcher};
pub use self::{search::Search, source::local_changes};
use super::{Caller, Options, Permit, Settings, limiter::Limiter, request::policies_for, table::RouteTable};
use crate::{
    telemetry::gauge,
    wire::{allocation::Envelope, pb::usher as pb},
};

const USUAL_PAGE_SIZE: usize = 100;
pub const LARGEST_PAGE_SIZE: usize = 1000;
/// Lists have permits of their own, since large ones wait, and must not take those of allocations.
const MAX_LISTS: usize = 256;
const MAX_WATCHERS: usize = 10_000;
const MAX_FOLLOWERS: usize = 1000;
/// Each watcher remembers which servers it has been sent. This is for all of them together.
const MAX_WATCHED_SERVERS: usize = 1_000_000;

/// What ListServers and WatchServers have in common.
pub struct Query {
    pub envelope: Envelope,
    pub any_state: bool,
    pub options: Options,
    pub caller: Caller,
}

pub struct Servers {
    table: Arc<RouteTable>,
    settings: Settings,
    fanouts: Arc<Fanouts>,
    lists: Arc<Limiter>,
    watchers: Arc<Limiter>,
    followers: Arc<Limiter>,
    watched_servers: Arc<Semaphore>,
    tasks: Tasks,
}

impl Servers {
    pub(super) fn new(table: Arc<RouteTable>, settings: Settings, tasks: Tasks, meter: &Meter) -> Self {
        let watchers = Limiter::new(MAX_WATCHERS);
        gauge(meter, "usher_watchers", "Open calls of WatchServers", &watchers, |it| {
            vec![(it.in_flight() as i64, Vec::new())]
        });
        Self {
            fanouts: Fanouts::new(table.clone(), tasks.clone()),
            table,
            settings,
            lists: Limiter::new(MAX_LISTS),
            watchers,
            followers: Limiter::new(MAX_FOLLOWERS),
            watched_servers: Arc::new(Semaphore::new(MAX_WATCHED_SERVERS)),
            tasks,
        }
    }

    pub async fn list(
        &self,
        query: Query,
        size: i32,
        token: &str,
    ) -> Result<pb::ListServersResponse, Failure> {
        let size = match usize::try_from(size) {
            Ok(0) => USUAL_PAGE_SIZE,
            Ok(size @ ..=LARGEST_PAGE_SIZE) => size,
            _ => {
                let rule = format!("must be from 0 to {LARGEST_PAGE_SIZE}");
                return Err(Violation::new("pageSize", Cause::Invalid, rule).into());
            }
        };
        let _permit = self.lists.acquire(query.caller).ok_or_else(|| overloaded("lists are in flight"))?;
        let (scope, selection, deadline) = self.check(query)?;
        Listing::new(&scope, &selection, size, deadline).run(&scope.routes(&self.table).await?, token).await
    }

    /// The stream ends only with an error.
    pub async fn watch(
        &self,
        query: Query,
    ) -> Result<impl Stream<Item = Result<pb::ServerEvent, Status>> + use<>, Failure> {
        let permit = self.watchers.acquire(query.caller).ok_or_else(|| overloaded("watches are open"))?;
        let (scope, selection, _) = self.check(query)?;
        scope.routes(&self.table).await?;
        let watcher = Watcher {
            table: self.table.clone(),
            fanouts: self.fanouts.clone(),
            watched_servers: self.watched_servers.clone(),
            scope,
            selection: Arc::new(selection),
            _permit: permit,
        };
        Ok(watcher.start(&self.tasks))
    }

    pub(super) async fn search(&self, text: &str) -> Search {
        search::search(&self.table, &self.settings.match_id_labels, text).await
    }

    /// For another gateway that follows this cluster.
    pub fn admit_follower(&self, caller: Caller) -> Result<Permit, Failure> {
        self.followers.acquire(caller).ok_or_else(|| overloaded("gateways follow its servers"))
    }

    /// Also returns until when a cluster may take to answer, which leaves time to say that it did not.
    fn check(
        &self,
        Query { envelope, any_state, options, .. }: Query,
    ) -> Result<(Scope, Selection, Instant), Failure> {
        let (Envelope { namespace, multi_cluster, request }, began) = (envelope, Instant::now());
        // An allocation's check would drop the selectors of a feature that is off here, and so find more.
        let selection = Selection { request: request.validate()?, any_state, name: Default::default() };
        let policies = policies_for(multi_cluster, &options, &self.settings)?;
        let left = options
            .deadline
            .map_or(self.settings.total_timeout, |deadline| deadline.saturating_duration_since(began));
        let scope = Scope { namespace, policies, regions: options.regions };
        Ok((scope, selection, began + self.settings.call_timeout.min(left * 3 / 4)))
    }
}

fn overloaded(what: &str) -> Failure {
    Failure::unavailable(format!("the gateway is overloaded: too many {what}"))
}
