//! One server's unfinished writes: the operations that wait, and the write in flight.

use std::{collections::VecDeque, mem, sync::Arc};

use futures::channel::oneshot;
use jiff::Timestamp;
use serde_json::Value;
use smol_str::SmolStr;
use tracing::Span;
use usher_api::receipt::{Digest, eviction::Eviction};
use usher_kube::ObjectKey;

use super::{
    Effects, Op, Reply, Rollback, RollbackOutcome, WriteOutcome,
    patch::Patch,
    write_id::{Shown, UnconfirmedWrite, WriteId},
};
use crate::{
    Failure,
    cache::{Notification, Server, Version},
};

/// What a writer is to send.
pub struct Write {
    pub server: ObjectKey,
    pub patch: Value,
    pub ops: usize,
    /// Those of its requests that are being traced.
    pub spans: Vec<Span>,
    /// Fires if the watch shows it as stored.
    pub shown: oneshot::Receiver<()>,
}

pub struct Settled {
    /// With what the watch has added.
    pub outcome: WriteOutcome,
    pub unconfirmed: Option<UnconfirmedWrite>,
}

struct Queued {
    op: Op,
    /// Its place among all operations ever queued.
    number: u64,
    reply: oneshot::Sender<Reply>,
    /// The request's, so that its trace reaches the write.
    span: Span,
}

struct InFlight {
    id: WriteId,
    after: Arc<Server>,
    /// Each with the means to undo it, if it leaves no receipt to do that by.
    ops: Vec<(Queued, Option<Rollback>)>,
    rollbacks: Vec<(Rollback, RollbackOutcome)>,
    evictions: Vec<Eviction>,
    shown: Shown,
    tell_writer: Option<oneshot::Sender<()>>,
}

impl InFlight {
    fn compare_with(&mut self, server: Option<&Server>, skipped_nothing: bool) {
        if self.shown == Shown::NotYet {
            self.shown = self.id.compare_with(server, skipped_nothing);
        }
        if let Some(writer) = self.tell_writer.take_if(|_| matches!(self.shown, Shown::Stored(_))) {
            let _ = writer.send(());
        }
    }
}

pub struct WriteQueue {
    /// The newest state known to be stored, from the watch or from our own write.
    stored: Arc<Server>,
    /// The newest version that the watch has shown.
    watched: Version,
    /// The list that is under way will show this version or a later one, unless storage has been restored.
    listed_at_least: Version,
    /// A conflict has shown that `stored` is old, and the watch has yet to bring the new state.
    is_outdated: bool,
    is_deleted: bool,
    has_writer: bool,
    in_flight: Option<InFlight>,
    waiting: VecDeque<Queued>,
    rollbacks: Vec<Rollback>,
}

impl WriteQueue {
    pub fn new(stored: Arc<Server>) -> Self {
        Self {
            watched: stored.version,
            listed_at_least: 0,
            stored,
            is_outdated: false,
            is_deleted: false,
            has_writer: false,
            in_flight: None,
            waiting: VecDeque::new(),
            rollbacks: Vec::new(),
        }
    }

    pub fn stored(&self) -> &Arc<Server> {
        &self.stored
    }

    /// The server as it will be if the write in flight fails, and if it is stored.
    pub fn possible_states(&self) -> impl Iterator<Item = &Server> {
        [&*self.stored].into_iter().chain(self.in_flight.iter().map(|write| &*write.after))
    }

    /// The number of the oldest operation that has not settled.
    pub fn oldest_op(&self) -> Option<u64> {
        self.sent().chain(&self.waiting).next().map(|queued| queued.number)
    }

    fn sent(&self) -> impl Iterator<Item = &Queued> {
        self.in_flight.iter().flat_map(|write| &write.ops).map(|(queued, _)| queued)
    }

    pub fn is_outdated(&self) -> bool {
        self.is_outdated
    }

    pub fn is_writing(&self) -> bool {
        self.in_flight.is_some()
    }

    pub fn has_writer(&self) -> bool {
        self.has_writer
    }

    pub fn has_anything_to_write(&self) -> bool {
        !(self.waiting.is_empty() && self.rollbacks.is_empty())
    }

    pub fn has_watched(&self, version: Version) -> bool {
        self.watched >= version
    }

    pub fn awaits_watch(&self) -> bool {
        self.is_writing() || self.is_owed_an_event()
    }

    pub fn is_owed_an_event(&self) -> bool {
        self.is_outdated || !self.has_watched(self.stored.version)
    }

    /// Whether the watch has shown the version that follows the one which the write in flight named.
    pub fn has_verdict(&self) -> bool {
        self.in_flight.as_ref().is_some_and(|write| write.shown != Shown::NotYet)
    }

