//! Telling those who wait that a server has changed, at no cost while nobody does.

use std::{collections::HashMap, sync::Arc};

use futures::channel::mpsc;
use jiff::{SignedDuration, Timestamp};
use smol_str::SmolStr;

use super::{Desk, Notice};
use crate::{
    allocation::{
        Scheduling, Want,
        index::{Id, Ranking},
        record::Server,
    },
    resources::receipt::Digest,
};

/// The most servers that are named for one want at a time.
const LARGEST_OFFER: usize = 64;
/// Longer than anyone waits before asking again.
const REMEMBER_UNMET: SignedDuration = SignedDuration::from_secs(30);
const MAX_BYTES_UNMET: usize = 8 << 20;

/// Every version of one server that the watch shows. It ends when the server is deleted.
pub type Versions = mpsc::UnboundedReceiver<Arc<Server>>;

#[derive(Default)]
pub(super) struct Lookout {
    /// Wants that no server matches, by namespace, with when each was last asked about. Testing each changed
    /// server against these is far cheaper than searching again for each of them.
    unmet: HashMap<SmolStr, HashMap<Digest, (Want, Timestamp)>>,
    /// What they take, as of their last count and the additions since.
    bytes: usize,
    /// When one last found no room among them. Any change may then be a vacancy.
    overflowed: Option<Timestamp>,
    followers: HashMap<Id, Vec<mpsc::UnboundedSender<Arc<Server>>>>,
}

impl Lookout {
    pub fn forget_expired(&mut self, now: Timestamp) {
        self.unmet.retain(|_, wants| {
            wants.retain(|_, (_, asked)| now.duration_since(*asked) < REMEMBER_UNMET);
            !wants.is_empty()
        });
        self.bytes = self.unmet.values().flat_map(HashMap::values).map(|(want, _)| want.size).sum();
        self.overflowed.take_if(|at| now.duration_since(*at) >= REMEMBER_UNMET);
        self.followers.retain(|_, followers| {
            followers.retain(|follower| !follower.is_closed());
            !followers.is_empty()
        });
    }

    /// Any want may be met now.
    pub fn forget_unmet(&mut self) {
        (self.unmet, self.bytes) = Default::default();
    }

    pub fn shown(&self, id: Id, server: &Arc<Server>) {
        for follower in self.followers.get(&id).into_iter().flatten() {
            let _ = follower.unbounded_send(server.clone());
        }
    }

    pub fn deleted(&mut self, id: Id) {
        self.followers.remove(&id);
    }
}

impl Desk {
    /// Names servers that `want` could take now. If there is none, a [`Notice::Vacancy`] says when there is.
    pub fn vacancies(&mut self, namespace: &str, want: &Want, now: Timestamp) -> Vec<SmolStr> {
        let Lookout { unmet, bytes, overflowed, .. } = &mut self.lookout;
        if let Some((_, asked)) = unmet.get_mut(namespace).and_then(|wants| wants.get_mut(&want.id)) {
            *asked = now;
            return Vec::new();
        }
        let request = &want.request;
        // The ranking of a plain request, whose view of the index is most likely there already.
        let salt = if request.shares() { 0 } else { self.salt };
        let ranking =
            Ranking { scheduling: Scheduling::Packed, priorities: &[], by_players: self.by_players, salt };
        let mut names = Vec::new();
        for (tier, selector) in
            self.index.tiers().flat_map(|tier| request.selectors.iter().map(move |s| (tier, s)))
        {
            for (_, server) in self.index.candidates(namespace, selector, tier, ranking, 0) {
                if names.len() == LARGEST_OFFER {
                    return names;
                }
                if request.actions_fit(server) && !names.contains(&server.key().name) {
                    names.push(server.key().name.clone());
                }
            }
        }
        if names.is_empty() && *bytes + want.size > MAX_BYTES_UNMET {
            *overflowed = Some(now);
        } else if names.is_empty() {
            *bytes += want.size;
            unmet.entry(namespace.into()).or_default().insert(want.id, (want.clone(), now));
        }
        names
    }

    /// Begins with the server as it is stored now.
    pub fn follow(&mut self, id: Id) -> Versions {
        let (follower, versions) = mpsc::unbounded();
        if let Some(server) = self.stored(id) {
            let _ = follower.unbounded_send(server.clone());
            self.lookout.followers.entry(id).or_default().push(follower);
        }
        versions
    }

    /// To be called whenever the index's record of a server may have changed.
    pub(super) fn look_for_vacancy(&mut self, id: Id) {
        if self.lookout.overflowed.is_some() {
            self.notices.push(Notice::Vacancy);
        }
        if self.lookout.unmet.is_empty() {
            return;
        }
        let Some(server) = self.index.get(id).filter(|server| self.index.is_on_usable_node(server)) else {
            return;
        };
        let Some(wants) = self.lookout.unmet.get_mut(&server.key().namespace) else { return };
        let before = wants.len();
        wants.retain(|_, (Want { request, .. }, _)| {
            !(request.selectors.iter().any(|selector| selector.matches(server))
                && request.actions_fit(server))
        });
        if wants.len() < before {
            self.notices.push(Notice::Vacancy);
        }
    }
}
