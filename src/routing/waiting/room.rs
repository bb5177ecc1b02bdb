//! Who waits for what, where, and whose turn it is.
//!
//! Requests that want the same stand in one line at each place that they may go to, so what a place is asked
//! grows with the kinds of request and not with their number.

use std::collections::{BTreeMap, BTreeSet, HashMap, btree_map::Entry};

use smol_str::SmolStr;

use crate::{
    allocation::{MAX_BYTES_OF_WANTS, Want},
    cluster::ObjectKey,
    resources::receipt::Digest,
};

/// Where a server may turn up.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Spot {
    /// A namespace of this cluster.
    Local(SmolStr),
    /// Wherever this policy leads.
    Remote(ObjectKey),
}

/// A request's place in the order of arrival. It keeps it until it is answered.
pub type Number = u64;

/// The servers that one want could take.
pub struct Offer {
    pub want: Digest,
    pub servers: Vec<SmolStr>,
    /// How many requests to send to each.
    pub seats: usize,
}

struct Waiter<Bell> {
    want: Digest,
    spots: Vec<Spot>,
    bell: Bell,
}

struct Line {
    want: Want,
    members: BTreeSet<Number>,
}

#[derive(Default)]
struct Lines {
    by_want: BTreeMap<Digest, Line>,
    bytes: usize,
}

/// A `Bell` is the means to wake one request.
pub struct Room<Bell> {
    waiters: BTreeMap<Number, Waiter<Bell>>,
    lines: BTreeMap<Spot, Lines>,
}

impl<Bell> Default for Room<Bell> {
    fn default() -> Self {
        Self { waiters: BTreeMap::new(), lines: BTreeMap::new() }
    }
}

impl<Bell> Room<Bell> {
    pub fn has_line(&self, spot: &Spot, want: Digest) -> bool {
        self.lines.get(spot).is_some_and(|lines| lines.by_want.contains_key(&want))
    }

    pub fn has_lines(&self, spot: &Spot) -> bool {
        self.lines.contains_key(spot)
    }

    pub fn has_room(&self, spot: &Spot, want: &Want) -> bool {
        let used = self.lines.get(spot).map_or(0, |lines| lines.bytes);
        self.has_line(spot, want.id) || used + want.size <= MAX_BYTES_OF_WANTS
    }

    /// Returns the spots at which it has begun a line.
    pub fn join(&mut self, number: Number, want: &Want, spots: Vec<Spot>, bell: Bell) -> Vec<Spot> {
        let mut begun = Vec::new();
        for spot in &spots {
            let Lines { by_want, bytes } = self.lines.entry(spot.clone()).or_default();
            let line = by_want.entry(want.id).or_insert_with(|| {
                *bytes += want.size;
                begun.push(spot.clone());
                Line { want: want.clone(), members: BTreeSet::new() }
            });
            line.members.insert(number);
        }
        self.waiters.insert(number, Waiter { want: want.id, spots, bell });
        begun
    }

    /// Takes it out of every line. None if it stood in none.
    pub fn leave(&mut self, number: Number) -> Option<(Bell, Vec<Spot>)> {
        let Waiter { want, spots, bell } = self.waiters.remove(&number)?;
        for spot in &spots {
            let Some(Lines { by_want, bytes }) = self.lines.get_mut(spot) else { continue };
            if let Entry::Occupied(mut line) = by_want.entry(want) {
                line.get_mut().members.remove(&number);
                if line.get().members.is_empty() {
                    *bytes -= line.remove().want.size;
                }
            }
            if by_want.is_empty() {
                self.lines.remove(spot);
            }
        }
        Some((bell, spots))
    }

    pub fn wants(&self, spot: &Spot) -> Vec<Want> {
        self.lines
            .get(spot)
            .into_iter()
            .flat_map(|lines| lines.by_want.values())
            .map(|line| line.want.clone())
            .collect()
    }

