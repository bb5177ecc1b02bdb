//! Counting the indexed servers of each Fleet, for the status page.

use std::collections::BTreeMap;

use super::Allocator;
use crate::{
    cluster::ObjectKey,
    resources::{State, keys},
};

impl Allocator {
    /// How many servers are Ready, and how many Allocated. It reads the whole index, during which nothing allocates.
    pub(crate) fn census(&self) -> Vec<(ObjectKey, [i32; 2])> {
        self.engine().read(|desk| {
            let mut fleets = BTreeMap::<(&str, &str), [i32; 2]>::new();
            for server in desk.servers().filter(|server| !server.deleting) {
                let fleet = server.labels.get(keys::FLEET).map_or("", |fleet| fleet.as_str());
                let [ready, allocated] = fleets.entry((&server.key().namespace, fleet)).or_default();
                *ready += i32::from(server.state == State::Ready);
                *allocated += i32::from(server.state == State::Allocated);
            }
            fleets
                .into_iter()
                .map(|((namespace, name), counts)| (ObjectKey::new(namespace, name), counts))
                .collect()
        })
    }
}
