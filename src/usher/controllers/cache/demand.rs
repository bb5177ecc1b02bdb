//! The demand of the requests that wait at gateways, read from their Leases.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::coordination::v1::Lease;
use tokio::time::Instant;
use usher_api::{
    Fleet,
    demand::{self, ByFleet, Demand},
};
use usher_kube::{Change, ObjectKey, clock};

/// What is waiting for one Fleet.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Waiting {
    pub servers: i64,
    /// When a gateway last said so.
    received: Instant,
}

struct Announcement {
    fleets: ByFleet,
    /// By our own clock, since the gateway's may differ.
    received: Instant,
}

#[derive(Default)]
pub struct Demands(BTreeMap<ObjectKey, Announcement>);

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
            let (key, fleets) = (ObjectKey::of(&lease), read(&lease).unwrap_or_default());
            wanted.extend(fleets.keys().map(|fleet| ObjectKey::new(&key.namespace, fleet)));
            self.0.insert(key, Announcement { fleets, received: Instant::now() });
        }
        wanted
    }

    pub fn for_fleet(&self, fleet: &Fleet) -> Option<Waiting> {
        let key = ObjectKey::of(fleet);
        let from_namespace = self.0.range(ObjectKey::new(&key.namespace, "")..);
        let (mut total, mut received) = (Demand::default(), None);
        for (_, announcement) in from_namespace.take_while(|(lease, _)| lease.namespace == key.namespace) {
            if let Some(demand) = announcement.fleets.get(key.name.as_str())
                && announcement.received.elapsed() < demand::LIFETIME
            {
                total.add(demand, 1);
                received = received.max(Some(announcement.received));
            }
        }
        Some(Waiting { servers: total.in_servers(&fleet.spec.template.spec), received: received? })
    }
}

/// None if it is unreadable, or was left long ago by a gateway that died.
fn read(lease: &Lease) -> Option<ByFleet> {
    let wanted = lease.metadata.annotations.as_ref()?.get(demand::ANNOTATION)?;
    serde_json::from_str(wanted).ok().filter(|_| !demand::is_long_expired(lease, clock::now()))
}
