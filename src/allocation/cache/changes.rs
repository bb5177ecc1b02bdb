//! Every change to a stored server, for those who follow its namespace, and the matches that have ended lately.

use std::{collections::HashMap, sync::Arc};

use smol_str::SmolStr;
use tokio::sync::mpsc;
use usher_api::{
    State,
    matches::{END_REASON, EndReason},
};

use super::{Server, Version};
use crate::listing::{End, Ends, Listed, ServerChange};

/// A follower that is further behind than this is cut off.
const MAX_UNREAD: usize = 16_384;

type Stored = ServerChange<Arc<Server>>;

/// One namespace's changes from some moment on.
pub struct Changes {
    /// The highest version that came before them.
    pub version: Version,
    /// The matches that ended before them.
    pub ends: Vec<End>,
    unread: mpsc::Receiver<Stored>,
}

impl Changes {
    /// None once its reader has been too slow.
    pub async fn next(&mut self) -> Option<ServerChange> {
        self.unread.recv().await.map(describe)
    }

    pub fn try_next(&mut self) -> Option<ServerChange> {
        self.unread.try_recv().ok().map(describe)
    }
}

fn describe(Stored { before, after, end }: Stored) -> ServerChange {
    ServerChange { before: before.as_deref().map(Listed::of), after: after.as_deref().map(Listed::of), end }
}

#[derive(Default)]
pub struct ChangeLog {
    followers: HashMap<SmolStr, Vec<mpsc::Sender<Stored>>>,
    ends: Ends,
    /// Our own writes are noted before the watch shows them.
    version: Version,
}

impl ChangeLog {
    pub fn follow(&mut self, namespace: &str) -> Changes {
        let (follower, unread) = mpsc::channel(MAX_UNREAD);
        self.followers.entry(namespace.into()).or_default().push(follower);
        let ends = self.ends.iter().filter(|end| end.server.namespace == namespace).cloned().collect();
        Changes { version: self.version, ends, unread }
    }

    /// Returns why the match ended, if this ended one.
    pub fn note(
        &mut self,
        before: Option<&Arc<Server>>,
        after: Option<&Arc<Server>>,
        is_node_lost: impl Fn(&Server) -> bool,
    ) -> Option<EndReason> {
        let server =
            after.or(before).filter(|_| before.map(|it| it.version) != after.map(|it| it.version))?;
        self.version = self.version.max(server.version);
        let in_play = before
            .filter(|it| it.state == State::Allocated && after.is_none_or(|it| it.state != State::Allocated));
        let end = in_play.map(|played| {
            let stated = after.map(|after| EndReason::of(after.state, after.annotations.get(END_REASON)));
            let reason = match stated.unwrap_or(EndReason::Deleted) {
                // Agones' controllers do not say so.
                EndReason::Crashed | EndReason::Deleted if is_node_lost(server) => EndReason::NodeLost,
                reason => reason,
            };
            self.ends.push(End { server: played.key().clone(), version: played.version, reason });
            reason
        });
        if let Some(followers) = self.followers.get_mut(&server.key().namespace) {
            let change = || Stored { before: before.cloned(), after: after.cloned(), end };
            followers.retain(|follower| follower.try_send(change()).is_ok());
        }
        end
    }

    /// After a list, versions may have gone back.
    pub fn restart_at(&mut self, version: Version) {
        self.version = version;
    }

    pub fn forget_departed(&mut self) {
        self.followers.retain(|_, followers| {
            followers.retain(|follower| !follower.is_closed());
            !followers.is_empty()
        });
    }
}
