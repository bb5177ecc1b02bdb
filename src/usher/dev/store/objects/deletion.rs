//! Deleting: preconditions, finalizers, and the work of Kubernetes' garbage collector, done in the same step.

use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::DeleteOptions;
use serde_json::Value;
use strum::IntoEnumIterator as _;

use super::{Key, Objects, key_of, owners};
use crate::dev::store::{
    Kind, Status,
    rules::{self, meta, meta_list},
    selector::Selector,
};

/// Holds an owner until its dependents are gone.
const FOREGROUND: &str = "foregroundDeletion";

/// Deletes objects, and collects the garbage that a write leaves.
pub struct Collector<'a>(pub &'a mut Objects);

impl Collector<'_> {
    /// Returns the object as marked for deletion, whether or not something still holds it.
    pub fn delete(&mut self, kind: Kind, key: &Key, options: &DeleteOptions) -> Result<Arc<Value>, Status> {
        let old = self.0.get(kind, key)?;
        let wanted = options.preconditions.clone().unwrap_or_default();
        rules::check_precondition(kind, &old, "uid", wanted.uid.as_deref())?;
        rules::check_precondition(kind, &old, "resourceVersion", wanted.resource_version.as_deref())?;

        let uid = meta(&old, "uid");
        let mut new = rules::deleting(kind, &old, options.grace_period_seconds);
        match options.propagation_policy.as_deref() {
            None | Some("Background") => {}
            Some("Orphan") => {
                for dependent in Vec::from_iter(self.dependents_of(uid)) {
                    self.remove_from_list(&dependent, "ownerReferences", |owner| owner["uid"] == uid);
                }
            }
            Some("Foreground") if !is_waiting(&old) && self.dependents_of(uid).next().is_some() => {
                let finalizers = meta_list(&old, "finalizers").iter().cloned().chain([FOREGROUND.into()]);
                new["metadata"]["finalizers"] = finalizers.collect();
            }
            Some("Foreground") => {}
            Some(other) => {
                return Err(Status::bad_request(format_args!("unknown propagationPolicy {other:?}")));
            }
        }
        let marked = self.commit(kind, &old, new);
        if is_waiting(&marked) && !is_waiting(&old) {
            self.collect_dependents(uid);
        }
        Ok(marked)
    }

    /// Stores `new` in place of `old`, or removes the object if `new` lets its deletion finish.
    pub(super) fn commit(&mut self, kind: Kind, old: &Arc<Value>, new: Value) -> Arc<Value> {
        if new == **old {
            return old.clone();
        }
        let uid = meta(old, "uid");
        let new = if rules::is_finished(&new) {
            self.0.take(kind, &key_of(old));
            self.collect_dependents(uid);
            if kind == Kind::Namespace {
                self.empty_namespace(meta(old, "name"));
            }
            Arc::new(new)
        } else {
            let new = self.0.put(kind, new);
            self.collect_if_orphaned(uid);
            new
        };
        owners(old).for_each(|owner| self.release_if_childless(owner));
        new
    }

    /// Deletes an object whose owners are all gone, or waiting for it to go.
    ///
    /// An owner that this store never held is taken to exist: fixtures name such owners to look like a
    /// Fleet's servers.
    pub(super) fn collect_if_orphaned(&mut self, uid: &str) {
        let Some((kind, object)) = self.with_uid(uid) else { return };
        let has_left = |owner: &str| match self.with_uid(owner) {
            Some((_, owner)) => is_waiting(&owner),
            None => owner.starts_with(&self.0.uid_prefix),
        };
        if !rules::is_deleting(&object) && owners(&object).next().is_some() && owners(&object).all(has_left) {
            self.commit(kind, &object, rules::deleting(kind, &object, None));
        }
    }

    fn release_if_childless(&mut self, uid: &str) {
        if self.dependents_of(uid).next().is_none() {
            self.remove_from_list(uid, "finalizers", |finalizer| finalizer == FOREGROUND);
        }
    }

    fn remove_from_list(&mut self, uid: &str, field: &str, unwanted: impl Fn(&Value) -> bool) {
        let Some((kind, old)) = self.with_uid(uid) else { return };
        let kept: Vec<_> = meta_list(&old, field).iter().filter(|item| !unwanted(item)).cloned().collect();
        let mut new = Value::clone(&old);
        rules::put(&mut new["metadata"], field, (!kept.is_empty()).then(|| kept.into()).as_ref());
        self.commit(kind, &old, new);
    }

    fn empty_namespace(&mut self, namespace: &str) {
        for kind in Kind::iter() {
            for object in self.0.list(kind, &Selector::in_namespace(namespace)) {
                // It may have gone with an owner earlier in this loop.
                self.delete(kind, &key_of(&object), &DeleteOptions::default()).ok();
            }
        }
    }

    fn with_uid(&self, uid: &str) -> Option<(Kind, Arc<Value>)> {
        let (kind, key) = self.0.by_uid.get(uid)?;
        Some((*kind, self.0.get(*kind, key).ok()?))
    }

    fn dependents_of(&self, uid: &str) -> impl Iterator<Item = String> {
        let edges = self.0.dependents.range((uid.to_owned(), String::new())..);
        edges.take_while(move |(owner, _)| owner == uid).map(|(_, dependent)| dependent.clone())
    }

    fn collect_dependents(&mut self, uid: &str) {
        Vec::from_iter(self.dependents_of(uid))
            .iter()
            .for_each(|dependent| self.collect_if_orphaned(dependent));
    }
}

fn is_waiting(owner: &Value) -> bool {
    rules::is_deleting(owner)
        && meta_list(owner, "finalizers").iter().any(|finalizer| finalizer == FOREGROUND)
}
