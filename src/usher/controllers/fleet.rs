//! Keeps one set for each Fleet's current template, and winds the others down.

mod fit;
mod preemption;
mod rollout;
mod version;
mod victim;

use std::{sync::Arc, time::Duration};

use aws_lc_rs::digest::{SHA256, digest};
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use tokio::time::Instant;
use usher_api::{
    Fleet, GameServer, GameServerSet, GameServerSetSpec, State, StrategyKind, demand::GROWTH, keys,
};
use usher_kube::{ApiError, Collection, ObjectKey, clock};

pub use self::preemption::victim_of;
use self::{
    preemption::{Preemption, Progress},
    rollout::{Phase, Rollout},
    version::{PROVEN, Version, Versions},
};
use super::{
    autoscaler::stored_growth,
    cache::{Object as _, OwnerState, Record as _, Stores},
    context::{Context, Written, replacing, subject},
    crash_loop::CrashLoop,
    naming,
    requeue::{Requeue, earliest},
    set::fleet_status,
};

/// Shorter than a set's, so that the two waits seldom add up.
const STATUS_INTERVAL: Duration = Duration::from_millis(200);
/// No status shows that a Pod has no room, or that a server has stayed Ready, so a rollout looks for itself.
const POLL: Duration = Duration::from_secs(1);

pub async fn reconcile(ctx: Arc<Context>, key: ObjectKey) -> Result<Requeue, ApiError> {
    let ctx = &*ctx;
    let (fleet, is_autoscaled, sets, versions, allocations, held) = {
        let stores = &mut *ctx.cache.lock();
        let fleet = stores.fleets.current(&key).filter(|fleet| fleet.metadata.deletion_timestamp.is_none());
        let Some(fleet) = fleet.cloned() else { return Ok(None) };
        let sets: Vec<_> = stores.sets.owned_by(fleet.uid()).cloned().collect();
        let is_autoscaled = stores.autoscalers.elected(&key).is_some();
        let (shrink_delay, vacancy_expiry) = check_holds(stores, &fleet, is_autoscaled);
        let versions = Versions::read(stores, &fleet, &sets).filter(|_| shrink_delay.is_none());
        let allocations = stores.owner_state(fleet.uid()).map_or(0, |owner| owner.allocations);
        (fleet, is_autoscaled, sets, versions, allocations, earliest([shrink_delay, vacancy_expiry]))
    };
    if !is_autoscaled && stored_growth(&fleet).is_some() {
        return ctx.annotate(&*fleet, GROWTH, None).await.map(|_| None);
    }
    let rolled = match versions {
        Some(versions) => Reconciler { ctx, fleet: &fleet, versions: &versions }.roll().await,
        None => Ok(None),
    };
    if let Err(ApiError::Refused { message, .. }) = &rolled {
        ctx.warn_fleet(&key, "FailedGameServerSet", message);
    }
    let status = fleet_status(&fleet, &sets, allocations, ctx.settings.gates);
    let counted = |owner: &mut OwnerState| owner.allocations -= allocations;
    let status_due = ctx.update_status(&*fleet, [&fleet.status, &status], STATUS_INTERVAL, counted).await?;
    let expectations = ctx.check_expectations::<GameServerSet>(fleet.uid()).await?;
    Ok(earliest([rolled?, held, status_due, expectations]))
}

/// How long the Fleet waits for its autoscaler before it shrinks, and when the next vacancy stops waiting.
fn check_holds(stores: &mut Stores, fleet: &Fleet, is_autoscaled: bool) -> (Requeue, Requeue) {
    let now = Instant::now();
    let Some(owner) = stores.owner_state(fleet.uid()) else { return (None, None) };
    if !is_autoscaled {
        (owner.holds, owner.sizing) = Default::default();
        return (None, None);
    }
    (owner.holds.shrink_delay(fleet.spec.replicas, fleet.status.replicas, now), owner.holds.expire(now))
}

struct Reconciler<'a> {
    ctx: &'a Context,
    fleet: &'a Fleet,
    versions: &'a Versions,
}

