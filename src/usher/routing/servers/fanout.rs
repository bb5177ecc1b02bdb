//! One cluster's stream of changes, shared by all of this replica's watchers for as long as there is any.
//!
//! A stream for each watcher would soon pass the number of calls that a proxy allows on one connection.

use std::{
    collections::HashMap,
    ops::Range,
    sync::{Arc, Weak},
    time::Duration,
};

use futures::StreamExt as _;
use parking_lot::Mutex;
use smol_str::SmolStr;
use tokio::{
    sync::{Semaphore, watch},
    time::{Instant, sleep, timeout},
};
use tokio_util::task::AbortOnDropHandle;
use usher_allocation::{End, Ends, Listed, Page, PageRequest, Selection, ServerChange};
use usher_api::matches::EndReason;
use usher_kube::{Backoff, ObjectKey, Tasks, random};

use super::{
    backlog::Backlog,
    cluster_watch::PastEnds,
    list::page_by,
    source::{self, ChangeStream},
};
use crate::{
    routing::table::{Location, Route, RouteTable},
    wire::{
        pb::usher::ServerChanges,
        servers::{read_change, read_end},
    },
};

/// A stream that has been silent for this long has missed several heartbeats.
const SILENCE: Duration = Duration::from_secs(2);
const CALL_TIMEOUT: Duration = Duration::from_secs(10);
const RETRY: Backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(2));
/// Of a remote's stream, so that it follows a name that has moved. Each new stream has every watcher list again.
const LIFETIME: Duration = Duration::from_mins(10);
const MAX_PAGES_IN_FLIGHT: usize = 8;
const PAGE_SIZE: usize = 500;
/// Within this time a change reaches every replica that is well.
const PROPAGATION: Duration = Duration::from_secs(5);

pub struct Fanouts {
    table: Arc<RouteTable>,
    tasks: Tasks,
    /// By where they lead, and its destination.
    open: Mutex<HashMap<(Location, u64), Weak<Fanout>>>,
}

impl Fanouts {
    pub fn new(table: Arc<RouteTable>, tasks: Tasks) -> Arc<Self> {
        Arc::new(Self { table, tasks, open: Mutex::default() })
    }

    pub fn of(&self, route: &Route) -> Arc<Fanout> {
        let (key, mut open) = ((route.location(), route.policy.destination), self.open.lock());
        if let Some(fanout) = open.get(&key).and_then(Weak::upgrade) {
            return fanout;
        }
        let shared = Arc::new(Shared {
            table: self.table.clone(),
            location: key.0.clone(),
            link: watch::Sender::new(Link::Connecting),
            subscribers: Mutex::default(),
        });
        let _task = self.tasks.spawn("server changes", shared.clone().run());
        let fanout = Arc::new(Fanout { shared, pages: Semaphore::new(MAX_PAGES_IN_FLIGHT), _task });
        open.retain(|_, fanout| fanout.strong_count() > 0);
        open.insert(key, Arc::downgrade(&fanout));
        fanout
    }
}

#[derive(Clone, PartialEq, Eq)]
enum Link {
    Connecting,
    Up,
    Down(String),
}

pub struct Fanout {
    shared: Arc<Shared>,
    pages: Semaphore,
    _task: AbortOnDropHandle<()>,
}

/// A watcher's share of the changes. A list that is `not_older_than` this holds all that came before them.
pub struct Subscription {
    pub backlog: Arc<Backlog>,
    pub not_older_than: u64,
}

impl Fanout {
    /// Fails with the reason if the cluster cannot be followed just now.
    pub async fn subscribe(&self, selection: &Arc<Selection>) -> Result<Subscription, String> {
        let mut link = self.shared.link.subscribe();
        loop {
            if let Link::Down(reason) = &*link.borrow_and_update() {
                return Err(reason.clone());
            } else if let Some(subscribers) = &mut *self.shared.subscribers.lock() {
                return Ok(subscribers.add(selection));
            }
            // The sender lives as long as `self`.
            let _ = link.changed().await;
        }
    }

    pub async fn until_up(&self) {
        let _ = self.shared.link.subscribe().wait_for(|link| *link == Link::Up).await;
    }

    pub async fn page(
        &self,
        selection: &Selection,
        after: &str,
        not_older_than: u64,
    ) -> Result<Page, String> {
        let _permit = self.pages.acquire().await;
        let request = PageRequest { selection, after, limit: PAGE_SIZE, not_older_than };
        page_by(Instant::now() + CALL_TIMEOUT, &*self.shared.route()?, request).await
    }
}

impl PastEnds for Fanout {
    fn reason(&self, server: &str, versions: Range<u64>) -> Option<EndReason> {
        let subscribers = self.shared.subscribers.lock();
        let mut ends = subscribers.as_ref()?.ends.iter();
        ends.find(|end| versions.contains(&end.version) && end.server.name == server).map(|end| end.reason)
    }
}

