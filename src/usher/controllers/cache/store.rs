//! The store of one kind, and the expectations of our own writes that the watch has not shown yet.
//!
//! Objects come only from the watch, never from the replies to writes, so versions need no comparing. A write instead
//! records an expectation, which the next event for that object clears.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use smol_str::SmolStr;
use tokio::time::Instant;
use usher_kube::{Change, ObjectKey};

/// A create that the watch has not shown after this long is looked up.
pub const EXPECTATION_TIMEOUT: Duration = Duration::from_secs(10);

/// The identity of a Kubernetes object, or of a record made from one.
pub trait Object {
    fn key(&self) -> ObjectKey;
    fn uid(&self) -> &str;
    fn version(&self) -> &str;
}

pub trait Record: Object {
    /// What [`Store::owned_by`] lists it under: its controller's UID, or the name of an autoscaler's Fleet.
    fn owner(&self) -> Option<&str> {
        None
    }

    /// Carries locally derived fields over from the previous version.
    fn inherit(&mut self, _earlier: &Self) {}
}

/// An object before and after a change. It is missing on one side when it was created or deleted.
pub type Delta<T> = (Option<Arc<T>>, Option<Arc<T>>);

#[derive(Default)]
pub struct Store<T> {
    objects: HashMap<ObjectKey, Arc<T>>,
    by_owner: HashMap<SmolStr, BTreeMap<ObjectKey, Arc<T>>>,
    outdated: HashSet<ObjectKey>,
    /// Those that were outdated when the current list began. If it shows one unchanged, a restore has lost the write.
    due_in_list: HashSet<ObjectKey>,
    /// Creates that were sent and have not been seen, with their owner's UID.
    expected: HashMap<ObjectKey, (SmolStr, Instant)>,
}

impl<T: Record> Store<T> {
    pub fn get(&self, key: &ObjectKey) -> Option<&Arc<T>> {
        self.objects.get(key)
    }

    /// The object, unless a newer version is known to be on its way. Its event requeues the caller.
    pub fn current(&self, key: &ObjectKey) -> Option<&Arc<T>> {
        self.get(key).filter(|_| !self.is_outdated(key))
    }

    /// Whether the name is taken, or about to be.
    pub fn knows(&self, key: &ObjectKey) -> bool {
        self.objects.contains_key(key) || self.expected.contains_key(key)
    }

    pub fn is_outdated(&self, key: &ObjectKey) -> bool {
        self.outdated.contains(key)
    }

    pub fn all(&self) -> impl Iterator<Item = &Arc<T>> {
        self.objects.values()
    }

    pub fn keys(&self) -> Vec<ObjectKey> {
        self.objects.keys().cloned().collect()
    }

    pub fn owned_by(&self, owner: &str) -> impl Iterator<Item = &Arc<T>> {
        self.by_owner.get(owner).into_iter().flat_map(BTreeMap::values)
    }

    pub fn count_owned_by(&self, uid: &str) -> usize {
        self.by_owner.get(uid).map_or(0, BTreeMap::len)
    }

    /// Records that `read` is no longer the stored version.
    pub fn mark_outdated(&mut self, read: &T) {
        if self.has_version_of(read) {
            self.outdated.insert(read.key());
        }
    }

    /// Replaces the cached record with another of the same version.
    pub fn amend(&mut self, record: T) {
        if self.has_version_of(&record) {
            self.insert(&Arc::new(record));
        }
    }

    /// Records the expectation of a create before it is sent.
    pub fn expect(&mut self, key: ObjectKey, owner: &str) {
        self.expected.insert(key, (owner.into(), Instant::now()));
    }

    /// Records that an expected object was found, so the watch has more time to show it.
    pub fn keep_expecting(&mut self, key: &ObjectKey) {
        if let Some((_, since)) = self.expected.get_mut(key) {
            *since = Instant::now();
        }
    }

    pub fn stop_expecting(&mut self, key: &ObjectKey) {
        self.expected.remove(key);
    }

    /// How long `key` has been expected.
    pub fn expected_for(&self, key: &ObjectKey) -> Option<Duration> {
        self.expected.get(key).map(|(_, since)| since.elapsed())
    }

    /// The creates of one owner that have not been seen, with their ages.
    pub fn expected_by(&self, uid: &str) -> impl Iterator<Item = (&ObjectKey, Duration)> {
        let of_owner = self.expected.iter().filter(move |(_, (owner, _))| owner == uid);
        of_owner.map(|(key, (_, since))| (key, since.elapsed()))
    }

