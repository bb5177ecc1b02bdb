//! Sharing room that is too small for two versions.
//!
//! A new Pod that waits for an old server's ports or resources gets them, one server at a time, even below the
//! rollout's floor. Whenever the new version holds room that the floor needs, it has a deadline to get Ready. If it
//! misses that, the room goes back to the old version, and the next try waits.
//!
//! The state is an annotation on the active set, so it outlives a leader and ends with its version.

#[cfg(test)]
mod tests;

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use smol_str::SmolStr;
use usher_api::{Fleet, GameServerSet, State, parse_duration};

use super::{
    rollout::{Phase, Rollout},
    version::{Version, Versions},
};
use crate::controllers::{crash_loop::MIN_READY_TIME, requeue::remaining};

pub const ANNOTATION: &str = "usher.dev/preemption";
/// Annotation on Fleets: the deadline of the first try.
const DEADLINE: &str = "usher.dev/progress-deadline";
pub const DEFAULT_DEADLINE: Duration = Duration::from_secs(60);
/// The deadline doubles with each try, so that a slow start gets through in the end.
const DEADLINE_DOUBLINGS: u32 = 4;
const FIRST_PAUSE_IN_DEADLINES: u32 = 10;
const PAUSE_DOUBLINGS: u32 = 7;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Preemption {
    /// The old server that is given up.
    #[serde(skip_serializing_if = "Option::is_none")]
    victim: Option<SmolStr>,
    /// How many servers of the new version worked then.
    started: i64,
    /// When the deadline began to run.
    #[serde(skip_serializing_if = "Option::is_none")]
    since: Option<Timestamp>,
    failures: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    failed_at: Option<Timestamp>,
}

/// What the rollout shows now.
#[derive(Clone, Copy, Debug, Default)]
pub struct Progress {
    /// The servers of the new version that work, once one has stayed up.
    started: i64,
    /// One more has a node.
    is_starting: bool,
    /// The first is Ready, and has yet to stay up.
    is_settling: bool,
    is_below_floor: bool,
    /// The old version stands in for the new one, and finds no room to.
    is_crowded: bool,
    victim: Victim,
}

/// With the index of its set, while that counts it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Victim {
    Free(usize),
    InUse(usize),
    Leaving,
    #[default]
    Gone,
}

impl Progress {
    pub fn of(versions: &Versions, rollout: &Rollout<'_>) -> Self {
        let victim = versions.old.iter().enumerate().find_map(|(index, version)| {
            version.victim.as_ref().map(|server| match server.state {
                _ if server.is_leaving() => Victim::Leaving,
                State::Ready => Victim::Free(index),
                state if state.is_in_use() => Victim::InUse(index),
                // Making room takes every old server that does not work.
                _ => Victim::Leaving,
            })
        });
        let is_settling = versions.active.as_ref().is_some_and(Version::is_settling);
        Self {
            started: rollout.available().started(),
            is_starting: is_settling || versions.active.as_ref().is_some_and(|active| active.is_starting),
            is_settling,
            is_below_floor: rollout.ready() < rollout.floor(),
            is_crowded: rollout.standing_in().is_some_and(|index| versions.old[index].blocker.is_some()),
            victim: victim.unwrap_or_default(),
        }
    }
}

/// The error says what is wrong with the Fleet's annotation.
pub fn deadline(fleet: &Fleet) -> Result<Duration, String> {
    let text = fleet.metadata.annotations.as_ref().and_then(|all| all.get(DEADLINE));
    match text.map(|text| parse_duration(text)) {
        None => Ok(DEFAULT_DEADLINE),
        Some(Ok(Duration::ZERO)) => Err(format!("{DEADLINE} is ignored: it must be more than zero")),
        Some(parsed) => parsed.map_err(|error| format!("{DEADLINE} is ignored: {error}")),
    }
}

/// The server of another set that is given up for `set`.
pub fn victim_of(set: &GameServerSet) -> Option<SmolStr> {
    Preemption::of(set).victim
}

impl Preemption {
    pub fn of(set: &GameServerSet) -> Self {
        let text = set.metadata.annotations.as_ref().and_then(|all| all.get(ANNOTATION));
        text.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
    }

    pub fn to_annotation(&self) -> Option<String> {
        serde_json::to_string(self).ok().filter(|_| *self != Self::default())
    }