struct Shared {
    table: Arc<RouteTable>,
    location: Location,
    link: watch::Sender<Link>,
    /// None while no stream is open.
    subscribers: Mutex<Option<Subscribers>>,
}

impl Shared {
    fn route(&self) -> Result<Arc<Route>, String> {
        self.table.route_to(&self.location).ok_or_else(|| "its policy has been deleted".to_owned())
    }

    /// A stream that is replaced at the first try is no outage, so watchers hear of one only if that fails.
    async fn run(self: Arc<Self>) {
        let mut retries = 0;
        loop {
            let began = Instant::now();
            match timeout(CALL_TIMEOUT, self.open())
                .await
                .unwrap_or_else(|_| Err("it did not answer in time".to_owned()))
            {
                Ok((first, changes)) => {
                    *self.subscribers.lock() = Some(Subscribers::new(first));
                    self.link.send_replace(Link::Up);
                    let lifetime = match self.location {
                        Location::Local(_) => Duration::MAX,
                        Location::Remote(_) => random::jitter(LIFETIME, 0.75..1.0),
                    };
                    let _ = timeout(lifetime, self.relay(changes)).await;
                    self.link.send_replace(Link::Connecting);
                    self.subscribers.lock().take();
                }
                Err(reason) => drop(self.link.send_replace(Link::Down(reason))),
            }
            retries = if began.elapsed() > CALL_TIMEOUT { 0 } else { retries + 1 };
            if let Some(earlier) = u32::checked_sub(retries, 1) {
                sleep(RETRY.jittered(earlier)).await;
            }
        }
    }

    async fn open(&self) -> Result<(ServerChanges, ChangeStream), String> {
        let mut changes = source::changes(&*self.route()?).await?;
        Ok((changes.next().await.ok_or("it ended its stream")??, changes))
    }

    async fn relay(&self, mut changes: ChangeStream) {
        while let Ok(Some(Ok(message))) = timeout(SILENCE, changes.next()).await {
            if let Some(subscribers) = &mut *self.subscribers.lock() {
                message
                    .changes
                    .into_iter()
                    .for_each(|change| subscribers.publish(&Arc::new(read_change(change))));
                subscribers.forget_departed();
            }
        }
    }
}

/// Those of one stream. Dropping it interrupts them.
struct Subscribers {
    /// By a term that their selector needs, so that a change is offered to few. None for a selector that needs none.
    by_term: HashMap<Option<u64>, Vec<Weak<Backlog>>>,
    /// The highest that has been heard of, and when.
    version: (u64, Instant),
    ends: Ends,
    swept: Instant,
}

impl Subscribers {
    fn new(first: ServerChanges) -> Self {
        let (mut ends, now) = (Ends::default(), Instant::now());
        first.ends.into_iter().filter_map(read_end).for_each(|end| ends.push(end));
        Self { by_term: HashMap::new(), version: (first.version, now), ends, swept: now }
    }

    fn add(&mut self, selection: &Arc<Selection>) -> Subscription {
        let backlog = Backlog::new(selection.clone());
        for terms in selection.terms() {
            let least_shared = terms.min_by_key(|term| self.by_term.get(&Some(*term)).map_or(0, Vec::len));
            self.by_term.entry(least_shared).or_default().push(Arc::downgrade(&backlog));
        }
        let (version, heard) = self.version;
        Subscription { backlog, not_older_than: if heard.elapsed() < PROPAGATION { version } else { 0 } }
    }

    fn publish(&mut self, change: &Arc<ServerChange>) {
        let versions = || change.before.iter().chain(&change.after);
        self.version =
            (versions().map(|server| server.version).fold(self.version.0, u64::max), Instant::now());
        if let Some((played, reason)) = change.before.as_ref().zip(change.end) {
            let server =
                ObjectKey { namespace: SmolStr::default(), name: played.server.name.as_str().into() };
            self.ends.push(End { server, version: played.version, reason });
        }
        let mut terms: Vec<_> = versions().flat_map(Listed::terms).map(Some).chain([None]).collect();
        terms.sort_unstable();
        terms.dedup();
        let concerned = terms.iter().filter_map(|term| self.by_term.get(term)).flatten();
        concerned.filter_map(Weak::upgrade).for_each(|backlog| backlog.offer(change));
    }

    fn forget_departed(&mut self) {
        if self.swept.elapsed() > PROPAGATION {
            self.swept = Instant::now();
            self.by_term.retain(|_, backlogs| {
                backlogs.retain(|backlog| backlog.strong_count() > 0);
                !backlogs.is_empty()
            });
        }
    }
}

impl Drop for Subscribers {
    fn drop(&mut self) {
        self.by_term.values().flatten().filter_map(Weak::upgrade).for_each(|backlog| backlog.interrupt());
    }
}
