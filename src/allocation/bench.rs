//! A cache with no cluster behind it, for `benches/selection.rs`. It is not part of the public interface.

use std::{sync::Arc, time::Duration};

use serde_json::Value;
use usher_kube::{Change, clock};

use super::{
    ValidRequest,
    cache::{Cache, Query, Server, Watched},
};

pub struct Selecting {
    cache: Cache,
}

impl Selecting {
    /// `servers` are GameServers as the API server sends them.
    pub fn new(servers: impl IntoIterator<Item = Value>) -> Self {
        let mut cache = Cache::new(1, false);
        cache.observe(Change::Listed(servers.into_iter().map(read).map(Watched).collect()), clock::now());
        Self { cache }
    }

    /// Selects and claims, as a request does under the lock, and returns how long that took.
    /// The claim is then withdrawn, so that the next call finds as many servers.
    pub fn time(&mut self, namespace: &str, request: &ValidRequest, claims: usize) -> (Duration, usize) {
        let (now, mut claimed) = (clock::now(), Vec::with_capacity(claims));
        let began = std::time::Instant::now();
        for draw in 0..claims {
            let mut query = Query::new(namespace, request, None);
            claimed.extend(self.cache.select(&mut query, draw, now));
        }
        let (elapsed, hits) = (began.elapsed(), claimed.len());
        let servers: Vec<_> = claimed.into_iter().map(|(server, _)| server).collect();
        for server in servers {
            self.cache.begin_write(server, now);
            self.cache.retire_writer(server);
        }
        self.cache.take_notifications();
        (elapsed, hits)
    }
}

pub(super) fn read(server: Value) -> Arc<Server> {
    serde_json::from_value::<Watched>(server).expect("a well-formed GameServer").0
}
