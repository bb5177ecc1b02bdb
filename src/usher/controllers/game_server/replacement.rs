//! Pairs a new server with the displaced one whose place it takes.
//!
//! A busy set always has servers starting, so it cannot wait for all its spare ones to be Ready.

use usher_api::State;
use usher_kube::ObjectKey;

use crate::controllers::{cache::Stores, records::Server};

/// Called before the write that makes `new` Ready, so that its set never sees it Ready and unpaired.
pub fn pair(stores: &mut Stores, new: &Server) {
    let Some(set) = &new.set else { return };
    if new.displaced.is_some() || stores.unhealthy_nodes.trusted().next().is_none() {
        return;
    }
    let waiting =
        || stores.servers.owned_by(&set.uid).filter(|old| old.is_member && old.awaits_replacement());
    // The write is being tried again.
    if waiting().any(|old| old.replacement.as_ref() == Some(&new.key)) {
        return;
    }
    let is_unpaired = |old: &Server| old.replacement.as_ref().is_none_or(|key| !stores.servers.knows(key));
    // A server that was made before the sign would have come anyway.
    let is_made_for = |old: &Server| {
        let node = stores.nodes.get(&ObjectKey::new("", &old.node));
        node.is_some_and(|node| node.unhealthy_since <= new.first_seen)
    };
    let candidates = waiting().filter(|old| is_unpaired(old) && is_made_for(old));
    let worst = candidates.max_by_key(|old| (old.state != State::Ready, old.displaced));
    if let Some(old) = worst.map(|old| Server { replacement: Some(new.key.clone()), ..(**old).clone() }) {
        stores.servers.amend(old);
    }
}