    /// Whether anyone is still waiting for the write in flight.
    pub fn is_awaited(&self) -> bool {
        self.sent().any(|queued| !queued.reply.is_canceled())
    }

    pub fn rollbacks_pending(&self) -> usize {
        self.rollbacks.len()
    }

    pub fn is_revoking(&self, attempt: Digest) -> bool {
        let sent = self.in_flight.iter().flat_map(|write| &write.rollbacks).map(|(rollback, _)| rollback);
        self.rollbacks.iter().chain(sent).any(|rollback| rollback.gives_up(attempt))
            || (!self.is_writing() && self.awaits_watch())
    }

    /// Returns whether a writer must be started.
    pub fn attach_writer(&mut self) -> bool {
        !mem::replace(&mut self.has_writer, true)
    }

    /// Returns whether the writer may go, which it may not while there is more to write.
    pub fn detach_writer(&mut self) -> bool {
        self.has_writer = self.has_anything_to_write() || self.is_outdated;
        !self.has_writer
    }

    pub fn trust_again(&mut self) {
        self.is_outdated = false;
    }

    pub fn push(&mut self, op: Op, number: u64, reply: oneshot::Sender<Reply>) {
        self.waiting.push_back(Queued { op, number, reply, span: Span::current() });
    }

    pub fn push_rollback(&mut self, rollback: Rollback) {
        // Two equal take-backs are two callers' increments, but one revocation is enough.
        let is_take_back = matches!(rollback, Rollback::TakeBack { .. });
        if !self.is_deleted && (is_take_back || !self.rollbacks.contains(&rollback)) {
            self.rollbacks.push(rollback);
        }
    }

    pub fn list_begins(&mut self) {
        self.listed_at_least = self.stored.version;
    }

    pub fn observe(&mut self, server: &Arc<Server>, skipped_nothing: bool) {
        let was_restored = server.version < mem::take(&mut self.listed_at_least).max(self.watched);
        self.watched = server.version;
        self.is_outdated &= server.version <= self.stored.version && !was_restored;
        if server.version >= self.stored.version || was_restored {
            self.stored = server.clone();
        }
        self.in_flight.iter_mut().for_each(|write| write.compare_with(Some(server), skipped_nothing));
    }

    pub fn observe_deletion(&mut self) {
        (self.is_deleted, self.is_outdated, self.watched) = (true, false, Version::MAX);
        self.rollbacks.clear();
        self.in_flight.iter_mut().for_each(|write| write.compare_with(None, false));
    }

    /// The server once everything is stored. Operations that no longer fit it are turned away.
    pub fn assumed(&mut self, now: Timestamp, effects: &mut Effects) -> Arc<Server> {
        let mut assumed = self.in_flight.as_ref().map_or(&self.stored, |write| &write.after).clone();
        for queued in mem::take(&mut self.waiting) {
            if !self.is_deleted && !queued.reply.is_canceled() && queued.op.fits(&assumed, now) {
                queued.op.apply(Arc::make_mut(&mut assumed), now);
                self.waiting.push_back(queued);
            } else {
                queued.forget(Reply::conflict(self.stored.version), effects);
            }
        }
        assumed
    }

    pub fn fail(&mut self, failure: &Failure, effects: &mut Effects) {
        self.waiting.drain(..).for_each(|queued| queued.forget(Reply::Failed(failure.clone()), effects));
    }

    pub fn drop_rollbacks(&mut self, effects: &mut Effects) {
        effects.strand(self.stored.key(), mem::take(&mut self.rollbacks).len());
    }

    /// Builds the next write afresh from the stored server. None if, on a second look, there is nothing to write.
    pub fn begin_write(
        &mut self,
        is_revoked: impl Fn(Digest) -> bool,
        new_stamp: impl FnOnce() -> SmolStr,
        now: Timestamp,
        effects: &mut Effects,
    ) -> Option<Write> {
        let (key, base) = (self.stored.key().clone(), self.stored.version);
        let mut patch = Patch::new(self.stored.clone(), now);
        let mut rollbacks = Vec::new();
        for rollback in self.rollbacks.drain(..) {
            match patch.roll_back(&rollback) {
                outcome if outcome.needs_a_write() => rollbacks.push((rollback, outcome)),
                outcome => effects.report(&key, outcome),
            }
        }
        let mut applied = Vec::new();
        while let Some(queued) = self.waiting.pop_front_if(|queued| patch.has_place_for(&queued.op)) {
            let is_given_up = queued.reply.is_canceled() || queued.op.attempt().is_some_and(&is_revoked);
            match if is_given_up { None } else { patch.apply(&queued.op) } {
                Some(effect) => applied.push((queued, effect)),
                None => queued.forget(Reply::conflict(base), effects),
            }
        }
        if applied.is_empty() && rollbacks.is_empty() {
            return None;
        }

        let (standing, evictions) = (patch.standing(), patch.evict());
        let stamp = patch.claims().then(new_stamp);
        let (after, patch) = patch.finish(stamp.as_deref());
        let generation = after.generation;
        let with_take_back = |(queued, effect): (Queued, _)| {
            let stamp = stamp.clone().filter(|_| matches!(queued.op, Op::Claim { receipt: None, .. }));
            (queued, stamp.map(|stamp| Rollback::TakeBack { stamp, generation, standing, effect }))
        };
        let ops: Vec<_> = applied.into_iter().map(with_take_back).collect();
        let spans =
            ops.iter().map(|(queued, _)| queued.span.clone()).filter(|span| !span.is_none()).collect();
        let (tell_writer, shown) = oneshot::channel();
        let write = Write { server: key, patch, ops: ops.len(), spans, shown };
        self.in_flight = Some(InFlight {
            id: WriteId { base, stamp },
            after: Arc::new(after),
            ops,
            rollbacks,
            evictions,
            shown: Shown::NotYet,
            tell_writer: Some(tell_writer),
        });
        Some(write)
    }

