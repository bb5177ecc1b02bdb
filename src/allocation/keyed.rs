//! Requests that have a key: replay, the race between replicas, and revocation.
//!
//! Every replica sees writes in the same order, so all agree that a key's first receipt is its answer. A
//! request therefore writes, waits to see its own write, and only then looks at which receipt came first.

use std::{sync::Arc, time::Duration};

use jiff::SignedDuration;
use tokio::time::timeout;

use super::{
    Allocation, Allocator, Attempt, Error, Key, ValidRequest,
    claiming::{Outcome, Pending},
    desk::{Desk, Search, Selection},
    draft::Chore,
    engine::{Engine, PATIENCE},
    index::Id,
    record::Server,
    sightings::First,
    task::{Task, Ticket},
};
use crate::{
    ambient,
    resources::receipt::{Digest, Receipt, Standing},
    safeguard::Safeguard,
};

/// Other gateways' revocations are refused beyond this many, and so are asked for again later.
const MAX_REVOCATIONS: usize = 100_000;

/// How a keyed request is to be served.
#[derive(Clone, Copy)]
pub struct Terms {
    pub attempt: Attempt,
    /// The attempt is that of another gateway. Only that one knows whether an answer reached it, so revoking is
    /// left to it.
    pub is_forwarded: bool,
    /// A key that has no receipt gets [`Error::Full`].
    pub only_replay: bool,
    /// How long each server's game has to acknowledge, if it must.
    pub acknowledge: Option<Duration>,
    /// It has nowhere else to go, and so waits for a watch that is behind.
    pub is_patient: bool,
    /// It has other clusters to try before a node that looks dead.
    pub live_nodes_only: bool,
}

