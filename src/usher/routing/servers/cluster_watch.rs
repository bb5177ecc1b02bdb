//! One watcher's view of one cluster: a snapshot, then changes, and the difference after each gap.

mod known;

use std::{convert::Infallible, sync::Arc, time::Duration};

use tokio::{
    sync::{Semaphore, mpsc},
    time::sleep,
};
use tokio_util::task::task_tracker::TaskTrackerToken;
use tonic::Status;
use usher_allocation::Selection;
use usher_kube::Backoff;

use self::known::{Known, News};
use super::{
    backlog::{Backlog, Closed, MAX_BYTES},
    fanout::{Fanout, Subscription},
    list::origin_of,
};
use crate::{
    routing::table::Route,
    wire::{
        pb::usher::{ServerEvent, server_event::Type},
        servers::{write_cluster_event, write_server_event},
    },
};

const RETRY: Backoff = Backoff::new(Duration::from_millis(200), Duration::from_secs(5));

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
    pub fn new(
        (route, is_routed): (Arc<Route>, bool),
        fanout: Arc<Fanout>,
        selection: Arc<Selection>,
        events: Events,
        watched_servers: Arc<Semaphore>,
        syncing: TaskTrackerToken,
    ) -> Self {
        let known = Known::new(watched_servers);
        Self {
            route,
            is_routed,
            fanout,
            selection,
            events,
            known,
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
        Box::pin(self.catch_up(not_older_than)).await?;
        if std::mem::take(&mut self.is_unreachable) {
            self.announce(Type::CaughtUp, String::new()).await;
        }
        self.syncing = None;
        self.relay(&backlog).await
    }

    async fn catch_up(&mut self, not_older_than: u64) -> Result<(), Stop> {
        let (mut after, fanout) = (String::new(), self.fanout.clone());
        let end_of = |server: &str, version| fanout.end_of(server, version);
        loop {
            let page =
                fanout.page(&self.selection, &after, not_older_than).await.map_err(Stop::Unreachable)?;
            let last = page.servers.last().filter(|_| page.has_more).map(|listed| listed.server.name.clone());
            let news = self.known.listed(&after, last.as_deref(), page.servers, end_of);
            self.send(news).await?;
            let Some(last) = last else { return Ok(()) };
            after = last;
        }
    }

    async fn relay(&mut self, backlog: &Backlog) -> Result<Infallible, Stop> {
        loop {
            let change = backlog.next().await.map_err(|closed| match closed {
                Closed::Interrupted => Stop::Interrupted,
                Closed::TooSlow => {
                    let limit = MAX_BYTES >> 20;
                    Stop::Fatal(Status::aborted(format!(
                        "the watch fell more than {limit} MiB behind; start it again"
                    )))
                }
            })?;
            let news = self.known.changed(&change, &self.selection);
            self.send(news).await?;
        }
    }

    async fn send(&self, news: Option<Vec<News>>) -> Result<(), Stop> {
        let overloaded =
            || Status::unavailable("the gateway is overloaded: too many servers are being watched");
        for News { kind, server, end } in news.ok_or_else(|| Stop::Fatal(overloaded()))? {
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
