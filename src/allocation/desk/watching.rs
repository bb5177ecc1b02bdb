//! Taking in what the watch shows.

use std::{collections::HashSet, sync::Arc};

use jiff::Timestamp;

use super::{Desk, Notice};
use crate::{
    allocation::{
        draft::Chore,
        index::Id,
        record::{Receipts, Server, Version},
    },
    cluster::{Change, ObjectKey},
    resources::node::NodeSigns,
};

impl Desk {
    pub fn applied(&mut self, server: &Arc<Server>, now: Timestamp) {
        let known = self.index.id_of(server.key()).and_then(|id| self.stored(id));
        if known.is_some_and(|known| known.last_allocated() != server.last_allocated()) {
            self.lanes.observe(server.last_allocated(), now);
        }
        self.show(server, server.version, now);
    }

    pub fn listed(&mut self, servers: impl IntoIterator<Item = Arc<Server>>, now: Timestamp) {
        let gap_begins = self.watched.saturating_add(1);
        let listed: HashSet<Id> =
            servers.into_iter().map(|server| self.show(&server, gap_begins, now)).collect();
        let mut gone: Vec<Id> =
            self.index.iter().map(|(id, _)| id).filter(|id| !listed.contains(id)).collect();
        gone.sort_unstable();
        gone.into_iter().for_each(|id| self.forget(id, now));
    }

    /// The index's own copy of a listed server, if that is no different.
    pub fn reuse(&self, listed: Arc<Server>) -> Arc<Server> {
        let held = self.index.id_of(listed.key()).and_then(|id| self.index.get(id));
        held.filter(|held| **held == listed).cloned().unwrap_or(listed)
    }

    pub fn deleted(&mut self, key: &ObjectKey, now: Timestamp) {
        if let Some(id) = self.index.id_of(key) {
            self.forget(id, now);
        }
    }

    pub fn nodes_changed(&mut self, change: Change<NodeSigns>) {
        let matters = match change {
            Change::Listed(nodes) => {
                self.index.set_nodes(&nodes);
                true
            }
            Change::Applied(node) => self.index.set_node(&node.name, Some(node.health())),
            Change::Deleted(key) => self.index.set_node(&key.name, None),
        };
        if matters {
            self.lookout.forget_unmet();
            self.notices.push(Notice::Vacancy);
        }
    }

    /// Whatever is new in `server` was written at version `since` or later.
    fn show(&mut self, server: &Arc<Server>, since: Version, now: Timestamp) -> Id {
        let skipped_nothing = since == server.version;
        self.watched = self.watched.max(server.version);
        let known = self.index.id_of(server.key()).and_then(|id| Some((id, self.stored(id)?.clone())));
        if let Receipts::Unreadable(why) = &server.receipts
            && !known.as_ref().is_some_and(|(_, known)| matches!(known.receipts, Receipts::Unreadable(_)))
        {
            self.notices.push(Notice::UnreadableReceipts(server.key().clone(), why.to_string()));
        }
        let id = match known {
            Some((id, known)) if known.identity.uid == server.identity.uid => {
                self.advance(id, server, skipped_nothing, now);
                id
            }
            namesake => {
                namesake.into_iter().for_each(|(id, _)| self.forget(id, now));
                self.index.insert(server.clone())
            }
        };
        self.lookout.shown(id, server);
        self.look_for_vacancy(id);
        let written = since.min(server.version)..=server.version;
        for holder in self.sightings.update(id, server.ledger(), &written) {
            if self.revoked.contains(&holder) {
                self.add_chore(id, Chore::Revoke(holder));
            }
        }
        id
    }

    fn advance(&mut self, id: Id, server: &Arc<Server>, skipped_nothing: bool, now: Timestamp) {
        match self.work.get_mut(&id) {
            None => self.index.replace(id, server.clone()),
            Some(work) => {
                work.watched = server.version;
                work.outdated &= server.version <= work.stored.version;
                if server.version >= work.stored.version {
                    work.stored = server.clone();
                }
                match &mut work.flight {
                    Some(flight) => flight.compare_with(Some(server), skipped_nothing),
                    None => self.project(id, now),
                }
            }
        }
        self.resolve_doubts(id, server, skipped_nothing);
    }

    fn forget(&mut self, id: Id, now: Timestamp) {
        self.index.remove(id);
        self.sightings.update(id, None, &(0..=0));
        self.doubts.remove(&id);
        self.lookout.deleted(id);
        if let Some(work) = self.work.get_mut(&id) {
            work.watched = Version::MAX;
            work.outdated = false;
            work.chores.clear();
            if let Some(flight) = &mut work.flight {
                flight.compare_with(None, false);
            }
            self.project(id, now);
        }
    }
}
