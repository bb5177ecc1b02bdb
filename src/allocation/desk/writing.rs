//! A write's life: drafted from the queue, in flight, and settled.

use std::{mem, sync::Arc};

use futures::channel::oneshot;
use jiff::{SignedDuration, Timestamp};
use serde_json::Value;
use smol_str::SmolStr;
use tracing::Span;

use super::{Desk, Job, Notice, Reply};
use crate::{
    allocation::{
        Error,
        draft::{Chore, ChoreOutcome, Draft},
        index::Id,
        record::{Server, Version},
        task::Task,
    },
    cluster::ObjectKey,
    resources::receipt::{Effect, Standing, eviction::Eviction},
};

/// How long other servers are preferred to one whose write was rejected or lost, in case it is at fault.
const SHUNNED_FOR: SignedDuration = SignedDuration::from_secs(30);

pub struct Write {
    pub server: ObjectKey,
    pub patch: Value,
    pub tasks: usize,
    /// Those of its requests that are being traced.
    pub spans: Vec<Span>,
    /// Fires if the watch shows it as stored.
    pub shown: oneshot::Receiver<()>,
}

pub enum WriteOutcome {
    Stored(Version),
    /// Not stored, because the server has changed or gone.
    Conflict,
    /// Not stored, because the API server will not have it.
    Rejected(String),
    /// Not stored, through no fault of this server or these requests.
    Failed(Error),
    /// It may have been stored, or may yet be.
    Unknown(Error),
}

impl WriteOutcome {
    pub fn label(&self) -> &'static str {
        match self {
            Self::Stored(_) => "stored",
            Self::Conflict => "conflict",
            Self::Rejected(_) => "rejected",
            Self::Failed(_) => "failed",
            Self::Unknown(_) => "unknown",
        }
    }
}

/// What the watch says of a write. Only one write can follow the version that it is conditional on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shown {
    NotYet,
    /// It was stored, no later than this version.
    Stored(Version),
    /// Another write took its place, or it has no stamp to be known by and is safe to draft again.
    Superseded,
    /// The server has moved on, and the step that would tell was skipped.
    Hidden,
}

/// What identifies a write when it comes back through the watch.
struct Mark {
    base: Version,
    stamp: Option<SmolStr>,
}

impl Mark {
    fn compare_with(&self, server: Option<&Server>, skipped_nothing: bool) -> Shown {
        match (server, &self.stamp) {
            (Some(server), _) if server.version <= self.base => Shown::NotYet,
            (Some(server), Some(stamp)) if server.last_allocated() == stamp => Shown::Stored(server.version),
            (_, Some(_)) if !skipped_nothing => Shown::Hidden,
            _ => Shown::Superseded,
        }
    }
}

pub(super) struct Flight {
    mark: Mark,
    after: Arc<Server>,
    standing: Standing,
    jobs: Vec<(Job, Effect)>,
    chores: Vec<(Chore, ChoreOutcome)>,
    evictions: Vec<Eviction>,
    shown: Shown,
    tell_writer: Option<oneshot::Sender<()>>,
}

impl Flight {
    pub fn after(&self) -> &Arc<Server> {
        &self.after
    }

    pub fn jobs(&self) -> impl Iterator<Item = &Job> {
        self.jobs.iter().map(|(job, _)| job)
    }

    pub fn chores(&self) -> impl Iterator<Item = &Chore> {
        self.chores.iter().map(|(chore, _)| chore)
    }

    pub fn compare_with(&mut self, server: Option<&Arc<Server>>, skipped_nothing: bool) {
        if self.shown == Shown::NotYet {
            self.shown = self.mark.compare_with(server.map(Arc::as_ref), skipped_nothing);
        }
        if let Some(writer) = self.tell_writer.take_if(|_| matches!(self.shown, Shown::Stored(_))) {
            let _ = writer.send(());
        }
    }

    /// A keyed claim needs none: its receipt says how to undo it.
    fn undo(&self, job: &Job, effect: Effect) -> Option<Chore> {
        let Task::Claim { ticket: None, .. } = job.task else { return None };
        let (stamp, generation) = (self.mark.stamp.clone()?, self.after.generation);
        Some(Chore::TakeBack { stamp, generation, standing: self.standing, effect })
    }
}

