//! What an informer tells each of its observers.

use std::mem;

use serde::de::DeserializeOwned;

use super::event::Event;
use crate::ObjectKey;

/// What a watch tells its observer. The first change is always `Listed`.
#[derive(Debug)]
pub enum Change<T> {
    /// The whole collection. Whatever is missing from it has been deleted, and changes may have been skipped.
    Listed(Vec<T>),
    Applied(T),
    Deleted(ObjectKey),
}

impl<T> Change<T> {
    /// The object as it is now, for a collection that names one.
    pub fn into_only(self) -> Option<T> {
        match self {
            Self::Listed(mut objects) => objects.pop(),
            Self::Applied(object) => Some(object),
            Self::Deleted(_) => None,
        }
    }
}

pub trait Observer<T>: Send {
    fn observe(&mut self, change: Change<T>);

    /// A list is about to be asked for. It will show every write that has been answered by now, unless storage has
    /// been restored from a backup, and then the list is right.
    fn list_begins(&mut self) {}

    /// Each listed object passes through this as it arrives. An observer that gives back the copy which it already
    /// has need not hold a large collection twice.
    fn reuse(&mut self, listed: T) -> T {
        listed
    }
}

impl<T, F: FnMut(Change<T>) + Send> Observer<T> for F {
    fn observe(&mut self, change: Change<T>) {
        self(change);
    }
}

/// An observer, with its type of object erased.
pub trait Subscriber: Send {
    fn begin_list(&mut self);
    fn stage(&mut self, object: &str) -> serde_json::Result<()>;
    fn end_list(&mut self);
    /// Takes a whole [`Event`], so that its text is scanned only once.
    fn apply(&mut self, event: &str) -> serde_json::Result<()>;
    fn delete(&mut self, key: ObjectKey);
}

/// Decodes objects straight into the observer's own type, which can leave out all that it does not need.
pub struct Typed<T, O> {
    observer: O,
    staged: Vec<T>,
}

impl<T, O> Typed<T, O> {
    pub fn new(observer: O) -> Self {
        Self { observer, staged: Vec::new() }
    }
}

impl<T: DeserializeOwned + Send, O: Observer<T>> Subscriber for Typed<T, O> {
    fn begin_list(&mut self) {
        self.staged = Vec::new();
        self.observer.list_begins();
    }

    fn stage(&mut self, object: &str) -> serde_json::Result<()> {
        self.staged.push(self.observer.reuse(serde_json::from_str(object)?));
        Ok(())
    }

    fn end_list(&mut self) {
        self.observer.observe(Change::Listed(mem::take(&mut self.staged)));
    }

    fn apply(&mut self, event: &str) -> serde_json::Result<()> {
        self.observer.observe(Change::Applied(serde_json::from_str::<Event<T>>(event)?.object));
        Ok(())
    }

    fn delete(&mut self, key: ObjectKey) {
        self.observer.observe(Change::Deleted(key));
    }
}
