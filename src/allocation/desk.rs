//! Everything that one replica knows and intends about its cluster's servers, as a plain state machine.
//!
//! The index holds each server as it *will* be once its queued tasks are stored, so the next request sees
//! the room that is left. A server with unfinished business also has a [`Work`] entry, which holds it as it
//! *is*. Every write is drafted afresh from the latter, and is conditional on its version.

mod lookout;
mod selecting;
#[cfg(test)]
mod tests;
mod watching;
mod writing;

use std::{
    collections::{BTreeMap, HashMap, HashSet, VecDeque},
    mem,
    sync::Arc,
};

use futures::channel::oneshot;
use jiff::{SignedDuration, Timestamp};
use tracing::Span;

use self::{
    lookout::Lookout,
    writing::{Doubt, Flight},
};
pub use self::{
    selecting::{Obstacle, Search, Selection},
    writing::{Shown, Write, WriteOutcome},
};
use super::{
    Error,
    breakers::{Breakers, Verdict},
    draft::{Chore, ChoreOutcome},
    index::{Id, Index},
    lanes::Lanes,
    mix,
    record::{Server, Version},
    release,
    sightings::{First, Sightings},
    task::Task,
};
use crate::{
    cluster::ObjectKey,
    resources::receipt::{Digest, Standing, eviction::Eviction},
    safeguard::Safeguard,
};

/// How a task ended.
#[derive(Debug)]
pub enum Reply {
    /// `server` is as the write left it. `undo` takes back an unkeyed claim.
    Stored {
        server: Arc<Server>,
        undo: Option<Chore>,
    },
    /// It did not fit the server as of this version, or conflicted with a later one.
    Outrun {
        version: Version,
    },
    /// The API server will not have this write.
    Rejected(String),
    Failed(Error),
}

/// What the desk's owner must act on.
#[derive(Debug)]
pub enum Notice {
    /// This server needs a writer, which runs until [`Desk::retire_writer`] lets it go.
    StartWriter(Id),
    Undone(ObjectKey),
    Stranded(ObjectKey),
    UnreadableReceipts(ObjectKey, String),
    Evicted(Eviction),
    /// A want that was unmet can be met.
    Vacancy,
}

struct Job {
    task: Task,
    /// Its place among all jobs ever queued.
    number: u64,
    reply: oneshot::Sender<Reply>,
    /// The request's, so that its trace reaches the write.
    span: Span,
}

struct Work {
    /// The newest state known to be stored, from the watch or from our own write.
    stored: Arc<Server>,
    /// The newest version that the watch has shown.
    watched: Version,
    /// A conflict has shown that `stored` is old, and the watch has yet to bring the new state.
    outdated: bool,
    flight: Option<Flight>,
    queue: VecDeque<Job>,
    chores: Vec<Chore>,
    has_writer: bool,
}

impl Work {
    fn awaits_watch(&self) -> bool {
        self.flight.is_some() || self.outdated || self.watched < self.stored.version
    }

    fn has_anything_to_write(&self) -> bool {
        !(self.queue.is_empty() && self.chores.is_empty())
    }
}

pub struct Desk {
    index: Index,
    work: BTreeMap<Id, Work>,
    /// Writes that were given up with their outcome unknown, until the watch shows the server's next version.
    doubts: HashMap<Id, Vec<Doubt>>,
    /// Servers whose last write was rejected or lost, and until when others are preferred.
    shunned: HashMap<Id, Timestamp>,
    sightings: Sightings,
    revoked: HashSet<Digest>,
    revocation_expiry: VecDeque<(Timestamp, Digest)>,
    lanes: Lanes,
    breakers: Breakers,
    lookout: Lookout,
    salt: u64,
    by_players: bool,
    /// The highest version that the watch has shown of any server.
    watched: Version,
    jobs_queued: u64,
    /// How often a claim has come to nothing, and so may have freed what it had reserved.
    setbacks: u64,
    notices: Vec<Notice>,
}

