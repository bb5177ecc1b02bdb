//! Who waits for what, where, and whose turn it is.
//!
//! Requests with the same selector key stand in one line at each location that they may go to, so what a location is
//! asked grows with the kinds of request and not with their number.

use std::collections::{BTreeMap, BTreeSet, HashMap, btree_map::Entry};

use smol_str::SmolStr;
use usher_allocation::{MAX_BYTES_OF_SELECTOR_KEYS, SelectorKey};
use usher_api::receipt::Digest;

use crate::routing::table::Location;

/// A request's place in the order of arrival. It keeps it until it is answered.
pub type Number = u64;

/// The servers that one key could take.
pub struct Offer {
    pub key: Digest,
    pub servers: Vec<SmolStr>,
    /// How many requests to send to each.
    pub seats: usize,
}

struct Waiter<Waker> {
    key: Digest,
    locations: Vec<Location>,
    waker: Waker,
}

struct Line {
    key: SelectorKey,
    members: BTreeSet<Number>,
}

#[derive(Default)]
struct AtLocation {
    by_key: BTreeMap<Digest, Line>,
    bytes: usize,
}

/// A `Waker` is the means to wake one request.
pub struct Lines<Waker> {
    waiters: BTreeMap<Number, Waiter<Waker>>,
    lines: BTreeMap<Location, AtLocation>,
}

impl<Waker> Default for Lines<Waker> {
    fn default() -> Self {
        Self { waiters: BTreeMap::new(), lines: BTreeMap::new() }
    }
}

impl<Waker> Lines<Waker> {
    pub fn has_line(&self, location: &Location, key: Digest) -> bool {
        self.lines.get(location).is_some_and(|lines| lines.by_key.contains_key(&key))
    }

    pub fn has_any_at(&self, location: &Location) -> bool {
        self.lines.contains_key(location)
    }

    pub fn has_room(&self, location: &Location, key: &SelectorKey) -> bool {
        let used = self.lines.get(location).map_or(0, |lines| lines.bytes);
        self.has_line(location, key.id) || used + key.size <= MAX_BYTES_OF_SELECTOR_KEYS
    }

    /// Returns the locations at which it has begun a line.
    pub fn join(
        &mut self,
        number: Number,
        key: &SelectorKey,
        locations: Vec<Location>,
        waker: Waker,
    ) -> Vec<Location> {
        let mut begun = Vec::new();
        for location in &locations {
            let AtLocation { by_key, bytes } = self.lines.entry(location.clone()).or_default();
            let line = by_key.entry(key.id).or_insert_with(|| {
                *bytes += key.size;
                begun.push(location.clone());
                Line { key: key.clone(), members: BTreeSet::new() }
            });
            line.members.insert(number);
        }
        self.waiters.insert(number, Waiter { key: key.id, locations, waker });
        begun
    }

    /// Takes it out of every line. None if it stood in none.
    pub fn leave(&mut self, number: Number) -> Option<(Waker, Vec<Location>)> {
        let Waiter { key, locations, waker } = self.waiters.remove(&number)?;
        for location in &locations {
            let Some(AtLocation { by_key, bytes }) = self.lines.get_mut(location) else { continue };
            if let Entry::Occupied(mut line) = by_key.entry(key) {
                line.get_mut().members.remove(&number);
                if line.get().members.is_empty() {
                    *bytes -= line.remove().key.size;
                }
            }
            if by_key.is_empty() {
                self.lines.remove(location);
            }
        }
        Some((waker, locations))
    }

    pub fn keys_at(&self, location: &Location) -> Vec<SelectorKey> {
        let lines = self.lines.get(location).into_iter().flat_map(|lines| lines.by_key.values());
        lines.map(|line| line.key.clone()).collect()
    }