    pub fn victim(&self) -> Option<&str> {
        self.victim.as_deref()
    }

    /// Whether room has been given up for the new version, or is being given back to the old one.
    pub fn is_handing_over(&self) -> bool {
        self.victim.is_some() || self.failed_at.is_some()
    }

    pub fn may_begin(&self, deadline: Duration, now: Timestamp) -> bool {
        self.victim.is_none() && self.since.is_none() && !self.is_backing_off(deadline, now)
    }

    pub fn begin(&self, victim: SmolStr, progress: &Progress) -> Self {
        Self { victim: Some(victim), started: progress.started, ..self.idle() }
    }

    pub fn next(&self, progress: &Progress, deadline: Duration, now: Timestamp) -> Self {
        let start = || Self { since: Some(now), ..self.clone() };
        // A server that got Ready just in time may still show that it stays up.
        let extra = if progress.is_settling { MIN_READY_TIME.unsigned_abs() } else { Duration::ZERO };
        let is_late =
            |since| remaining(self.time_allowed(deadline).saturating_add(extra), since, now).is_none();
        match (&self.victim, self.since) {
            _ if progress.started > self.started => Self::default(),
            (_, Some(since)) if is_late(since) && progress.is_below_floor => Self {
                started: progress.started,
                failures: self.failures.saturating_add(1),
                failed_at: Some(now),
                ..Self::default()
            },
            (Some(_), Some(since)) if is_late(since) => self.idle(),
            (None, Some(_)) if !progress.is_below_floor => self.idle(),
            (Some(_), None) if progress.is_starting => start(),
            // While it waits for them, neither the victim's grace period nor its match counts against it.
            (Some(_), None) => match progress.victim {
                Victim::Gone => start(),
                Victim::InUse(_) if progress.is_below_floor => start(),
                _ => self.clone(),
            },
            // It came by the room without a victim, as when a match ended.
            _ if self.may_begin(deadline, now)
                && (progress.is_starting && progress.is_crowded && progress.is_below_floor) =>
            {
                start()
            }
            _ => self.clone(),
        }
    }

    pub fn phase(&self, progress: &Progress, deadline: Duration, now: Timestamp) -> Phase {
        match (&self.victim, progress.victim) {
            (None, _) if self.is_backing_off(deadline, now) => Phase::BackingOff,
            (None, _) => Phase::Rolling,
            _ if progress.is_starting => Phase::Starting,
            (_, Victim::Free(set) | Victim::InUse(set)) => Phase::MakingRoom { victim: Some(set) },
            _ => Phase::MakingRoom { victim: None },
        }
    }

    /// The reason and message of the warning that the step from `before` is worth.
    pub fn event(&self, before: &Self, deadline: Duration) -> Option<(&'static str, String)> {
        let show = |time| format!("{:#}", SignedDuration::try_from(time).unwrap_or(SignedDuration::MAX));
        let allowed = show(before.time_allowed(deadline));
        if self.failures > before.failures {
            let pause = show(self.pause(deadline));
            let message = format!(
                "no new server got Ready within {allowed} and stayed up, so the old version keeps its room for \
                 {pause}; the annotation {DEADLINE} allows more time"
            );
            return Some(("ProgressDeadlineExceeded", message));
        }
        let victim = self.victim.as_ref().filter(|_| before.victim.is_none())?;
        let message =
            format!("the new version needs the room of GameServer {victim}, and has {allowed} to get Ready");
        Some(("Preempting", message))
    }

    fn idle(&self) -> Self {
        Self { victim: None, since: None, failed_at: None, ..*self }
    }

    fn is_backing_off(&self, deadline: Duration, now: Timestamp) -> bool {
        self.failed_at.is_some_and(|at| remaining(self.pause(deadline), at, now).is_some())
    }

    fn time_allowed(&self, deadline: Duration) -> Duration {
        deadline.saturating_mul(1 << self.failures.min(DEADLINE_DOUBLINGS))
    }

    fn pause(&self, deadline: Duration) -> Duration {
        deadline
            .saturating_mul(FIRST_PAUSE_IN_DEADLINES << self.failures.saturating_sub(1).min(PAUSE_DOUBLINGS))
    }
}
