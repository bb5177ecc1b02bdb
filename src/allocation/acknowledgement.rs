//! Waiting for the game to say that it is ready for an allocation.
//!
//! The game copies `agones.dev/last-allocated` into an annotation of its own. That names the allocation, so
//! what it wrote for an earlier match never counts.

use std::{collections::HashSet, sync::Arc, time::Duration};

use futures::StreamExt as _;
use tokio::time::timeout;

use super::{
    Allocator, Error, Terms,
    breakers::Verdict,
    desk::Search,
    draft::Chore,
    engine::{Engine, PATIENCE},
    index::Id,
    keyed::Traces,
    record::Server,
    task::Ticket,
};
use crate::{
    resources::{
        keys,
        receipt::{Digest, Standing},
    },
    safeguard::Safeguard,
};

/// How many silent servers one request gives up in one cluster. The breakers bound what many requests do.
pub const ACKNOWLEDGEMENT_TRIES: u32 = 3;

impl Allocator {
    /// Takes servers for a key until the game of one acknowledges.
    pub(super) async fn until_acknowledged(
        &self,
        mut search: Search<'_>,
        ticket: Ticket,
        terms: Terms,
        limit: Duration,
        traces: &mut Traces,
    ) -> Result<Arc<Server>, Error> {
        let (engine, attempt) = (self.engine(), ticket.attempt);
        let mut reasons = Vec::new();
        for _ in 0..ACKNOWLEDGEMENT_TRIES {
            let mut report = Report { engine, attempt, verdict: Verdict::Inconclusive };
            let (id, server) = self.settle_key(&mut search, ticket, terms, traces).await?;
            // A caller that leaves now costs a server, just as silence does.
            report.verdict = Verdict::Silent;
            let why = match self.acknowledged((id, &server), report, limit).await {
                Ok(server) => return Ok(server),
                Err(why) => why,
            };
            let is_own = traces.own.as_ref().is_some_and(|(own, _)| *own == id);
            if Safeguard::GiveUpSilent.is_on() {
                // A replay's own write must have shown, or there would seem to be nothing to wait for below.
                self.vitals().shows(id, server.version, terms.is_patient).await?;
                engine.update(|desk, now| {
                    let receipt =
                        desk.held_by(attempt, now).and_then(|(_, at)| at.receipt_held_by(attempt).cloned());
                    // Without its receipt, a request that shares could join this server again, and count twice.
                    let may_return =
                        search.request.shares() && receipt.is_some_and(|r| r.standing < Standing::Ended);
                    let chore = if is_own && !may_return { Chore::Withdraw } else { Chore::Revoke };
                    desk.add_chore(id, chore(attempt));
                });
            }
            let undone = timeout(PATIENCE, engine.until(|desk| !desk.is_revoking(attempt))).await;
            undone.map_err(|_| Error::Unconfirmed(format!("{why}, and has not been given up yet")))?;
            *traces = Traces::default();
            reasons.push(why);
            search.rejections.push((id, reasons.join(", ")));
        }
        Err(Error::Unwritable(reasons.join(", ")))
    }

    /// Returns the server as it was when its game acknowledged, or else why it did not.
    async fn acknowledged(
        &self,
        (id, allocated): (Id, &Server),
        mut report: Report<'_>,
        limit: Duration,
    ) -> Result<Arc<Server>, String> {
        let attempt = report.attempt;
        let mut versions = self.engine().update(|desk, _| desk.follow(id));
        // On a shared server the sidecar may store only the last of several answers, which stands for them all.
        let mut stamps = HashSet::from([allocated.last_allocated().to_owned()]);
        let answer = async {
            while let Some(server) = versions.next().await {
                if server.version < allocated.version {
                    continue;
                }
                server.receipt_held_by(attempt).filter(|receipt| receipt.standing < Standing::Ended)?;
                stamps.insert(server.last_allocated().to_owned());
                let names_ours =
                    |stamp: &str| stamps.contains(stamp.trim()) || !Safeguard::FreshAnswer.is_on();
                if server.annotations.get(keys::ACKNOWLEDGED).is_some_and(names_ours) {
                    return Some(server);
                }
            }
            None
        };
        let (answer, name) = (timeout(limit, answer).await, &allocated.key().name);
        let (verdict, outcome, answer) = match answer {
            Ok(Some(server)) => (Verdict::Acknowledged, "acknowledged", Ok(server)),
            Ok(None) => {
                (Verdict::Inconclusive, "ended", Err(format!("{name} left the match before it acknowledged")))
            }
            Err(_) => {
                (Verdict::Silent, "silent", Err(format!("{name} did not acknowledge within {limit:?}")))
            }
        };
        report.verdict = verdict;
        self.engine().metrics.acknowledgement(outcome);
        answer
    }
}

/// Gives the breakers its verdict when dropped, so that they also hear of a request that is cancelled.
struct Report<'a> {
    engine: &'a Arc<Engine>,
    attempt: Digest,
    verdict: Verdict,
}

impl Drop for Report<'_> {
    fn drop(&mut self) {
        self.engine.advance(|desk, now| desk.end_acknowledgement(self.attempt, self.verdict, now));
    }
}
