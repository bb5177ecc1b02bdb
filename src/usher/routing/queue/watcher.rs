//! A capacity watcher: the task that long-polls one location for all the requests that wait there.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use futures::{FutureExt as _, future::join_all};
use smol_str::SmolStr;
use tokio::time::{Instant, sleep, sleep_until, timeout, timeout_at};
use tonic::Code;
use usher_allocation::{Failure, FailureKind, SelectorKey};
use usher_api::receipt::Digest;

use super::{Location, Offer, Queue, WatcherHandle, WatcherStatus};
use crate::{
    routing::upstream::{Connection, LONG_POLL, Upstream},
    wire::{
        failure::read_failure,
        matchmaking::write_selector_key,
        pb::usher::{OfferRequest, capacity_client::CapacityClient},
    },
};

const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(250);
/// After turns that all came to nothing, most likely because another gateway was quicker.
const PAUSE_AFTER_MISS: Duration = Duration::from_millis(20);
/// New lines that begin this close together cost one long poll.
const DEBOUNCE: Duration = Duration::from_millis(5);
const POLL_INTERVAL: Duration = Duration::from_secs(1);
const KEYS_PER_POLL: usize = 4;
const MAX_SEATS: usize = 64;

pub struct CapacityWatcher {
    queue: Arc<Queue>,
    location: Location,
    /// Slow start: how many requests are woken for one server. It doubles while all are served, and is otherwise one.
    seats: BTreeMap<Digest, usize>,
    polls: usize,
}

impl CapacityWatcher {
    pub fn new(queue: Arc<Queue>, location: Location) -> Self {
        Self { queue, location, seats: BTreeMap::new(), polls: 0 }
    }

    pub(super) async fn run(mut self, handle: Arc<WatcherHandle>) {
        loop {
            handle.changed.notified().now_or_never();
            let Some(keys) = self.queue.keys_or_close(&self.location) else { return };
            let began = Instant::now();
            // A long poll that was replaced sooner than it can be answered never would be.
            let answerable = began + self.usual_call();
            let replaced = async {
                sleep_until(answerable).await;
                // A long poll that is being held has not failed.
                *handle.status.lock() = WatcherStatus::Listening;
                handle.changed.notified().await;
            };
            let answer = tokio::select! {
                biased;
                answer = self.ask(&keys) => answer,
                () = replaced => continue,
            };
            *handle.status.lock() = match &answer {
                Ok(Some(servers)) if servers.iter().all(Vec::is_empty) => {
                    *handle.found_none.lock() = Some(began);
                    WatcherStatus::Listening
                }
                Ok(Some(_)) => WatcherStatus::Offering,
                Ok(None) => WatcherStatus::Polling,
                Err(failure) => WatcherStatus::Failed(failure.clone()),
            };
            match answer {
                Ok(Some(servers)) => self.wake_for(&keys, servers).await,
                Ok(None) => self.poll(&keys).await,
                Err(_) => sleep(PAUSE_AFTER_FAILURE).await,
            }
        }
    }

    fn usual_call(&self) -> Duration {
        let Location::Remote(policy) = &self.location else { return DEBOUNCE };
        let round_trip =
            self.queue.table.route(policy).and_then(|route| Some(route.healthy_endpoint()?.round_trip()));
        Connection::usual_call(round_trip.unwrap_or_default())
    }

