//! The servers that a watcher has been told of, and from that, what it must be told next.

use std::{
    collections::{BTreeMap, HashSet},
    ops::{
        Bound::{Excluded, Included, Unbounded},
        Range,
    },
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

/// The watchers know of as many servers as they may.
#[derive(Debug)]
pub struct NoRoom;

/// The ends of matches that a cluster remembers.
pub trait PastEnds {
    /// Why a match ended whose last version in play is one of these.
    fn reason(&self, server: &str, versions: Range<u64>) -> Option<EndReason>;
}

pub struct Known {
    servers: BTreeMap<SmolStr, Sent>,
    /// While a list is under way: the servers that have changed since it began, of which its pages may be out of date.
    streamed: Option<HashSet<SmolStr>>,
    /// One for each server, shared with every other watcher.
    room: Arc<Semaphore>,
}

impl Known {
    pub fn new(room: Arc<Semaphore>) -> Self {
        Self { servers: BTreeMap::new(), streamed: None, room }
    }

    pub fn is_empty(&self) -> bool {
        self.servers.is_empty()
    }

    pub fn begin_list(&mut self) {
        self.streamed = Some(HashSet::new());
    }

    /// Takes a page that covers the names above `after`, up to `last` or else to the end of the list.
    pub fn listed(
        &mut self,
        after: &str,
        last: Option<&str>,
        page: Vec<Listed>,
        ends: &impl PastEnds,
    ) -> Result<Vec<News>, NoRoom> {
        let streamed = self.streamed.take().unwrap_or_default();
        let present: HashSet<_> = page.iter().map(|listed| listed.server.name.as_str()).collect();
        let through = last.filter(|last| *last > after).map_or(Unbounded, Included);
        let covered = self.servers.range::<str, _>((Excluded(after), through)).map(|(name, _)| name);
        let missing: Vec<_> = covered
            .filter(|name| !present.contains(name.as_str()) && !streamed.contains(*name))
            .cloned()
            .collect();

        let mut news = Vec::new();
        for name in missing {
            let ended = self.missed_end(&name, u64::MAX, ends);
            news.push(ended.unwrap_or_else(|| self.remove(named(&name), None)));
        }
        for listed in page {
            let name = listed.server.name.as_str();
            if !streamed.contains(name)
                && self.servers.get(name).is_none_or(|sent| sent.version != listed.version)
            {
                // It may have gone back to the pool, and even have another match by now.
                news.extend(self.missed_end(name, listed.version, ends));
                news.push(self.insert(listed)?);
            }
        }
        self.streamed = last.map(|_| streamed);
        Ok(news)
    }

    pub fn changed(
        &mut self,
        ServerChange { before, after, end }: &ServerChange,
        selection: &Selection,
        ends: &impl PastEnds,
    ) -> Result<Vec<News>, NoRoom> {
        let Some(latest) = after.as_ref().or(before.as_ref()) else { return Ok(Vec::new()) };
        let name = latest.server.name.as_str();
        // A page was made after this change. A deletion has the version before it.
        if self
            .servers
            .get(name)
            .is_some_and(|sent| sent.version >= latest.version.saturating_add(after.is_none().into()))
        {
            return Ok(Vec::new());
        }
        self.streamed.iter_mut().for_each(|streamed| _ = streamed.insert(name.into()));
        let earlier = before.as_ref().map_or(latest.version, |before| before.version);
        let mut news = Vec::from_iter(self.missed_end(name, earlier, ends));
        let selected = after.as_ref().filter(|after| selection.admits(after));
        if self.servers.contains_key(name) && (end.is_some() || selected.is_none()) {
            news.push(self.remove(latest.clone(), *end));
        }
        if let Some(selected) = selected {
            news.push(self.insert(selected.clone())?);
        }
        Ok(news)
    }

    /// If the match that the watcher knows of ended unseen, before `version`.
    fn missed_end(&mut self, name: &str, version: u64, ends: &impl PastEnds) -> Option<News> {
        let sent = self.servers.get(name).filter(|sent| sent.is_in_play && sent.version < version)?;
        let end = ends.reason(name, sent.version..version)?;
        Some(self.remove(named(name), Some(end)))
    }

    fn insert(&mut self, server: Listed) -> Result<News, NoRoom> {
        let name = server.server.name.as_str();
        if !self.servers.contains_key(name) {
            self.room.try_acquire().map_err(|_| NoRoom)?.forget();
        }
        self.servers.insert(
            name.into(),
            Sent { version: server.version, is_in_play: server.state == State::Allocated },
        );
        Ok(News { kind: Type::Changed, server, end: None })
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

    /// Each letter is a server whose match ended after version 5.
    impl PastEnds for &str {
        fn reason(&self, server: &str, versions: Range<u64>) -> Option<EndReason> {
            (self.contains(server) && versions.contains(&5)).then_some(EndReason::Crashed)
        }
    }

    fn at(name: &str, version: u64, state: State) -> Listed {
        Listed { version, state, ..named(name) }
    }

    fn playing(name: &str, version: u64) -> Listed {
        at(name, version, State::Allocated)
    }

    /// It has been told of `a`, `b` and `c`, each in play at version 5.
    fn known(room: usize) -> Known {
        let mut known = Known::new(Arc::new(Semaphore::new(room)));
        known.listed("", None, ["a", "b", "c"].map(|name| playing(name, 5)).into(), &"").unwrap();
        known
    }

    fn told(news: Result<Vec<News>, NoRoom>) -> String {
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
            assert_eq!(told(known(9).changed(&change, &selection, &"")), expected, "{change:?}");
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
            assert_eq!(told(known(9).listed(after, last, page, &ended)), expected);
        }
    }

    #[test]
    fn a_page_does_not_undo_what_the_stream_told_while_it_was_fetched() {
        let request = Request::new([Selector::default().allocated()]).validate().unwrap();
        let (selection, mut known) =
            (Selection { request, any_state: false, name: SmolStr::default() }, known(9));
        known.begin_list();
        let told_of = [
            (playing("a", 5), at("a", 6, State::Shutdown), Some(EndReason::Finished)),
            // Its first match ended during the gap.
            (playing("b", 8), playing("b", 9), None),
            (at("d", 6, State::Ready), playing("d", 7), None),
        ]
        .map(|(before, after, end)| {
            told(known.changed(
                &ServerChange { before: Some(before), after: Some(after), end },
                &selection,
                &"ab",
            ))
        });
        assert_eq!(told_of, ["Ended a", "Ended b, Changed b", "Changed d"]);
        assert_eq!(told(known.listed("", Some("b"), vec![playing("a", 5), playing("b", 8)], &"ab")), "");
        assert_eq!(told(known.listed("b", None, vec![], &"ab")), "Left c");
        assert!(known.streamed.is_none());
    }

    #[test]
    fn its_room_is_shared_and_given_back() {
        let mut known = known(3);
        assert!(known.listed("c", None, vec![playing("d", 5)], &"").is_err());
        assert_eq!(told(known.listed("b", None, vec![playing("d", 5)], &"")), "Left c, Changed d");
        let room = known.room.clone();
        drop(known);
        assert_eq!(room.available_permits(), 3);
    }
}
