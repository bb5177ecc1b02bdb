//! The context that reconcilers share: the client, the cache, and writes that record their expectations in it.

use std::{sync::Arc, time::Duration};

use serde::{Serialize, de::IgnoredAny};
use serde_json::{Map, Value, json};
use tokio::time::Instant;
use usher_kube::{
    ApiError, Cluster, Collection, Events, Head, ObjectKey, ObjectPath, Preconditions, Subject,
};

use super::{
    Settings,
    autoscaler::Autoscalers,
    cache::{Cache, EXPECTATION_TIMEOUT, Kind, OwnerState},
    requeue::Requeue,
};

pub struct Context {
    pub cluster: Cluster,
    pub cache: Arc<Cache>,
    pub autoscalers: Autoscalers,
    pub settings: Settings,
    pub server_events: Events,
    pub set_events: Events,
    pub fleet_events: Events,
    pub autoscaler_events: Events,
}

/// What became of a write that was conditional on the version that had been read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Written {
    Stored,
    /// The object had changed. The informer will deliver the change, which requeues the object.
    Conflict,
}

impl Context {
    /// Creates an object, which counts as expected by `owner` until the watch shows it or it is known not to exist.
    pub async fn create<T: Kind>(
        &self,
        key: &ObjectKey,
        owner: &str,
        object: &Value,
    ) -> Result<Value, ApiError> {
        T::store(&mut self.cache.lock()).expect(key.clone(), owner);
        let collection = Collection::of::<T::Resource>().in_namespace(&key.namespace);
        // Only a Pod is read back whole, since only its schema is not usher's own.
        let permit = self.cluster.permit().await;
        let permit = if object["kind"] == "Pod" { permit } else { permit.metadata_only() };
        let created = permit.create(&collection, object).await;
        if created.as_ref().is_err_and(|error| !error.is_ambiguous()) {
            self.cache.lock().never_created::<T>(key);
        }
        created
    }

    /// Checks the expired expectations of `owner` against the API server, and says when the next one expires.
    pub async fn check_expectations<T: Kind>(&self, owner: &str) -> Result<Requeue, ApiError> {
        let expected: Vec<_> = T::store(&mut self.cache.lock())
            .expected_by(owner)
            .map(|(key, age)| (key.clone(), age))
            .collect();
        for (key, _) in expected.iter().filter(|(_, age)| *age >= EXPECTATION_TIMEOUT) {
            match self.cluster.permit().await.metadata_only().get::<IgnoredAny>(&path::<T>(key)).await {
                Ok(_) => T::store(&mut self.cache.lock()).keep_expecting(key),
                Err(ApiError::NotFound(_)) => self.cache.lock().never_created::<T>(key),
                Err(error) => return Err(error),
            }
        }
        Ok(expected.iter().map(|(_, age)| EXPECTATION_TIMEOUT.saturating_sub(*age)).min())
    }

    pub async fn patch<T: Kind>(&self, read: &T, patch: Value) -> Result<Written, ApiError> {
        self.patch_at(&path::<T>(&read.key()), read, patch).await
    }

    /// `None` removes the annotation.
    pub async fn annotate<T: Kind>(
        &self,
        read: &T,
        key: &str,
        to: Option<&str>,
    ) -> Result<Written, ApiError> {
        self.patch(read, json!({"metadata": {"annotations": {key: to}}})).await
    }

    /// `replacement` carries the version of `read`.
    pub async fn replace<T: Kind>(&self, read: &T, replacement: &Value) -> Result<Written, ApiError> {
        let reply =
            self.cluster.permit().await.metadata_only().replace(&path::<T>(&read.key()), replacement).await;
        self.record_write(read, reply.map(Some))
    }

    pub async fn delete<T: Kind>(&self, read: &T) -> Result<Written, ApiError> {
        let only_if = Preconditions { uid: Some(read.uid()), resource_version: Some(read.version()) };
        let reply = self.cluster.delete(&path::<T>(&read.key()), only_if).await;
        self.record_write(read, reply.map(|()| None))
    }

    /// Deletes with no grace period.
    pub async fn force_delete<T: Kind>(&self, read: &T) -> Result<Written, ApiError> {
        let only_if = Preconditions { uid: Some(read.uid()), resource_version: Some(read.version()) };
        let reply = self.cluster.permit().await.delete_at_once(&path::<T>(&read.key()), only_if).await;
        self.record_write(read, reply.map(|()| None))
    }

