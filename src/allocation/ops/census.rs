//! Counting the cached servers of each Fleet, for the status page.

use std::collections::BTreeMap;

use usher_api::{State, keys};
use usher_kube::ObjectKey;

use crate::cache::Cache;

/// How many servers are Ready, and how many Allocated.
pub fn census(cache: &Cache) -> Vec<(ObjectKey, [i32; 2])> {
    let mut fleets = BTreeMap::<(&str, &str), [i32; 2]>::new();
    for server in cache.servers().filter(|server| !server.deleting) {
        let fleet = server.labels.get(keys::FLEET).map_or("", |fleet| fleet.as_str());
        let [ready, allocated] = fleets.entry((&server.key().namespace, fleet)).or_default();
        *ready += i32::from(server.state == State::Ready);
        *allocated += i32::from(server.state == State::Allocated);
    }
    fleets.into_iter().map(|((namespace, name), counts)| (ObjectKey::new(namespace, name), counts)).collect()
}
