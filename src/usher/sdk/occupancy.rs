//! How full a server's counters, lists and players are: when a write should not wait, and what is overfull.

use std::collections::BTreeMap;

use usher_api::{Counter, GameServerStatus};

/// Allocations may take this many places in the time that a write ordinarily waits.
const SCARCE_ROOM: i64 = 8;

/// Something with a count and a capacity.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, derive_more::Display)]
pub enum Tally {
    #[display("Counter {_0}")]
    Counter(String),
    #[display("List {_0}")]
    List(String),
    #[display("The player count")]
    Players,
}

fn tallies(status: &GameServerStatus) -> impl Iterator<Item = (Tally, Counter)> {
    let counters = status.counters.iter().map(|(name, counter)| (Tally::Counter(name.clone()), *counter));
    let lists = status.lists.iter().map(|(name, list)| {
        (Tally::List(name.clone()), Counter { count: list.count(), capacity: list.capacity })
    });
    let players =
        status.players.iter().map(|p| (Tally::Players, Counter { count: p.count, capacity: p.capacity }));
    counters.chain(lists).chain(players)
}

pub fn overfull(status: &GameServerStatus) -> BTreeMap<Tally, Counter> {
    tallies(status).filter(|(_, counter)| counter.is_overfull()).collect()
}

/// Whether the game has taken room that allocations still see as free, and little is left: few places, or no more
/// than twice what it has just taken.
pub fn takes_scarce_room(stored: &GameServerStatus, expected: &GameServerStatus) -> bool {
    // A change never adds or removes a counter or list, so the two are in step.
    tallies(stored).zip(tallies(expected)).any(|((_, before), (_, after))| {
        let taken = before.room() - after.room();
        taken > 0 && after.room() <= SCARCE_ROOM.max(taken.saturating_mul(2))
    })
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn room_is_scarce_when_few_places_are_left_or_they_are_going_fast() {
        for (before, after, is_scarce) in [
            ((6, 16), (7, 16), false),
            ((7, 16), (8, 16), true),
            ((16, 16), (15, 16), false),
            ((16, 16), (16, 16), false),
            ((4, 100), (4, 6), true),
            ((900, 1000), (910, 1000), false),
            ((900, 1000), (940, 1000), true),
        ] {
            for kind in ["counters", "lists", "players"] {
                let status = |(count, capacity): (usize, usize)| {
                    let tally = json!({"count": count, "values": vec![""; count], "capacity": capacity});
                    from_value(json!({kind: if kind == "players" { tally } else { json!({"it": tally}) }}))
                        .unwrap()
                };
                assert_eq!(takes_scarce_room(&status(before), &status(after)), is_scarce, "{kind} {after:?}");
            }
        }
    }
}
