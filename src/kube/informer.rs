//! The informer: the list-and-watch loop behind each collection, shared by all of its observers.
//!
//! kube's watcher is not used because it decodes into one type, fails a whole page for one bad object, and
//! can neither be restarted nor say when it last heard from the API server.

mod event;
#[cfg(feature = "testing")]
pub mod fuzz;
pub mod subscriber;

use std::{
    collections::{BTreeMap, HashMap},
    sync::{
        Arc, Weak,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use http::{Request, Response};
use http_body_util::BodyExt as _;
use kube::client::Body;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::value::RawValue;
use smol_str::SmolStr;
use tokio::{
    sync::Notify,
    time::{Instant, sleep, timeout},
};
use tokio_util::task::AbortOnDropHandle;
use tracing::{info, warn};

use self::{event::Position, subscriber::Subscriber};
use crate::{ApiError, Backoff, Collection, Head, ObjectKey, Tasks, random, request};

/// Small pages keep a list's peak memory near that of the slim records made from it.
const PAGE_SIZE: &str = "100";
const PAGE_TIMEOUT: Duration = Duration::from_secs(20);
const OPEN_TIMEOUT: Duration = Duration::from_secs(3);
/// kube-apiserver sends a bookmark each minute, so a longer silence means that the stream is stuck.
const IDLE_TIMEOUT: Duration = Duration::from_secs(90);
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(3);
/// A missing CRD or role needs a person to act, so there is less hurry.
const LONGEST_PAUSE_WHEN_REFUSED: Duration = Duration::from_secs(10);

/// How a watch is doing.
#[derive(Clone, Debug, Default)]
pub struct Condition {
    /// Why the latest try to list or watch failed, until one succeeds.
    pub failure: Option<ApiError>,
    /// When the API server last accepted the watch.
    pub opened: Option<Instant>,
    /// When the API server last accepted the watch or sent anything on it.
    pub heard: Option<Instant>,
    /// While a list is under way, when its latest page came.
    pub paged: Option<Instant>,
}

#[derive(Default)]
pub struct Informers(Mutex<HashMap<Collection, Weak<Informer>>>);

impl Informers {
    pub fn open(&self, client: &kube::Client, tasks: &Tasks, collection: Collection) -> Arc<Informer> {
        let mut informers = self.0.lock();
        if let Some(informer) = informers.get(&collection).and_then(Weak::upgrade) {
            return informer;
        }
        let reflector = Arc::new(Reflector {
            client: client.clone(),
            collection: collection.clone(),
            subscribers: Mutex::default(),
            next_subscription: AtomicU64::new(0),
            listed_below: AtomicU64::new(0),
            condition: Mutex::default(),
            progress: Notify::new(),
            restart: Notify::new(),
        });
        let informer = Arc::new(Informer { _task: tasks.spawn("watch", reflector.clone().run()), reflector });
        informers.retain(|_, informer| informer.strong_count() > 0);
        informers.insert(collection, Arc::downgrade(&informer));
        informer
    }
}

/// Keeps the loop running for as long as any watch needs it.
pub struct Informer {
    reflector: Arc<Reflector>,
    _task: AbortOnDropHandle<()>,
}

/// A running watch, which recovers from every failure by itself. Dropping it ends the calls to its observer.
pub struct Watch {
    informer: Arc<Informer>,
    subscription: u64,
}

impl Watch {
    pub(super) fn new(informer: Arc<Informer>, subscriber: Box<dyn Subscriber>) -> Self {
        let reflector = &informer.reflector;
        let mut subscribers = reflector.subscribers.lock();
        let subscription = reflector.next_subscription.fetch_add(1, Relaxed);
        subscribers.insert(subscription, subscriber);
        // No objects are kept here, so a new subscriber needs a list of its own.
        reflector.restart.notify_waiters();
        drop(subscribers);
        Self { informer, subscription }
    }

    /// Whether the observer has been given its first list.
    pub fn is_synced(&self) -> bool {
        self.subscription < self.informer.reflector.listed_below.load(Relaxed)
    }

    /// Waits until the observer has been given its first list, however long that takes.
    pub async fn synced(&self) {
        self.until(Self::is_synced).await;
    }

    /// Waits until the observer has been given its first list, or a try has failed.
    pub async fn first_list(&self) -> Result<(), ApiError> {
        self.until(|watch| watch.is_synced() || watch.condition().failure.is_some()).await;
        self.condition().failure.filter(|_| !self.is_synced()).map_or(Ok(()), Err)
    }

    pub fn condition(&self) -> Condition {
        self.informer.reflector.condition.lock().clone()
    }

    /// Waits until `holds`, which is asked again whenever the watch lists, opens or fails.
    pub async fn until(&self, holds: impl Fn(&Self) -> bool) {
        loop {
            let progress = self.informer.reflector.progress.notified();
            if holds(self) {
                return;
            }
            progress.await;
        }
    }

    /// Replaces an open stream with a new one that carries on from the same point.
    pub fn restart(&self) {
        self.informer.reflector.restart.notify_waiters();
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        // The observer is dropped outside the lock.
        let _subscriber = self.informer.reflector.subscribers.lock().remove(&self.subscription);
    }
}

struct Reflector {
    client: kube::Client,
    collection: Collection,
    subscribers: Mutex<BTreeMap<u64, Box<dyn Subscriber>>>,
    next_subscription: AtomicU64,
    /// Subscriptions below this number have had a list, and are told of changes.
    listed_below: AtomicU64,
    condition: Mutex<Condition>,
    progress: Notify,
    restart: Notify,
}

impl Reflector {
    async fn run(self: Arc<Self>) {
        let mut position = Position::default();
        let mut retries = 0;
        loop {
            let began = Instant::now();
            let outcome = self.list_and_watch(&mut position).await;
            let lasted =
                self.condition.lock().opened.is_some_and(|at| at >= began && at.elapsed() > LONGEST_PAUSE);
            if lasted {
                retries = 0;
            }
            let (at_least, at_most) = match outcome {
                Ok(Ended::Restarted) => continue,
                Ok(Ended::Closed) if lasted => continue,
                Ok(Ended::Closed) => (Duration::ZERO, FIRST_PAUSE * 5),
                Err(ApiError::Refused { code: 410, message }) => {
                    // The API server no longer has the changes since our version: no failure, but a new list.
                    info!(collection = %self.collection, reason = message, "listing again");
                    position = Position::default();
                    (Duration::ZERO, LONGEST_PAUSE)
                }
                Err(error) => {
                    let bounds = match error {
                        ApiError::Throttled { retry_after } => (retry_after, LONGEST_PAUSE),
                        ApiError::Refused { .. } | ApiError::NotFound(_) => {
                            (Duration::ZERO, LONGEST_PAUSE_WHEN_REFUSED)
                        }
                        _ => (Duration::ZERO, LONGEST_PAUSE),
                    };
                    self.failed(error);
                    bounds
                }
            };
            let backoff = Backoff::new(FIRST_PAUSE, at_most);
            sleep(backoff.jittered(retries).max(at_least)).await;
            retries += u32::from(!backoff.is_capped(retries));
        }
    }

    /// Lists if need be, then passes on changes until the stream ends.
    async fn list_and_watch(&self, position: &mut Position) -> Result<Ended, ApiError> {
        let version = match position.version() {
            Some(version) if !self.has_new_subscribers() => version,
            _ => self.list().await?,
        };
        *position = Position::at(version.clone());
        let lifetime = random::jitter(Duration::from_secs(300), 1.0..2.0).as_secs().to_string();
        let parameters = [
            ("watch", "true"),
            ("allowWatchBookmarks", "true"),
            ("timeoutSeconds", &lifetime),
            ("resourceVersion", &version),
        ];
        let open = self.get(&parameters);
        let body = timeout(OPEN_TIMEOUT, open).await.map_err(|_| ApiError::TimedOut)??.into_body();
        let restart = self.restart.notified();
        self.opened();
        if self.has_new_subscribers() {
            return Ok(Ended::Restarted);
        }
        tokio::select! {
            biased;
            () = restart => Ok(Ended::Restarted),
            outcome = self.stream(body, position) => outcome.map(|()| Ended::Closed),
        }
    }

    fn has_new_subscribers(&self) -> bool {
        self.listed_below.load(Relaxed) < self.next_subscription.load(Relaxed)
    }

    async fn list(&self) -> Result<SmolStr, ApiError> {
        let audience = ..self.next_subscription.load(Relaxed);
        self.subscribers.lock().range_mut(audience).for_each(|(_, subscriber)| subscriber.begin_list());
        let (mut next, mut body) = (String::new(), Vec::new());
        loop {
            timeout(PAGE_TIMEOUT, self.read_page(&next, &mut body))
                .await
                .map_err(|_| ApiError::TimedOut)??;
            let page: Page<'_> = request::decode(&body)?;
            self.condition.lock().paged = Some(Instant::now());
            let mut subscribers = self.subscribers.lock();
            for object in page.items.iter().flatten() {
                for (_, subscriber) in subscribers.range_mut(audience) {
                    if let Err(error) = subscriber.stage(object.get()) {
                        let head: Head = request::decode(object.get().as_bytes())?;
                        self.unreadable(&head.metadata.key(), &error);
                    }
                }
            }
            next = page.metadata.r#continue.unwrap_or_default();
            if next.is_empty() {
                subscribers.range_mut(audience).for_each(|(_, subscriber)| subscriber.end_list());
                self.listed_below.store(audience.end, Relaxed);
                self.progress.notify_waiters();
                return Ok(page.metadata.resource_version);
            }
        }
    }

    /// All pages go through one buffer, so that they leave no holes among the records that are made from them.
    async fn read_page(&self, token: &str, buffer: &mut Vec<u8>) -> Result<(), ApiError> {
        let mut body = self.get(&[("limit", PAGE_SIZE), ("continue", token)]).await?.into_body();
        buffer.clear();
        while let Some(frame) = body.frame().await {
            let frame = frame.map_err(|error| ApiError::from_transport(&error))?;
            buffer.extend_from_slice(frame.data_ref().map_or(&[], |data| data));
        }
        Ok(())
    }

    /// Returns when the stream ends, however it does: only a failure to open the next one counts as failing.
    async fn stream(&self, mut body: Body, position: &mut Position) -> Result<(), ApiError> {
        let mut partial = Vec::new();
        while let Ok(Some(Ok(frame))) = timeout(IDLE_TIMEOUT, body.frame()).await {
            let Some(mut data) = frame.data_ref().map(|data| &data[..]) else { continue };
            while let Some(end) = memchr::memchr(b'\n', data) {
                let (line, rest) = data.split_at(end + 1);
                if partial.is_empty() {
                    self.deliver(line, position)?;
                } else {
                    partial.extend_from_slice(line);
                    self.deliver(&partial, position)?;
                    partial.clear();
                }
                data = rest;
            }
            partial.extend_from_slice(data);
            self.condition.lock().heard = Some(Instant::now());
        }
        Ok(())
    }

    fn deliver(&self, line: &[u8], position: &mut Position) -> Result<(), ApiError> {
        let event = if event::is_plainly_applied(line) { None } else { Some(event::read(line)?) };
        let text = str::from_utf8(line).map_err(|error| ApiError::Unknown(error.to_string()))?;
        for (_, subscriber) in self.subscribers.lock().range_mut(..self.listed_below.load(Relaxed)) {
            match event.as_ref().map(|event| (event.r#type.as_str(), &event.object.metadata)) {
                None | Some(("ADDED" | "MODIFIED", _)) => {
                    if let Err(error) = subscriber.apply(text) {
                        let key = event::read(line)?.object.metadata.key();
                        self.unreadable(&key, &error);
                        subscriber.delete(key);
                    }
                }
                Some(("DELETED", metadata)) => subscriber.delete(metadata.key()),
                Some(_) => {}
            }
        }
        position.pass(line);
        Ok(())
    }

    async fn get(&self, parameters: &[(&str, &str)]) -> Result<Response<Body>, ApiError> {
        request::send(&self.client, Request::get(self.collection.url(parameters)), Body::empty()).await
    }

    fn opened(&self) {
        let now = Some(Instant::now());
        let before = std::mem::replace(
            &mut *self.condition.lock(),
            Condition { failure: None, opened: now, heard: now, paged: None },
        );
        if before.failure.is_some() {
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

    fn unreadable(&self, object: &ObjectKey, error: &serde_json::Error) {
        warn!(collection = %self.collection, %object, %error, "skipping an object that cannot be read");
    }
}

enum Ended {
    Restarted,
    Closed,
}

#[derive(Deserialize)]
struct Page<'a> {
    metadata: PageMetadata,
    #[serde(borrow)]
    items: Option<Vec<&'a RawValue>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PageMetadata {
    resource_version: SmolStr,
    r#continue: Option<String>,
}
