//! The task that listens to one place for all the requests that wait there.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use futures::{FutureExt as _, future::join_all};
use smol_str::SmolStr;
use tokio::time::{Instant, sleep, sleep_until, timeout, timeout_at};
use tonic::Code;

use super::{Answer, Offer, Post, Spot};
use crate::{
    allocation::Want,
    resources::receipt::Digest,
    routing::{Error, Reason, Router, link::Link},
    wire::{
        matchmaking::write_want,
        pb::usher::{OfferRequest, capacity_client::CapacityClient},
    },
};

/// How long a cluster holds a question that it has no servers for.
const HOLD: Duration = Duration::from_secs(10);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(250);
/// After turns that all came to nothing, most likely because another gateway was quicker.
const PAUSE_AFTER_MISS: Duration = Duration::from_millis(20);
/// New lines that begin this close together cost one question.
const GATHER: Duration = Duration::from_millis(5);
const POLL_INTERVAL: Duration = Duration::from_secs(1);
const WANTS_PER_POLL: usize = 4;
const MAX_SEATS: usize = 64;

enum Heard {
    /// For each want, in order; or nothing.
    Servers(Vec<Vec<SmolStr>>),
    CannotSay,
}

struct Station {
    router: Router,
    spot: Spot,
    /// How many requests one server may well seat, doubled while all that are sent are served. Otherwise one.
    seats: BTreeMap<Digest, usize>,
    polls: usize,
}

pub async fn run(router: Router, spot: Spot, post: Arc<Post>) {
    let mut station = Station { router: router.clone(), spot, seats: BTreeMap::new(), polls: 0 };
    loop {
        post.changed.notified().now_or_never();
        let Some(wants) = router.0.waiting.wants_or_close(&station.spot) else { return };
        // A question that was replaced sooner than it can be answered never would be.
        let answerable = Instant::now() + station.usual_call();
        let replaced = async {
            sleep_until(answerable).await;
            // A question that is being held has not failed.
            *post.last_answer.lock() = Answer::Listening;
            post.changed.notified().await;
        };
        let heard = tokio::select! {
            biased;
            heard = station.ask(&wants) => heard,
            () = replaced => continue,
        };
        *post.last_answer.lock() = match &heard {
            Ok(Heard::Servers(_)) => Answer::Listening,
            Ok(Heard::CannotSay) => Answer::Polled,
            Err(reason) => Answer::Failed(reason.clone()),
        };
        match heard {
            Ok(Heard::Servers(servers)) => station.hand_out(&wants, servers).await,
            Ok(Heard::CannotSay) => station.poll(&wants).await,
            Err(_) => sleep(PAUSE_AFTER_FAILURE).await,
        }
    }
}

impl Station {
    fn usual_call(&self) -> Duration {
        let Spot::Remote(policy) = &self.spot else { return GATHER };
        let remote = self.router.0.directory.target(policy).and_then(|target| target.healthy_remote());
        Link::usual_call(remote.map(|remote| remote.round_trip()).unwrap_or_default())
    }

    async fn ask(&self, wants: &[Want]) -> Result<Heard, String> {
        let policy = match &self.spot {
            Spot::Remote(policy) => policy,
            Spot::Local(namespace) => {
                return self
                    .router
                    .vacancies(namespace, wants)
                    .await
                    .map(Heard::Servers)
                    .map_err(|e| e.to_string());
            }
        };
        let target = self.router.0.directory.target(policy).ok_or("its policy has been deleted")?;
        let remote = target
            .healthy_remote()
            .ok_or_else(|| self.router.condition(&target).trouble().unwrap_or_default())?;
        let link = remote.link().await?;
        if !link.is_usher {
            return Ok(Heard::CannotSay);
        }
        let namespace = target.policy.connection.namespace.clone();
        let question = OfferRequest { namespace, wants: wants.iter().map(write_want).collect() };
        let mut client = link.client(CapacityClient::with_origin);
        // The endpoint's own probes find out if it falls silent.
        let given_up = async {
            while link.is_usable() && remote.trouble().is_none() {
                sleep(POLL_INTERVAL).await;
            }
        };
        let reply = tokio::select! {
            biased;
            reply = timeout(HOLD * 2, client.offer(question)) => reply.map_err(|_| "it did not answer in time")?,
            () = given_up => return Ok(Heard::Servers(Vec::new())),
        };
        match reply {
            Ok(reply) => {
                let offers = reply.into_inner().offers.into_iter();
                Ok(Heard::Servers(
                    offers.map(|offer| offer.servers.into_iter().map(Into::into).collect()).collect(),
                ))
            }
            Err(status) => match status.code() {
                Code::Unimplemented | Code::PermissionDenied | Code::InvalidArgument => Ok(Heard::CannotSay),
                _ => Err(status.message().to_owned()),
            },
        }
    }

