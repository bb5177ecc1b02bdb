//! Keeps one set for each Fleet's current template, and winds the others down.

mod rollout;

use std::{cmp::Reverse, sync::Arc, time::Duration};

use aws_lc_rs::digest::{SHA256, digest};
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::{
    cache::{Kind as _, Record as _, World},
    naming,
    queue::Again,
    set::{Census, fleet_status},
    shell::{Published, Shell, Written, replacing, soonest, subject},
};
use crate::{
    cluster::{ApiError, Collection, ObjectKey},
    resources::{Fleet, GameServer, GameServerSet, GameServerSetSpec, keys},
};

/// Shorter than a set's, so that the two waits seldom add up.
const STATUS_INTERVAL: Duration = Duration::from_millis(200);

pub async fn pass(shell: &Shell, key: ObjectKey) -> Result<Again, ApiError> {
    let (fleet, sets, versions, allocations) = {
        let world = &mut *shell.cache.lock();
        let fleet = world.fleets.current(&key).filter(|fleet| fleet.metadata.deletion_timestamp.is_none());
        let Some(fleet) = fleet.cloned() else { return Ok(None) };
        let sets: Vec<_> = world.sets.owned_by(fleet.uid()).cloned().collect();
        let versions = Version::all(world, &fleet, &sets);
        let allocations = world.notes(fleet.uid()).map_or(0, |notes| notes.allocations);
        (fleet, sets, versions, allocations)
    };
    let rolled = match versions {
        Some(versions) => Pass { shell, fleet: &fleet }.roll(versions).await,
        None => Ok(None),
    };
    if let Err(ApiError::Refused { message, .. }) = &rolled {
        shell.warn_fleet(&key, "FailedGameServerSet", message);
    }
    let status = fleet_status(&fleet, &sets, allocations, shell.settings.gates);
    let published = shell.publish(&*fleet, [&fleet.status, &status], STATUS_INTERVAL).await?;
    if published == Published::Stored
        && let Some(notes) = shell.cache.lock().notes(fleet.uid())
    {
        notes.allocations -= allocations;
    }
    Ok(soonest([rolled?, published.again(), shell.chase_creates::<GameServerSet>(fleet.uid()).await?]))
}

/// One of a Fleet's sets.
struct Version {
    set: Arc<GameServerSet>,
    counted: rollout::Set,
    /// It owns nothing at all, not even a server that is leaving or was set aside.
    is_empty: bool,
}

impl Version {
    /// Newest first, or `None` while the cache is known to be behind.
    fn all(world: &World, fleet: &Fleet, sets: &[Arc<GameServerSet>]) -> Option<Vec<Self>> {
        if world.sets.expected_by(fleet.uid()).count() > 0
            || sets.iter().any(|s| world.sets.is_outdated(&s.key()))
        {
            return None;
        }
        let version = |set: &Arc<GameServerSet>| {
            let expected = world.servers.expected_by(set.uid()).count();
            Self {
                counted: rollout::Set {
                    size: set.spec.replicas.into(),
                    has: Census::of(world.members(set), expected),
                },
                is_empty: expected + world.servers.count_owned_by(set.uid()) == 0,
                set: set.clone(),
            }
        };
        let mut all: Vec<_> =
            sets.iter().filter(|set| set.metadata.deletion_timestamp.is_none()).map(version).collect();
        all.sort_by_key(|version| Reverse(version.set.metadata.creation_timestamp.clone()));
        Some(all)
    }
}

struct Pass<'a> {
    shell: &'a Shell,
    fleet: &'a Fleet,
}

