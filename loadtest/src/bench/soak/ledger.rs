//! What the matchmaker was told, set against what the clusters hold.

use std::collections::BTreeMap;

use rig::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Finding {
    Duplicate,
    /// A key was sent again, and got no server or another.
    Forgotten,
    Stray,
    Ended,
}

/// A region, and the name of a server there.
pub type Place = (String, String);

/// The answers that named each server, until it has been full and all its matches are over.
#[derive(Default)]
pub struct Ledger {
    open: BTreeMap<Place, Tally>,
}

#[derive(Default)]
struct Tally {
    answers: u64,
    over: u64,
}

impl Ledger {
    pub fn answered(&mut self, place: &Place, capacity: u64) -> Option<Finding> {
        let tally = self.open.entry(place.clone()).or_default();
        tally.answers += 1;
        (tally.answers > capacity).then_some(Finding::Duplicate)
    }

    /// Notes that one match is over. If the server is thereby done with, returns how many it has had.
    pub fn over(&mut self, place: &Place, capacity: u64) -> Option<u64> {
        let tally = self.open.get_mut(place)?;
        tally.over += 1;
        if tally.over < tally.answers.max(capacity) {
            return None;
        }
        self.open.remove(place).map(|tally| tally.answers)
    }

    /// Every difference from `held`, the matches that each server is holding.
    pub fn audit(&self, held: &BTreeMap<Place, u64>) -> Vec<(Finding, Place)> {
        let mut places: BTreeMap<_, _> = held.keys().map(|place| (place, 0)).collect();
        places.extend(self.open.iter().map(|(place, tally)| (place, tally.answers)));
        let differences = |(place, answers): (&Place, u64)| {
            let found = compare(answers, held.get(place).copied().unwrap_or(0));
            found.map(|finding| (finding, place.clone())).collect::<Vec<_>>()
        };
        places.into_iter().flat_map(differences).collect()
    }
}

/// How many matches a stored GameServer is holding.
pub fn matches_on(server: &Value) -> u64 {
    if server["status"]["state"] != "Allocated" || server["metadata"]["deletionTimestamp"].is_string() {
        return 0;
    }
    server["status"]["counters"]["rooms"]["count"].as_u64().unwrap_or(1)
}

/// One finding for each match by which a server differs from its answers.
pub fn compare(answers: u64, held: u64) -> impl Iterator<Item = Finding> {
    let finding = if held > answers { Finding::Stray } else { Finding::Ended };
    (0..answers.abs_diff(held)).map(move |_| finding)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn place(server: &str) -> Place {
        ("eu".into(), server.into())
    }

    #[test]
    fn a_server_is_a_duplicate_only_while_its_first_match_lasts() {
        let (mut ledger, arena) = (Ledger::default(), place("arena"));
        assert_eq!(ledger.answered(&arena, 1), None);
        assert_eq!(ledger.over(&arena, 1), Some(1));
        assert_eq!(ledger.answered(&arena, 1), None);
        assert_eq!(ledger.answered(&arena, 1), Some(Finding::Duplicate));
    }

    #[test]
    fn a_lobby_is_done_with_once_it_has_been_full_and_is_empty() {
        let (mut ledger, lobby) = (Ledger::default(), place("lobby"));
        ledger.answered(&lobby, 2);
        assert_eq!(ledger.over(&lobby, 2), None);
        ledger.answered(&lobby, 2);
        assert_eq!(ledger.over(&lobby, 2), Some(2));
    }

    #[test]
    fn the_audit_finds_what_is_held_for_no_one_and_what_is_no_longer_held() {
        let mut ledger = Ledger::default();
        for server in ["exact", "extra-room", "gone"] {
            ledger.answered(&place(server), 5);
        }
        let held = [("exact", 1), ("extra-room", 2), ("ready", 0), ("unknown", 1)];
        assert_eq!(
            ledger.audit(&held.map(|(server, matches)| (place(server), matches)).into()),
            [
                (Finding::Stray, place("extra-room")),
                (Finding::Ended, place("gone")),
                (Finding::Stray, place("unknown"))
            ]
        );
    }
}
