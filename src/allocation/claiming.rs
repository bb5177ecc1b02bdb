//! One round of a request: select a server, and wait for its write.

use std::sync::Arc;

use futures::channel::oneshot;
use jiff::Timestamp;
use tokio::time::timeout;

use super::{
    Allocator, Error,
    desk::{Desk, Obstacle, Reply, Search, Selection},
    engine::{Engine, PATIENCE},
    index::Id,
    record::Server,
};
use crate::ambient;

/// A request that this many servers have rejected is itself at fault.
const MAX_REJECTIONS: usize = 5;

impl Allocator {
    /// Returns None when the request should select again. `select` is [`Desk::select`], perhaps with a guard.
    pub(super) async fn try_to_claim<'a>(
        &self,
        search: &mut Search<'a>,
        select: impl FnOnce(&mut Desk, &mut Search<'a>, usize, Timestamp) -> Selection,
    ) -> Result<Option<(Id, Arc<Server>)>, Error> {
        let engine = self.engine();
        self.vitals().usable()?;
        let progress = engine.next_progress();
        let draw = ambient::random::<u32>() as usize;
        let (server, reply) = match engine.update(|desk, now| select(desk, search, draw, now)) {
            Selection::Claimed(server, reply) => (server, reply),
            Selection::Again => return Ok(None),
            Selection::Unsettled => {
                // The time limit only sends us round to ask whether the index is still usable.
                let _ = timeout(PATIENCE / 4, progress).await;
                return Ok(None);
            }
            Selection::Blocked(Obstacle::NoRoomForReceipt) => {
                return Err(Error::Unwritable(
                    "the servers that match have no room for another receipt".into(),
                ));
            }
            Selection::Blocked(Obstacle::Silent { fleet, next_trial }) => {
                engine.metrics.acknowledgement("refused");
                let games =
                    fleet.map_or("its games".to_owned(), |fleet| format!("the games of Fleet {fleet}"));
                let why = format!(
                    "{games} did not acknowledge several allocations in a row, so usher-acknowledge and \
                     acknowledgeMs are refused until the next try, in {} s",
                    next_trial.as_secs()
                );
                return Err(Error::Unwritable(why));
            }
            Selection::Blocked(Obstacle::Suspect) => return Err(Error::OnlySuspect),
            Selection::None => {
                return match search.rejections.pop() {
                    Some((_, why)) => Err(Error::Unwritable(why)),
                    None if self.vitals().is_current().await? => Err(Error::Full),
                    None => Ok(None),
                };
            }
        };
        match (Pending { engine, server, reply }).wait().await? {
            Outcome::Stored(stored) => return Ok(Some((server, stored))),
            Outcome::Outrun(_) => search.conflicts = search.conflicts.saturating_add(1),
            Outcome::Rejected(why) if search.rejections.len() + 1 >= MAX_REJECTIONS => {
                return Err(Error::Unwritable(why));
            }
            Outcome::Rejected(why) => search.rejections.push((server, why)),
        }
        Ok(None)
    }
}

pub enum Outcome {
    Stored(Arc<Server>),
    Outrun(super::record::Version),
    Rejected(String),
}

/// A queued task. If it is dropped just as its claim is stored, it takes the claim back.
pub struct Pending<'a> {
    pub engine: &'a Arc<Engine>,
    pub server: Id,
    pub reply: oneshot::Receiver<Reply>,
}

impl Pending<'_> {
    pub async fn wait(mut self) -> Result<Outcome, Error> {
        match (&mut self.reply).await {
            Ok(Reply::Stored { server, .. }) => Ok(Outcome::Stored(server)),
            Ok(Reply::Outrun { version }) => Ok(Outcome::Outrun(version)),
            Ok(Reply::Rejected(why)) => Ok(Outcome::Rejected(why)),
            Ok(Reply::Failed(error)) => Err(error),
            Err(oneshot::Canceled) => Err(Error::Unconfirmed("the allocator has stopped".into())),
        }
    }
}

impl Drop for Pending<'_> {
    fn drop(&mut self) {
        // From here on the desk's send fails, and the desk takes the claim back itself.
        self.reply.close();
        if let Ok(Some(Reply::Stored { undo: Some(undo), .. })) = self.reply.try_recv() {
            self.engine.update(|desk, _| desk.add_chore(self.server, undo));
        }
    }
}
