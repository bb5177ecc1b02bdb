//! The one local path of an allocation: select, write, and with a key, replay and settle the race between replicas.
//!
//! Every replica sees writes in the same order, so all agree that a key's first receipt is its answer. A keyed
//! request therefore writes, waits to see its own write, and only then looks at which receipt came first.

use std::{sync::Arc, time::Duration};

use futures::future::OptionFuture;
use tokio::{task::yield_now, time::timeout};
use usher_api::{
    GameServer,
    receipt::{Receipt, Standing},
};
use usher_kube::{Subject, clock, random};

use super::{Backend, acknowledge::until_acknowledged, revoke::RevokeOnDrop};
use crate::{
    Allocation, Attempt, Failure, FailureKind, Key, Message, ValidRequest,
    cache::{Cache, First, Id, Miss, Obstacle, Query, Server, Version},
    context::API_TIMEOUT,
    write::{NewReceipt, Op, Reply, Rollback},
};

/// A request that this many servers have rejected is itself at fault.
const MAX_REJECTIONS: usize = 5;

#[derive(Clone, Copy, Default)]
pub struct Options<'a> {
    /// With these, the allocation leaves a receipt.
    pub key: Option<(&'a Key, Attempt)>,
    /// The attempt is that of another gateway. Only that one knows whether an answer reached it, so revoking is
    /// left to it.
    pub is_forwarded: bool,
    /// Only a key that has a receipt is served.
    pub is_drained: bool,
    /// How long each server's game has to acknowledge, if it must. It needs a key.
    pub acknowledge: Option<Duration>,
    /// It has nowhere else to go, and so waits for a watch that is behind.
    pub outlast_lag: bool,
    /// It has other clusters to try before a node that looks dead.
    pub live_nodes_only: bool,
}

pub async fn allocate(
    backend: &Backend,
    namespace: &str,
    request: &ValidRequest,
    options: Options<'_>,
) -> Result<Allocation, Failure> {
    let context = &backend.context;
    let receipt = options.key.map(|(key, attempt)| NewReceipt {
        key: key.digest(namespace),
        request: request.digest(),
        attempt: attempt.digest(namespace),
        lifetime: Receipt::lifetime_of(context.settings.receipt_lifetime),
        is_unkeyed: key.is_generated(),
    });
    let _lock = match receipt {
        Some(receipt) => Some(backend.keys.lock(receipt.key).await),
        None => None,
    };
    let attempt = receipt.map(|receipt| receipt.attempt);
    let mut guard = RevokeOnDrop { context, attempt: attempt.filter(|_| !options.is_forwarded) };
    let mut query = Query::new(namespace, request, receipt);
    (query.acknowledge, query.live_nodes_only) = (options.acknowledge, options.live_nodes_only);
    let mut allocating = Allocating {
        backend,
        query,
        options,
        own: None,
        unverified: None,
        maybe_written: false,
        is_duplicate: false,
    };

    let result = match attempt.zip(options.acknowledge) {
        Some((attempt, limit)) => {
            Box::pin(until_acknowledged(backend, &mut allocating, attempt, limit)).await
        }
        None => allocating.run().await.map(|(_, server)| server),
    };
    let maybe_written = allocating.own.is_some() || allocating.maybe_written;
    let result = result.map_err(|failure| failure.maybe_written(maybe_written));
    guard.attempt.take_if(|_| !result.as_ref().is_err_and(|failure| failure.maybe_written));
    result.map(|server| Allocation::of(&server))
}

/// One request's progress.
pub struct Allocating<'a> {
    backend: &'a Backend,
    query: Query<'a>,
    options: Options<'a>,
    /// The server that it allocated, which may yet lose to an earlier write of its key.
    own: Option<(Id, Arc<Server>)>,
    /// Its latest conflict, if the watch had yet to show whose write won.
    unverified: Option<(Id, Version)>,
    /// A write of its was called a conflict, and may have been stored all the same.
    maybe_written: bool,
    /// Its attempt already held the receipt that it replays, as when a proxy has sent the forward twice.
    is_duplicate: bool,
}

/// What the key's first receipt means for a request.
#[derive(PartialEq, Eq)]
enum ReceiptLookup {
    None,
    Ours,
    Replay { server: Id, issued: i64, receipt: NewReceipt },
}

