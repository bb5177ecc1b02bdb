//! The size of each of a Fleet's sets, as it moves from old templates to the current one.
//!
//! Servers in use stay where they are, so a rollout shares out only the rest: the *free* places. Old sets keep
//! enough of them to hold a floor of Ready servers, and give them up as the new version's servers become Ready.
//! The floor follows the Fleet's size, not how many servers are Ready now, so it cannot sink. Until the
//! new version has proved itself, the last version that did grows to hold that floor whenever the new one cannot.

#[cfg(test)]
mod tests;

use usher_api::{DEFAULT_ROLLOUT_PERCENT, IntOrString, Strategy, StrategyKind, rollout_percent};

use crate::controllers::set::Counts;

/// A set's `spec.replicas`, and what it has.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Set {
    pub size: i64,
    pub has: Counts,
}

impl Set {
    /// Its servers that work.
    pub fn started(&self) -> i64 {
        self.has.ready + self.has.in_use
    }

    fn free(&self) -> i64 {
        (self.size - self.has.in_use).max(0)
    }

    /// The Ready servers that its size lets it keep.
    fn ready(&self) -> i64 {
        self.has.ready.min(self.free())
    }
}

#[derive(Debug, PartialEq, Eq)]
pub struct Sizes {
    pub active: i64,
    pub old: Vec<i64>,
}

/// How far a [preemption](super::preemption) has got.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Phase {
    #[default]
    Rolling,
    /// No old set may have a Pod waiting for the room that is meant for the new one. `victim` is the set that has
    /// yet to give a server up.
    MakingRoom { victim: Option<usize> },
    /// The new Pod has the room.
    Starting,
    /// It did not get Ready in time.
    BackingOff,
}

/// How the new version is doing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Condition {
    /// No server of it has stayed up for long enough, so those that are Ready do not count.
    #[default]
    Unavailable,
    /// One has, but others have no room, fail or are overdue.
    Stalled,
    Progressing,
}

#[derive(Clone, Copy, Debug)]
pub struct Rollout<'a> {
    pub replicas: i64,
    pub strategy: &'a Strategy,
    /// It has the Fleet's template, and may not exist yet.
    pub active: Set,
    pub condition: Condition,
    /// The others, newest first.
    pub old: &'a [Set],
    /// The one of `old` that proved itself last, until `active` has.
    pub fallback: Option<usize>,
    pub phase: Phase,
}

