//! A cache with no cluster behind it, for `benches/selection.rs`. It is not part of the public interface.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use futures::channel::oneshot;
use serde_json::Value;
use usher_kube::{Change, clock};

use super::{
    ValidRequest,
    cache::{Cache, Id, Miss, Query, Selected, Server, Wakeup, Watched},
    write::Reply,
};

pub struct Selecting {
    cache: Cache,
    claims: Vec<(Id, oneshot::Receiver<Reply>)>,
    blocked: Vec<Wakeup>,
    /// Of each call that left the index still being built.
    slices: Vec<Duration>,
}

impl Selecting {
    /// `servers` are GameServers of the namespace `default`, as the API server sends them.
    pub fn new(servers: impl IntoIterator<Item = Value>) -> Self {
        let mut cache = Cache::new(1, false);
        cache.observe(Change::Listed(servers.into_iter().map(read).map(Watched).collect()), clock::now());
        Self { cache, claims: Vec::new(), blocked: Vec::new(), slices: Vec::new() }
    }

    /// Selects and claims, as requests do under the lock. Returns how long that took, and how many were served.
    /// The claims are then withdrawn, so that the next call finds as many servers.
    pub fn time(&mut self, requests: &[ValidRequest]) -> (Duration, usize) {
        let began = Instant::now();
        for (draw, request) in requests.iter().enumerate() {
            let selection = self.select(&mut Query::new("default", request, None), draw.wrapping_mul(7919));
            self.claims.extend(selection);
        }
        let (elapsed, hits) = (began.elapsed(), self.claims.len());
        let servers: Vec<_> = self.claims.drain(..).map(|(server, _)| server).collect();
        for server in servers {
            self.cache.begin_write(server, clock::now());
            self.cache.retire_writer(server);
        }
        self.cache.take_notifications();
        (elapsed, hits)
    }

    /// How long the lock was held for each slice of building the index, since the last call.
    pub fn take_slices(&mut self) -> Vec<Duration> {
        std::mem::take(&mut self.slices)
    }

    /// Leaves the request's claim unsettled, or else the request blocked.
    pub fn hold(&mut self, request: &ValidRequest) {
        let mut query = Query::new("default", request, None);
        match self.select(&mut query, 0) {
            Ok(claim) => self.claims.push(claim),
            Err(Miss::Unsettled(topic)) => self.blocked.push(self.cache.wakeup_for(&query, topic)),
            Err(_) => {}
        }
    }

    /// Shows watch events. Returns how long that took, and how many blocked requests are then awake and asleep.
    pub fn time_events(&mut self, servers: impl IntoIterator<Item = Value>) -> (Duration, [usize; 2]) {
        let (events, now): (Vec<_>, _) = (servers.into_iter().map(read).collect(), clock::now());
        let began = Instant::now();
        events.into_iter().for_each(|server| self.cache.observe(Change::Applied(Watched(server)), now));
        let elapsed = began.elapsed();
        let awake = self.blocked.iter().filter(|wakeup| wakeup.is_due()).count();
        (elapsed, [awake, self.blocked.len() - awake])
    }

    fn select(&mut self, query: &mut Query<'_>, draw: usize) -> Selected {
        let now = jiff::Timestamp::UNIX_EPOCH;
        let mut began = None::<Instant>;
        loop {
            match self.cache.select(query, draw, now) {
                Err(Miss::Indexing) => {
                    self.slices.extend(began.replace(Instant::now()).map(|at| at.elapsed()));
                }
                selection => return selection,
            }
        }
    }
}

pub(super) fn read(server: Value) -> Arc<Server> {
    serde_json::from_value::<Watched>(server).expect("a well-formed GameServer").0
}