    async fn hand_out(&mut self, wants: &[Want], servers: Vec<Vec<SmolStr>>) {
        let offers =
            wants.iter().zip(servers).filter(|(_, servers)| !servers.is_empty()).map(|(want, servers)| {
                Offer {
                    want: want.id,
                    servers,
                    seats: if want.request.shares() { self.seats_for(want) } else { 1 },
                }
            });
        let offers: Vec<_> = offers.collect();
        let is_local = matches!(self.spot, Spot::Local(_));
        // Here a turn ends as soon as its server is claimed, and the index is then exact again.
        let patience = if is_local { POLL_INTERVAL } else { self.usual_call() * 2 };
        if !self.give_turns(&offers, patience).await && !is_local {
            sleep(PAUSE_AFTER_MISS).await;
        }
    }

    /// Lets the oldest requests of a few lines simply try, as if each line had been offered a server.
    async fn poll(&mut self, wants: &[Want]) {
        if self.seats.is_empty() {
            sleep(POLL_INTERVAL).await;
        }
        self.polls = (self.polls + WANTS_PER_POLL) % wants.len().max(1);
        let in_rotation = wants.iter().cycle().skip(self.polls).take(WANTS_PER_POLL.min(wants.len()));
        let lately_served = wants.iter().filter(|want| self.seats.contains_key(&want.id));
        let offer = |want: &Want| Offer {
            want: want.id,
            servers: vec![want.id.to_string().into()],
            seats: self.seats_for(want),
        };
        let offers: Vec<_> = in_rotation.chain(lately_served).map(offer).collect();
        self.give_turns(&offers, POLL_INTERVAL * 2).await;
    }

    fn seats_for(&self, want: &Want) -> usize {
        self.seats.get(&want.id).copied().unwrap_or(1)
    }

    /// Returns whether any request was served within `patience`.
    async fn give_turns(&mut self, offers: &[Offer], patience: Duration) -> bool {
        let until = Instant::now() + patience;
        let turns = self.router.0.waiting.call(&self.spot, offers).into_iter();
        let ends =
            turns.map(async |(want, served)| (want, matches!(timeout_at(until, served).await, Ok(Ok(())))));
        let ends = join_all(ends).await;
        let doubled = |want| self.seats.get(want).map_or(2, |seats| MAX_SEATS.min(seats * 2));
        let mut seats: BTreeMap<_, _> = ends.iter().map(|(want, _)| (*want, doubled(want))).collect();
        for (want, _) in ends.iter().filter(|(_, was_served)| !was_served) {
            seats.remove(want);
        }
        self.seats = seats;
        ends.iter().any(|(_, was_served)| *was_served)
    }
}

impl Router {
    /// For each of `wants`, some servers of this cluster that match. It waits a while for there to be any.
    pub async fn vacancies(&self, namespace: &str, wants: &[Want]) -> Result<Vec<Vec<SmolStr>>, Error> {
        let is_drained = || self.0.directory.drains().cover(namespace);
        let vacancies = self.allocator().vacancies(namespace, wants, Instant::now() + HOLD);
        let vacancies = if is_drained() { None } else { self.0.stop.run_until_cancelled(vacancies).await };
        match vacancies {
            _ if is_drained() => Err(Error::not_written(Reason::DRAINED)),
            None => Err(Error::not_written("its gateway is shutting down")),
            Some(vacancies) => vacancies.map_err(|error| Error::not_written(error.to_string())),
        }
    }
}