impl Rollout<'_> {
    pub fn sizes(&self) -> Sizes {
        if self.strategy.kind == Some(StrategyKind::Recreate) {
            return Sizes { active: self.share(), old: vec![0; self.old.len()] };
        }
        let old = self.old_sizes();
        Sizes { active: self.active_size(&old), old }
    }

    /// The Ready servers that count towards the floor.
    pub fn ready(&self) -> i64 {
        self.available().has.ready + self.old.iter().map(|set| set.has.ready).sum::<i64>()
    }

    /// The active set, or an empty one while its servers do not count. With nothing to fall back on, they all do.
    pub fn available(&self) -> Set {
        let counts = self.fallback.is_none() || self.condition != Condition::Unavailable;
        if counts { self.active } else { Set::default() }
    }

    /// Whether the new version has proved itself: its working servers have reached the floor.
    ///
    /// `peak_floor` is the highest floor of this rollout, since a burst of allocations lowers the present one.
    pub fn is_proof(&self, peak_floor: i64) -> bool {
        let floor = peak_floor.min(self.replicas - max_unavailable(self.strategy, self.replicas));
        self.condition != Condition::Unavailable && self.active.started() >= floor
    }

    pub fn wanted_ready(&self) -> i64 {
        (self.share() - self.active.has.in_use).max(0)
    }

    pub fn floor(&self) -> i64 {
        self.wanted_ready() - max_unavailable(self.strategy, self.wanted_ready())
    }

    /// The old set that stands in for a new version which cannot hold the floor.
    pub fn standing_in(&self) -> Option<usize> {
        self.fallback.filter(|_| self.condition != Condition::Progressing || self.phase == Phase::BackingOff)
    }

    /// What the servers in use of old sets leave to the active one.
    fn share(&self) -> i64 {
        (self.replicas - self.old.iter().map(|set| set.has.in_use).sum::<i64>()).max(0)
    }

    fn old_sizes(&self) -> Vec<i64> {
        let standing_in = self.standing_in();
        let resize = |(index, (set, free)): (usize, (&Set, i64))| {
            let size = if standing_in == Some(index) {
                let beside = self.old.iter().map(|set| set.has.in_use).sum::<i64>() - set.has.in_use;
                (set.has.in_use + free).min(self.replicas - beside)
            } else if free == 0 {
                // At size 0 a set no longer replaces the servers whose matches end.
                0
            } else {
                set.has.in_use + free
            };
            let most = match self.phase {
                Phase::MakingRoom { victim } => {
                    set.size.min(set.started() - i64::from(victim == Some(index)))
                }
                _ => size,
            };
            size.min(most).max(0)
        };
        self.old.iter().zip(self.old_free_places()).enumerate().map(resize).collect()
    }

    fn old_free_places(&self) -> Vec<i64> {
        let standing_in = self.standing_in();
        let floor = match self.phase {
            Phase::Starting => self.floor() - 1,
            Phase::BackingOff if standing_in.is_some() => self.wanted_ready(),
            _ => self.floor(),
        };
        // Beside a proven version, one that has failed keeps only the servers that are Ready.
        let places = |(index, set): (usize, &Set)| {
            if standing_in.is_none_or(|proven| proven == index) { set.free() } else { set.ready() }
        };
        let mut free: Vec<i64> = self.old.iter().enumerate().map(places).collect();
        let mut excess =
            free.iter().sum::<i64>() - (floor - self.available().ready().min(self.wanted_ready())).max(0);
        // Places whose servers are not Ready go first, from all sets, and only then Ready ones.
        for spared in [Set::ready as fn(&Set) -> i64, |_| 0] {
            for (set, free) in self.old.iter().zip(&mut free) {
                let cut = excess.min(*free - spared(set)).max(0);
                *free -= cut;
                excess -= cut;
            }
        }
        if let Some(proven) = standing_in {
            free[proven] -= excess;
        }
        free
    }

    fn active_size(&self, old_sizes: &[i64]) -> i64 {
        let room_beside = |taken: fn(&Set) -> i64| {
            let old = self.old.iter().zip(old_sizes).map(|(set, &size)| taken(set).max(size));
            self.replicas + max_surge(self.strategy, self.replicas) - old.sum::<i64>()
        };
        let size = self.active.size.max(room_beside(|set| set.size.max(set.has.live)));
        // Even if every replica is in use, the surge pays for one server with which to prove the new version.
        let most = self.share().max(i64::from(self.fallback.is_some() && self.replicas > 0));
        match (self.standing_in(), self.phase) {
            (Some(_), Phase::BackingOff) => size.min(most).min(self.available().started()),
            (Some(_), _) => size.min(most).min(room_beside(|set| set.has.in_use).max(self.active.started())),
            (None, _) => size.min(most),
        }
    }
}

pub fn max_surge(strategy: &Strategy, replicas: i64) -> i64 {
    let limit = strategy.rolling_update.as_ref().and_then(|limits| limits.max_surge.as_ref());
    resolve(limit, |percent| (replicas * percent + 99) / 100)
}

pub fn max_unavailable(strategy: &Strategy, wanted_ready: i64) -> i64 {
    let limit = strategy.rolling_update.as_ref().and_then(|limits| limits.max_unavailable.as_ref());
    let allowed = resolve(limit, |percent| wanted_ready * percent / 100);
    // No percentage gives up the last Ready server. The surge is enough to move the rollout then.
    if matches!(limit, Some(IntOrString::Int(_))) { allowed } else { allowed.min(wanted_ready - 1).max(0) }
}

/// At least 1, or a rollout could not move. A limit that no webhook has checked counts as the default.
fn resolve(limit: Option<&IntOrString>, share: impl Fn(i64) -> i64) -> i64 {
    let percent = match limit {
        Some(IntOrString::Int(number)) => return i64::from(*number).max(1),
        Some(IntOrString::String(text)) => rollout_percent(text),
        None => None,
    };
    share(percent.unwrap_or(DEFAULT_ROLLOUT_PERCENT).into()).max(1)
}