    /// Writes a status that differs from the stored one: at once after a lull, and else at most once in `interval`.
    pub async fn update_status<T: Kind, S: Serialize>(
        &self,
        read: &T,
        [stored, wanted]: [&S; 2],
        interval: Duration,
        on_stored: impl FnOnce(&mut OwnerState),
    ) -> Result<Requeue, ApiError> {
        let [stored, wanted] = [json!(stored), json!(wanted)];
        let written = self.with_owner(read, |owner| owner.status_written).flatten();
        // Agones' CRDs prune the selector, so its absence is worth one write and no more.
        let differs =
            |key: &String| stored[key] != wanted[key] && (written.is_none() || key != "labelSelector");
        if ![&stored, &wanted].into_iter().filter_map(Value::as_object).flat_map(Map::keys).any(differs) {
            return Ok(None);
        }
        if let Some(wait) = written.and_then(|at| interval.checked_sub(at.elapsed())) {
            return Ok(Some(wait));
        }
        let patch = json!({"status": replacing(&stored, wanted)});
        let path = path::<T>(&read.key()).subresource("status");
        if self.patch_at(&path, read, patch).await? == Written::Stored {
            self.with_owner(read, |owner| {
                owner.status_written = Some(Instant::now());
                on_stored(owner);
            });
        }
        Ok(None)
    }

    /// Uses the state of a set or Fleet, with the cache locked. `None` once the object is gone.
    pub fn with_owner<T>(&self, owner: &impl Kind, change: impl FnOnce(&mut OwnerState) -> T) -> Option<T> {
        self.cache.lock().owner_state(owner.uid()).map(change)
    }

    /// Says on a Fleet why its servers are not coming. Repeats are dropped, so `message` names no one server.
    pub fn warn_fleet(&self, fleet: &ObjectKey, reason: &str, message: &str) {
        if let Some(fleet) = self.cache.lock().fleets.get(fleet) {
            self.fleet_events.warning(Subject::of(&**fleet), reason, message);
        }
    }

    async fn patch_at<T: Kind>(
        &self,
        path: &ObjectPath,
        read: &T,
        mut patch: Value,
    ) -> Result<Written, ApiError> {
        patch["metadata"]["resourceVersion"] = read.version().into();
        let reply = self.cluster.permit().await.metadata_only().merge_patch(path, &patch).await;
        self.record_write(read, reply.map(Some))
    }

    fn record_write<T: Kind>(
        &self,
        read: &T,
        reply: Result<Option<Head>, ApiError>,
    ) -> Result<Written, ApiError> {
        let written = match reply {
            // A write that changed nothing leaves the watch nothing to show.
            Ok(Some(reply)) if reply.metadata.resource_version == read.version() => {
                return Ok(Written::Stored);
            }
            Ok(_) => Written::Stored,
            Err(ApiError::Conflict(_)) => Written::Conflict,
            // A 404 too is retried: proxies send them, and then no newer version would ever come.
            Err(error) => return Err(error),
        };
        T::store(&mut self.cache.lock()).mark_outdated(read);
        Ok(written)
    }
}

pub fn path<T: Kind>(key: &ObjectKey) -> ObjectPath {
    ObjectPath::of::<T::Resource>(key)
}

pub fn subject<T: Kind>(object: &T) -> Subject {
    Subject::new::<T::Resource>(&object.key(), object.uid())
}

/// The merge patch that turns `stored` into `wanted`: all of `wanted`, and a null for each key that it lacks.
pub fn replacing(stored: &Value, mut wanted: Value) -> Value {
    if let (Some(stored), Some(wanted)) = (stored.as_object(), wanted.as_object_mut()) {
        for (key, was) in stored {
            let value = wanted.entry(key).or_insert(Value::Null);
            *value = replacing(was, value.take());
        }
    }
    wanted
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_replacing_patch_removes_what_is_no_longer_wanted() {
        let mut stored =
            json!({"replicas": 1, "players": {}, "counters": {"a": {"count": 1}, "b": {"count": 2}}});
        let wanted = json!({"replicas": 0, "counters": {"b": {"count": 3}}, "lists": {}});
        let patch = replacing(&stored, wanted.clone());
        json_patch::merge(&mut stored, &patch);
        assert_eq!(stored, wanted);
    }
}