    /// The requests to send for these servers, oldest first. One for which none is left holds up no other.
    pub fn next_up(&self, location: &Location, offers: &[Offer]) -> Vec<(Number, Digest)> {
        let Some(lines) = self.lines.get(location) else { return Vec::new() };
        let mut candidates = Vec::new();
        for offer in offers {
            let members = lines.by_key.get(&offer.key).into_iter().flat_map(|line| &line.members);
            candidates.extend(members.take(offer.servers.len() * offer.seats).map(|number| (*number, offer)));
        }
        candidates.sort_unstable_by_key(|(number, _)| *number);
        candidates.dedup_by_key(|(number, _)| *number);
        let mut sent: HashMap<&str, usize> = HashMap::new();
        candidates.retain(|(_, offer)| {
            let has_seat =
                |server: &&SmolStr| sent.get(server.as_str()).is_none_or(|sent| *sent < offer.seats);
            offer.servers.iter().find(has_seat).map(|server| *sent.entry(server).or_default() += 1).is_some()
        });
        candidates.into_iter().map(|(number, offer)| (number, offer.key)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use usher_allocation::{Request, Selector};

    const HERE: Location = Location::Local(SmolStr::new_static("here"));
    const THERE: Location = Location::Local(SmolStr::new_static("there"));

    fn key(fleet: char) -> SelectorKey {
        SelectorKey::of(&Request::new([Selector::fleet(fleet)]).validate().unwrap())
    }

    /// Each letter is one request's key, in order of arrival.
    fn lines_of(keys: &str) -> Lines<()> {
        let mut all = Lines::default();
        for (number, fleet) in (0..).zip(keys.chars()) {
            all.join(number, &key(fleet), vec![HERE, THERE], ());
        }
        all
    }

    #[test]
    fn each_server_goes_to_the_oldest_request_that_could_take_it() {
        for (keys, offers, expected) in [
            ("aaa", &[('a', "xy", 1)][..], &[0, 1][..]),
            ("abab", &[('b', "x", 1)], &[1]),
            ("baab", &[('a', "x", 1), ('b', "x", 1)], &[0]),
            ("aaab", &[('a', "x", 1), ('b', "xy", 1)], &[0, 3]),
            ("aaaa", &[('a', "x", 3)], &[0, 1, 2]),
            ("aa", &[('c', "x", 1), ('a', "", 1)], &[]),
        ] {
            let offer = |&(fleet, servers, seats): &(char, &str, usize)| Offer {
                key: key(fleet).id,
                servers: servers.chars().map(|name| name.to_string().into()).collect(),
                seats,
            };
            let called = lines_of(keys).next_up(&HERE, &offers.iter().map(offer).collect::<Vec<_>>());
            assert_eq!(called.into_iter().map(|(number, _)| number).collect::<Vec<_>>(), expected, "{keys}");
        }
    }

    #[test]
    fn a_request_leaves_every_line_at_once_and_can_return_to_its_place() {
        let (mut all, offer) =
            (lines_of("aa"), [Offer { key: key('a').id, servers: vec!["x".into()], seats: 1 }]);
        all.leave(0);
        assert_eq!(all.next_up(&THERE, &offer)[0].0, 1);
        assert_eq!(all.join(0, &key('a'), vec![THERE], ()), []);
        assert_eq!([&HERE, &THERE].map(|location| all.next_up(location, &offer)[0].0), [1, 0]);
        assert!(all.leave(0).is_some() && all.leave(1).is_some() && all.leave(1).is_none());
        assert!(all.lines.is_empty());
    }

    #[test]
    fn only_a_new_kind_of_request_needs_room_for_a_line() {
        let (mut all, large) =
            (lines_of(""), |fleet| SelectorKey { size: MAX_BYTES_OF_SELECTOR_KEYS / 2 + 1, ..key(fleet) });
        all.join(0, &large('a'), vec![HERE], ());
        assert!(all.has_room(&HERE, &large('a')) && all.has_room(&THERE, &large('b')));
        assert!(!all.has_room(&HERE, &large('b')));
        all.leave(0);
        assert!(all.has_room(&HERE, &large('b')));
    }
}
