//! Picking the server for a request, and knowing when there truly is none.

use std::{
    collections::{BTreeMap, HashMap},
    time::Duration,
};

use jiff::{SignedDuration, Timestamp};
use smol_str::SmolStr;
use usher_api::{Priority, keys, node::NodeHealth, receipt::Digest};

use super::{
    Id, Server,
    breakers::{Admission, Breakers, Scope, Verdict},
    index::{Budget, Candidate, Index, Ranking, Search},
    shards::Shards,
    wakeups::Topic,
};
use crate::{
    Message, Scheduling, Selector, ValidRequest, WantedState,
    write::{NewReceipt, Op, WriteOutcome, WriteQueue},
};

/// How long other servers are preferred to one whose write was rejected or lost, in case it is at fault.
const DEPRIORITISED_FOR: SignedDuration = SignedDuration::from_secs(30);
/// The most servers that are named for one selector key at a time.
const MOST_VACANCIES: usize = 64;

type Queues = BTreeMap<Id, WriteQueue>;

/// One request's search for a server, with what it has learned on the way.
pub struct Query<'a> {
    pub namespace: &'a str,
    pub request: &'a ValidRequest,
    pub receipt: Option<NewReceipt>,
    /// How long the game has to acknowledge, if it must.
    pub acknowledge: Option<Duration>,
    /// It has other clusters to try before a node that looks dead.
    pub live_nodes_only: bool,
    pub conflicts: u32,
    /// Servers on which this request has failed, and why.
    pub rejections: Vec<(Id, Message)>,
    /// As of its first miss: the newest operation, and how many had been forgotten.
    first_miss: Option<(u64, u64)>,
    budget: Budget,
}

impl<'a> Query<'a> {
    pub fn new(namespace: &'a str, request: &'a ValidRequest, receipt: Option<NewReceipt>) -> Self {
        Self {
            namespace,
            request,
            receipt,
            acknowledge: None,
            live_nodes_only: false,
            conflicts: 0,
            rejections: Vec::new(),
            first_miss: None,
            budget: Budget::default(),
        }
    }

    pub fn was_rejected_on(&self, server: Id) -> bool {
        self.rejections.iter().any(|(rejected, _)| *rejected == server)
    }

    /// The operation that takes a server by the selector at this position.
    pub(super) fn claim(&mut self, selector: usize) -> Op {
        self.first_miss = None;
        Op::Claim { request: self.request.clone(), selector, receipt: self.receipt }
    }

    /// A server that could yet be freed, if a claim fails that was unsettled at the first miss. Of several, it is the
    /// one that is likely to settle last.
    ///
    /// Later claims do not count, or a busy cluster would never answer. If all the earlier ones are stored,
    /// there was no server at that moment.
    pub(super) fn could_be_freed(&mut self, queues: &Queues, newest: u64, forgotten: u64) -> Option<Id> {
        let horizon = match self.first_miss {
            Some((horizon, seen)) if seen == forgotten => horizon,
            _ => self.first_miss.insert((newest, forgotten)).0,
        };
        let matches =
            |server: &Server| self.request.selectors.iter().any(|selector| selector.matches(server));
        let unsettled = queues.iter().filter(|(server, queue)| {
            queue.oldest_op().is_some_and(|number| number <= horizon)
                && queue.stored().key().namespace == self.namespace
                && !self.was_rejected_on(**server)
                && queue.possible_states().any(matches)
        });
        unsettled.max_by_key(|(_, queue)| queue.oldest_op()).map(|(server, _)| *server)
    }
}

/// Why servers that match cannot be taken.
pub enum Obstacle {
    NoRoomForReceipt,
    /// The Fleet's circuit breaker is open.
    Silent {
        fleet: Option<SmolStr>,
        next_trial: SignedDuration,
    },
    /// They are on nodes that look dead.
    Suspect,
}

/// Why a request has no server yet.
pub enum Miss {
    /// The answer depends on writes that have yet to settle, or on a breaker that is waiting.
    Unsettled(Topic),
    /// The index is still putting servers in order for it. It should let other tasks run, and ask again.
    Indexing,
    Blocked(Obstacle),
    None,
}