impl Desk {
    /// `salt` sets this replica apart from the others.
    pub fn new(salt: u64, by_players: bool) -> Self {
        Self {
            index: Index::default(),
            work: BTreeMap::new(),
            doubts: HashMap::new(),
            shunned: HashMap::new(),
            sightings: Sightings::default(),
            revoked: HashSet::new(),
            revocation_expiry: VecDeque::new(),
            lanes: Lanes::new(salt),
            breakers: Breakers::default(),
            lookout: Lookout::default(),
            salt,
            by_players,
            watched: 0,
            jobs_queued: 0,
            setbacks: 0,
            notices: Vec::new(),
        }
    }

    pub fn take_notices(&mut self) -> Vec<Notice> {
        mem::take(&mut self.notices)
    }

    pub fn servers(&self) -> impl Iterator<Item = &Arc<Server>> {
        self.index.iter().map(|(_, server)| server)
    }

    pub fn is_on_usable_node(&self, server: &Server) -> bool {
        self.index.is_on_usable_node(server)
    }

    /// Chosen by `draw`, which is a random number.
    pub fn any_server(&self, draw: usize) -> Option<Arc<Server>> {
        self.servers().min_by_key(|server| mix(server.version ^ draw as u64)).cloned()
    }

    /// Whether the watch owes us news of some write.
    pub fn awaits_watch(&self) -> bool {
        self.work.values().any(Work::awaits_watch)
    }

    /// Whether the watch has caught up with a version that the desk gave out in a [`Reply`].
    pub fn has_watched(&self, server: Id, version: Version) -> bool {
        self.work.get(&server).is_none_or(|work| work.watched >= version)
    }

