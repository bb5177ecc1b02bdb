//! One observer's subscription to a collection.

use std::{mem, sync::Arc};

use serde::de::DeserializeOwned;
use tokio::time::Instant;

use super::{
    ApiError, ObjectKey,
    informer::{Event, Informer, Subscriber},
};

/// What a watch tells its observer. The first change is always `Listed`.
#[derive(Debug)]
pub enum Change<T> {
    /// The whole collection. Whatever is missing from it has been deleted, and changes may have been skipped.
    Listed(Vec<T>),
    Applied(T),
    Deleted(ObjectKey),
}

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

/// A running watch, which recovers from every failure by itself. Dropping it ends the calls to its observer.
pub struct Watch {
    informer: Arc<Informer>,
    subscription: u64,
}

impl Watch {
    pub(super) fn new<T: DeserializeOwned + Send + 'static>(
        informer: Arc<Informer>,
        reuse: impl FnMut(T) -> T + Send + 'static,
        observer: impl FnMut(Change<T>) + Send + 'static,
    ) -> Self {
        let subscription = informer.subscribe(Box::new(Typed { reuse, observer, staged: Vec::new() }));
        Self { informer, subscription }
    }

    /// Whether the observer has been given its first list.
    pub fn is_synced(&self) -> bool {
        self.informer.has_listed_for(self.subscription)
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
        self.informer.condition()
    }

    /// Waits until `holds`, which is asked again whenever the watch lists, opens or fails.
    pub async fn until(&self, holds: impl Fn(&Self) -> bool) {
        loop {
            let progress = self.informer.progress();
            if holds(self) {
                return;
            }
            progress.await;
        }
    }

    /// Replaces an open stream with a new one that carries on from the same point.
    pub fn restart(&self) {
        self.informer.restart();
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.informer.unsubscribe(self.subscription);
    }
}

/// Decodes objects straight into the observer's own type, which can leave out all that it does not need.
struct Typed<T, R, F> {
    reuse: R,
    observer: F,
    staged: Vec<T>,
}

impl<T: DeserializeOwned + Send, R: FnMut(T) -> T + Send, F: FnMut(Change<T>) + Send> Subscriber
    for Typed<T, R, F>
{
    fn begin_list(&mut self) {
        self.staged = Vec::new();
    }

    fn stage(&mut self, object: &str) -> serde_json::Result<()> {
        self.staged.push((self.reuse)(serde_json::from_str(object)?));
        Ok(())
    }

    fn end_list(&mut self) {
        (self.observer)(Change::Listed(mem::take(&mut self.staged)));
    }

    fn apply(&mut self, event: &str) -> serde_json::Result<()> {
        (self.observer)(Change::Applied(serde_json::from_str::<Event<T>>(event)?.object));
        Ok(())
    }

    fn delete(&mut self, key: ObjectKey) {
        (self.observer)(Change::Deleted(key));
    }
}