impl Allocating<'_> {
    /// Goes round until it has a server, which takes more than once after a conflict.
    pub async fn run(&mut self) -> Result<(Id, Arc<Server>), Failure> {
        let Backend { context, health, .. } = self.backend;
        loop {
            match (self.look_up()?, &self.own) {
                (ReceiptLookup::Ours, Some(own)) => {
                    self.record(&own.1);
                    return Ok(own.clone());
                }
                (ReceiptLookup::Replay { server, issued, receipt }, _) => {
                    let is_held = |cache: &Cache| {
                        cache
                            .stored(server)
                            .is_some_and(|held| held.receipt_held_by(receipt.attempt).is_some())
                    };
                    self.is_duplicate = self.options.is_forwarded && context.read(is_held);
                    let Some(replayed) = self.replay(server, Op::Replay { receipt, issued }).await? else {
                        continue;
                    };
                    if let Some((loser, _)) = self.own {
                        context.update(|cache, _| cache.roll_back(loser, Rollback::Revoke(receipt.attempt)));
                    }
                    return Ok((server, replayed));
                }
                // Our receipt has gone with its server.
                (_, Some(_)) => return Err(FailureKind::KeyContended.into()),
                (_, None) if self.options.is_drained => {
                    if self.query.receipt.is_some() {
                        health.until_current().await?;
                    }
                    if self.look_up()? == ReceiptLookup::None {
                        return Err(FailureKind::Drained.into());
                    }
                }
                (_, None) if self.query.receipt.is_none() => self.own = self.claim().await?,
                (_, None) => {
                    if !self.options.outlast_lag {
                        health.keeps_up()?;
                    }
                    self.own = self.claim().await?;
                    if let Some((id, server)) = &self.own {
                        self.until_shown(*id, server).await?;
                    }
                }
            }
        }
    }

    pub fn is_duplicate(&self) -> bool {
        self.is_duplicate
    }

    /// Whether `server` is one that this request wrote to itself, and that it could not join again.
    pub fn may_withdraw_from(&self, server: Id, receipt_stands: bool) -> bool {
        let is_own = self.own.as_ref().is_some_and(|(own, _)| *own == server);
        // Without its receipt, a request that shares could join this server again, and count twice.
        is_own && !(self.query.request.shares() && receipt_stands)
    }

    /// Starts afresh, once all that it wrote has been given up.
    pub fn reject(&mut self, server: Id, why: Message) {
        (self.own, self.maybe_written) = (None, false);
        self.query.rejections.push((server, why));
    }

    pub async fn until_shown(&self, id: Id, server: &Server) -> Result<(), Failure> {
        self.backend.health.shows(id, server.version, self.options.outlast_lag).await
    }

    fn look_up(&self) -> Result<ReceiptLookup, Failure> {
        let own = self.own.as_ref().map(|(id, _)| *id);
        match self.query.receipt {
            Some(receipt) => self.backend.context.read(|cache| look_up(cache, receipt, own)),
            None => Ok(if own.is_some() { ReceiptLookup::Ours } else { ReceiptLookup::None }),
        }
    }

    /// Selects a server and waits for its write. None if the request should go round again.
    async fn claim(&mut self) -> Result<Option<(Id, Arc<Server>)>, Failure> {
        let (Backend { context, health, .. }, query) = (self.backend, &mut self.query);
        health.usable()?;
        let (draw, mut wakeup) = (random::draw::<u32>() as usize, None);
        let selection = context.update(|cache, now| {
            // The watch may have shown the key since it was looked for.
            let is_new =
                query.receipt.is_none_or(|receipt| look_up(cache, receipt, None) == Ok(ReceiptLookup::None));
            let selection = is_new.then(|| cache.select(query, draw, now));
            if let Some(Err(Miss::Unsettled(topic))) = selection {
                wakeup = Some(cache.wakeup_for(query, topic));
            }
            selection
        });
        let (id, reply) = match selection {
            None => return Ok(None),
            Some(Ok((id, reply))) => (id, reply),
            Some(Err(Miss::Indexing)) => {
                yield_now().await;
                return Ok(None);
            }
            Some(Err(Miss::Unsettled(_))) => {
                // The time limit only sends us round to ask whether the cache is still usable.
                let _ = timeout(API_TIMEOUT / 4, OptionFuture::from(wakeup)).await;
                return Ok(None);
            }
            Some(Err(Miss::Blocked(obstacle))) => return Err(self.blocked_by(obstacle)),
            Some(Err(Miss::None)) => {
                if let Some((id, version)) = self.unverified.take() {
                    return health
                        .shows(id, version.saturating_add(1), self.options.outlast_lag)
                        .await
                        .map(|()| None);
                }
                return match query.rejections.pop() {
                    Some((_, why)) => Err(Failure::declined(why)),
                    None if health.is_current().await? => Err(FailureKind::Full.into()),
                    None => Ok(None),
                };
            }
        };
        match self.backend.reply_to(id, reply).await {
            Reply::Stored { server, .. } => return Ok(Some((id, server))),
            Reply::Conflict { version, maybe_written } => {
                query.conflicts = query.conflicts.saturating_add(1);
                self.maybe_written |= maybe_written;
                self.unverified = maybe_written.then_some((id, version)).or(self.unverified);
            }
            Reply::Rejected(why) if query.rejections.len() + 1 < MAX_REJECTIONS => {
                query.rejections.push((id, why));
            }
            Reply::Rejected(why) => return Err(Failure::declined(why)),
            Reply::Failed(failure) => return Err(failure),
        }
        Ok(None)
    }

    /// Adds our attempt to a receipt's holders. The write also proves that the receipt still stands.
    async fn replay(&mut self, id: Id, op: Op) -> Result<Option<Arc<Server>>, Failure> {
        let Backend { context, health, .. } = self.backend;
        if self.query.was_rejected_on(id) {
            return Err(Failure::declined(
                self.query.rejections.pop().map(|(_, why)| why).unwrap_or_default(),
            ));
        }
        health.usable()?;
        match self.backend.write(id, op).await {
            Reply::Stored { server, .. } => {
                context.metrics.replayed();
                Ok(Some(server))
            }
            Reply::Conflict { version, .. } => {
                // It has no stamp, so one that was stored with its reply lost looks like this too.
                self.maybe_written = true;
                health.shows(id, version, self.options.outlast_lag).await.map(|()| None)
            }
            Reply::Rejected(why) => Err(Failure::declined(why)),
            Reply::Failed(failure) => Err(failure),
        }
    }

    fn blocked_by(&self, obstacle: Obstacle) -> Failure {
        match obstacle {
            Obstacle::NoRoomForReceipt => {
                Failure::declined("the servers that match have no room for another receipt")
            }
            Obstacle::Suspect => FailureKind::OnlySuspect.into(),
            Obstacle::Silent { fleet, next_trial } => {
                self.backend.context.metrics.acknowledgement("refused");
                let games =
                    fleet.map_or("its games".to_owned(), |fleet| format!("the games of Fleet {fleet}"));
                Failure::declined(format!(
                    "{games} did not acknowledge several allocations in a row, so usher-acknowledge and \
                     acknowledgeMs are refused until the next try, in {} s",
                    next_trial.as_secs()
                ))
            }
        }
    }

    /// The metric and the Events of a new allocation.
    fn record(&self, server: &Server) {
        let (Backend { context, events, .. }, request) = (self.backend, self.query.request);
        context.metrics.allocated(self.query.conflicts);
        let subject = || Subject::new::<GameServer>(server.key(), &server.identity.uid);
        let counters = request.counters.keys().filter(|name| server.counters.get(name).is_none());
        let lists = request.lists.keys().filter(|name| server.lists.get(name).is_none());
        let skipped: [(_, _, Vec<_>); 2] = [
            ("CounterActionError", "counter", counters.collect()),
            ("ListActionError", "list", lists.collect()),
        ];
        for (reason, kind, names) in skipped.iter().filter(|(_, _, names)| !names.is_empty()) {
            let lines: Vec<_> =
                names.iter().map(|name| format!("there is no {kind} {name:?} to act on")).collect();
            events.routine_warning(subject(), reason, &lines.join("\n"));
        }
        let message = context.match_id(server).map(|id| format!("Allocated to {id}"));
        events.routine(subject(), "Allocated", message.as_deref().unwrap_or("Allocated"));
    }
}

fn look_up(cache: &Cache, new: NewReceipt, own: Option<Id>) -> Result<ReceiptLookup, Failure> {
    if cache.receipts().is_revoked(new.attempt) {
        return Err(Failure::unconfirmed("the attempt has been revoked"));
    }
    match cache.receipts().first(new.key, clock::now()) {
        First::None => Ok(ReceiptLookup::None),
        First::Hidden => Err(FailureKind::KeyContended.into()),
        First::Is(_, first) if first.request != new.request => Err(FailureKind::KeyReused.into()),
        First::Is(_, first) if first.standing == Standing::Ended => Err(FailureKind::KeyEnded.into()),
        First::Is(server, _) if own == Some(server) => Ok(ReceiptLookup::Ours),
        First::Is(server, first) => Ok(ReceiptLookup::Replay { server, issued: first.issued, receipt: new }),
    }
}
