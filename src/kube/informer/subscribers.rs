//! The subscribers that share one informer, and which of them have had a list.

use std::{
    collections::BTreeMap,
    ops::RangeTo,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

use parking_lot::Mutex;
use smol_str::SmolStr;
use tracing::warn;

use super::{event, subscriber::Subscriber};
use crate::{ApiError, Collection, Head, ObjectKey, request::decode};

pub struct Subscribers {
    /// For the log.
    collection: String,
    all: Mutex<BTreeMap<u64, Box<dyn Subscriber>>>,
    next_subscription: AtomicU64,
    /// Subscriptions below this number have had a list, and are told of changes.
    listed_below: AtomicU64,
}

impl Subscribers {
    pub fn new(collection: &Collection) -> Self {
        Self {
            collection: collection.to_string(),
            all: Mutex::default(),
            next_subscription: AtomicU64::new(0),
            listed_below: AtomicU64::new(0),
        }
    }

    pub fn add(&self, subscriber: Box<dyn Subscriber>) -> u64 {
        let mut all = self.all.lock();
        let subscription = self.next_subscription.fetch_add(1, Relaxed);
        all.insert(subscription, subscriber);
        subscription
    }

    pub fn remove(&self, subscription: u64) {
        // The observer is dropped outside the lock.
        let _subscriber = self.all.lock().remove(&subscription);
    }

    pub fn is_listed(&self, subscription: u64) -> bool {
        subscription < self.listed_below.load(Relaxed)
    }

    pub fn has_new(&self) -> bool {
        self.listed_below.load(Relaxed) < self.next_subscription.load(Relaxed)
    }

    /// Returns the subscriptions that the list is for.
    pub fn begin_list(&self) -> RangeTo<u64> {
        let mut all = self.all.lock();
        all.values_mut().for_each(|subscriber| subscriber.begin_list());
        ..self.next_subscription.load(Relaxed)
    }

    pub fn stage(&self, audience: RangeTo<u64>, object: &str) -> Result<(), ApiError> {
        for (_, subscriber) in self.all.lock().range_mut(audience) {
            if let Err(error) = subscriber.stage(object) {
                self.unreadable(&decode::<Head>(object.as_bytes())?.metadata.key(), &error);
            }
        }
        Ok(())
    }

    pub fn end_list(&self, audience: RangeTo<u64>) {
        self.all.lock().range_mut(audience).for_each(|(_, subscriber)| subscriber.end_list());
        self.listed_below.store(audience.end, Relaxed);
    }

    /// Passes on one line of a watch. If that is a bookmark, returns its version.
    pub fn deliver(&self, line: &[u8]) -> Result<Option<SmolStr>, ApiError> {
        let event = if event::is_plainly_applied(line) { None } else { Some(event::read(line)?) };
        let text = str::from_utf8(line).map_err(|error| ApiError::Unknown(error.to_string()))?;
        for (_, subscriber) in self.all.lock().range_mut(..self.listed_below.load(Relaxed)) {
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
        Ok(event
            .filter(|event| event.r#type == "BOOKMARK")
            .map(|event| event.object.metadata.resource_version))
    }

    fn unreadable(&self, object: &ObjectKey, error: &serde_json::Error) {
        warn!(collection = %self.collection, %object, %error, "skipping an object that cannot be read");
    }
}
