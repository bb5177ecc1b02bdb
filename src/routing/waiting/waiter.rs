//! One request's wait.

use std::{collections::BTreeMap, pin::pin, sync::Arc, time::Duration};

use futures::future::{join_all, maybe_done};
use opentelemetry::KeyValue;
use tokio::time::{Instant, sleep_until, timeout};

use super::{Number, Spot, Turn, Waiting};
use crate::{
    allocation::Want,
    routing::{
        Error, Pass, Reason, Routed,
        errand::{Errand, Plan},
        retry::{SEARCH_FOR_RECEIPT, find_receipt},
        shortfall::{Ending, Shortfall},
    },
    safeguard::Safeguard,
    wire::headers::Certainty,
};

/// A wait ends this long before its deadline, so that the caller is still there to hear why.
const MARGIN: Duration = Duration::from_millis(100);
/// A request that a cluster could not serve, though it had servers, stands aside there for this long.
const REST: Duration = Duration::from_secs(1);
/// Each try at games that stay silent costs servers, so a request gets only this many in one cluster.
const TRIES_AT_SILENT_GAMES: usize = 3;

struct Waiter<'a> {
    errand: &'a Errand<'a>,
    number: Number,
    want: Want,
    /// The places where its last try ended in something other than "full", and when.
    setbacks: BTreeMap<Spot, (Ending, Instant)>,
    /// The places that have declined it since it asked for an acknowledgement, once for each time.
    disappointments: Vec<Spot>,
    may_have_written: bool,
}

enum Woken {
    Turn(Turn),
    /// The policies have changed, or a rest is over.
    LookAgain,
    Ended(Error),
}

impl Errand<'_> {
    pub async fn wait(self, pass: Pass) -> Result<Routed, Error> {
        let (waiting, want) = (&self.router.0.waiting, self.request.want());
        let number = waiting.take_number();
        let mut waiter = Waiter {
            errand: &self,
            number,
            want,
            setbacks: BTreeMap::new(),
            disappointments: Vec::new(),
            may_have_written: false,
        };
        if let Some(routed) = Box::pin(waiter.first_try()).await? {
            return Ok(routed);
        }
        let size =
            serde_json::to_vec(&**self.request).map_or(0, |json| json.len()) + self.call.regions.size();
        let spots = self.spots(&self.plan().await?);
        let _place =
            waiting.take_place(pass.caller(), size, &waiter.want, &spots).map_err(|e| waiter.doubt(e))?;
        drop((pass, spots));

        let mut timer = Timer { waiting, began: Instant::now(), outcome: "left" };
        let result = waiter.until_served().await;
        timer.outcome = match result {
            Ok(_) => "allocated",
            Err(_) if self.call.left.is_cancelled() => "left",
            Err(Error::Full) => "expired",
            Err(_) => "failed",
        };
        result
    }

    fn spots(&self, plan: &Plan) -> Vec<Spot> {
        match plan {
            Plan::Here => vec![Spot::Local(self.namespace.into())],
            Plan::Clusters(targets) => targets.iter().map(|target| Spot::of(target)).collect(),
        }
    }

    /// Whether the key has a receipt at each place of `plan`.
    async fn receipts(&self, plan: &Plan) -> Vec<bool> {
        let Some(key) = &self.call.key else { return Vec::new() };
        match plan {
            Plan::Here => {
                vec![matches!(self.router.allocator().find_receipt(self.namespace, key).await, Ok(Some(_)))]
            }
            Plan::Clusters(targets) => {
                let searches =
                    targets.iter().map(|to| timeout(SEARCH_FOR_RECEIPT, find_receipt(self.router, to, key)));
                join_all(searches).await.into_iter().map(|issued| matches!(issued, Ok(Some(_)))).collect()
            }
        }
    }
}

