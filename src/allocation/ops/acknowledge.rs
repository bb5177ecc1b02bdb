//! Waiting for the game to say that it is ready for an allocation.
//!
//! The game copies `agones.dev/last-allocated` into an annotation of its own. That names the allocation, so
//! what it wrote for an earlier match never counts.

use std::{collections::HashSet, sync::Arc, time::Duration};

use futures::StreamExt as _;
use tokio::time::timeout;
use usher_api::{
    keys,
    receipt::{Digest, Standing},
};

use super::{Backend, allocate::Allocating};
use crate::{
    Failure,
    cache::{Id, Server, Verdict},
    context::{API_TIMEOUT, Context},
    write::Rollback,
};

/// How many silent servers one request gives up in one cluster. The circuit breakers bound what many requests do.
pub const ACKNOWLEDGEMENT_TRIES: u32 = 3;

/// Takes servers for a key until the game of one acknowledges within `limit`.
pub async fn until_acknowledged(
    Backend { context, .. }: &Backend,
    allocating: &mut Allocating<'_>,
    attempt: Digest,
    limit: Duration,
) -> Result<Arc<Server>, Failure> {
    let mut reasons = Vec::new();
    for _ in 0..ACKNOWLEDGEMENT_TRIES {
        let report = Report { context, attempt, verdict: Verdict::Inconclusive };
        let (id, server) = allocating.run().await?;
        // Two copies that each waited could end differently: one answered with a server that the other gives up.
        if allocating.is_duplicate() {
            return Err(Failure::unconfirmed("another copy of this forward is being served"));
        }
        let why = match report.await_game(id, &server, limit).await {
            Ok(server) => return Ok(server),
            Err(why) => why,
        };
        // A replay's own write must have shown, or there would seem to be nothing to wait for below.
        allocating.until_shown(id, &server).await?;
        context.update(|cache, _| {
            let stands = cache.stored(id).is_some_and(|held| is_live(held, attempt));
            let give_up =
                if allocating.may_withdraw_from(id, stands) { Rollback::Withdraw } else { Rollback::Revoke };
            cache.roll_back(id, give_up(attempt));
        });
        let undone = timeout(API_TIMEOUT, context.while_blocked(|cache| cache.revoking_on(attempt))).await;
        undone.map_err(|_| Failure::unconfirmed(format!("{why}, and has not been given up yet")))?;
        reasons.push(why);
        allocating.reject(id, reasons.join(", ").into());
    }
    Err(Failure::declined(reasons.join(", ")))
}

fn is_live(server: &Server, attempt: Digest) -> bool {
    server.receipt_held_by(attempt).is_some_and(|receipt| receipt.standing < Standing::Ended)
}

/// Gives the circuit breakers its verdict when dropped, so that they also hear of a request that is cancelled.
struct Report<'a> {
    context: &'a Arc<Context>,
    attempt: Digest,
    verdict: Verdict,
}

impl Report<'_> {
    /// Returns the server as it was when its game acknowledged, or else why it did not.
    async fn await_game(
        mut self,
        id: Id,
        allocated: &Server,
        limit: Duration,
    ) -> Result<Arc<Server>, String> {
        // A caller that leaves now costs a server, just as silence does.
        self.verdict = Verdict::Silent;
        let mut versions = self.context.update(|cache, _| cache.follow(id));
        // On a shared server the sidecar may store only the last of several answers, which stands for them all.
        let mut stamps = HashSet::from([allocated.last_allocated().to_owned()]);
        let answer = async {
            while let Some(server) = versions.next().await {
                if server.version < allocated.version {
                    continue;
                }
                if !is_live(&server, self.attempt) {
                    break;
                }
                stamps.insert(server.last_allocated().to_owned());
                if server
                    .annotations
                    .get(keys::ACKNOWLEDGED)
                    .is_some_and(|stamp| stamps.contains(stamp.trim()))
                {
                    return Some(server);
                }
            }
            None
        };
        let name = &allocated.key().name;
        let (verdict, label, answer) = match timeout(limit, answer).await {
            Ok(Some(server)) => (Verdict::Acknowledged, "acknowledged", Ok(server)),
            Ok(None) => {
                (Verdict::Inconclusive, "ended", Err(format!("{name} left the match before it acknowledged")))
            }
            Err(_) => {
                (Verdict::Silent, "silent", Err(format!("{name} did not acknowledge within {limit:?}")))
            }
        };
        self.verdict = verdict;
        self.context.metrics.acknowledgement(label);
        answer
    }
}

impl Drop for Report<'_> {
    fn drop(&mut self) {
        self.context.advance(|cache, now| cache.end_acknowledgement(self.attempt, self.verdict, now));
    }
}
