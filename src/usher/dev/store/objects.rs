//! The store's state: every object, and the recent changes that watches and paged lists read.

mod deletion;

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    sync::Arc,
};

use rand::{RngExt, SeedableRng, rngs::SmallRng};
use serde_json::Value;
use strum::EnumCount as _;

pub use self::deletion::Collector;
use super::{
    Kind, Status, error,
    rules::{self, Part, meta, meta_list},
    selector::Selector,
};

/// Changes kept per kind. A watch that falls further behind must list again.
const HISTORY: usize = 4096;
/// Kubernetes expires Events by age; a count needs no timer.
const MAX_EVENTS: usize = 2048;

/// Namespace (empty for kinds that have none) and name.
pub type Key = (String, String);
/// Told of every stored change: the kind, then the object before and after.
pub type Observer = Box<dyn FnMut(Kind, Option<&Value>, Option<&Value>) + Send>;
/// Stands in for admission webhooks: given the stored object, if any, it may edit or refuse the new one.
pub type Admission = Box<dyn Fn(Kind, Option<&Value>, &mut Value) -> Result<(), Status> + Send>;

pub fn key_of(object: &Value) -> Key {
    (meta(object, "namespace").to_owned(), meta(object, "name").to_owned())
}

/// One stored write.
pub struct Change {
    pub version: u64,
    pub old: Option<Arc<Value>>,
    pub new: Option<Arc<Value>>,
}

#[derive(Default)]
struct Table {
    objects: BTreeMap<Key, Arc<Value>>,
    history: VecDeque<Change>,
    /// `history` holds every change after this version.
    compacted: u64,
}

pub struct Objects {
    tables: [Table; Kind::COUNT],
    /// The latest version, counted over all kinds as in etcd.
    version: u64,
    /// Starts every UID that this store issues.
    uid_prefix: String,
    by_uid: BTreeMap<String, (Kind, Key)>,
    /// The UID of an owner, and that of one of its dependents.
    dependents: BTreeSet<(String, String)>,
    /// Events, oldest first.
    events: VecDeque<Key>,
    names: SmallRng,
    pub observers: Vec<Observer>,
    pub admission: Option<Admission>,
}

impl Objects {
    pub fn new(seed: u64) -> Self {
        let mut names = SmallRng::seed_from_u64(seed);
        Self {
            tables: Default::default(),
            version: 1,
            uid_prefix: format!("{:08x}-0000-4000-8000-", names.random::<u32>()),
            by_uid: BTreeMap::new(),
            dependents: BTreeSet::new(),
            events: VecDeque::new(),
            names,
            observers: Vec::new(),
            admission: None,
        }
    }

    fn table(&self, kind: Kind) -> &Table {
        &self.tables[kind as usize]
    }

    pub fn version(&self) -> u64 {
        self.version
    }

    pub fn get(&self, kind: Kind, key: &Key) -> Result<Arc<Value>, Status> {
        self.table(kind).objects.get(key).cloned().ok_or_else(|| error::not_found(kind, &key.1))
    }

    /// The selected objects, in key order.
    pub fn list(&self, kind: Kind, selector: &Selector) -> Vec<Arc<Value>> {
        self.table(kind).objects.values().filter(|object| selector.matches(object)).cloned().collect()
    }

    /// The selected objects as they were at `version`, so that the pages of one list agree.
    pub fn list_at(&self, kind: Kind, selector: &Selector, version: u64) -> Result<Vec<Arc<Value>>, Status> {
        let mut objects: BTreeMap<_, _> =
            self.list(kind, selector).into_iter().map(|o| (key_of(&o), o)).collect();
        for change in self.changes_after(kind, version)?.rev() {
            if let Some(new) = &change.new {
                objects.remove(&key_of(new));
            }
            if let Some(old) = change.old.as_ref().filter(|old| selector.matches(old)) {
                objects.insert(key_of(old), old.clone());
            }
        }
        Ok(objects.into_values().collect())
    }

    pub fn changes_after(
        &self,
        kind: Kind,
        version: u64,
    ) -> Result<impl DoubleEndedIterator<Item = &Change>, Status> {
        let Table { history, compacted, .. } = self.table(kind);
        // A version from the future comes from an earlier run of the store, and a new list cures that too.
        if !(*compacted..=self.version).contains(&version) {
            return Err(Status::new(
                http::StatusCode::GONE,
                format_args!("too old resource version: {version}"),
            ));
        }
        Ok(history.range(history.partition_point(|change| change.version <= version)..))
    }

    /// Makes every version handed out so far too old to watch from.
    #[cfg(test)]
    pub fn expire_history(&mut self) {
        self.version += 1;
        for table in &mut self.tables {
            table.history.clear();
            table.compacted = self.version;
        }
    }