impl Pass<'_> {
    async fn roll(&self, mut old: Vec<Version>) -> Result<Again, ApiError> {
        let spec = &self.fleet.spec;
        let active = old.iter().rposition(|version| version.set.spec.template.is_equivalent(&spec.template));
        let active = active.map(|index| old.remove(index));
        let counted: Vec<_> = old.iter().map(|version| version.counted).collect();
        let counted_active = active.as_ref().map(|version| version.counted).unwrap_or_default();
        let sizes = rollout::sizes(spec.replicas.into(), &spec.strategy, counted_active, &counted);

        // If the new set is refused, the old ones stay as they are.
        match &active {
            Some(version) => self.update(&version.set, sizes.active).await?,
            None => self.create(sizes.active).await?,
        }
        let mut again = None;
        for (version, size) in old.iter().zip(sizes.old) {
            if version.is_empty && version.counted.size == 0 {
                again = soonest([again, self.delete(&version.set).await?]);
            } else {
                self.update(&version.set, size).await?;
            }
        }
        Ok(again)
    }

    async fn create(&self, size: i64) -> Result<(), ApiError> {
        let (fleet, key) = (self.fleet.key(), self.new_set_key());
        let template = &self.fleet.spec.template;
        let mut set = json!({
            "apiVersion": "agones.dev/v1",
            "kind": "GameServerSet",
            "metadata": {
                "name": key.name,
                "generateName": format!("{}-", fleet.name),
                "namespace": key.namespace,
                "labels": template.metadata.labels,
                "annotations": template.metadata.annotations,
                "ownerReferences": [naming::controlled_by::<Fleet>(&fleet.name, self.fleet.uid())],
            },
            "spec": self.settings(size),
        });
        set["metadata"]["labels"][keys::FLEET] = fleet.name.as_str().into();
        set["spec"]["template"] = template.json().clone();
        self.shell.create::<GameServerSet>(&key, self.fleet.uid(), &set).await?;
        self.report(
            "CreatingGameServerSet",
            &format!("Created GameServerSet {} with {size} replicas", key.name),
        );
        Ok(())
    }

    /// The name follows from the template, so that two leaders in a row cannot each create the set.
    fn new_set_key(&self) -> ObjectKey {
        let fleet = self.fleet.key();
        let hash =
            digest(&SHA256, format!("{}{}", self.fleet.uid(), self.fleet.spec.template.json()).as_bytes());
        let mut number = hash.as_ref().iter().take(7).fold(0, |number, &byte| number << 8 | u64::from(byte));
        loop {
            let key = ObjectKey::new(&fleet.namespace, &naming::child(&fleet.name, number));
            let world = self.shell.cache.lock();
            let taken = world.sets.get(&key).is_some_and(|set| {
                let is_it =
                    set.owner() == Some(self.fleet.uid()) && set.metadata.deletion_timestamp.is_none();
                !(is_it && set.spec.template.is_equivalent(&self.fleet.spec.template))
            });
            if !taken {
                return key;
            }
            number += 1;
        }
    }

    async fn update(&self, set: &GameServerSet, size: i64) -> Result<(), ApiError> {
        let (stored, wanted) = (settings(&set.spec), self.settings(size));
        if stored == wanted
            || self.shell.patch(set, json!({"spec": replacing(&stored, wanted)})).await? != Written::Stored
        {
            return Ok(());
        }
        let (name, was) = (set.key().name, i64::from(set.spec.replicas));
        if size == was {
            self.report("UpdatingGameServerSet", &format!("Updated the settings of GameServerSet {name}"));
        } else {
            self.report("ScalingGameServerSet", &format!("Scaled GameServerSet {name} from {was} to {size}"));
        }
        Ok(())
    }

    /// Deleting a set deletes its servers, matches and all. So the cache's word that it has none is not enough.
    async fn delete(&self, set: &GameServerSet) -> Result<Again, ApiError> {
        let key = set.key();
        let servers = Collection::of::<GameServer>().in_namespace(&key.namespace);
        let members = servers.labelled(&format!("{}={}", keys::GAME_SERVER_SET, key.name));
        if !self.shell.cluster.list::<IgnoredAny>(&members).await?.is_empty() {
            return Ok(Some(Duration::from_secs(10)));
        }
        if self.shell.delete(set).await? == Written::Stored {
            self.report(
                "DeletingGameServerSet",
                &format!("Deleted GameServerSet {}, which was empty", key.name),
            );
        }
        Ok(None)
    }

    /// What every set takes from its Fleet. Old ones too, since theirs are the servers that overflow.
    fn settings(&self, size: i64) -> Value {
        let spec = &self.fleet.spec;
        settings(&GameServerSetSpec {
            replicas: size.try_into().unwrap_or(i32::MAX),
            allocation_overflow: spec.allocation_overflow.clone(),
            scheduling: spec.scheduling,
            priorities: spec.priorities.clone(),
            ..GameServerSetSpec::default()
        })
    }

    fn report(&self, reason: &str, message: &str) {
        self.shell.fleet_events.normal(subject(self.fleet), reason, message);
    }
}

/// A set's spec without its template.
fn settings(spec: &GameServerSetSpec) -> Value {
    let mut settings = json!({"replicas": spec.replicas, "scheduling": spec.scheduling.unwrap_or_default()});
    if !spec.priorities.is_empty() {
        settings["priorities"] = json!(spec.priorities);
    }
    if let Some(marks) = &spec.allocation_overflow {
        settings["allocationOverflow"] = json!(marks);
    }
    settings
}
