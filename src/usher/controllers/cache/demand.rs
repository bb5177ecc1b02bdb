//! The demand that gateways announce, read from their Leases.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::coordination::v1::Lease;
use tokio::time::Instant;
use usher_api::{
    Fleet,
    demand::{self, Announcement, Arrivals, Demand},
};
use usher_kube::{Change, ObjectKey, clock};

/// What is waiting for one Fleet.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Waiting {
    pub servers: i64,
    /// When a gateway last said so.
    received: Instant,
}

/// Each with when it came, by our own clock, since the gateway's may differ.
#[derive(Default)]
pub struct Demands(BTreeMap<ObjectKey, (Announcement, Instant)>);

impl Demands {
    /// Returns the Fleets that are now wanted.
    pub fn apply(&mut self, change: Change<Lease>) -> BTreeSet<ObjectKey> {
        let leases = match change {
            Change::Deleted(key) => {
                self.0.remove(&key);
                Vec::new()
            }
            Change::Applied(lease) => vec![lease],
            Change::Listed(leases) => {
                self.0.clear();
                leases
            }
        };
        let mut wanted = BTreeSet::new();
        for lease in leases {
            // One that was left long ago, by a gateway that died, counts for nothing.
            let annotations = lease.metadata.annotations.as_ref();
            let annotations = annotations.filter(|_| !demand::is_long_expired(&lease, clock::now()));
            let (key, announcement) =
                (ObjectKey::of(&lease), annotations.map(Announcement::read).unwrap_or_default());
            wanted.extend(announcement.fleets().map(|fleet| ObjectKey::new(&key.namespace, fleet)));
            self.0.insert(key, (announcement, Instant::now()));
        }
        wanted
    }

    pub fn waiting_for(&self, fleet: &Fleet) -> Option<Waiting> {
        let (key, mut total, mut latest) = (ObjectKey::of(fleet), Demand::default(), None);
        for (announcement, received) in self.current_beside(&key) {
            if let Some(demand) = announcement.waiting.get(key.name.as_str()) {
                total.add(demand, 1);
                latest = latest.max(Some(*received));
            }
        }
        Some(Waiting { servers: total.in_servers(&fleet.spec.template.spec), received: latest? })
    }

    pub fn arrivals_for(&self, fleet: &Fleet) -> Arrivals {
        let (key, mut total) = (ObjectKey::of(fleet), Arrivals::default());
        let announced = self.current_beside(&key).filter_map(|(all, _)| all.arrivals.get(key.name.as_str()));
        announced.for_each(|arrivals| total.add(arrivals));
        total
    }

    fn current_beside(&self, fleet: &ObjectKey) -> impl Iterator<Item = &(Announcement, Instant)> {
        let from_namespace = self.0.range(ObjectKey::new(&fleet.namespace, "")..);
        let in_namespace = from_namespace.take_while(|(lease, _)| lease.namespace == fleet.namespace);
        in_namespace.map(|(_, announced)| announced).filter(|(_, at)| at.elapsed() < demand::LIFETIME)
    }
}
