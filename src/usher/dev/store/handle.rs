//! The handle on a store: direct, synchronous access, and a `kube::Client` that needs no socket.
//!
//! A store runs no task and has no timer of its own, and the same calls always give the same names, versions
//! and order of events, so a simulation can replay a seed on it.

use std::{convert::Infallible, sync::Arc};

use futures::FutureExt as _;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::Notify;

use super::{
    Kind, Status,
    objects::{Key, Objects},
    rules::Part,
    selector::Selector,
};

/// An in-memory Kubernetes API. Clones share their objects.
///
/// The direct methods follow the API's rules, except that they write status together with the rest, and do
/// not require a namespace to exist.
#[derive(Clone)]
pub struct Store {
    objects: Arc<Mutex<Objects>>,
    /// Wakes watches in the order that they went to sleep, which a `watch` channel would not.
    changed: Arc<Notify>,
}

impl Store {
    /// A store that holds only the namespaces `default` and `kube-system`. The seed decides generated names and UIDs.
    pub fn seeded(seed: u64) -> Self {
        let store = Self { objects: Arc::new(Mutex::new(Objects::new(seed))), changed: Arc::default() };
        for name in ["default", "kube-system"] {
            store.ensure_namespace(name).expect("the built-in namespaces have valid names");
        }
        store
    }

    /// A client for this store. kube spawns one task for it, so this needs a runtime.
    pub fn client(&self) -> kube::Client {
        let store = self.clone();
        let answer = move |request| super::answer(store.clone(), request).map(Ok::<_, Infallible>);
        kube::Client::new(tower::service_fn(answer), "default")
    }

    pub fn ensure_namespace(&self, name: &str) -> Result<(), Status> {
        if self.get(Kind::Namespace, "", name).is_none() {
            self.create(json!({"kind": "Namespace", "metadata": {"name": name}}))?;
        }
        Ok(())
    }

    /// Creates an object of the `kind` that it names, in `default` unless it names a namespace.
    pub fn create(&self, object: Value) -> Result<Arc<Value>, Status> {
        let kind = object["kind"].as_str().and_then(|name| name.parse().ok());
        let kind =
            kind.ok_or_else(|| Status::bad_request(format_args!("unknown kind {}", object["kind"])))?;
        self.write(|objects| objects.create(kind, Part::Whole, object))
    }

    /// `namespace` is empty for kinds that have none.
    pub fn get(&self, kind: Kind, namespace: &str, name: &str) -> Option<Arc<Value>> {
        self.read(|objects| objects.get(kind, &key(namespace, name)).ok())
    }

    /// Every object of a kind, by namespace and name.
    pub fn list(&self, kind: Kind) -> Vec<Arc<Value>> {
        self.read(|objects| objects.list(kind, &Selector::default()))
    }

    /// Edits the stored object in one step. `edit` runs under the store's lock, so it must not call the store.
    #[cfg(test)]
    pub fn update(
        &self,
        kind: Kind,
        namespace: &str,
        name: &str,
        edit: impl FnOnce(&mut Value),
    ) -> Result<Arc<Value>, Status> {
        let edited = |old: &Value| {
            let mut new = old.clone();
            edit(&mut new);
            Ok(new)
        };
        self.write(|objects| objects.update(kind, &key(namespace, name), Part::Whole, edited))
    }

    #[cfg(test)]
    pub fn delete(&self, kind: Kind, namespace: &str, name: &str) -> Result<Arc<Value>, Status> {
        self.write(|objects| {
            super::objects::Collector(objects).delete(kind, &key(namespace, name), &Default::default())
        })
    }

    /// Ends every watch with 410 Gone, and refuses to resume one, so that each watcher lists again.
    #[cfg(test)]
    pub fn expire_history(&self) {
        self.write(Objects::expire_history);
    }

    /// Calls `observer` with the kind, the old object and the new one on every stored change, in order. It runs
    /// under the store's lock, so it must not call the store.
    pub fn on_change(&self, observer: impl FnMut(Kind, Option<&Value>, Option<&Value>) + Send + 'static) {
        self.write(|objects| objects.observers.push(Box::new(observer)));
    }

    /// Passes every create and update, except of status, through `admission`, as a cluster would through its
    /// webhooks. It gets the stored object, if any, and may edit or refuse the new one.
    pub fn admit_with(
        &self,
        admission: impl Fn(Kind, Option<&Value>, &mut Value) -> Result<(), Status> + Send + 'static,
    ) {
        self.write(|objects| objects.admission = Some(Box::new(admission)));
    }

    pub(super) fn read<T>(&self, read: impl FnOnce(&Objects) -> T) -> T {
        read(&self.objects.lock())
    }

    pub(super) fn write<T>(&self, write: impl FnOnce(&mut Objects) -> T) -> T {
        let mut objects = self.objects.lock();
        let before = objects.version();
        let outcome = write(&mut objects);
        let has_changed = objects.version() != before;
        drop(objects);
        if has_changed {
            self.changed.notify_waiters();
        }
        outcome
    }

    /// Completes at the first change after this call, even one made before it is polled.
    pub(super) fn next_change(&self) -> impl Future<Output = ()> {
        self.changed.notified()
    }
}

fn key(namespace: &str, name: &str) -> Key {
    (namespace.to_owned(), name.to_owned())
}
