//! Choosing the server for a request, and knowing when there truly is none.

use futures::channel::oneshot;
use jiff::Timestamp;

use super::{Desk, Reply};
use crate::{
    allocation::{
        ValidRequest, WantedState,
        index::{Id, Ranking},
        record::Server,
        task::{Task, Ticket, has_room_for_receipt},
    },
    safeguard::Safeguard,
};

/// One request's search for a server, with what it has learned on the way.
pub struct Search<'a> {
    pub namespace: &'a str,
    pub request: &'a ValidRequest,
    pub ticket: Option<Ticket>,
    pub conflicts: u32,
    /// Servers on which this request has failed, and why.
    pub rejections: Vec<(Id, String)>,
    /// As of its first miss: the newest job, and the count of setbacks.
    first_miss: Option<(u64, u64)>,
}

impl<'a> Search<'a> {
    pub fn new(namespace: &'a str, request: &'a ValidRequest, ticket: Option<Ticket>) -> Self {
        Self { namespace, request, ticket, conflicts: 0, rejections: Vec::new(), first_miss: None }
    }

    pub fn was_rejected_on(&self, server: Id) -> bool {
        self.rejections.iter().any(|(rejected, _)| *rejected == server)
    }
}

pub enum Selection {
    Claimed(Id, oneshot::Receiver<Reply>),
    /// The request has learned something that it must look at first.
    Again,
    /// The answer depends on writes that have yet to settle.
    Unsettled,
    /// Servers match, but have no room for a receipt.
    NoRoom,
    None,
}

enum Choice {
    Server(Id, usize),
    /// The server already carries this key, in a write that the watch has yet to show.
    Unsettled,
    NoRoom,
    None,
}

impl Desk {
    /// Claims the best server, if there is one. `draw` is a random number.
    pub fn select(&mut self, search: &mut Search<'_>, draw: usize, now: Timestamp) -> Selection {
        match self.choose(search, draw, now) {
            Choice::Server(server, selector) => {
                search.first_miss = None;
                let task = Task::Claim { request: search.request.clone(), selector, ticket: search.ticket };
                Selection::Claimed(server, self.enqueue(server, task, now))
            }
            Choice::Unsettled => Selection::Unsettled,
            Choice::NoRoom => Selection::NoRoom,
            Choice::None if self.could_be_freed_for(search) => Selection::Unsettled,
            Choice::None => Selection::None,
        }
    }

    fn choose(&mut self, search: &Search<'_>, draw: usize, now: Timestamp) -> Choice {
        let Search { namespace, request, ticket, .. } = *search;
        // Replicas that fill shared servers should agree on which, or each would open its own.
        let shares = request.shares();
        let ranking = Ranking {
            scheduling: request.scheduling,
            priorities: &request.priorities,
            by_players: self.by_players,
            salt: if shares { 0 } else { self.salt },
        };
        let mut lacked_room = false;
        for (position, selector) in request.selectors.iter().enumerate() {
            let exclusive = !shares && selector.game_server_state == WantedState::Ready;
            let mut last_resort = None;
            let candidates = self.index.candidates(namespace, selector, ranking, draw);
            let mut promising = candidates.filter_map(|(candidate, server)| {
                if search.was_rejected_on(candidate.id) || !request.actions_fit(server) {
                    return None;
                }
                if ticket.is_some() && !has_room_for_receipt(server, request, now) {
                    lacked_room = true;
                    return None;
                }
                // A Ready server that has just changed has most likely gone to someone else.
                let likely_taken =
                    exclusive && self.work.get(&candidate.id).is_some_and(|work| work.outdated);
                if likely_taken || self.shunned.contains_key(&candidate.id) {
                    last_resort.get_or_insert(candidate.id);
                    return None;
                }
                Some((candidate, server.key().name.as_str()))
            });
            let chosen = if exclusive {
                let is_alike =
                    |server: &Server| server.key().namespace == namespace && selector.matches(server);
                let writing = || self.work.values().filter(|work| is_alike(&work.stored)).count();
                self.lanes.choose(promising, writing, search.conflicts, now)
            } else {
                let first = promising.next().map(|(candidate, _)| candidate);
                drop(promising);
                first
            };
            if let Some(server) = chosen.map(|candidate| candidate.id).or(last_resort) {
                let receipt =
                    ticket.and_then(|ticket| self.index.get(server)?.ledger()?.find(ticket.key, now));
                let carries_key = receipt.is_some() && Safeguard::Replay.is_on();
                return if carries_key { Choice::Unsettled } else { Choice::Server(server, position) };
            }
        }
        if lacked_room { Choice::NoRoom } else { Choice::None }
    }

    /// Whether a claim that was unsettled when the search first missed could yet fail and free a server for it.
    ///
    /// Later claims do not count, or a busy cluster would never answer. If all the earlier ones are stored,
    /// there was no server at that moment.
    fn could_be_freed_for(&self, search: &mut Search<'_>) -> bool {
        let horizon = match search.first_miss {
            Some((horizon, setbacks)) if setbacks == self.setbacks => horizon,
            _ => search.first_miss.insert((self.jobs_queued, self.setbacks)).0,
        };
        self.work.iter().any(|(server, work)| {
            let oldest = work.flight.iter().flat_map(super::writing::Flight::jobs).chain(&work.queue).next();
            let states = [Some(&work.stored), work.flight.as_ref().map(super::writing::Flight::after)];
            oldest.is_some_and(|job| job.number <= horizon)
                && work.stored.key().namespace == search.namespace
                && !search.was_rejected_on(*server)
                && states
                    .into_iter()
                    .flatten()
                    .any(|state| search.request.selectors.iter().any(|s| s.matches(state)))
        })
    }
}