    pub fn first_receipt(&self, key: Digest, now: Timestamp) -> First<'_> {
        self.sightings.first(key, now)
    }

    /// Queues a task, and reserves what it will take. Dropping the receiver withdraws it if it is not yet sent.
    pub fn enqueue(&mut self, server: Id, task: Task, now: Timestamp) -> oneshot::Receiver<Reply> {
        let (reply, receiver) = oneshot::channel();
        self.jobs_queued += 1;
        let job = Job { task, number: self.jobs_queued, reply, span: Span::current() };
        // The work entry comes first, since it keeps the server as it is before the claim.
        if self.work_for(server).is_some() && matches!(job.task, Task::Claim { .. }) {
            self.index.update(server, |server| drop(job.task.apply(Arc::make_mut(server), now)));
        }
        match self.work_for(server) {
            Some(work) => work.queue.push_back(job),
            None => drop(job.reply.send(Reply::Outrun { version: 0 })),
        }
        receiver
    }

    pub fn add_chore(&mut self, server: Id, chore: Chore) {
        if matches!(chore, Chore::TakeBack { .. }) && !Safeguard::TakeBack.is_on() {
            return;
        }
        let Some(work) = self.work_for(server) else { return };
        // Two equal take-backs are two callers' increments, but one revocation is enough.
        if matches!(chore, Chore::TakeBack { .. }) || !work.chores.contains(&chore) {
            work.chores.push(chore);
        }
    }

    /// Gives up an attempt wherever it shows, now or within `lifetime`, and refuses it from now on.
    pub fn revoke(&mut self, attempt: Digest, lifetime: SignedDuration, now: Timestamp) {
        if Safeguard::RememberRevocation.is_on() && self.revoked.insert(attempt) {
            self.revocation_expiry.push_back((now.saturating_add(lifetime).unwrap_or(now), attempt));
        }
        for server in self.sightings.held_by(attempt).to_vec() {
            self.add_chore(server, Chore::Revoke(attempt));
        }
    }

    pub fn is_revoked(&self, attempt: Digest) -> bool {
        self.revoked.contains(&attempt)
    }

    pub fn revocations(&self) -> usize {
        self.revoked.len()
    }

    /// Whether the revocation of `attempt` still has a write to make, or one that the watch has yet to show.
    pub fn is_revoking(&self, attempt: Digest) -> bool {
        self.sightings.held_by(attempt).iter().filter_map(|server| self.work.get(server)).any(|work| {
            work.chores.iter().chain(work.flight.iter().flat_map(Flight::chores)).any(|c| c.gives_up(attempt))
                || (work.flight.is_none() && work.awaits_watch())
        })
    }

    /// Whether `attempt` alone holds an allocation that cannot be undone.
    pub fn is_stranded(&self, attempt: Digest) -> bool {
        let mut servers = self.sightings.held_by(attempt).iter().filter_map(|server| self.stored(*server));
        servers.any(|server| {
            match server.receipt_held_by(attempt).filter(|receipt| receipt.holders.len() == 1) {
                Some(receipt) if receipt.standing == Standing::Alone => release::shows_signal(server),
                receipt => receipt.is_some_and(|receipt| receipt.standing == Standing::Sealed),
            }
        })
    }

    /// The server on which `attempt` was answered. It may also hold one that lost a race, until that is undone.
    pub fn held_by(&self, attempt: Digest, now: Timestamp) -> Option<(Id, Arc<Server>)> {
        let held = self.sightings.held_by(attempt).iter().filter_map(|&id| {
            let server = self.stored(id)?;
            let receipt = server.receipt_held_by(attempt).filter(|receipt| !receipt.is_expired(now))?;
            let is_first = matches!(self.first_receipt(receipt.key, now), First::Is(first, _) if first == id);
            Some((is_first, id, server))
        });
        held.max_by_key(|(is_first, ..)| *is_first).map(|(_, id, server)| (id, server.clone()))
    }

    pub fn chores_pending(&self) -> usize {
        self.work.values().map(|work| work.chores.len()).sum()
    }

    pub fn forget_expired(&mut self, now: Timestamp) {
        while let Some((_, attempt)) = self.revocation_expiry.pop_front_if(|(expiry, _)| *expiry <= now) {
            self.revoked.remove(&attempt);
        }
        self.shunned.retain(|_, until| *until > now);
        self.lookout.forget_expired(now);
        self.breakers.forget_expired(now);
        self.index.forget_deleted_nodes();
    }

    /// Tells the breakers what the game of `attempt`'s server did.
    pub fn end_acknowledgement(&mut self, attempt: Digest, verdict: Verdict, now: Timestamp) {
        self.breakers.end(attempt, verdict, now);
    }

    fn stored(&self, server: Id) -> Option<&Arc<Server>> {
        self.work.get(&server).map(|work| &work.stored).or_else(|| self.index.get(server))
    }

    /// The work entry of a server that still exists, with a writer to see to it.
    fn work_for(&mut self, server: Id) -> Option<&mut Work> {
        let indexed = self.index.get(server)?;
        let work = self.work.entry(server).or_insert_with(|| Work {
            stored: indexed.clone(),
            watched: indexed.version,
            outdated: false,
            flight: None,
            queue: VecDeque::new(),
            chores: Vec::new(),
            has_writer: false,
        });
        if !mem::replace(&mut work.has_writer, true) {
            self.notices.push(Notice::StartWriter(server));
        }
        Some(work)
    }

    /// Works out again what a server will become, and turns away the queued jobs that no longer fit.
    fn project(&mut self, server: Id, now: Timestamp) {
        let Some(work) = self.work.get_mut(&server) else { return };
        let exists = self.index.get(server).is_some();
        let mut projected = work.flight.as_ref().map_or(&work.stored, Flight::after).clone();
        for job in mem::take(&mut work.queue) {
            if exists && !job.reply.is_canceled() && job.task.fits(&projected, now) {
                job.task.apply(Arc::make_mut(&mut projected), now);
                work.queue.push_back(job);
            } else {
                self.setbacks += 1;
                let _ = job.reply.send(Reply::Outrun { version: work.stored.version });
            }
        }
        self.index.replace(server, projected);
        if !work.has_writer && !work.awaits_watch() {
            self.work.remove(&server);
        }
        self.look_for_vacancy(server);
    }

    fn report(&mut self, server: &ObjectKey, outcome: ChoreOutcome) {
        match outcome {
            ChoreOutcome::Undone => self.notices.push(Notice::Undone(server.clone())),
            ChoreOutcome::Stranded | ChoreOutcome::Abandoned => {
                self.notices.push(Notice::Stranded(server.clone()));
            }
            ChoreOutcome::Needless | ChoreOutcome::Released => {}
        }
    }
}