pub(super) struct Doubt {
    mark: Mark,
    undos: Vec<Chore>,
}

impl Desk {
    pub fn is_outdated(&self, server: Id) -> bool {
        self.work.get(&server).is_some_and(|work| work.outdated)
    }

    /// Stops waiting for news of a conflict that the watch has not brought.
    pub fn trust_again(&mut self, server: Id) {
        if let Some(work) = self.work.get_mut(&server) {
            work.outdated = false;
        }
    }

    /// Stops waiting for the watch to show writes that it never may, as when storage was restored from a backup.
    pub fn stop_awaiting_watch(&mut self) {
        self.work.retain(|_, work| work.has_writer);
    }

    pub fn has_anything_to_write(&self, server: Id) -> bool {
        self.work.get(&server).is_some_and(super::Work::has_anything_to_write)
    }

    /// Lets a server's writer go, unless there is more to write.
    pub fn retire_writer(&mut self, server: Id) -> bool {
        let Some(work) = self.work.get_mut(&server) else { return true };
        work.has_writer = work.has_anything_to_write() || work.outdated;
        let retired = !work.has_writer;
        if retired && !work.awaits_watch() {
            self.work.remove(&server);
        }
        retired
    }

    pub fn fail_queue(&mut self, server: Id, error: &Error, now: Timestamp) {
        for job in self.work.get_mut(&server).into_iter().flat_map(|work| work.queue.drain(..)) {
            self.setbacks += 1;
            let _ = job.reply.send(Reply::Failed(error.clone()));
        }
        self.project(server, now);
    }

    pub fn drop_chores(&mut self, server: Id) {
        let Some(work) = self.work.get_mut(&server) else { return };
        let (key, chores) = (work.stored.key().clone(), mem::take(&mut work.chores));
        chores.iter().for_each(|_| self.report(&key, ChoreOutcome::Stranded));
    }

    /// Puts all that can go together into one write. None if, on a second look, there is nothing to write.
    pub fn begin_write(&mut self, server: Id, now: Timestamp) -> Option<Write> {
        let work = self.work.get_mut(&server).filter(|work| !work.outdated)?;
        let (key, base) = (work.stored.key().clone(), work.stored.version);
        let mut draft = Draft::new(work.stored.clone(), now);

        let outcomes = work.chores.drain(..).map(|chore| (draft.do_chore(&chore), chore));
        let (chores, futile): (Vec<_>, Vec<_>) = outcomes
            .map(|(outcome, chore)| (chore, outcome))
            .partition(|(_, outcome)| outcome.needs_a_write());
        let mut jobs = Vec::new();
        while let Some(job) = work.queue.pop_front_if(|job| draft.has_place_for(&job.task)) {
            let given_up = job.reply.is_canceled()
                || job.task.ticket().is_some_and(|t| self.revoked.contains(&t.attempt));
            match if given_up { None } else { draft.do_task(&job.task) } {
                Some(effect) => jobs.push((job, effect)),
                None => {
                    self.setbacks += 1;
                    let _ = job.reply.send(Reply::Outrun { version: base });
                }
            }
        }

        let write = (!(jobs.is_empty() && chores.is_empty())).then(|| {
            let (standing, tasks, mut stamp) = (draft.standing(), jobs.len(), None);
            let evictions = draft.evict();
            let (after, patch) = draft.finish(|| stamp.insert(self.lanes.stamp(now)).clone());
            let mark = Mark { base, stamp };
            let spans = jobs.iter().map(|(job, _)| job.span.clone()).filter(|span| !span.is_none()).collect();
            let (tell_writer, shown) = oneshot::channel();
            work.flight = Some(Flight {
                mark,
                after: Arc::new(after),
                standing,
                jobs,
                chores,
                evictions,
                shown: Shown::NotYet,
                tell_writer: Some(tell_writer),
            });
            Write { server: key.clone(), patch, tasks, spans, shown }
        });
        futile.into_iter().for_each(|(_, outcome)| self.report(&key, outcome));
        self.project(server, now);
        write
    }

    pub fn shown(&self, server: Id) -> Shown {
        let flight = self.work.get(&server).and_then(|work| work.flight.as_ref());
        flight.map_or(Shown::NotYet, |flight| flight.shown)
    }

