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
pub struct Typed<T, R, F> {
    reuse: R,
    observer: F,
    staged: Vec<T>,
}

impl<T, R, F> Typed<T, R, F> {
    pub fn new(reuse: R, observer: F) -> Self {
        Self { reuse, observer, staged: Vec::new() }
    }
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