    pub fn list_begins(&mut self) {
        self.due_in_list.clone_from(&self.outdated);
    }

    /// Applies a change from the watch, and returns what differs.
    pub fn apply(&mut self, change: Change<T>) -> Vec<Delta<T>> {
        match change {
            Change::Applied(record) => Vec::from_iter(self.put(record)),
            Change::Deleted(key) => Vec::from_iter(self.delete(&key)),
            Change::Listed(records) => {
                let listed: HashSet<_> = records.iter().map(Object::key).collect();
                let gone: Vec<_> = self.objects.keys().filter(|key| !listed.contains(key)).cloned().collect();
                let mut deltas: Vec<_> = gone.iter().filter_map(|key| self.delete(key)).collect();
                deltas.extend(records.into_iter().filter_map(|record| self.put(record)));
                deltas
            }
        }
    }

    fn has_version_of(&self, record: &T) -> bool {
        self.get(&record.key()).is_some_and(|held| held.version() == record.version())
    }

    fn put(&mut self, mut record: T) -> Option<Delta<T>> {
        if self.has_version_of(&record) && !self.due_in_list.contains(&record.key()) {
            return None;
        }
        let earlier = self.delete(&record.key()).and_then(|(earlier, _)| earlier);
        if let Some(earlier) = &earlier {
            record.inherit(earlier);
        }
        let record = Arc::new(record);
        self.insert(&record);
        Some((earlier, Some(record)))
    }

    fn insert(&mut self, record: &Arc<T>) {
        if let Some(owner) = record.owner() {
            self.by_owner.entry(owner.into()).or_default().insert(record.key(), record.clone());
        }
        self.objects.insert(record.key(), record.clone());
    }

    fn delete(&mut self, key: &ObjectKey) -> Option<Delta<T>> {
        self.outdated.remove(key);
        self.due_in_list.remove(key);
        self.expected.remove(key);
        let record = self.objects.remove(key)?;
        if let Some(owner) = record.owner()
            && let Some(siblings) = self.by_owner.get_mut(owner)
        {
            siblings.remove(key);
            if siblings.is_empty() {
                self.by_owner.remove(owner);
            }
        }
        Some((Some(record), None))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A name and a version.
    #[derive(Debug, Default, PartialEq)]
    struct Thing(&'static str, &'static str);

    impl Object for Thing {
        fn key(&self) -> ObjectKey {
            ObjectKey::new("", self.0)
        }

        fn version(&self) -> &str {
            self.1
        }

        fn uid(&self) -> &str {
            self.0
        }
    }

    impl Record for Thing {
        fn owner(&self) -> Option<&str> {
            Some("owner")
        }
    }

    #[test]
    fn a_new_list_reports_only_what_changed_in_the_gap() {
        let mut store = Store::default();
        store.apply(Change::Listed(vec![Thing("same", "1"), Thing("changed", "2"), Thing("gone", "3")]));
        let deltas = store.apply(Change::Listed(vec![Thing("same", "1"), Thing("changed", "4")]));
        let versions: Vec<_> =
            deltas.into_iter().map(|(old, new)| (old.map(|t| t.1), new.map(|t| t.1))).collect();
        assert_eq!(versions, [(Some("3"), None), (Some("2"), Some("4"))]);
        assert_eq!(store.count_owned_by("owner"), 2);
    }

    #[test]
    fn a_write_that_a_later_list_does_not_show_is_given_up() {
        let (mut store, key) = (Store::default(), ObjectKey::new("", "a"));
        store.apply(Change::Applied(Thing("a", "1")));
        store.mark_outdated(&Thing("a", "1"));
        store.list_begins();
        assert_eq!(store.apply(Change::Listed(vec![Thing("a", "1")])).len(), 1, "it must be requeued");
        assert!(store.current(&key).is_some());
    }

    #[test]
    fn a_written_object_is_withheld_until_the_watch_shows_a_newer_one() {
        let (mut store, key) = (Store::default(), ObjectKey::new("", "a"));
        store.expect(key.clone(), "owner");
        store.apply(Change::Applied(Thing("a", "1")));
        assert_eq!(store.expected_by("owner").count(), 0);

        store.mark_outdated(&Thing("a", "1"));
        store.apply(Change::Listed(vec![Thing("a", "1")]));
        assert_eq!(store.current(&key), None);

        store.apply(Change::Applied(Thing("a", "2")));
        // The watch can be quicker than the write's reply.
        store.mark_outdated(&Thing("a", "1"));
        assert_eq!(store.current(&key), Some(&Arc::new(Thing("a", "2"))));
    }
}