impl Waiter<'_> {
    /// Walks the plan, but for the places where others already wait for the same. A replay takes nothing from them.
    async fn first_try(&mut self) -> Result<Option<Routed>, Error> {
        let (errand, want) = (self.errand, self.want.id);
        let plan = errand.first_plan().await?;
        let has_line = |spot: &Spot| errand.router.0.waiting.has_line(spot, want);
        let mut behind_others: Vec<_> = errand.spots(&plan).into_iter().filter(has_line).collect();
        let mut receipts =
            errand.receipts(&self.part_of(&plan, |spot| behind_others.contains(spot))).await.into_iter();
        behind_others.retain(|_| receipts.next() != Some(true));
        self.attempt(&self.part_of(&plan, |spot| !behind_others.contains(spot))).await
    }

    async fn until_served(&mut self) -> Result<Routed, Error> {
        let errand = self.errand;
        let mut counted = errand.request.demand().map(|demand| errand.router.count_demand(demand));
        loop {
            let republished = errand.router.0.directory.next_publication();
            let plan = errand.plan().await?;
            if let Some(counted) = &mut counted {
                counted.prefers(errand.spots(&plan));
            }
            match self.stand(&plan, republished).await {
                Woken::Turn(turn) => {
                    if let Some(routed) = Box::pin(self.take_turn(&plan, turn)).await? {
                        return Ok(routed);
                    }
                }
                Woken::LookAgain => {}
                Woken::Ended(error) => return Err(self.doubt(error)),
            }
        }
    }

    async fn take_turn(&mut self, plan: &Plan, Turn { spot, served }: Turn) -> Result<Option<Routed>, Error> {
        let plan = self.part_of(plan, |other| *other == spot);
        let mut attempt = pin!(maybe_done(self.attempt(&plan)));
        // A local server is claimed before the attempt first has to wait, so the turn can pass on at once.
        let _ = futures::poll!(&mut attempt);
        let served = Some(served).filter(|_| matches!(spot, Spot::Remote(_)));
        attempt.as_mut().await;
        let result = attempt.take_output().unwrap_or(Ok(None));
        if let (Ok(Some(_)), Some(served)) = (&result, served) {
            let _ = served.send(());
        }
        result
    }

    async fn stand(&self, plan: &Plan, republished: impl Future<Output = ()>) -> Woken {
        let (Errand { router, call, began, deadline, .. }, now) = (self.errand, Instant::now());
        let until = (*began + call.wait).min(*deadline - MARGIN.min(deadline.duration_since(*began) / 4));
        let (mut spots, mut wake) = (self.errand.spots(plan), until);
        let is_closed = |spot| matches!(self.setbacks.get(spot), Some((Ending::Closed(_), _)));
        if !spots.is_empty() && spots.iter().all(is_closed) {
            return Woken::Ended(self.verdict(plan));
        }
        spots.retain(|spot| match self.setbacks.get(spot) {
            Some((Ending::Closed(_), _)) => false,
            Some((_, at)) if *at + REST > now => {
                wake = wake.min(*at + REST);
                false
            }
            _ => true,
        });
        let mut line = router.stand_in_line(self.number, &self.want, spots);
        tokio::select! {
            biased;
            () = call.left.cancelled(), if Safeguard::LeaveQueue.is_on() => Woken::Ended(Error::not_written("the caller has left")),
            () = router.0.stop.cancelled() => Woken::Ended(Error::not_written("the gateway is shutting down; ask again")),
            () = sleep_until(wake) => if wake < until { Woken::LookAgain } else { Woken::Ended(self.verdict(plan)) },
            turn = &mut line.turn => turn.map_or(Woken::LookAgain, Woken::Turn),
            () = republished => Woken::LookAgain,
        }
    }

    /// None if the request should go on waiting.
    async fn attempt(&mut self, plan: &Plan) -> Result<Option<Routed>, Error> {
        match self.errand.follow(plan).await {
            Ok(routed) => Ok(Some(routed)),
            Err(Shortfall {
                error: Error::Full | Error::Unavailable { .. }, may_repeat, endings, ..
            }) => {
                self.may_have_written |= !may_repeat;
                for (spot, ending) in self.errand.spots(plan).into_iter().zip(endings) {
                    self.note(spot, ending);
                }
                Ok(None)
            }
            Err(shortfall) => Err(shortfall.error),
        }
    }

    fn note(&mut self, spot: Spot, ending: Ending) {
        let ending = match ending {
            Ending::Full => return drop(self.setbacks.remove(&spot)),
            Ending::Declined(reason) if self.errand.call.acknowledge.is_some() => {
                self.disappointments.push(spot.clone());
                let tries = self.disappointments.iter().filter(|other| **other == spot).count();
                if tries < TRIES_AT_SILENT_GAMES { Ending::Declined(reason) } else { Ending::Closed(reason) }
            }
            ending => ending,
        };
        self.setbacks.insert(spot, (ending, Instant::now()));
    }

    fn part_of(&self, plan: &Plan, keep: impl Fn(&Spot) -> bool) -> Plan {
        match plan {
            Plan::Here if self.errand.spots(plan).iter().all(&keep) => Plan::Here,
            Plan::Here => Plan::Clusters(Vec::new()),
            Plan::Clusters(targets) => {
                Plan::Clusters(targets.iter().filter(|t| keep(&Spot::of(t))).cloned().collect())
            }
        }
    }

    /// "None" only if every cluster has been listening, and none has turned this request away.
    fn verdict(&self, plan: &Plan) -> Error {
        let router = self.errand.router;
        let clusters: Vec<Arc<str>> = match plan {
            Plan::Here => vec![router.0.settings.cluster_name.clone()],
            Plan::Clusters(targets) => targets.iter().map(|target| target.policy.cluster.clone()).collect(),
        };
        let troubles = self.errand.spots(plan).into_iter().map(|spot| match self.setbacks.get(&spot) {
            Some((Ending::Declined(reason) | Ending::Closed(reason), _)) => Some(reason.clone()),
            Some((Ending::Failed(reason), at)) if at.elapsed() < REST * 2 => Some(reason.clone()),
            _ => router.trouble_at(&spot),
        });
        let troubles: Vec<_> = troubles.collect();
        if troubles.iter().all(Option::is_none) {
            return Error::Full;
        }
        let reason = |(cluster, trouble): (_, Option<String>)| {
            Reason::new(cluster, trouble.as_deref().unwrap_or(Reason::FULL))
        };
        Error::no_cluster_could(&clusters.iter().zip(troubles).map(reason).collect::<Vec<_>>(), false)
    }

    /// An earlier try may have allocated, so no error can promise that nothing was.
    fn doubt(&self, error: Error) -> Error {
        match error {
            Error::Unavailable { message, certainty: Some(Certainty::NotWritten) }
                if self.may_have_written =>
            {
                Error::Unavailable { message, certainty: None }
            }
            error => error,
        }
    }
}

/// Records when dropped, so that a request whose caller left is counted too.
struct Timer<'a> {
    waiting: &'a Waiting,
    began: Instant,
    outcome: &'static str,
}

impl Drop for Timer<'_> {
    fn drop(&mut self) {
        self.waiting
            .durations
            .record(self.began.elapsed().as_secs_f64(), &[KeyValue::new("outcome", self.outcome)]);
    }
}