    pub fn create(&mut self, kind: Kind, part: Part, object: Value) -> Result<Arc<Value>, Status> {
        let mut object = rules::decode(kind, object)?;
        if !meta(&object, "resourceVersion").is_empty() {
            let message = "resourceVersion should not be set on objects to be created";
            return Err(Status::bad_request(message));
        }
        if kind.is_namespaced() && meta(&object, "namespace").is_empty() {
            object["metadata"]["namespace"] = "default".into();
        }
        if meta(&object, "name").is_empty() && !meta(&object, "generateName").is_empty() {
            object["metadata"]["name"] = self.generate_name(kind, &object).into();
        }
        let mut object = self.admit(kind, None, object)?;
        rules::check(kind, &object)?;
        let key = key_of(&object);
        if self.table(kind).objects.contains_key(&key) {
            return Err(error::already_exists(kind, &key.1));
        }
        rules::created(kind, part, &mut object, &format!("{}{:012x}", self.uid_prefix, self.version));
        let stored = self.put(kind, object);
        if kind == Kind::Event {
            self.events.push_back(key);
            self.forget_oldest_event();
        }
        Collector(self).collect_if_orphaned(meta(&stored, "uid"));
        Ok(stored)
    }

    /// Writes what `edit` makes of the stored object. A write that changes nothing keeps its version.
    pub fn update(
        &mut self,
        kind: Kind,
        key: &Key,
        part: Part,
        edit: impl FnOnce(&Value) -> Result<Value, Status>,
    ) -> Result<Arc<Value>, Status> {
        let old = self.get(kind, key)?;
        let mut sent = rules::decode(kind, edit(&old)?)?;
        if part != Part::Status {
            sent = self.admit(kind, Some(&old), sent)?;
        }
        let new = rules::updated(kind, part, &old, sent)?;
        rules::check(kind, &new)?;
        Ok(Collector(self).commit(kind, &old, new))
    }

    fn admit(&self, kind: Kind, old: Option<&Value>, mut object: Value) -> Result<Value, Status> {
        let Some(admission) = &self.admission else { return Ok(object) };
        admission(kind, old, &mut object)?;
        rules::decode(kind, object)
    }

    fn generate_name(&mut self, kind: Kind, object: &Value) -> String {
        const LETTERS: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";
        loop {
            let suffix = [(); 5].map(|()| char::from(LETTERS[self.names.random_range(..LETTERS.len())]));
            let name = meta(object, "generateName").chars().take(58).chain(suffix).collect();
            let key = (meta(object, "namespace").to_owned(), name);
            if !self.table(kind).objects.contains_key(&key) {
                return key.1;
            }
        }
    }

    fn forget_oldest_event(&mut self) {
        if self.events.len() > MAX_EVENTS
            && let Some(oldest) = self.events.pop_front()
        {
            self.take(Kind::Event, &oldest);
        }
    }

    /// Stores `object` under the next version.
    fn put(&mut self, kind: Kind, mut object: Value) -> Arc<Value> {
        object["metadata"]["resourceVersion"] = (self.version + 1).to_string().into();
        let new = Arc::new(object);
        let old = self.tables[kind as usize].objects.insert(key_of(&new), new.clone());
        self.record(kind, old, Some(new.clone()));
        new
    }

    fn take(&mut self, kind: Kind, key: &Key) {
        if let Some(old) = self.tables[kind as usize].objects.remove(key) {
            self.record(kind, Some(old), None);
        }
    }

    fn record(&mut self, kind: Kind, old: Option<Arc<Value>>, new: Option<Arc<Value>>) {
        self.version += 1;
        if let Some(old) = &old {
            self.by_uid.remove(meta(old, "uid"));
            owner_edges(old).for_each(|edge| _ = self.dependents.remove(&edge));
        }
        if let Some(new) = &new {
            self.by_uid.insert(meta(new, "uid").to_owned(), (kind, key_of(new)));
            self.dependents.extend(owner_edges(new));
        }
        for observer in &mut self.observers {
            observer(kind, old.as_deref(), new.as_deref());
        }
        let table = &mut self.tables[kind as usize];
        table.history.push_back(Change { version: self.version, old, new });
        if table.history.len() > HISTORY
            && let Some(forgotten) = table.history.pop_front()
        {
            table.compacted = forgotten.version;
        }
    }
}

fn owner_edges(object: &Value) -> impl Iterator<Item = (String, String)> {
    owners(object).map(|owner| (owner.to_owned(), meta(object, "uid").to_owned()))
}

/// The UIDs of an object's owners.
fn owners(object: &Value) -> impl Iterator<Item = &str> {
    meta_list(object, "ownerReferences").iter().filter_map(|owner| owner["uid"].as_str())
}
