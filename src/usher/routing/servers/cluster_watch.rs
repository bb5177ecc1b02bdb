//! One watcher's view of one cluster: a snapshot, then changes, and the difference after each gap.

mod known;

use std::{convert::Infallible, sync::Arc, time::Duration};

use tokio::{sync::mpsc, time::sleep};
use tokio_util::task::{AbortOnDropHandle, task_tracker::TaskTrackerToken};
use tonic::Status;
use usher_allocation::{Page, Selection, ServerChange};
use usher_kube::{Backoff, resume_panic};

pub use self::known::PastEnds;
use self::known::{Known, News, NoRoom};
use super::{
    backlog::{Backlog, Closed, MAX_BYTES},
    fanout::{Fanout, Subscription},
    list::origin_of,
    watch::Watcher,
};
use crate::{
    routing::table::Route,
    wire::{
        pb::usher::{ServerEvent, server_event::Type},
        servers::{write_cluster_event, write_server_event},
    },
};

const RETRY: Backoff = Backoff::new(Duration::from_millis(200), Duration::from_secs(5));

/// A page can be ahead of the stream, which alone says why a match ended. After a gap, each page waits this long for it.
const STREAM_LAG: Duration = Duration::from_millis(250);

/// Boxed, since a channel takes room for 32 at a time.
pub type Events = mpsc::Sender<Box<Result<ServerEvent, Status>>>;

/// Why a cluster is no longer being followed.
enum Stop {
    Interrupted,
    Unreachable(String),
    /// The whole watch ends with this.
    Fatal(Status),
}

pub struct ClusterWatch {
    route: Arc<Route>,
    is_routed: bool,
    fanout: Arc<Fanout>,
    selection: Arc<Selection>,
    events: Events,
    known: Known,
    /// Held until the first snapshot has been sent, or has failed.
    syncing: Option<TaskTrackerToken>,
    is_unreachable: bool,
}

impl ClusterWatch {
    pub fn new(watcher: &Watcher, route: Arc<Route>, events: Events, syncing: TaskTrackerToken) -> Self {
        Self {
            fanout: watcher.fanouts.of(&route),
            route,
            is_routed: watcher.scope.policies.is_some(),
            selection: watcher.selection.clone(),
            events,
            known: Known::new(watcher.watched_servers.clone()),
            syncing: Some(syncing),
            is_unreachable: false,
        }
    }

    /// Returns only if the whole watch must end.
    pub async fn run(mut self) -> Status {
        let mut retries = 0;
        loop {
            let Err(stop) = self.follow().await;
            match stop {
                Stop::Interrupted => retries = 0,
                Stop::Fatal(status) => return status,
                Stop::Unreachable(reason) => {
                    if !std::mem::replace(&mut self.is_unreachable, true) {
                        self.announce(Type::Unreachable, reason).await;
                    }
                    self.syncing = None;
                    sleep(RETRY.jittered(retries)).await;
                    retries = retries.saturating_add(1);
                    self.fanout.until_up().await;
                }
            }
        }
    }

    async fn follow(&mut self) -> Result<Infallible, Stop> {
        // First, so that no change falls between the list and the stream.
        let Subscription { backlog, not_older_than } =
            self.fanout.subscribe(&self.selection).await.map_err(Stop::Unreachable)?;
        // Boxed, so that a watcher which has its snapshot holds no memory for the calls.
        Box::pin(self.catch_up(&backlog, not_older_than)).await?;
        if std::mem::take(&mut self.is_unreachable) {
            self.announce(Type::CaughtUp, String::new()).await;
        }
        self.syncing = None;
        loop {
            self.relay(backlog.next().await).await?;
        }
    }

    /// Changes go out between the pages, so a long list delays none.
    async fn catch_up(&mut self, backlog: &Backlog, not_older_than: u64) -> Result<(), Stop> {
        let lag = if self.known.is_empty() { Duration::ZERO } else { STREAM_LAG };
        self.known.begin_list();
        let mut after = String::new();
        loop {
            let mut next_page = self.fetch_page(after.clone(), not_older_than, lag);
            let page = loop {
                tokio::select! {
                    biased;
                    change = backlog.next() => self.relay(change).await?,
                    page = &mut next_page => break resume_panic(page).ok_or(Stop::Interrupted)?,
                }
            };
            let Page { servers, has_more } = page.map_err(Stop::Unreachable)?;
            let last = servers.last().filter(|_| has_more).map(|listed| listed.server.name.clone());
            let news = self.known.listed(&after, last.as_deref(), servers, &*self.fanout);
            self.send(news).await?;
            let Some(last) = last else { return Ok(()) };
            after = last;
        }
    }

    /// In a task of its own, so that a slow reader holds none of the permits that all watchers share.
    fn fetch_page(
        &self,
        after: String,
        not_older_than: u64,
        lag: Duration,
    ) -> AbortOnDropHandle<Result<Page, String>> {
        let (fanout, selection) = (self.fanout.clone(), self.selection.clone());
        AbortOnDropHandle::new(tokio::spawn(async move {
            let page = fanout.page(&selection, &after, not_older_than).await?;
            sleep(lag).await;
            Ok(page)
        }))
    }

    async fn relay(&mut self, next: Result<Arc<ServerChange>, Closed>) -> Result<(), Stop> {
        let change = next.map_err(|closed| match closed {
            Closed::Interrupted => Stop::Interrupted,
            Closed::TooSlow => {
                let limit = MAX_BYTES >> 20;
                Stop::Fatal(Status::aborted(format!(
                    "the watch fell more than {limit} MiB behind; start it again"
                )))
            }
        })?;
        let news = self.known.changed(&change, &self.selection, &*self.fanout);
        self.send(news).await
    }

    async fn send(&self, news: Result<Vec<News>, NoRoom>) -> Result<(), Stop> {
        let overloaded =
            |NoRoom| Status::unavailable("the gateway is overloaded: too many servers are being watched");
        for News { kind, server, end } in news.map_err(overloaded).map_err(Stop::Fatal)? {
            self.push(write_server_event(kind, origin_of(&self.route, self.is_routed), server, end)).await;
        }
        Ok(())
    }

    async fn announce(&self, kind: Type, reason: String) {
        self.push(write_cluster_event(kind, origin_of(&self.route, self.is_routed), reason)).await;
    }

    /// It fails only once the watcher has left, which also ends this task.
    fn push(&self, event: ServerEvent) -> impl Future<Output = ()> {
        let event = Box::new(Ok(event));
        async { drop(self.events.send(event).await) }
    }
}