impl Terms {
    pub fn new() -> Self {
        Self {
            attempt: Attempt::random(),
            is_forwarded: false,
            only_replay: false,
            acknowledge: None,
            is_patient: false,
            live_nodes_only: false,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Revoked {
    /// The attempt holds nothing now, and whatever it is later seen to hold will be given up.
    Done,
    /// The attempt alone holds an allocation that cannot be undone safely.
    Stranded,
}

/// What a request may have left in the cluster so far.
#[derive(Default)]
pub(super) struct Traces {
    /// The server that it allocated, which may yet lose to an earlier one.
    pub own: Option<(Id, Arc<Server>)>,
    /// A replay that must be tried again may have been stored all the same, with its reply lost.
    may_be_holder: bool,
}

/// What the key's first receipt means for a request.
enum Verdict {
    Unused,
    Ours,
    Replay { server: Id, issued: i64 },
}

impl Allocator {
    pub(crate) async fn allocate_keyed(
        &self,
        namespace: &str,
        request: &ValidRequest,
        key: &Key,
        terms: Terms,
    ) -> Result<Allocation, Error> {
        let engine = self.engine();
        let ticket = Ticket {
            key: key.digest(namespace),
            request: request.digest(),
            attempt: terms.attempt.digest(namespace),
            lifetime: Receipt::lifetime_of(engine.settings.receipt_lifetime),
            is_unkeyed: key.is_generated(),
        };
        let _turn = KeyTurn::take(engine, ticket.key).await;
        let mut abandoned = RevokeOnDrop { engine, attempt: (!terms.is_forwarded).then_some(ticket.attempt) };
        let mut traces = Traces::default();
        let mut search = Search::new(namespace, request, Some(ticket));
        (search.acknowledge, search.live_nodes_only) = (terms.acknowledge, terms.live_nodes_only);
        let answer = match terms.acknowledge {
            None => self.settle_key(&mut search, ticket, terms, &mut traces).await.map(|(_, server)| server),
            Some(limit) => Box::pin(self.until_acknowledged(search, ticket, terms, limit, &mut traces)).await,
        };
        let left_traces = traces.own.is_some() || traces.may_be_holder;
        let answer = answer.map_err(|error| match error {
            Error::Unavailable(_) | Error::Throttled(_) | Error::Unwritable(_) if left_traces => {
                Error::Unconfirmed(error.to_string())
            }
            error => error,
        });
        if answer.is_ok() || (!left_traces && !matches!(answer, Err(Error::Unconfirmed(_)))) {
            abandoned.attempt = None;
        }
        answer.map(|server| Allocation::of(&server))
    }

    pub(super) async fn settle_key(
        &self,
        search: &mut Search<'_>,
        ticket: Ticket,
        terms: Terms,
        Traces { own, may_be_holder }: &mut Traces,
    ) -> Result<(Id, Arc<Server>), Error> {
        let engine = self.engine();
        loop {
            let own_id = own.as_ref().map(|(id, _)| *id);
            match (engine.read(|desk| judge(desk, &ticket, own_id))?, &*own) {
                (Verdict::Ours, Some((id, server))) => {
                    self.announce(search.request, server, search);
                    return Ok((*id, server.clone()));
                }
                (Verdict::Replay { server, .. }, _) if search.was_rejected_on(server) => {
                    return Err(Error::Unwritable(
                        search.rejections.pop().map(|(_, why)| why).unwrap_or_default(),
                    ));
                }
                (Verdict::Replay { server, issued }, _) => {
                    let Some(replayed) = self.replay(server, ticket, issued, terms, may_be_holder).await?
                    else {
                        continue;
                    };
                    if let Some(loser) = own_id {
                        engine.update(|desk, _| desk.add_chore(loser, Chore::Revoke(ticket.attempt)));
                    }
                    return Ok((server, replayed));
                }
                // Our receipt has gone with its server.
                (_, Some(_)) => return Err(Error::KeyContended),
                (_, None) if terms.only_replay => {
                    self.until_current().await?;
                    if matches!(engine.read(|desk| judge(desk, &ticket, None))?, Verdict::Unused) {
                        return Err(Error::Full);
                    }
                }
                (_, None) => {
                    if !terms.is_patient {
                        self.vitals().keeps_up()?;
                    }
                    let unless_seen = |desk: &mut Desk, search: &mut Search<'_>, draw, now| match judge(
                        desk, &ticket, None,
                    ) {
                        Ok(Verdict::Unused) => desk.select(search, draw, now),
                        _ => Selection::Again,
                    };
                    *own = self.try_to_claim(search, unless_seen).await?;
                    match &*own {
                        Some(own) if !Safeguard::AwaitOwnWrite.is_on() => return Ok(own.clone()),
                        Some((id, server)) => {
                            self.vitals().shows(*id, server.version, terms.is_patient).await?;
                        }
                        None => {}
                    }
                }
            }
        }
    }

    /// Adds our attempt to a receipt's holders. The write also proves that the receipt still stands.
    async fn replay(
        &self,
        server: Id,
        ticket: Ticket,
        issued: i64,
        terms: Terms,
        may_be_holder: &mut bool,
    ) -> Result<Option<Arc<Server>>, Error> {
        let engine = self.engine();
        self.vitals().usable()?;
        let reply = engine.update(|desk, now| desk.enqueue(server, Task::Replay { ticket, issued }, now));
        match (Pending { engine, server, reply }).wait().await? {
            Outcome::Stored(stored) => {
                engine.metrics.replayed();
                Ok(Some(stored))
            }
            Outcome::Outrun(version) => {
                *may_be_holder = true;
                self.vitals().shows(server, version, terms.is_patient).await.map(|()| None)
            }
            Outcome::Rejected(why) => Err(Error::Unwritable(why)),
        }
    }

    /// Gives up another gateway's attempt. After an error it is remembered all the same, unless too many are.
    pub(crate) async fn revoke(&self, namespace: &str, attempt: Attempt) -> Result<Revoked, Error> {
        let (engine, attempt) = (self.engine(), attempt.digest(namespace));
        if engine.read(Desk::revocations) >= MAX_REVOCATIONS {
            return Err(Error::Unavailable("too many revocations are being kept".into()));
        }
        revoke(engine, attempt);
        self.until_current().await?;
        let done = timeout(PATIENCE, engine.until(|desk| !desk.is_revoking(attempt))).await;
        done.map_err(|_| Error::Unconfirmed("the revocation has not been stored yet".into()))?;
        Ok(if engine.read(|desk| desk.is_stranded(attempt)) { Revoked::Stranded } else { Revoked::Done })
    }

    /// When `key` was given a receipt here, in Unix milliseconds.
    pub(crate) async fn find_receipt(&self, namespace: &str, key: &Key) -> Result<Option<i64>, Error> {
        self.until_current().await?;
        let key = key.digest(namespace);
        Ok(self.engine().read(|desk| match desk.first_receipt(key, ambient::now()) {
            First::None => None,
            First::Is(_, receipt) => Some(receipt.issued),
            First::Hidden => Some(0),
        }))
    }

    pub(super) async fn until_current(&self) -> Result<(), Error> {
        loop {
            self.vitals().responsive()?;
            if self.vitals().is_current().await? {
                return Ok(());
            }
        }
    }
}

fn judge(desk: &Desk, ticket: &Ticket, own: Option<Id>) -> Result<Verdict, Error> {
    if desk.is_revoked(ticket.attempt) {
        return Err(Error::Unconfirmed("the attempt has been revoked".into()));
    }
    match desk.first_receipt(ticket.key, ambient::now()) {
        _ if !Safeguard::Replay.is_on() => Ok(if own.is_some() { Verdict::Ours } else { Verdict::Unused }),
        First::None => Ok(Verdict::Unused),
        First::Hidden => Err(Error::KeyContended),
        First::Is(_, receipt) if receipt.request != ticket.request => Err(Error::KeyReused),
        First::Is(_, receipt) if receipt.standing == Standing::Ended => Err(Error::KeyEnded),
        First::Is(server, _) if own == Some(server) => Ok(Verdict::Ours),
        First::Is(server, receipt) => Ok(Verdict::Replay { server, issued: receipt.issued }),
    }
}

fn revoke(engine: &Arc<Engine>, attempt: Digest) {
    let lifetime = SignedDuration::try_from(engine.settings.receipt_lifetime).unwrap_or(SignedDuration::MAX);
    engine.advance(|desk, now| desk.revoke(attempt, lifetime, now));
}

struct RevokeOnDrop<'a> {
    engine: &'a Arc<Engine>,
    attempt: Option<Digest>,
}

impl Drop for RevokeOnDrop<'_> {
    fn drop(&mut self) {
        if let Some(attempt) = self.attempt.filter(|_| Safeguard::RevokeUnknown.is_on()) {
            revoke(self.engine, attempt);
        }
    }
}

/// The right to work on one key in this process.
struct KeyTurn<'a> {
    engine: &'a Engine,
    key: Digest,
}

impl<'a> KeyTurn<'a> {
    async fn take(engine: &'a Engine, key: Digest) -> Self {
        loop {
            let released = engine.key_released.notified();
            if engine.keys_in_use.lock().insert(key) {
                return Self { engine, key };
            }
            released.await;
        }
    }
}

impl Drop for KeyTurn<'_> {
    fn drop(&mut self) {
        self.engine.keys_in_use.lock().remove(&self.key);
        self.engine.key_released.notify_waiters();
    }
}
