//! A session behind a lock, with its watchers and timers.

use std::{convert::Infallible, future, sync::Arc};

use futures::{Stream, StreamExt, stream};
use parking_lot::Mutex;
use tokio::{
    sync::{broadcast, watch},
    time::{Instant, sleep_until},
};
use tokio_stream::wrappers::BroadcastStream;
use usher_api::{GameServer, Gates};
use usher_kube::clock;

use super::{
    session::{Backend, Now, Session},
    view,
};
use crate::wire::pb::sdk as pb;

/// A watcher that falls further behind than this skips the oldest versions.
const WATCH_BACKLOG: usize = 32;

#[derive(Clone)]
pub struct Sidecar(Arc<Shared>);

struct Shared {
    session: Mutex<Session>,
    versions: broadcast::Sender<Arc<pb::GameServer>>,
    /// Wakes the tasks that wait for the session to reach some condition.
    changed: watch::Sender<()>,
}

fn now() -> Now {
    Now { wall: clock::now(), instant: Instant::now().into_std() }
}

fn shown(session: &Session) -> pb::GameServer {
    view::of(session.buffer.stored(), session.gates())
}

impl Sidecar {
    pub fn new(server: GameServer, backend: Backend, gates: Gates) -> Self {
        Self(Arc::new(Shared {
            session: Mutex::new(Session::new(server, backend, gates, now())),
            versions: broadcast::Sender::new(WATCH_BACKLOG),
            changed: watch::Sender::new(()),
        }))
    }

    pub fn read<T>(&self, read: impl FnOnce(&Session, Now) -> T) -> T {
        read(&self.0.session.lock(), now())
    }

    /// Changes the session, and notifies its watchers and waiting tasks.
    pub fn update<T>(&self, update: impl FnOnce(&mut Session, Now) -> T) -> T {
        let (mut session, now) = (self.0.session.lock(), now());
        let outcome = update(&mut session, now);
        if session.take_update(now) && self.0.versions.receiver_count() > 0 {
            // Fails only if the last watcher has just left.
            let _ = self.0.versions.send(Arc::new(shown(&session)));
        }
        self.0.changed.send_replace(());
        outcome
    }

    pub async fn until(&self, holds: impl Fn(&Session) -> bool) {
        let mut changed = self.0.changed.subscribe();
        while !self.read(|session, _| holds(session)) && changed.changed().await.is_ok() {}
    }

    pub fn game_server(&self) -> pb::GameServer {
        self.read(|session, _| shown(session))
    }

    /// The object now, then each later version. Both are taken under one lock, so none falls between them.
    pub fn watch(&self) -> impl Stream<Item = Arc<pb::GameServer>> + use<> {
        let (first, later) = self.read(|session, _| (shown(session), self.0.versions.subscribe()));
        let later = BroadcastStream::new(later).filter_map(|version| future::ready(version.ok()));
        stream::iter([Arc::new(first)]).chain(later)
    }

    /// Runs health checks and ends reservations, claim windows and idle matches, sleeping in between.
    pub async fn run_timers(&self) -> Infallible {
        let mut changed = self.0.changed.subscribe();
        loop {
            let next = self.read(Session::next_tick).map(Instant::from_std);
            tokio::select! {
                () = sleep_until(next.unwrap_or_else(Instant::now)), if next.is_some() => self.update(Session::tick),
                _ = changed.changed() => {}
            }
        }
    }

    /// Waits until all that the game has asked for is stored.
    pub async fn flush(&self) {
        self.update(|session, _| session.is_stopping = true);
        self.until(|session| !session.has_work()).await;
    }
}
