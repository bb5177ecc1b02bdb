//! Moves off an API server that is no longer ready.
//!
//! A balancer stops giving it new connections, but leaves the old ones open. One that has lost etcd even answers
//! pings and accepts watches. A connection is given up only for a better one, so that an overloaded control plane is
//! not made to start its calls over.

use std::{
    pin::pin,
    sync::{Arc, Weak},
    time::Duration,
};

use tokio::time::{sleep, timeout};
use tracing::warn;
use usher_kube::{Feedback, Pace};

use super::{connection::Connection, pool::Pool};

/// Between the checks that nothing has prompted. A sidecar makes none of those.
const PERIOD: Duration = Duration::from_secs(2);
/// The search for another API server begins when a check has taken this long.
const SLOW_CHECK: Duration = Duration::from_secs(1);
/// Each failed check has cost a dial, so not even a waiting call prompts the next one sooner.
const AFTER_FAILURE: Duration = Duration::from_millis(500);
/// Lets calls finish on an API server that is only leaving.
const GRACE: Duration = Duration::from_millis(250);

pub struct HealthCheck {
    pool: Weak<Pool>,
    connection: Weak<Connection>,
    feedback: Feedback,
    pace: Pace,
}

enum Finding {
    Ready,
    NoneBetter,
    Better(Connection),
}

impl HealthCheck {
    pub fn new(pool: &Arc<Pool>, connection: &Arc<Connection>, pace: Pace) -> Self {
        let feedback = connection.feedback().clone();
        Self { pool: Arc::downgrade(pool), connection: Arc::downgrade(connection), feedback, pace }
    }

    /// Runs until the connection or its pool has gone.
    pub async fn run(self) {
        let mut failures = 0_u32;
        loop {
            self.until_due(failures).await;
            let Some((pool, connection)) = self.pool.upgrade().zip(self.connection.upgrade()) else { return };
            match check(&pool, &connection).await {
                Finding::Ready => {
                    failures = 0;
                    pool.release_if_spare(&connection);
                }
                Finding::NoneBetter => failures = failures.saturating_add(1),
                Finding::Better(other) => {
                    warn!("the API server is not ready; moving to one that is");
                    self.feedback.retire();
                    pool.offer(other);
                    sleep(GRACE).await;
                    connection.close();
                    return;
                }
            }
        }
    }

    async fn until_due(&self, failures: u32) {
        let longest = match failures.checked_sub(1) {
            Some(retries) => {
                sleep(AFTER_FAILURE).await;
                self.pace.backoff().jittered(retries)
            }
            None if self.pace == Pace::Eager => PERIOD,
            None => return self.feedback.suspected().await,
        };
        let _ = timeout(longest, self.feedback.suspected()).await;
    }
}

async fn check(pool: &Pool, connection: &Connection) -> Finding {
    let mut is_ready = pin!(connection.is_ready());
    let early = timeout(SLOW_CHECK, &mut is_ready).await.ok();
    if early == Some(true) {
        return Finding::Ready;
    }
    let mut search = pin!(async {
        match pool.dialer().dial().await {
            Ok(other) if other.is_ready().await => Finding::Better(other),
            _ => Finding::NoneBetter,
        }
    });
    tokio::select! {
        biased;
        true = is_ready, if early.is_none() => Finding::Ready,
        finding = &mut search => finding,
    }
}