    /// Whether anyone is still waiting for the write in flight.
    pub fn is_awaited(&self, server: Id) -> bool {
        let flight = self.work.get(&server).and_then(|work| work.flight.as_ref());
        flight.is_some_and(|flight| flight.jobs().any(|job| !job.reply.is_canceled()))
    }

    pub fn settle(&mut self, server: Id, outcome: WriteOutcome, now: Timestamp) {
        let Some(flight) = self.work.get_mut(&server).and_then(|work| work.flight.take()) else { return };
        match (outcome, flight.shown) {
            (WriteOutcome::Stored(version), _) | (WriteOutcome::Unknown(_), Shown::Stored(version)) => {
                self.confirm(server, flight, version);
            }
            (WriteOutcome::Unknown(_), Shown::Superseded) => {
                self.abandon(server, flight, &WriteOutcome::Conflict, now);
            }
            (outcome, _) => self.abandon(server, flight, &outcome, now),
        }
        self.project(server, now);
    }

    fn confirm(&mut self, server: Id, mut flight: Flight, version: Version) {
        let mut after = Server::clone(&flight.after);
        after.version = version;
        let after = Arc::new(after);
        if let Some(work) = self.work.get_mut(&server).filter(|work| work.stored.version < version) {
            work.stored = after.clone();
        }
        self.shunned.remove(&server);
        self.notices.extend(flight.evictions.drain(..).map(Notice::Evicted));
        for (_, outcome) in mem::take(&mut flight.chores) {
            self.report(after.key(), outcome);
        }
        for (job, effect) in mem::take(&mut flight.jobs) {
            let undo = flight.undo(&job, effect);
            let unheard = job.reply.send(Reply::Stored { server: after.clone(), undo });
            if let Err(Reply::Stored { undo: Some(undo), .. }) = unheard {
                self.add_chore(server, undo);
            }
        }
    }

    /// Everything in the write, and behind it, selects again or fails. Chores stay, for the next write.
    fn abandon(&mut self, server: Id, mut flight: Flight, outcome: &WriteOutcome, now: Timestamp) {
        let Some(work) = self.work.get_mut(&server) else { return };
        self.setbacks += 1;
        if self.index.get(server).is_some() {
            work.chores.splice(..0, flight.chores.drain(..).map(|(chore, _)| chore));
        }
        let base = flight.mark.base;
        for job in work.queue.drain(..) {
            let _ = job.reply.send(Reply::Outrun { version: base });
        }
        let mut undos = Vec::new();
        for (job, effect) in mem::take(&mut flight.jobs) {
            undos.extend(flight.undo(&job, effect));
            let _ = job.reply.send(match outcome {
                WriteOutcome::Rejected(why) => Reply::Rejected(why.clone()),
                WriteOutcome::Failed(error) | WriteOutcome::Unknown(error) => Reply::Failed(error.clone()),
                WriteOutcome::Conflict | WriteOutcome::Stored(_) => Reply::Outrun { version: base },
            });
        }
        if matches!(outcome, WriteOutcome::Rejected(_) | WriteOutcome::Unknown(_)) {
            self.shunned.insert(server, now + SHUNNED_FOR);
        }
        match outcome {
            WriteOutcome::Conflict => work.outdated = work.watched <= base,
            WriteOutcome::Unknown(_) if flight.shown == Shown::Hidden => {
                undos.iter().for_each(|_| self.report(flight.after.key(), ChoreOutcome::Stranded));
            }
            WriteOutcome::Unknown(_) if !undos.is_empty() => {
                self.doubts.entry(server).or_default().push(Doubt { mark: flight.mark, undos });
            }
            _ => {}
        }
    }

    /// Takes back a write that was given up, if `shown` is its result.
    pub(super) fn resolve_doubts(&mut self, server: Id, shown: &Server, skipped_nothing: bool) {
        for doubt in self.doubts.remove(&server).into_iter().flatten() {
            match doubt.mark.compare_with(Some(shown), skipped_nothing) {
                Shown::NotYet => self.doubts.entry(server).or_default().push(doubt),
                Shown::Stored(_) => doubt.undos.into_iter().for_each(|undo| self.add_chore(server, undo)),
                Shown::Hidden => {
                    doubt.undos.iter().for_each(|_| self.report(shown.key(), ChoreOutcome::Stranded));
                }
                Shown::Superseded => {}
            }
        }
    }
}
