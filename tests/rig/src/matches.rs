//! A matchmaker whose requests come at random, and whose matches end after a while.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use rand::{RngExt as _, SeedableRng as _, rngs::SmallRng};
use tokio::{
    task::JoinSet,
    time::{Instant, sleep, sleep_until},
};
use tokio_util::task::AbortOnDropHandle;

use crate::{Client, Kind, Namespace, Request, json};

/// One request that has been answered.
#[derive(Clone, Copy, Debug)]
pub struct Answered {
    pub sent: Instant,
    pub took: Duration,
    pub is_served: bool,
}

/// It stops when dropped. It never repeats a request.
pub struct Matches {
    log: Arc<Mutex<Log>>,
    _task: AbortOnDropHandle<()>,
}

#[derive(Default)]
struct Log {
    answered: Vec<Answered>,
    /// When each request that has no answer yet was sent.
    open: Vec<Instant>,
}

impl Matches {
    /// `rate` gives the requests a second, from the time since the start. A server is looked for in `regions` to
    /// shut it down, once its match has lasted `length`.
    pub fn start(
        client: Client,
        request: Request,
        rate: impl Fn(Duration) -> f64 + Send + 'static,
        length: Duration,
        regions: Vec<Namespace>,
    ) -> Self {
        let log = Arc::<Mutex<Log>>::default();
        let shared = Arc::new((client, request, regions, log.clone()));
        let play = move |sent: Instant| {
            let shared = shared.clone();
            shared.3.lock().open.push(sent);
            async move {
                let (client, request, regions, log) = &*shared;
                let server = client.allocate(request).await;
                log.lock().open.retain(|other| *other != sent);
                log.lock().answered.push(Answered { sent, took: sent.elapsed(), is_served: server.is_ok() });
                let Ok(server) = server else { return };
                sleep(length).await;
                for region in regions {
                    let ended = json!({"status": {"state": "Shutdown"}});
                    if region.patch(Kind::GAME_SERVER, &server.name, &ended).await.is_ok() {
                        return;
                    }
                }
            }
        };
        let task = tokio::spawn(async move {
            let (began, mut random, mut matches) =
                (Instant::now(), SmallRng::seed_from_u64(1), JoinSet::new());
            let mut due = began;
            loop {
                due += Duration::from_secs_f64(-(1.0 - random.random::<f64>()).ln() / rate(due - began));
                sleep_until(due).await;
                while matches.try_join_next().is_some() {}
                matches.spawn(play(due));
            }
        });
        Self { log, _task: AbortOnDropHandle::new(task) }
    }

    /// Those answered so far, in the order of their answers.
    pub fn answered(&self) -> Vec<Answered> {
        self.log.lock().answered.clone()
    }

    /// Waits until `end`, and then for the answer to every request that was sent from `start` on and before it.
    pub async fn between(&self, start: Instant, end: Instant) -> Vec<Answered> {
        sleep_until(end).await;
        while self.log.lock().open.iter().any(|sent| *sent < end) {
            sleep(Duration::from_millis(50)).await;
        }
        self.answered().into_iter().filter(|call| (start..end).contains(&call.sent)).collect()
    }
}
