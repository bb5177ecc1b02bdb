//! The servers that a watcher has been told of, and from that, what it must be told next.

use std::{
    collections::{BTreeMap, HashSet},
    ops::Bound::{Excluded, Included, Unbounded},
    sync::Arc,
};

use smol_str::SmolStr;
use tokio::sync::Semaphore;
use usher_allocation::{Listed, Selection, ServerChange};
use usher_api::{State, matches::EndReason};

use crate::wire::pb::usher::server_event::Type;

pub struct News {
    pub kind: Type,
    pub server: Listed,
    pub end: Option<EndReason>,
}

#[derive(Clone, Copy)]
struct Sent {
    version: u64,
    is_in_play: bool,
}

/// Its methods return None if there is no room to know of another server.
pub struct Known {
    servers: BTreeMap<SmolStr, Sent>,
    /// One for each server, shared with every other watcher.
    room: Arc<Semaphore>,
}

impl Known {
    pub fn new(room: Arc<Semaphore>) -> Self {
        Self { servers: BTreeMap::new(), room }
    }

    /// Takes a page that covers the names above `after`, up to `last` or else to the end. `end_of` says why the match
    /// that a server had at some version ended.
    pub fn listed(
        &mut self,
        after: &str,
        last: Option<&str>,
        page: Vec<Listed>,
        end_of: impl Fn(&str, u64) -> Option<EndReason>,
    ) -> Option<Vec<News>> {
        let end_of = |name: &str, sent: &Sent| sent.is_in_play.then(|| end_of(name, sent.version)).flatten();
        let present: HashSet<_> = page.iter().map(|listed| listed.server.name.as_str()).collect();
        let covered = self.servers.range::<str, _>((
            Excluded(after),
            last.filter(|last| *last > after).map_or(Unbounded, Included),
        ));
        let missing = covered.filter(|(name, _)| !present.contains(name.as_str()));
        let missing: Vec<_> = missing.map(|(name, sent)| (name.clone(), end_of(name, sent))).collect();

        let mut news = Vec::new();
        for (name, end) in missing {
            news.push(self.remove(named(&name), end));
        }
        for listed in page {
            let (name, sent) = (&listed.server.name, self.servers.get(listed.server.name.as_str()));
            if sent.is_some_and(|sent| sent.version == listed.version) {
                continue;
            }
            // It may have gone back to the pool, and even have another match by now.
            if let Some(end) = sent.and_then(|sent| end_of(name, sent)) {
                news.push(self.remove(named(name), Some(end)));
            }
            news.push(self.insert(listed)?);
        }
        Some(news)
    }

    pub fn changed(
        &mut self,
        ServerChange { before, after, end }: &ServerChange,
        selection: &Selection,
    ) -> Option<Vec<News>> {
        let Some(latest) = after.as_ref().or(before.as_ref()) else { return Some(Vec::new()) };
        let sent = self.servers.get(latest.server.name.as_str()).copied();
        // The list was made after this change. A deletion has the version before it.
        if sent.is_some_and(|sent| sent.version >= latest.version + u64::from(after.is_none())) {
            return Some(Vec::new());
        }
        let (mut news, selected) = (Vec::new(), after.as_ref().filter(|after| selection.admits(after)));
        if sent.is_some() && (end.is_some() || selected.is_none()) {
            news.push(self.remove(latest.clone(), *end));
        }
        if let Some(selected) = selected {
            news.push(self.insert(selected.clone())?);
        }
        Some(news)
    }

    fn insert(&mut self, server: Listed) -> Option<News> {
        let name = server.server.name.as_str();
        if !self.servers.contains_key(name) {
            self.room.try_acquire().ok()?.forget();
        }
        self.servers.insert(
            name.into(),
            Sent { version: server.version, is_in_play: server.state == State::Allocated },
        );
        Some(News { kind: Type::Changed, server, end: None })
    }