/// Everything that ranks servers beyond the index's own order.
pub struct Picker {
    shards: Shards,
    breakers: Breakers,
    /// Servers whose last write was rejected or lost, and until when others are preferred.
    deprioritised: HashMap<Id, Timestamp>,
    salt: u64,
    by_players: bool,
}

impl Picker {
    pub fn new(salt: u64, by_players: bool) -> Self {
        let (breakers, deprioritised) = Default::default();
        Self { shards: Shards::new(salt), breakers, deprioritised, salt, by_players }
    }

    /// Returns a server, with the position of the selector that it matches.
    ///
    /// A healthy node outranks the order of the selectors: a match should not begin where it may be cut short.
    pub fn pick(
        &mut self,
        index: &mut Index,
        queues: &Queues,
        query: &mut Query<'_>,
        draw: usize,
        now: Timestamp,
    ) -> Result<(Id, usize), Miss> {
        let acknowledging = query.receipt.map(|receipt| receipt.attempt).zip(query.acknowledge);
        if let Some((attempt, _)) = acknowledging {
            self.breakers.end(attempt, Verdict::Inconclusive, now);
        }
        let mut obstacle = None;
        let Query { namespace, request, .. } = *query;
        let mut ranking = self.ranking(request, request.scheduling, &request.priorities);
        // A name that no server has ranks them all alike, and must not cost a view of its own.
        ranking.retain(|priority| index.knows_name(namespace, &priority.key));
        query.budget.renew();
        for (health, position, selector) in in_order(index, request) {
            let search = Search { health, namespace, selector, ranking: &ranking };
            let candidates = index.candidates(search, draw, &mut query.budget).ok_or(Miss::Indexing)?;
            let id = match self.best(candidates, queues, query, selector, now) {
                Ok(_) if health == NodeHealth::Dead && query.live_nodes_only => {
                    return Err(Miss::Blocked(Obstacle::Suspect));
                }
                Ok(id) => id,
                Err(found) => {
                    obstacle = obstacle.or(found);
                    continue;
                }
            };
            let Some(server) = index.get(id) else { continue };
            // In a write that the watch has yet to show.
            let carries_key = query.receipt.and_then(|new| server.ledger()?.find(new.key, now)).is_some();
            if carries_key {
                return Err(Miss::Unsettled(Topic::Server(id)));
            }
            if self.admission(server, query, now) == Admission::Wait {
                return Err(Miss::Unsettled(Topic::Breakers));
            }
            if let Some((attempt, limit)) = acknowledging {
                self.breakers.begin(attempt, Scope::of(server, limit), now);
            }
            return Ok((id, position));
        }
        Err(obstacle.map_or(Miss::None, Miss::Blocked))
    }

    /// Without a server, it says what stood in the way, if anything did.
    fn best<'a>(
        &self,
        candidates: impl Iterator<Item = (Candidate, &'a Server)>,
        queues: &Queues,
        query: &Query<'_>,
        selector: &Selector,
        now: Timestamp,
    ) -> Result<Id, Option<Obstacle>> {
        let Query { namespace, request, receipt, .. } = *query;
        let is_exclusive = !request.shares() && selector.game_server_state == WantedState::Ready;
        let (mut last_resort, mut obstacle) = (None, None);
        let mut feasible = candidates.filter_map(|(candidate, server)| {
            // A Ready server that has just changed has most likely gone to someone else.
            let is_likely_taken =
                || is_exclusive && queues.get(&candidate.id).is_some_and(WriteQueue::is_outdated);
            if query.was_rejected_on(candidate.id) || !request.actions_fit(server) {
                return None;
            } else if receipt.is_some_and(|receipt| !receipt.has_room_on(server, request, now)) {
                obstacle = Some(Obstacle::NoRoomForReceipt);
            } else if let Admission::Refuse(next_trial) = self.admission(server, query, now) {
                obstacle =
                    Some(Obstacle::Silent { fleet: server.labels.get(keys::FLEET).cloned(), next_trial });
            } else if is_likely_taken() || self.deprioritised.contains_key(&candidate.id) {
                last_resort.get_or_insert(candidate.id);
            } else {
                return Some((candidate, server.key().name.as_str()));
            }
            None
        });
        let chosen = if is_exclusive {
            let is_alike = |server: &Server| server.key().namespace == namespace && selector.matches(server);
            let writing = || queues.values().filter(|queue| is_alike(queue.stored())).count();
            self.shards.choose(feasible, writing, query.conflicts, now)
        } else {
            let first = feasible.next().map(|(candidate, _)| candidate);
            drop(feasible);
            first
        };
        chosen.map(|candidate| candidate.id).or(last_resort).ok_or(obstacle)
    }

