//! Cluster reports: what a front door knows of a cluster without calling it.
//!
//! A report is a hint. It says where a key has a receipt and where demand can be met, and only a call can say
//! "none". It is soft state: a snapshot and then coalesced changes, which begin again with each stream.

mod fleets;
mod follower;
#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzz;
mod publisher;

use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use smol_str::SmolStr;
use tokio::time::Instant;
use usher_api::{demand::FleetReport, receipt::Digest};

pub use self::{fleets::LocalFleets, follower::Follower, publisher::Publisher};
use crate::wire::{
    pb::usher::{self as pb, ClusterReport, Update},
    report::read_fleet,
};

/// A stream that has been silent for this long has missed three heartbeats.
const STALE_AFTER: Duration = Duration::from_secs(2);
pub const MAX_FLEETS: usize = 1000;
/// In bytes, of its name and its new server as they are sent. Its problems have bounds of their own.
const LARGEST_FLEET: usize = 4 << 10;
/// Of one report, which must fit in a message.
const MAX_KEYS: usize = 200_000;

/// Those of one namespace, by name.
pub type Fleets = Arc<BTreeMap<SmolStr, Arc<FleetReport>>>;

/// Whether a cluster has a receipt for a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hint {
    Absent,
    Present,
    /// Its report is missing, stale or cut short.
    Unknown,
}

/// One namespace of a remote cluster, as it last reported.
#[derive(Default)]
pub struct Report(Mutex<State>);

#[derive(Default)]
struct State {
    /// None while no stream is open.
    heard: Option<Instant>,
    /// It runs stock Agones, or allows us no call about receipts or demand.
    is_refused: bool,
    fleets: Option<Fleets>,
    keys: Option<HashSet<u64>>,
}

impl State {
    fn is_current(&self) -> bool {
        self.heard.is_some_and(|heard| heard.elapsed() < STALE_AFTER)
    }
}

impl Report {
    /// As they last were, however long ago. None if the cluster has not said.
    pub fn fleets(&self) -> Option<Fleets> {
        self.0.lock().fleets.clone()
    }

    pub fn hint(&self, key: Digest) -> Hint {
        let state = self.0.lock();
        match &state.keys {
            Some(keys) if keys.contains(&key.as_seed()) => Hint::Present,
            Some(_) if state.is_current() => Hint::Absent,
            _ if state.is_refused => Hint::Absent,
            _ => Hint::Unknown,
        }
    }

    pub fn is_current(&self) -> bool {
        self.0.lock().is_current()
    }

    pub fn is_refused(&self) -> bool {
        self.0.lock().is_refused
    }

    fn refuse(&self) {
        *self.0.lock() = State { is_refused: true, ..State::default() };
    }

    fn clear_refusal(&self) {
        self.0.lock().is_refused = false;
    }

    fn interrupt(&self) {
        self.0.lock().heard = None;
    }

    /// Returns whether the keys are within `max_keys`. If not, they are dropped.
    fn apply(&self, message: ClusterReport, max_keys: usize) -> bool {
        let state = &mut *self.0.lock();
        (state.heard, state.is_refused) = (Some(Instant::now()), false);
        restart(&mut state.fleets, message.fleets_update());
        restart(&mut state.keys, message.keys_update());
        let has_news = !(message.fleets.is_empty() && message.removed_fleets.is_empty());
        if let Some(fleets) = state.fleets.as_mut().filter(|_| has_news).map(Arc::make_mut) {
            message.removed_fleets.iter().for_each(|name| drop(fleets.remove(name.as_str())));
            for changed in message.fleets.into_iter().filter(is_small) {
                let known = fleets.remove(changed.name.as_str());
                let fleet = read_fleet(changed, known.as_deref()).filter(|_| fleets.len() < MAX_FLEETS);
                fleets.extend(fleet.map(|fleet| (fleet.name.clone(), Arc::new(fleet))));
            }
        }
        if let Some(keys) = &mut state.keys {
            message.removed_keys.iter().for_each(|key| _ = keys.remove(key));
            keys.extend(message.added_keys);
        }
        state.keys.take_if(|keys| keys.len() > max_keys).is_none()
    }
}

fn is_small(fleet: &pb::FleetReport) -> bool {
    fleet.name.len() + fleet.server.as_ref().map_or(0, prost::Message::encoded_len) <= LARGEST_FLEET
}

fn restart<T: Default>(part: &mut Option<T>, update: Update) {
    match update {
        Update::Changes => {}
        Update::Snapshot => *part = Some(T::default()),
        Update::Unknown => *part = None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn keys(update: Update, added: &[Digest], removed: &[Digest]) -> ClusterReport {
        let [added_keys, removed_keys] =
            [added, removed].map(|keys| keys.iter().map(|it| it.as_seed()).collect());
        ClusterReport { keys_update: update.into(), added_keys, removed_keys, ..ClusterReport::default() }
    }

    #[tokio::test(start_paused = true)]
    async fn a_key_is_absent_only_by_a_report_that_is_whole_and_current() {
        let (report, [a, b, c]) = (Report::default(), [b"a", b"b", b"c"].map(|key| Digest::of(&[key])));
        let hints = || [a, b].map(|key| report.hint(key));
        assert_eq!(hints(), [Hint::Unknown; 2]);
        assert!(report.apply(keys(Update::Snapshot, &[a], &[]), 2));
        assert_eq!(hints(), [Hint::Present, Hint::Absent]);
        assert!(report.apply(keys(Update::Changes, &[b], &[a]), 2));
        assert_eq!(hints(), [Hint::Absent, Hint::Present]);
        tokio::time::advance(STALE_AFTER).await;
        assert_eq!(hints(), [Hint::Unknown, Hint::Present]);
        assert!(!report.apply(keys(Update::Changes, &[a, c], &[]), 2));
        assert_eq!(hints(), [Hint::Unknown; 2]);
        report.refuse();
        assert_eq!(hints(), [Hint::Absent; 2]);
    }

    #[test]
    fn a_report_holds_only_so_many_fleets_and_none_that_is_huge() {
        let fleet = |number: usize| {
            let labels =
                [("size".to_owned(), "x".repeat(if number == 0 { LARGEST_FLEET } else { 1 }))].into();
            let server = Some(pb::NewServer { labels, ..pb::NewServer::default() });
            pb::FleetReport { name: number.to_string(), server, ..pb::FleetReport::default() }
        };
        let (report, fleets) = (Report::default(), (0..2 * MAX_FLEETS).map(fleet).collect());
        report
            .apply(ClusterReport { fleets_update: Update::Snapshot.into(), fleets, ..Default::default() }, 0);
        let held = report.fleets().unwrap();
        assert_eq!((held.len(), held.contains_key("0")), (MAX_FLEETS, false));
    }
}
