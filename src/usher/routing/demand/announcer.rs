//! The task that keeps each cluster's autoscalers told of this replica's demand.

use std::{
    collections::{BTreeMap, BTreeSet},
    pin::pin,
    sync::Arc,
    time::Duration,
};

use futures::{StreamExt as _, future::join_all, stream::FuturesUnordered};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;
use tracing::warn;
use usher_api::demand::{Announcement, Arrivals};
use usher_kube::{Cluster, random};

use super::{DemandTracker, store_demand};
use crate::{
    routing::table::Location,
    wire::{pb::usher::capacity_client::CapacityClient, report::write_announcement},
};

/// The least time between two announcements to one place.
const TICK: Duration = Duration::from_millis(250);
/// The same, for arrivals that are rising or being refused.
const UPDATE: Duration = Duration::from_secs(1);
const RENEW: Duration = Duration::from_secs(5);
const CALL_TIMEOUT: Duration = Duration::from_secs(3);
/// So that an announcement always fits in a Lease's annotations.
const FLEETS_PER_LEASE: usize = 100;
const MAX_LEASES: usize = 10;

/// A location, and one of this replica's Leases there.
type Place = (Location, usize);

struct Sent {
    announcement: Announcement,
    at: Instant,
    is_in_flight: bool,
    has_failed: bool,
}

impl Sent {
    /// An autoscaler adds the waiting requests to its Allocated servers when it hears of them, so it must also hear
    /// when one has taken another's place: `has_turnover`.
    fn is_outdated_by(&self, new: &Announcement, has_turnover: bool) -> bool {
        let (old, age) = (&self.announcement, self.at.elapsed());
        let is_news = |(fleet, new): (&String, &Arrivals)| {
            old.arrivals.get(fleet).is_none_or(|old| {
                let is_rising = new.was_refused || new.rate + new.trend > 1.1 * (old.rate + old.trend) + 0.01;
                (new.was_refused && !old.was_refused) || (is_rising && age >= UPDATE)
            })
        };
        age >= if self.has_failed { UPDATE } else { RENEW }
            || new.is_empty()
            || new.waiting != old.waiting
            || (has_turnover && !new.waiting.is_empty())
            || new.arrivals.iter().any(is_news)
    }
}

pub struct Announcer {
    tracker: Arc<DemandTracker>,
    cluster: Cluster,
    /// Sets this replica's Leases apart from the others'.
    identity: u128,
}

impl Announcer {
    pub fn new(tracker: Arc<DemandTracker>, cluster: Cluster) -> Self {
        Self { tracker, cluster, identity: random::draw() }
    }

    /// At `stop`, it withdraws all that it has announced. A slow cluster delays only its own announcements.
    pub async fn run(self, stop: CancellationToken) {
        let (mut sent, mut calls) = (BTreeMap::<Place, Sent>::new(), FuturesUnordered::new());
        let mut advanced = Instant::now();
        while !stop.is_cancelled() {
            let has_turnover = self.tracker.waiting.lock().take_change();
            let elapsed = std::mem::replace(&mut advanced, Instant::now()).elapsed();
            let mut wanted = in_leases(self.tracker.announcements(elapsed.as_secs_f64()));
            for place in sent.keys() {
                wanted.entry(place.clone()).or_default();
            }
            for (place, announcement) in wanted {
                let last = sent.get(&place);
                if last
                    .is_none_or(|last| !last.is_in_flight && last.is_outdated_by(&announcement, has_turnover))
                {
                    let has_failed = last.is_some_and(|last| last.has_failed);
                    calls.push(self.announce(place.clone(), announcement.clone()));
                    sent.insert(
                        place,
                        Sent { announcement, at: Instant::now(), is_in_flight: true, has_failed },
                    );
                }
            }
            let mut pause = pin!(stop.run_until_cancelled(sleep(TICK)));
            loop {
                tokio::select! {
                    biased;
                    Some((place, outcome)) = calls.next() => note(&mut sent, &place, outcome.err()),
                    _ = &mut pause => break,
                }
            }
        }
        drop(calls);
        let standing = sent.into_iter().filter(|(_, sent)| !sent.has_failed);
        join_all(standing.map(|(place, _)| self.announce(place, Announcement::default()))).await;
    }

    async fn announce(&self, place: Place, announcement: Announcement) -> (Place, Result<(), String>) {
        let outcome = timeout(CALL_TIMEOUT, self.send(&place, announcement)).await;
        (place, outcome.unwrap_or_else(|_| Err("it did not answer in time".to_owned())))
    }