    /// Ends the write in flight. None if there is none.
    pub fn settle(&mut self, outcome: WriteOutcome, effects: &mut Effects) -> Option<Settled> {
        let write = self.in_flight.take()?;
        let outcome = match (outcome, write.shown) {
            (WriteOutcome::Stored(version), _) | (_, Shown::Stored(version)) => {
                self.confirm(write, version, effects);
                return Some(Settled { outcome: WriteOutcome::Stored(version), unconfirmed: None });
            }
            (WriteOutcome::Unknown(_), Shown::Superseded) => WriteOutcome::Conflict,
            (outcome, _) => outcome,
        };
        let unconfirmed = self.forget(write, &outcome, effects);
        Some(Settled { outcome, unconfirmed })
    }

    fn confirm(&mut self, write: InFlight, version: Version, effects: &mut Effects) {
        let after = Arc::new(Server { version, ..Server::clone(&write.after) });
        if self.stored.version < version {
            self.stored = after.clone();
        }
        effects.notifications.extend(write.evictions.into_iter().map(Notification::Evicted));
        write.rollbacks.into_iter().for_each(|(_, outcome)| effects.report(after.key(), outcome));
        for (queued, rollback) in write.ops {
            let unheard = queued.reply.send(Reply::Stored { server: after.clone(), rollback });
            if let Err(Reply::Stored { rollback: Some(rollback), .. }) = unheard {
                self.push_rollback(rollback);
            }
        }
    }

    /// Everything in the write, and behind it, selects again or fails. Rollbacks stay, for the next write.
    fn forget(
        &mut self,
        write: InFlight,
        outcome: &WriteOutcome,
        effects: &mut Effects,
    ) -> Option<UnconfirmedWrite> {
        let InFlight { id, ops, rollbacks, shown, .. } = write;
        if !self.is_deleted {
            self.rollbacks.splice(..0, rollbacks.into_iter().map(|(rollback, _)| rollback));
        }
        effects.forgotten += 1;
        self.waiting.drain(..).for_each(|queued| queued.forget(Reply::conflict(id.base), effects));
        if matches!(outcome, WriteOutcome::Conflict) {
            self.is_outdated = self.watched <= id.base;
        }
        let mut take_backs = Vec::new();
        for (queued, rollback) in ops {
            take_backs.extend(rollback);
            let reply = match outcome {
                WriteOutcome::Rejected(why) => Reply::Rejected(why.clone()),
                WriteOutcome::Failed(failure) | WriteOutcome::Unknown(failure) => {
                    Reply::Failed(failure.clone())
                }
                WriteOutcome::Conflict | WriteOutcome::Stored(_) => {
                    Reply::Conflict { version: id.base, maybe_written: shown == Shown::NotYet }
                }
            };
            queued.forget(reply, effects);
        }
        let was_unanswered = matches!(outcome, WriteOutcome::Unknown(_));
        if was_unanswered && shown == Shown::Hidden {
            effects.strand(self.stored.key(), take_backs.len());
        }
        // A conflict or a pause can be the answer to a second copy of a write that was stored.
        let may_yet_show = was_unanswered
            || matches!(
                outcome,
                WriteOutcome::Conflict | WriteOutcome::Failed(Failure { retry_after: Some(_), .. })
            );
        (may_yet_show && shown == Shown::NotYet && !take_backs.is_empty()).then_some(UnconfirmedWrite {
            id,
            rollbacks: take_backs,
            was_unanswered,
        })
    }
}

impl Queued {
    fn forget(self, reply: Reply, effects: &mut Effects) {
        effects.forgotten += 1;
        let _ = self.reply.send(reply);
    }
}