    fn remove(&mut self, server: Listed, end: Option<EndReason>) -> News {
        self.room.add_permits(self.servers.remove(server.server.name.as_str()).is_some().into());
        News { kind: if end.is_some() { Type::Ended } else { Type::Left }, server, end }
    }
}

impl Drop for Known {
    fn drop(&mut self) {
        self.room.add_permits(self.servers.len());
    }
}

/// All that is left of a server that went during a gap.
fn named(name: &str) -> Listed {
    let mut listed = Listed::default();
    name.clone_into(&mut listed.server.name);
    listed
}

#[cfg(test)]
mod tests {
    use usher_allocation::{Request, Selector};

    use super::*;

    fn at(name: &str, version: u64, state: State) -> Listed {
        Listed { version, state, ..named(name) }
    }

    fn playing(name: &str, version: u64) -> Listed {
        at(name, version, State::Allocated)
    }

    /// It has been told of `a`, `b` and `c`, each in play at version 5.
    fn known(room: usize) -> Known {
        let mut known = Known::new(Arc::new(Semaphore::new(room)));
        known.listed("", None, ["a", "b", "c"].map(|name| playing(name, 5)).into(), |_, _| None).unwrap();
        known
    }

    fn told(news: Option<Vec<News>>) -> String {
        let words =
            news.unwrap().into_iter().map(|news| format!("{:?} {}", news.kind, news.server.server.name));
        words.collect::<Vec<_>>().join(", ")
    }

    #[test]
    fn a_change_is_told_once_and_only_if_the_list_did_not_hold_it() {
        let (finished, ready) = (Some(EndReason::Finished), |version| at("a", version, State::Ready));
        for (before, after, end, any_state, expected) in [
            (playing("a", 5), Some(playing("a", 6)), None, false, "Changed a"),
            (playing("a", 4), Some(playing("a", 5)), None, false, ""),
            (playing("a", 3), Some(ready(4)), finished, false, ""),
            (playing("a", 5), Some(ready(6)), finished, false, "Ended a"),
            (playing("a", 5), Some(ready(6)), finished, true, "Ended a, Changed a"),
            (playing("a", 5), None, Some(EndReason::Deleted), false, "Ended a"),
            (playing("a", 4), None, Some(EndReason::Deleted), false, ""),
            (ready(5), None, None, true, "Left a"),
            (playing("new", 5), None, Some(EndReason::Deleted), false, ""),
        ] {
            let request = Request::new([Selector::default().allocated()]).validate().unwrap();
            let selection = Selection { request, any_state, name: SmolStr::default() };
            let change = ServerChange { before: Some(before), after, end };
            assert_eq!(told(known(9).changed(&change, &selection)), expected, "{change:?}");
        }
    }

    #[test]
    fn after_a_gap_only_the_difference_is_told() {
        for (after, last, page, ended, expected) in [
            (
                "",
                None,
                vec![playing("a", 5), playing("b", 6), playing("d", 7)],
                "",
                "Left c, Changed b, Changed d",
            ),
            ("", None, vec![playing("b", 9)], "bc", "Left a, Ended c, Ended b, Changed b"),
            ("", Some("b"), vec![playing("b", 5)], "ac", "Ended a"),
            ("b", None, vec![], "", "Left c"),
            // etcd was restored.
            ("b", None, vec![playing("c", 2)], "", "Changed c"),
        ] {
            let end_of = |name: &str, _| ended.contains(name).then_some(EndReason::Crashed);
            assert_eq!(told(known(9).listed(after, last, page, end_of)), expected);
        }
    }

    #[test]
    fn its_room_is_shared_and_given_back() {
        let mut known = known(3);
        assert!(known.listed("c", None, vec![playing("d", 5)], |_, _| None).is_none());
        assert_eq!(told(known.listed("b", None, vec![playing("d", 5)], |_, _| None)), "Left c, Changed d");
        let room = known.room.clone();
        drop(known);
        assert_eq!(room.available_permits(), 3);
    }
}
