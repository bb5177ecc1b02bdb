//! Deleting: preconditions, finalizers, and the work of Kubernetes' garbage collector, done in the same step.

use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::DeleteOptions;
use serde_json::Value;

use super::{Key, Objects, key_of, owners};
use crate::dev::store::{
    Kind, StatusError,
    rules::{self, meta, meta_list},
    selector::Selector,
};

/// Holds an owner until its dependents are gone.
const FOREGROUND: &str = "foregroundDeletion";

impl Objects {
    /// Returns the object as marked for deletion, whether or not something still holds it.
    pub fn delete(
        &mut self,
        kind: Kind,
        key: &Key,
        options: &DeleteOptions,
    ) -> Result<Arc<Value>, StatusError> {
        let old = self.get(kind, key)?;
        let wanted = options.preconditions.clone().unwrap_or_default();
        for (field, wanted) in [("uid", wanted.uid), ("resourceVersion", wanted.resource_version)] {
            if let Some(wanted) = wanted.filter(|wanted| wanted != meta(&old, field)) {
                let why = format!("Precondition failed: {field} is {}, not {wanted}", meta(&old, field));
                return Err(StatusError::conflict(kind, &key.1, why));
            }
        }

        let uid = meta(&old, "uid");
        let mut new = rules::deleting(kind, &old, options.grace_period_seconds);
        match options.propagation_policy.as_deref() {
            None | Some("Background") => {}
            Some("Orphan") => {
                self.dependents_of(uid).iter().for_each(|dependent| self.disown(dependent, uid));
            }
            Some("Foreground") if !is_waiting(&old) && self.dependents.contains_key(uid) => {
                let finalizers = meta_list(&old, "finalizers").iter().cloned().chain([FOREGROUND.into()]);
                new["metadata"]["finalizers"] = finalizers.collect();
            }
            Some("Foreground") => {}
            Some(other) => {
                return Err(StatusError::bad_request(format_args!("unknown propagationPolicy {other:?}")));
            }
        }
        let marked = self.settle(kind, &old, new);
        if is_waiting(&marked) && !is_waiting(&old) {
            self.dependents_of(uid).iter().for_each(|dependent| self.collect_if_orphaned(dependent));
        }
        Ok(marked)
    }

    /// Stores `new` in place of `old`, or removes the object if `new` lets its deletion finish.
    pub(super) fn settle(&mut self, kind: Kind, old: &Arc<Value>, new: Value) -> Arc<Value> {
        if new == **old {
            return old.clone();
        }
        let uid = meta(old, "uid");
        let new = if rules::is_finished(&new) {
            self.take(kind, &key_of(old));
            self.dependents_of(uid).iter().for_each(|dependent| self.collect_if_orphaned(dependent));
            if kind == Kind::Namespace {
                self.empty_namespace(meta(old, "name"));
            }
            Arc::new(new)
        } else {
            let new = self.put(kind, new);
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
            None => owner.starts_with(&self.uid_prefix),
        };
        if !rules::is_deleting(&object) && owners(&object).next().is_some() && owners(&object).all(has_left) {
            self.settle(kind, &object, rules::deleting(kind, &object, None));
        }
    }

    fn release_if_childless(&mut self, uid: &str) {
        if !self.dependents.contains_key(uid) {
            self.remove_from_list(uid, "finalizers", |finalizer| finalizer == FOREGROUND);
        }
    }

    fn disown(&mut self, uid: &str, owner: &str) {
        self.remove_from_list(uid, "ownerReferences", |reference| reference["uid"] == owner);
    }

    fn remove_from_list(&mut self, uid: &str, field: &str, unwanted: impl Fn(&Value) -> bool) {
        let Some((kind, old)) = self.with_uid(uid) else { return };
        let kept: Vec<_> = meta_list(&old, field).iter().filter(|item| !unwanted(item)).cloned().collect();
        let mut new = Value::clone(&old);
        rules::put(&mut new["metadata"], field, (!kept.is_empty()).then(|| kept.into()).as_ref());
        self.settle(kind, &old, new);
    }

    fn empty_namespace(&mut self, namespace: &str) {
        for kind in Kind::ALL {
            for object in self.list(kind, &Selector::default()) {
                if meta(&object, "namespace") == namespace {
                    // It may have gone with an owner earlier in this loop.
                    self.delete(kind, &key_of(&object), &DeleteOptions::default()).ok();
                }
            }
        }
    }

    fn with_uid(&self, uid: &str) -> Option<(Kind, Arc<Value>)> {
        let (kind, key) = self.by_uid.get(uid)?;
        Some((*kind, self.get(*kind, key).ok()?))
    }

    fn dependents_of(&self, uid: &str) -> Vec<String> {
        self.dependents.get(uid).into_iter().flatten().cloned().collect()
    }
}

fn is_waiting(owner: &Value) -> bool {
    rules::is_deleting(owner)
        && meta_list(owner, "finalizers").iter().any(|finalizer| finalizer == FOREGROUND)
}
