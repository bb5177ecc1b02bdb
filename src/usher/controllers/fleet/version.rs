//! A Fleet's sets, as one reconcile sees them, and which of them last proved that its servers work.

use std::{cmp::Reverse, sync::Arc, time::Duration};

use jiff::Timestamp;
use usher_api::{Fleet, GameServerSet, State};
use usher_kube::{ObjectKey, clock};

use super::{
    fit,
    preemption::{self, Preemption},
    rollout::{self, Condition},
};
use crate::controllers::{
    cache::{Object as _, Stores},
    crash_loop::MIN_READY_TIME,
    records::{Pod, Server},
    requeue::remaining,
    set::Counts,
};

/// Annotation on sets: a number that is highest on the set of a Fleet that proved itself last.
pub const PROVEN: &str = "usher.dev/proven";

pub struct Versions {
    /// It has the Fleet's template.
    pub active: Option<Version>,
    /// Newest first.
    pub old: Vec<Version>,
    /// There is no rollout, and the autoscaler has just answered the end of a match.
    pub follows_a_match: bool,
}

/// One of a Fleet's sets.
pub struct Version {
    pub set: Arc<GameServerSet>,
    pub counted: rollout::Set,
    pub condition: Condition,
    /// It owns nothing at all, not even a server that is leaving or was set aside.
    pub is_empty: bool,
    pub preemption: Preemption,
    /// A server of it has a node, and is not Ready yet.
    pub is_starting: bool,
    /// A server of it is about to free its room on a node.
    pub is_freeing_room: bool,
    pub blocker: Option<Blocker>,
    /// A server of it that is in Error because a quota refused its Pod.
    pub refused: Option<Arc<Server>>,
    /// The server that the active set's preemption names, if it is this set's.
    pub victim: Option<Arc<Server>>,
    /// The value of [`PROVEN`], or 0.
    rank: u64,
}

/// Why a set's new servers have no room.
#[derive(Clone)]
pub enum Blocker {
    /// A Pod that some node would take but for the Pods that are on it.
    Unschedulable(ObjectKey),
    /// The API server's refusal.
    Quota(String),
}

impl Versions {
    /// `None` while the cache is known to be behind.
    pub fn read(stores: &mut Stores, fleet: &Fleet, sets: &[Arc<GameServerSet>]) -> Option<Self> {
        if stores.sets.expected_by(fleet.uid()).count() > 0
            || sets.iter().any(|s| stores.sets.is_outdated(&s.key()))
        {
            return None;
        }
        let (now, generation) = (clock::now(), fleet.metadata.generation.unwrap_or_default());
        let deadline = preemption::deadline(fleet).unwrap_or(preemption::DEFAULT_DEADLINE);
        let (mut old, mut answered) = (Vec::new(), 0);
        for set in sets.iter().filter(|set| set.metadata.deletion_timestamp.is_none()) {
            let mut version = Version::read(stores, set, deadline, now);
            // A match still counts until `spec.replicas` takes account of its end.
            let holds = &stores.owner_state(fleet.uid())?.holds;
            let unknown = holds.unknown_to(generation, set.uid());
            answered += holds.vacancies_of(set.uid()) - unknown;
            version.counted.has.in_use += unknown as i64;
            version.counted.has.live += unknown as i64;
            old.push(version);
        }
        old.sort_by_key(|version| Reverse(version.set.metadata.creation_timestamp.clone()));
        let active =
            old.iter().rposition(|version| version.set.spec.template.is_equivalent(&fleet.spec.template));
        let active = active.map(|index| old.remove(index));
        if let Some(name) = active.as_ref().and_then(|active| active.preemption.victim()) {
            for version in &mut old {
                version.victim = stores.members(&version.set).find(|server| server.key.name == name).cloned();
            }
        }
        Some(Self { follows_a_match: answered > 0 && old.is_empty(), active, old })
    }

    pub fn all(&self) -> impl Iterator<Item = &Version> {
        self.active.iter().chain(&self.old)
    }

    /// The index of the old set to fall back on, unless the active one has proved itself.
    pub fn fallback(&self) -> Option<usize> {
        let works = |(_, version): &(usize, &Version)| version.rank > 0 || version.counted.started() > 0;
        let best = (self.old.iter().enumerate().filter(works))
            .min_by_key(|(_, version)| Reverse((version.rank, version.counted.size > 0)));
        best.map(|(index, _)| index).filter(|_| !self.is_proven())
    }

    /// A set whose [`PROVEN`] should be written, and the value. `shows_proof` is about the active one.
    pub fn unrecorded_proof(&self, shows_proof: bool) -> Option<(&Version, u64)> {
        let proved = self.active.as_ref().filter(|_| shows_proof && !self.is_proven());
        // The servers that show a fallback to work may all be gone by the time that it is needed.
        let fallback = || self.fallback().map(|index| &self.old[index]).filter(|version| version.rank == 0);
        let highest = self.all().map(|version| version.rank).max().unwrap_or(0);
        Some((proved.or_else(fallback)?, highest.checked_add(1)?))
    }