impl Reconciler<'_> {
    async fn roll(&self) -> Result<Requeue, ApiError> {
        let (spec, Versions { active, old, .. }) = (&self.fleet.spec, self.versions);
        let is_rolling = spec.strategy.kind != Some(StrategyKind::Recreate) && spec.replicas > 0;
        let mut rollout = Rollout {
            replicas: spec.replicas.into(),
            strategy: &spec.strategy,
            active: active.as_ref().map(|version| version.counted).unwrap_or_default(),
            condition: active.as_ref().map(|version| version.condition).unwrap_or_default(),
            old: &old.iter().map(|version| version.counted).collect::<Vec<_>>(),
            fallback: self.versions.fallback().filter(|_| is_rolling),
            phase: Phase::Rolling,
        };
        let shows_proof =
            active.as_ref().is_some_and(|active| rollout.is_proof(self.peak_floor(active, &rollout)));
        // The sizes follow from what is stored, so that a new leader comes to the same ones.
        if let Some((version, rank)) = self.versions.unrecorded_proof(shows_proof) {
            return self.ctx.annotate(&*version.set, PROVEN, Some(&rank.to_string())).await.map(|_| None);
        }
        if let Some(active) = active {
            let Some(phase) = self.preempt(active, &rollout, is_rolling).await? else { return Ok(None) };
            rollout.phase = phase;
        }
        let sizes = rollout.sizes();

        // If the new set is refused, the old ones stay as they are.
        let mut is_stored = true;
        match active {
            Some(version) => is_stored = self.update(&version.set, sizes.active).await? == Written::Stored,
            None => self.create(sizes.active).await?,
        }
        let mut requeue = self.versions.is_unsettled().then_some(POLL);
        for (index, (version, size)) in old.iter().zip(sizes.old).enumerate() {
            if version.is_empty && version.counted.size == 0 && rollout.fallback != Some(index) {
                requeue = earliest([requeue, self.delete(&version.set).await?]);
            } else {
                is_stored &= self.update(&version.set, size).await? == Written::Stored;
            }
        }
        if is_stored {
            self.release_vacancies();
        }
        self.retire_refused().await?;
        Ok(requeue)
    }

    /// Records the rollout's floor, and returns the highest so far.
    fn peak_floor(&self, active: &Version, rollout: &Rollout<'_>) -> i64 {
        self.ctx.cache.lock().owner_state(active.set.uid()).map_or(0, |owner| {
            owner.peak_floor = rollout.fallback.map_or(0, |_| owner.peak_floor.max(rollout.floor()));
            owner.peak_floor
        })
    }

    /// Once a preemption has freed quota, a server that it refused need not sit out its time in Error. The set's
    /// back-off paces the replacements, should they be refused too.
    async fn retire_refused(&self) -> Result<(), ApiError> {
        let versions = self.versions;
        let has_let_go = |active: &Version| active.preemption.is_handing_over() && !active.is_freeing_room;
        let is_freed = versions.active.as_ref().is_some_and(has_let_go)
            && versions.old.iter().all(|version| version.victim.is_none());
        let refused = versions.all().filter(|_| is_freed).find_map(|version| version.refused.as_ref());
        if let Some(server) = refused {
            self.ctx.patch(&**server, json!({"status": {"state": State::Shutdown}})).await?;
        }
        Ok(())
    }

    /// Lets the sets fill the vacancies that their sizes now take account of.
    fn release_vacancies(&self) {
        let (cache, generation) = (&self.ctx.cache, self.fleet.metadata.generation.unwrap_or_default());
        if self.ctx.with_owner(self.fleet, |owner| owner.holds.release(generation)) == Some(true) {
            self.versions.all().for_each(|version| cache.set_queue.add(&version.set.key()));
        }
    }

    /// Takes the active set's preemption a step further. Returns its phase, or `None` if it had to be stored first.
    async fn preempt(
        &self,
        active: &Version,
        rollout: &Rollout<'_>,
        is_rolling: bool,
    ) -> Result<Option<Phase>, ApiError> {
        let (stored, now) = (&active.preemption, clock::now());
        let deadline = preemption::deadline(self.fleet).unwrap_or_else(|message| {
            self.ctx.warn_fleet(&self.fleet.key(), "InvalidAnnotation", &message);
            preemption::DEFAULT_DEADLINE
        });
        let progress = Progress::of(self.versions, rollout);
        let mut next = if is_rolling { stored.next(&progress, deadline, now) } else { Preemption::default() };
        if is_rolling
            && next == *stored
            && stored.may_begin(deadline, now)
            && let Some(victim) = victim::find(self.ctx, self.fleet, self.versions, rollout).await
        {
            next = stored.begin(victim, &progress);
        }
        if next == *stored {
            return Ok(Some(stored.phase(&progress, deadline, now)));
        }
        let text = next.to_annotation();
        if self.ctx.annotate(&*active.set, preemption::ANNOTATION, text.as_deref()).await? != Written::Stored
        {
            return Ok(None);
        }
        let event = next.event(stored, deadline);
        if let Some((reason, message)) = &event {
            self.ctx.warn_fleet(&self.fleet.key(), reason, message);
        }
        // Preemption frees room, so a set whose servers failed for lack of it ends its back-off.
        for version in self.versions.all().filter(|_| event.is_some() || next.victim().is_some()) {
            self.ctx.with_owner(&*version.set, |owner| owner.crash_loop = CrashLoop::default());
            self.ctx.cache.set_queue.add(&version.set.key());
        }
        Ok(None)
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
        self.ctx.create::<GameServerSet>(&key, self.fleet.uid(), &set).await?;
        let message = format!("Created GameServerSet {} with {size} replicas", key.name);
        self.report("CreatingGameServerSet", &message);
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
            let stores = self.ctx.cache.lock();
            let taken = stores.sets.get(&key).is_some_and(|set| {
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

    async fn update(&self, set: &GameServerSet, size: i64) -> Result<Written, ApiError> {
        let (stored, wanted) = (settings(&set.spec), self.settings(size));
        if stored == wanted {
            return Ok(Written::Stored);
        }
        let written = self.ctx.patch(set, json!({"spec": replacing(&stored, wanted)})).await?;
        let (name, was) = (set.key().name, i64::from(set.spec.replicas));
        let (reason, message) = if size == was {
            ("UpdatingGameServerSet", format!("Updated the settings of GameServerSet {name}"))
        } else {
            ("ScalingGameServerSet", format!("Scaled GameServerSet {name} from {was} to {size}"))
        };
        // An event for each match would bury the others.
        if written == Written::Stored && (size == was || !self.versions.follows_a_match) {
            self.report(reason, &message);
        }
        Ok(written)
    }

    /// Deleting a set deletes its servers, matches and all. So the API server must confirm that it has none.
    async fn delete(&self, set: &GameServerSet) -> Result<Requeue, ApiError> {
        let key = set.key();
        let servers = Collection::of::<GameServer>().in_namespace(&key.namespace);
        let members = servers.labelled(&format!("{}={}", keys::GAME_SERVER_SET, key.name));
        if !self.ctx.cluster.list::<IgnoredAny>(&members).await?.is_empty() {
            return Ok(Some(Duration::from_secs(10)));
        }
        if self.ctx.delete(set).await? == Written::Stored {
            let message = format!("Deleted GameServerSet {}, which was empty", key.name);
            self.report("DeletingGameServerSet", &message);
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
        self.ctx.fleet_events.normal(subject(self.fleet), reason, message);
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