    async fn send(&self, (location, lease): &Place, announcement: Announcement) -> Result<(), String> {
        let source = format!("{:x}/{lease}", self.identity);
        let policy = match location {
            Location::Remote(policy) => policy,
            Location::Local(namespace) => {
                let stored = store_demand(&self.cluster, namespace, &source, &announcement).await;
                return stored.map_err(|error| error.to_string());
            }
        };
        let route = self.tracker.table.route(policy).ok_or("its policy has been deleted")?;
        let endpoint = route.healthy_endpoint().ok_or("it is failing")?;
        let request =
            write_announcement(route.namespace().to_owned(), format!("{source}/{policy}"), announcement);
        let call = endpoint.call(CapacityClient::with_origin, request, |mut client, request| async move {
            client.announce(request).await
        });
        call.await.map(drop).map_err(|status| status.message().to_owned())
    }
}

fn note(all: &mut BTreeMap<Place, Sent>, place: &Place, failure: Option<String>) {
    let Some(sent) = all.get_mut(place) else { return };
    // A withdrawal that fails is not repeated, since the announcement expires.
    if sent.announcement.is_empty() {
        all.remove(place);
        return;
    }
    let was_failing = std::mem::replace(&mut sent.has_failed, failure.is_some());
    if let Some(reason) = failure.filter(|_| !was_failing) {
        warn!(location = ?place.0, reason, "cannot tell autoscalers of demand");
    }
    sent.is_in_flight = false;
}

fn in_leases(by_location: BTreeMap<Location, Announcement>) -> BTreeMap<Place, Announcement> {
    let mut leases = BTreeMap::<Place, Announcement>::new();
    for (location, mut whole) in by_location {
        let fleets: BTreeSet<_> = whole.fleets().cloned().collect();
        for (position, fleet) in fleets.into_iter().enumerate().take(FLEETS_PER_LEASE * MAX_LEASES) {
            let lease = leases.entry((location.clone(), position / FLEETS_PER_LEASE)).or_default();
            lease.waiting.extend(whole.waiting.remove_entry(&fleet));
            lease.arrivals.extend(whole.arrivals.remove_entry(&fleet));
        }
    }
    leases
}

#[cfg(test)]
mod tests {
    use usher_api::demand::Demand;

    use super::*;

    fn arriving(rate: f64, was_refused: bool) -> Announcement {
        let arrivals = [("arena".to_owned(), Arrivals { rate, was_refused, ..Arrivals::default() })].into();
        Announcement { arrivals, ..Announcement::default() }
    }

    #[tokio::test(start_paused = true)]
    async fn only_news_is_announced_before_the_renewal_and_rates_at_most_once_a_second() {
        for (old, new, expected) in [
            (arriving(4.0, false), arriving(4.2, false), RENEW),
            (arriving(4.0, false), arriving(1.0, false), RENEW),
            (arriving(4.0, false), arriving(900.0, false), UPDATE),
            (arriving(4.0, true), arriving(4.0, true), UPDATE),
            (arriving(4.0, false), arriving(4.0, true), Duration::ZERO),
            (arriving(4.0, false), Announcement::default(), Duration::ZERO),
        ] {
            let sent = Sent { announcement: old, at: Instant::now(), is_in_flight: false, has_failed: false };
            while !sent.is_outdated_by(&new, true) {
                sleep(TICK).await;
            }
            assert_eq!(sent.at.elapsed(), expected, "{new:?}");
        }
    }

    #[test]
    fn five_hundred_fleets_at_their_largest_fit_in_five_leases() {
        let names = |count: usize, length: usize| (0..count).map(move |number| format!("{number:0length$}"));
        let amounts: BTreeMap<_, _> = names(4, 63).map(|name| (name, i64::MAX)).collect();
        let demand = Demand { servers: i64::MAX, counters: amounts.clone(), lists: amounts };
        let (rate, failover) = (1.0 / 3e5, names(8, 63).map(|name| (name, 1.0 / 3e5)).collect());
        let arrivals = Arrivals { rate, variance: rate, served: rate, failover, ..Arrivals::default() };
        let whole = Announcement {
            waiting: names(500, 63).map(|name| (name, demand.clone())).collect(),
            arrivals: names(500, 63).map(|name| (name, arrivals.clone())).collect(),
        };
        let leases = in_leases([(Location::Local("".into()), whole)].into());
        assert_eq!(leases.len(), 5);
        for Announcement { waiting, arrivals } in leases.into_values() {
            assert!(serde_json::json!([waiting, arrivals]).to_string().len() < 240 << 10);
        }
    }
}
