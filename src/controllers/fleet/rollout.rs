//! The size of each of a Fleet's sets, as it moves from old templates to the current one.
//!
//! Servers in use stay where they are, so a rollout shares out only the rest: the *free* places. Old sets keep
//! enough of them to hold a floor of Ready servers, and give them up as the new version's servers become Ready.
//! The floor follows the Fleet's size, not how many servers are Ready now, so it cannot sink.

#[cfg(test)]
mod tests;

use crate::{
    controllers::set::Census,
    resources::{DEFAULT_ROLLOUT_PERCENT, IntOrString, Strategy, StrategyKind, rollout_percent},
};

/// A set's `spec.replicas`, and what it has.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Set {
    pub size: i64,
    pub has: Census,
}

impl Set {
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

/// `active` has the Fleet's template, and may not exist yet. `old` are the others, newest first.
pub fn sizes(replicas: i64, strategy: &Strategy, active: Set, old: &[Set]) -> Sizes {
    let share = (replicas - old.iter().map(|set| set.has.in_use).sum::<i64>()).max(0);
    if strategy.kind == Some(StrategyKind::Recreate) {
        return Sizes { active: share, old: vec![0; old.len()] };
    }
    let room = replicas + max_surge(strategy, replicas)
        - old.iter().map(|set| set.size.max(set.has.live)).sum::<i64>();
    let active = Set { size: active.size.max(room).min(share), ..active };

    let wanted_ready = (share - active.has.in_use).max(0);
    let floor = wanted_ready - max_unavailable(strategy, wanted_ready);
    let mut free: Vec<i64> = old.iter().map(Set::free).collect();
    let mut excess = free.iter().sum::<i64>() - (floor - active.ready()).max(0);
    // Places whose servers are not Ready go first, from all sets, and only then Ready ones.
    for spared in [Set::ready as fn(&Set) -> i64, |_| 0] {
        for (set, free) in old.iter().zip(&mut free) {
            let cut = excess.min(*free - spared(set)).max(0);
            *free -= cut;
            excess -= cut;
        }
    }

    // At size 0 a set no longer replaces the servers whose matches end. That waits until the new version has
    // shown that it starts, unless there is no room for it to try.
    let may_drain = active.has.ready + active.has.in_use > 0 || share == 0;
    let resize = |(set, free): (&Set, i64)| {
        if free == 0 && may_drain { 0 } else { set.size.min(set.has.in_use + free) }
    };
    Sizes { active: active.size, old: old.iter().zip(free).map(resize).collect() }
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