    /// Servers for each key, in order; or for none, after a while. None if the cluster cannot say.
    async fn ask(&self, keys: &[SelectorKey]) -> Result<Option<Vec<Vec<SmolStr>>>, Failure> {
        let route = self.queue.route_to(&self.location)?;
        let namespace = route.namespace().to_owned();
        if let Upstream::Local(local) = &route.upstream {
            return local.vacancies(&namespace, keys).await.map(Some);
        }
        let failing = || route.failure().unwrap_or_else(|| FailureKind::Unavailable.into());
        let endpoint = route.healthy_endpoint().ok_or_else(failing)?;
        let connection = endpoint.connection().await.map_err(Failure::unavailable)?;
        if !connection.is_usher() {
            return Ok(None);
        }
        let request = OfferRequest { namespace, wants: keys.iter().map(write_selector_key).collect() };
        let mut client = connection.client(CapacityClient::with_origin);
        // The endpoint's own probes find out if it falls silent.
        let began = Instant::now();
        let given_up = async {
            while !connection.has_failed_check_since(began) && endpoint.last_error().is_none() {
                sleep(POLL_INTERVAL).await;
            }
        };
        let reply = tokio::select! {
            biased;
            reply = timeout(LONG_POLL * 2, client.offer(request)) => reply,
            () = given_up => return Err(failing()),
        };
        match reply.map_err(|_| Failure::unavailable("it did not answer in time"))? {
            Ok(reply) => {
                let offers = reply.into_inner().offers.into_iter();
                Ok(Some(offers.map(|offer| offer.servers.into_iter().map(Into::into).collect()).collect()))
            }
            Err(status) => match status.code() {
                Code::Unimplemented | Code::PermissionDenied | Code::InvalidArgument => Ok(None),
                _ => Err(Failure::unavailable(read_failure(&status).message)),
            },
        }
    }

    async fn wake_for(&mut self, keys: &[SelectorKey], servers: Vec<Vec<SmolStr>>) {
        let offers =
            keys.iter().zip(servers).filter(|(_, servers)| !servers.is_empty()).map(|(key, servers)| Offer {
                key: key.id,
                servers,
                seats: if key.request.shares() { self.seats_for(key) } else { 1 },
            });
        let offers: Vec<_> = offers.collect();
        let is_local = matches!(self.location, Location::Local(_));
        // Here a turn ends as soon as its server is claimed, and the index is then exact again.
        let limit = if is_local { POLL_INTERVAL } else { self.usual_call() * 2 };
        if !self.give_turns(&offers, limit).await && !is_local {
            sleep(PAUSE_AFTER_MISS).await;
        }
    }

    /// Lets the oldest requests of a few lines simply try, as if each line had been offered a server.
    async fn poll(&mut self, keys: &[SelectorKey]) {
        if self.seats.is_empty() {
            sleep(POLL_INTERVAL).await;
        }
        self.polls = (self.polls + KEYS_PER_POLL) % keys.len().max(1);
        let in_rotation = keys.iter().cycle().skip(self.polls).take(KEYS_PER_POLL.min(keys.len()));
        let lately_served = keys.iter().filter(|key| self.seats.contains_key(&key.id));
        let offer = |key: &SelectorKey| Offer {
            key: key.id,
            servers: vec![key.id.to_string().into()],
            seats: self.seats_for(key),
        };
        let offers: Vec<_> = in_rotation.chain(lately_served).map(offer).collect();
        self.give_turns(&offers, POLL_INTERVAL * 2).await;
    }

    fn seats_for(&self, key: &SelectorKey) -> usize {
        self.seats.get(&key.id).copied().unwrap_or(1)
    }

    /// Returns whether any request was served within `limit`.
    async fn give_turns(&mut self, offers: &[Offer], limit: Duration) -> bool {
        let until = Instant::now() + limit;
        let turns = self.queue.wake(&self.location, offers).into_iter();
        let ends =
            turns.map(async |(key, served)| (key, matches!(timeout_at(until, served).await, Ok(Ok(())))));
        let ends = join_all(ends).await;
        let doubled = |key| self.seats.get(key).map_or(2, |seats| MAX_SEATS.min(seats * 2));
        let mut seats: BTreeMap<_, _> = ends.iter().map(|(key, _)| (*key, doubled(key))).collect();
        for (key, _) in ends.iter().filter(|(_, was_served)| !was_served) {
            seats.remove(key);
        }
        self.seats = seats;
        ends.iter().any(|(_, was_served)| *was_served)
    }
}
