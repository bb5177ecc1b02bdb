//! Running counts of each Fleet's servers, so that a scrape or the status page need not visit them.

use std::collections::{BTreeMap, btree_map::Entry};

use usher_api::{State, keys};
use usher_kube::ObjectKey;

use crate::cache::Server;

#[derive(Default)]
struct Counts {
    all: i32,
    ready: i32,
    allocated: i32,
}

/// Servers that are being deleted do not count. Those of no Fleet count under an empty name.
#[derive(Default)]
pub struct Census(BTreeMap<ObjectKey, Counts>);

impl Census {
    pub fn count(&mut self, server: &Server, by: i32) {
        if server.deleting {
            return;
        }
        let name = server.labels.get(keys::FLEET).cloned().unwrap_or_default();
        let mut fleet = match self.0.entry(ObjectKey { namespace: server.key().namespace.clone(), name }) {
            Entry::Occupied(fleet) => fleet,
            Entry::Vacant(vacant) => vacant.insert_entry(Counts::default()),
        };
        let Counts { all, ready, allocated } = fleet.get_mut();
        *all += by;
        match server.state {
            State::Ready => *ready += by,
            State::Allocated => *allocated += by,
            _ => {}
        }
        if *all == 0 {
            fleet.remove();
        }
    }

    /// How many are Ready, and how many Allocated.
    pub fn by_fleet(&self) -> Vec<(ObjectKey, [i32; 2])> {
        self.0.iter().map(|(fleet, counts)| (fleet.clone(), [counts.ready, counts.allocated])).collect()
    }
}