    /// The requests to send for these servers, oldest first. One for which none is left holds up no other.
    pub fn next_up(&self, spot: &Spot, offers: &[Offer]) -> Vec<(Number, Digest)> {
        let Some(lines) = self.lines.get(spot) else { return Vec::new() };
        let mut hopefuls = Vec::new();
        for offer in offers {
            let members = lines.by_want.get(&offer.want).into_iter().flat_map(|line| &line.members);
            hopefuls.extend(members.take(offer.servers.len() * offer.seats).map(|number| (*number, offer)));
        }
        hopefuls.sort_unstable_by_key(|(number, _)| *number);
        hopefuls.dedup_by_key(|(number, _)| *number);
        let mut sent: HashMap<&str, usize> = HashMap::new();
        hopefuls.retain(|(_, offer)| {
            let has_seat =
                |server: &&SmolStr| sent.get(server.as_str()).is_none_or(|sent| *sent < offer.seats);
            offer.servers.iter().find(has_seat).map(|server| *sent.entry(server).or_default() += 1).is_some()
        });
        hopefuls.into_iter().map(|(number, offer)| (number, offer.want)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::allocation::{Request, Selector};

    const HERE: Spot = Spot::Local(SmolStr::new_static("here"));
    const THERE: Spot = Spot::Local(SmolStr::new_static("there"));

    fn want(fleet: char) -> Want {
        Request::new([Selector::fleet(fleet)]).validate().unwrap().want()
    }

    /// Each letter is one request's want, in order of arrival.
    fn room(wants: &str) -> Room<()> {
        let mut room = Room::default();
        for (number, fleet) in (0..).zip(wants.chars()) {
            room.join(number, &want(fleet), vec![HERE, THERE], ());
        }
        room
    }

    #[test]
    fn each_server_goes_to_the_oldest_request_that_could_take_it() {
        for (wants, offers, expected) in [
            ("aaa", &[('a', "xy", 1)][..], &[0, 1][..]),
            ("abab", &[('b', "x", 1)], &[1]),
            ("baab", &[('a', "x", 1), ('b', "x", 1)], &[0]),
            ("aaab", &[('a', "x", 1), ('b', "xy", 1)], &[0, 3]),
            ("aaaa", &[('a', "x", 3)], &[0, 1, 2]),
            ("aa", &[('c', "x", 1), ('a', "", 1)], &[]),
        ] {
            let offer = |&(fleet, servers, seats): &(char, &str, usize)| Offer {
                want: want(fleet).id,
                servers: servers.chars().map(|name| name.to_string().into()).collect(),
                seats,
            };
            let called = room(wants).next_up(&HERE, &offers.iter().map(offer).collect::<Vec<_>>());
            assert_eq!(called.into_iter().map(|(number, _)| number).collect::<Vec<_>>(), expected, "{wants}");
        }
    }

    #[test]
    fn a_request_leaves_every_line_at_once_and_can_return_to_its_place() {
        let (mut room, offer) =
            (room("aa"), [Offer { want: want('a').id, servers: vec!["x".into()], seats: 1 }]);
        room.leave(0);
        assert_eq!(room.next_up(&THERE, &offer)[0].0, 1);
        assert_eq!(room.join(0, &want('a'), vec![THERE], ()), []);
        assert_eq!([&HERE, &THERE].map(|spot| room.next_up(spot, &offer)[0].0), [1, 0]);
        assert!(room.leave(0).is_some() && room.leave(1).is_some() && room.leave(1).is_none());
        assert!(room.lines.is_empty());
    }

    #[test]
    fn only_a_new_kind_of_request_needs_room_for_a_line() {
        let (mut room, large) = (room(""), |fleet| Want { size: MAX_BYTES_OF_WANTS / 2 + 1, ..want(fleet) });
        room.join(0, &large('a'), vec![HERE], ());
        assert!(room.has_room(&HERE, &large('a')) && room.has_room(&THERE, &large('b')));
        assert!(!room.has_room(&HERE, &large('b')));
        room.leave(0);
        assert!(room.has_room(&HERE, &large('b')));
    }
}
