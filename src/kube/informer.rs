//! The informer: the list-and-watch loop behind each collection, shared by all of its observers.
//!
//! kube's watcher is not used because it decodes into one type, fails a whole page for one bad object, and
//! can neither be restarted nor say when it last heard from the API server.

mod event;
#[cfg(feature = "testing")]
pub mod fuzz;
mod reflector;
mod retries;
pub mod subscriber;
mod subscribers;

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
};

use parking_lot::Mutex;
use tokio::{sync::Notify, time::Instant};
use tokio_util::task::AbortOnDropHandle;
use tracing::{info, warn};

use self::{reflector::Reflector, subscriber::Subscriber, subscribers::Subscribers};
use crate::{ApiError, Collection, Tasks, client::Client};

/// How a watch is doing.
#[derive(Clone, Debug, Default)]
pub struct Condition {
    /// Why tries to list or watch are failing, until one succeeds.
    pub failure: Option<ApiError>,
    /// When the API server last accepted the watch.
    pub opened: Option<Instant>,
    /// When the API server last accepted the watch or sent anything on it, unless it has ended since.
    pub heard: Option<Instant>,
    /// While a list is under way, when its latest page came.
    pub paged: Option<Instant>,
}

#[derive(Default)]
pub struct Informers(Mutex<HashMap<Collection, Weak<Informer>>>);

impl Informers {
    pub fn open(&self, client: &Client, tasks: &Tasks, collection: Collection) -> Arc<Informer> {
        let mut informers = self.0.lock();
        if let Some(informer) = informers.get(&collection).and_then(Weak::upgrade) {
            return informer;
        }
        let shared = Shared::new(collection.clone());
        let task = tasks.spawn("watch", Reflector::new(client.clone(), shared.clone()).run());
        let informer = Arc::new(Informer { shared, _task: task });
        informers.retain(|_, informer| informer.strong_count() > 0);
        informers.insert(collection, Arc::downgrade(&informer));
        informer
    }
}

/// Keeps the loop running for as long as any watch needs it.
pub struct Informer {
    shared: Arc<Shared>,
    _task: AbortOnDropHandle<()>,
}

/// A running watch, which recovers from every failure by itself. Dropping it ends the calls to its observer.
pub struct Watch {
    informer: Arc<Informer>,
    subscription: u64,
}

impl Watch {
    pub(super) fn new(informer: Arc<Informer>, subscriber: Box<dyn Subscriber>) -> Self {
        let watch = Self { subscription: informer.shared.subscribers.add(subscriber), informer };
        // No objects are kept here, so a new subscriber needs a list of its own.
        watch.restart();
        watch
    }

    /// Whether the observer has been given its first list.
    pub fn is_synced(&self) -> bool {
        self.informer.shared.subscribers.is_listed(self.subscription)
    }

    /// Waits until the observer has been given its first list, however long that takes.
    pub async fn synced(&self) {
        self.until(Self::is_synced).await;
    }

    /// Waits until the observer has been given its first list, or the watch is failing.
    pub async fn first_list(&self) -> Result<(), ApiError> {
        self.until(|watch| watch.is_synced() || watch.condition().failure.is_some()).await;
        self.condition().failure.filter(|_| !self.is_synced()).map_or(Ok(()), Err)
    }

    pub fn condition(&self) -> Condition {
        self.informer.shared.condition.lock().clone()
    }

    /// Waits until `holds`, which is asked again whenever the watch lists, opens or fails.
    pub async fn until(&self, holds: impl Fn(&Self) -> bool) {
        loop {
            let progress = self.informer.shared.progress.notified();
            if holds(self) {
                return;
            }
            progress.await;
        }
    }

    /// Replaces an open stream with a new one that carries on from the same point.
    pub fn restart(&self) {
        self.informer.shared.restart.notify_waiters();
    }

    /// The same for a stream that seems stuck: the new one takes a new connection, and first checks that point.
    pub fn reconnect(&self) {
        self.informer.shared.reconnect.notify_waiters();
    }

    /// Ends the pause after a failure, for a caller that has just had an answer from the API server.
    pub fn retry_now(&self) {
        self.informer.shared.retry.notify_waiters();
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.informer.shared.subscribers.remove(self.subscription);
    }
}

/// What a reflector and its watches tell each other.
struct Shared {
    collection: Collection,
    subscribers: Subscribers,
    condition: Mutex<Condition>,
    progress: Notify,
    restart: Notify,
    reconnect: Notify,
    retry: Notify,
}

impl Shared {
    fn new(collection: Collection) -> Arc<Self> {
        Arc::new(Self {
            subscribers: Subscribers::new(&collection),
            collection,
            condition: Mutex::default(),
            progress: Notify::new(),
            restart: Notify::new(),
            reconnect: Notify::new(),
            retry: Notify::new(),
        })
    }

    fn paged(&self) {
        self.succeeded(|condition| (condition.paged, condition.heard) = (Some(Instant::now()), None));
    }

    fn opened(&self) {
        let now = Some(Instant::now());
        self.succeeded(|condition| (condition.opened, condition.heard, condition.paged) = (now, now, None));
    }

    fn succeeded(&self, note: impl FnOnce(&mut Condition)) {
        let mut condition = self.condition.lock();
        note(&mut condition);
        if condition.failure.take().is_some() {
            info!(collection = %self.collection, "the watch has recovered");
        }
        self.progress.notify_waiters();
    }

    fn failed(&self, error: ApiError) {
        let mut condition = self.condition.lock();
        if condition.failure.as_ref() != Some(&error) {
            warn!(collection = %self.collection, %error, "the watch is failing and will be retried");
        }
        condition.failure = Some(error);
        self.progress.notify_waiters();
    }
}
