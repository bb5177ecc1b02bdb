//! Telling those who wait that a server has changed, at no cost while nobody does.

use std::{collections::HashMap, sync::Arc};

use futures::channel::mpsc;
use jiff::{SignedDuration, Timestamp};
use smol_str::SmolStr;
use usher_api::receipt::Digest;

use super::{
    Id, Server,
    index::Index,
    wakeups::{Interests, Wakeup},
};
use crate::SelectorKey;

/// Longer than anyone waits before asking again.
const SUBSCRIPTION_LIFETIME: SignedDuration = SignedDuration::from_secs(30);
const MAX_BYTES: usize = 8 << 20;

/// Every version of one server that the watch shows. It ends when the server is deleted.
pub type Versions = mpsc::UnboundedReceiver<Arc<Server>>;

struct Subscription {
    size: usize,
    asked: Timestamp,
    /// Due once a server may match.
    wakeup: Wakeup,
}

#[derive(Default)]
pub struct Subscriptions {
    /// Selector keys that no server matched, by namespace.
    unmatched: HashMap<SmolStr, HashMap<Digest, Subscription>>,
    interests: Interests,
    /// What they take, as of their last count and the additions since.
    bytes: usize,
    /// When one last found no room among them. Any change may then be a vacancy.
    overflowed: Option<Timestamp>,
    followers: HashMap<Id, Vec<mpsc::UnboundedSender<Arc<Server>>>>,
}

impl Subscriptions {
    /// Returns whether `key` is still subscribed, and so still matches nothing.
    pub fn renew(&mut self, namespace: &str, key: &SelectorKey, now: Timestamp) -> bool {
        let held = self.unmatched.get_mut(namespace).and_then(|keys| keys.get_mut(&key.id));
        held.filter(|held| !held.wakeup.is_due()).map(|held| held.asked = now).is_some()
    }

    pub fn subscribe(&mut self, index: &Index, namespace: &str, key: &SelectorKey, now: Timestamp) {
        if self.bytes + key.size > MAX_BYTES {
            self.overflowed = Some(now);
        } else {
            self.bytes += key.size;
            let subscription = Subscription { size: key.size, asked: now, wakeup: Wakeup::default() };
            self.interests.add(index, namespace, &key.request, &subscription.wakeup);
            self.unmatched.entry(namespace.into()).or_default().insert(key.id, subscription);
        }
    }

    /// Ends the subscriptions that a changed server matches. Returns whether anyone may have waited for it.
    pub fn unsubscribe_matching<'a>(&mut self, server: impl FnOnce() -> Option<&'a Server>) -> bool {
        self.interests.wake_matching(server) || self.overflowed.is_some()
    }

    pub fn unsubscribe_all(&mut self) {
        (self.unmatched, self.interests, self.bytes) = Default::default();
    }

    /// Begins with `stored`. With none, the server is gone and the stream is empty.
    pub fn follow(&mut self, id: Id, stored: Option<Arc<Server>>) -> Versions {
        let (follower, versions) = mpsc::unbounded();
        if let Some(server) = stored {
            let _ = follower.unbounded_send(server);
            self.followers.entry(id).or_default().push(follower);
        }
        versions
    }

    pub fn publish(&self, id: Id, server: &Arc<Server>) {
        for follower in self.followers.get(&id).into_iter().flatten() {
            let _ = follower.unbounded_send(server.clone());
        }
    }

    pub fn end(&mut self, id: Id) {
        self.followers.remove(&id);
    }

    pub fn forget_expired(&mut self, now: Timestamp) {
        self.unmatched.retain(|_, keys| {
            keys.retain(|_, held| {
                !held.wakeup.is_due() && now.duration_since(held.asked) < SUBSCRIPTION_LIFETIME
            });
            !keys.is_empty()
        });
        self.bytes = self.unmatched.values().flat_map(HashMap::values).map(|held| held.size).sum();
        self.interests.forget_dropped();
        self.overflowed.take_if(|at| now.duration_since(*at) >= SUBSCRIPTION_LIFETIME);
        self.followers.retain(|_, followers| {
            followers.retain(|follower| !follower.is_closed());
            !followers.is_empty()
        });
    }
}
