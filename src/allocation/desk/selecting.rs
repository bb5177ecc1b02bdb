//! Choosing the server for a request, and knowing when there truly is none.

use std::time::Duration;

use futures::channel::oneshot;
use jiff::{SignedDuration, Timestamp};
use smol_str::SmolStr;

use super::{Desk, Reply};
use crate::{
    allocation::{
        Selector, ValidRequest, WantedState,
        breakers::{Admission, Scope, Verdict},
        index::{Id, Ranking},
        record::Server,
        task::{Task, Ticket, has_room_for_receipt},
    },
    resources::{keys, node::NodeHealth},
    safeguard::Safeguard,
};

/// One request's search for a server, with what it has learned on the way.
pub struct Search<'a> {
    pub namespace: &'a str,
    pub request: &'a ValidRequest,
    pub ticket: Option<Ticket>,
    /// How long the game has to acknowledge, if it must.
    pub acknowledge: Option<Duration>,
    /// It has other clusters to try before a node that looks dead.
    pub live_nodes_only: bool,
    pub conflicts: u32,
    /// Servers on which this request has failed, and why.
    pub rejections: Vec<(Id, String)>,
    /// As of its first miss: the newest job, and the count of setbacks.
    first_miss: Option<(u64, u64)>,
}

impl<'a> Search<'a> {
    pub fn new(namespace: &'a str, request: &'a ValidRequest, ticket: Option<Ticket>) -> Self {
        Self {
            namespace,
            request,
            ticket,
            acknowledge: None,
            live_nodes_only: false,
            conflicts: 0,
            rejections: Vec::new(),
            first_miss: None,
        }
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
    /// Servers match, but none can be taken.
    Blocked(Obstacle),
    None,
}

pub enum Obstacle {
    NoRoomForReceipt,
    /// The Fleet's breaker is open.
    Silent {
        fleet: Option<SmolStr>,
        next_trial: SignedDuration,
    },
    /// They are on nodes that look dead.
    Suspect,
}

enum Choice {
    Server(Id),
    /// The server already carries this key, in a write that the watch has yet to show; or its breaker is waiting.
    Unsettled,
    Blocked(Obstacle),
    None,
}

impl Desk {
    /// Claims the best server, if there is one. `draw` is a random number.
    ///
    /// A healthy node outranks the order of the selectors: a match should not begin where it may be cut short.
    pub fn select(&mut self, search: &mut Search<'_>, draw: usize, now: Timestamp) -> Selection {
        let acknowledging = search.ticket.map(|ticket| ticket.attempt).zip(search.acknowledge);
        if let Some((attempt, _)) = acknowledging {
            self.breakers.end(attempt, Verdict::Inconclusive, now);
        }
        let (request, mut obstacle) = (search.request, None);
        for tier in self.index.tiers() {
            for (position, selector) in request.selectors.iter().enumerate() {
                match self.choose(search, selector, tier, draw, now) {
                    Choice::Server(_) if tier == NodeHealth::Dead && search.live_nodes_only => {
                        obstacle = Some(Obstacle::Suspect);
                    }
                    Choice::Server(server) => {
                        if let Some(((attempt, limit), chosen)) = acknowledging.zip(self.index.get(server)) {
                            self.breakers.begin(attempt, Scope::of(chosen, limit), now);
                        }
                        search.first_miss = None;
                        let task = Task::Claim {
                            request: request.clone(),
                            selector: position,
                            ticket: search.ticket,
                        };
                        return Selection::Claimed(server, self.enqueue(server, task, now));
                    }
                    Choice::Unsettled => return Selection::Unsettled,
                    Choice::Blocked(found) => obstacle = obstacle.or(Some(found)),
                    Choice::None => {}
                }
            }
        }
        match obstacle {
            Some(obstacle) => Selection::Blocked(obstacle),
            None if self.could_be_freed_for(search) => Selection::Unsettled,
            None => Selection::None,
        }
    }

    fn choose(
        &mut self,
        search: &Search<'_>,
        selector: &Selector,
        tier: NodeHealth,
        draw: usize,
        now: Timestamp,
    ) -> Choice {
        let Search { namespace, request, ticket, .. } = *search;
        // Replicas that fill shared servers should agree on which, or each would open its own.
        let shares = request.shares();
        let ranking = Ranking {
            scheduling: request.scheduling,
            priorities: &request.priorities,
            by_players: self.by_players,
            salt: if shares { 0 } else { self.salt },
        };
        let admission = |server: &Server| {
            search.acknowledge.map(|limit| self.breakers.admission(&Scope::of(server, limit), now))
        };
        let exclusive = !shares && selector.game_server_state == WantedState::Ready;
        let (mut last_resort, mut obstacle) = (None, None);
        let candidates = self.index.candidates(namespace, selector, tier, ranking, draw);
        let mut promising = candidates.filter_map(|(candidate, server)| {
            if search.was_rejected_on(candidate.id) || !request.actions_fit(server) {
                return None;
            }
            if ticket.is_some_and(|ticket| !has_room_for_receipt(server, request, &ticket, now)) {
                obstacle = Some(Obstacle::NoRoomForReceipt);
                return None;
            }
            if let Some(Admission::Refuse(next_trial)) = admission(server) {
                obstacle =
                    Some(Obstacle::Silent { fleet: server.labels.get(keys::FLEET).cloned(), next_trial });
                return None;
            }
            // A Ready server that has just changed has most likely gone to someone else.
            let likely_taken = exclusive && self.work.get(&candidate.id).is_some_and(|work| work.outdated);
            if likely_taken || self.shunned.contains_key(&candidate.id) {
                last_resort.get_or_insert(candidate.id);
                return None;
            }
            Some((candidate, server.key().name.as_str()))
        });
        let chosen = if exclusive {
            let is_alike = |server: &Server| server.key().namespace == namespace && selector.matches(server);
            let writing = || self.work.values().filter(|work| is_alike(&work.stored)).count();
            self.lanes.choose(promising, writing, search.conflicts, now)
        } else {
            let first = promising.next().map(|(candidate, _)| candidate);
            drop(promising);
            first
        };
        let chosen = chosen.map(|candidate| candidate.id).or(last_resort);
        let Some((id, server)) = chosen.and_then(|id| Some((id, self.index.get(id)?))) else {
            return obstacle.map_or(Choice::None, Choice::Blocked);
        };
        let receipt = ticket.and_then(|ticket| server.ledger()?.find(ticket.key, now));
        if (receipt.is_some() && Safeguard::Replay.is_on()) || admission(server) == Some(Admission::Wait) {
            Choice::Unsettled
        } else {
            Choice::Server(id)
        }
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