    /// Whether time, or a Pod's condition, may change the next reconcile.
    pub fn is_unsettled(&self) -> bool {
        let is_proving = self.active.as_ref().is_some_and(|active| active.counted.started() > 0);
        let is_rolling = self.fallback().is_some() || self.old.iter().any(|version| version.counted.size > 0);
        let is_preempting = self.active.as_ref().is_some_and(|active| active.preemption.victim().is_some());
        (is_proving && !self.is_proven()) || is_rolling || is_preempting
    }

    fn is_proven(&self) -> bool {
        let highest_old = self.old.iter().map(|version| version.rank).max().unwrap_or(0);
        self.active.as_ref().is_some_and(|active| active.rank > highest_old)
    }
}

impl Version {
    /// It has working servers, but none has stayed up for long enough yet.
    pub fn is_settling(&self) -> bool {
        self.condition == Condition::Unavailable && self.counted.started() > 0
    }

    fn read(stores: &mut Stores, set: &Arc<GameServerSet>, deadline: Duration, now: Timestamp) -> Self {
        let cause = stores.owner_state(set.uid()).map(|owner| owner.crash_loop.cause.clone());
        let stores = &*stores;
        let expected = stores.servers.expected_by(set.uid()).count();
        let counted =
            rollout::Set { size: set.spec.replicas.into(), has: Counts::of(stores.members(set), expected) };
        let staying = || stores.members(set).filter(|server| !server.is_leaving());
        let unready: Vec<_> = staying().filter(|server| server.state.is_before_ready()).collect();
        let pods = || unready.iter().filter_map(|server| stores.pods.get(&server.key));
        let lacks_room =
            |pod: &&Arc<Pod>| pod.unschedulable.as_ref().is_some_and(|(why, _)| fit::is_about_room(why));
        let unschedulable = pods().find(lacks_room).map(|pod| Blocker::Unschedulable(pod.key.clone()));
        let is_refused = unready.is_empty() && counted.started() < counted.size;
        let is_overdue = |server: &&Arc<Server>| {
            server.started.is_none() && remaining(deadline, server.first_seen, now).is_none()
        };
        let is_stalled = cause.as_ref().is_some_and(|cause| !cause.is_empty())
            || pods().any(|pod| pod.unschedulable.is_some())
            || unready.iter().any(is_overdue);
        let condition = match staying().any(|server| has_stayed_up(server, now)) {
            false => Condition::Unavailable,
            true if is_stalled => Condition::Stalled,
            true => Condition::Progressing,
        };
        let quota = cause.filter(|cause| is_refused && is_about_quota(cause)).map(Blocker::Quota);
        let was_refused = |server: &&Arc<Server>| {
            server.state == State::Error
                && server.failure.as_deref().is_some_and(is_about_quota)
                && !stores.servers.is_outdated(&server.key)
        };
        let rank = set.metadata.annotations.as_ref().and_then(|all| all.get(PROVEN)?.parse().ok());
        Self {
            counted,
            condition,
            is_empty: expected + stores.servers.count_owned_by(set.uid()) == 0,
            preemption: Preemption::of(set),
            is_starting: pods().any(|pod| !pod.node.is_empty()),
            is_freeing_room: stores.members(set).any(|server| server.is_leaving() && !server.node.is_empty()),
            blocker: unschedulable.or(quota),
            refused: staying().find(was_refused).cloned(),
            victim: None,
            rank: rank.unwrap_or(0),
            set: set.clone(),
        }
    }
}

fn is_about_quota(failure: &str) -> bool {
    failure.contains("exceeded quota")
}

/// An allocation shows nothing by itself: a game that crashes just after Ready gets them too.
fn has_stayed_up(server: &Server, now: Timestamp) -> bool {
    (server.state == State::Ready || server.state.is_in_use())
        && server.started.is_some_and(|started| now.duration_since(started) >= MIN_READY_TIME)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::controllers::cache::Record as _;

    #[test]
    fn a_server_has_stayed_up_five_seconds_after_it_first_worked_in_whatever_state() {
        let at = |second| Timestamp::from_second(second).unwrap();
        for (state, now, expected) in [
            (State::Ready, 4, false),
            (State::Allocated, 4, false),
            (State::Ready, 5, true),
            (State::Allocated, 5, true),
            (State::Unhealthy, 5, false),
        ] {
            let mut server = Server { state, started: Some(at(4)), entered: at(4), ..Server::default() };
            server.inherit(&Server { state: State::Reserved, started: Some(at(0)), ..Server::default() });
            assert_eq!(has_stayed_up(&server, at(now)), expected, "{state} at {now}");
        }
    }
}