    fn admission(&self, server: &Server, query: &Query<'_>, now: Timestamp) -> Admission {
        query
            .acknowledge
            .map_or(Admission::Admit, |limit| self.breakers.admission(&Scope::of(server, limit), now))
    }

    /// The names of some servers that `request` could take. None if `budget` ran out first.
    pub fn matching(
        &self,
        index: &mut Index,
        namespace: &str,
        request: &ValidRequest,
        budget: &mut Budget,
    ) -> Option<Vec<SmolStr>> {
        // The ranking of a plain request, whose view of the index is most likely there already.
        let ranking = &self.ranking(request, Scheduling::Packed, &[]);
        let mut names = Vec::new();
        for (health, _, selector) in in_order(index, request) {
            for (_, server) in index.candidates(Search { health, namespace, selector, ranking }, 0, budget)? {
                if names.len() == MOST_VACANCIES {
                    return Some(names);
                }
                if request.actions_fit(server) && !names.contains(&server.key().name) {
                    names.push(server.key().name.clone());
                }
            }
        }
        Some(names)
    }

    fn ranking<'a>(
        &self,
        request: &ValidRequest,
        scheduling: Scheduling,
        priorities: &'a [Priority],
    ) -> Ranking<'a> {
        // Replicas that fill shared servers should agree on which, or each would open its own.
        let salt = if request.shares() { 0 } else { self.salt };
        Ranking::new(scheduling, priorities, self.by_players, salt)
    }

    pub fn note_write(&mut self, server: Id, outcome: &WriteOutcome, now: Timestamp) {
        match outcome {
            WriteOutcome::Stored(_) => drop(self.deprioritised.remove(&server)),
            WriteOutcome::Rejected(_) | WriteOutcome::Unknown(_) => {
                self.deprioritised.insert(server, now + DEPRIORITISED_FOR);
            }
            WriteOutcome::Conflict | WriteOutcome::Failed(_) => {}
        }
    }

    pub fn stamp(&mut self, now: Timestamp) -> SmolStr {
        self.shards.stamp(now)
    }

    pub fn observe_stamp(&mut self, stamp: &str, now: Timestamp) {
        self.shards.observe(stamp, now);
    }

    pub fn end_acknowledgement(&mut self, attempt: Digest, verdict: Verdict, now: Timestamp) {
        self.breakers.end(attempt, verdict, now);
    }

    pub fn forget_expired(&mut self, now: Timestamp) {
        self.deprioritised.retain(|_, until| *until > now);
        self.breakers.forget_expired(now);
    }
}

/// Each selector with its position, for each kind of node in turn. A selector that names a match under way keeps
/// its place on a leaving node, or a cordon would split the match between two servers.
fn in_order<'a>(index: &Index, request: &'a ValidRequest) -> Vec<(NodeHealth, usize, &'a Selector)> {
    let on = |tier| request.selectors.iter().enumerate().map(move |(at, selector)| (tier, at, selector));
    let mut order: Vec<_> = index.tiers().flat_map(on).collect();
    order.sort_by_key(|&(tier, at, selector)| match tier {
        NodeHealth::Leaving if request.names_a_match(selector) => (NodeHealth::Healthy, at),
        _ => (tier, at),
    });
    order
}
