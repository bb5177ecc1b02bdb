//! The changes in one cluster that one watcher has yet to be sent.

use std::{collections::VecDeque, sync::Arc};

use parking_lot::Mutex;
use tokio::sync::Notify;
use usher_allocation::{Listed, Selection, ServerChange};

/// A watcher that is further behind than this is told to start again.
pub const MAX_BYTES: usize = 8 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Closed {
    /// The cluster's stream has ended, so changes may be missed from here on.
    Interrupted,
    TooSlow,
}

pub struct Backlog {
    selection: Arc<Selection>,
    state: Mutex<State>,
    changed: Notify,
}

#[derive(Default)]
struct State {
    /// Each with its size.
    changes: VecDeque<(Arc<ServerChange>, usize)>,
    bytes: usize,
    closed: Option<Closed>,
}

impl Backlog {
    pub fn new(selection: Arc<Selection>) -> Arc<Self> {
        Arc::new(Self { selection, state: Mutex::default(), changed: Notify::new() })
    }

    /// Keeps `change` if it concerns this watcher. It never waits.
    pub fn offer(&self, change: &Arc<ServerChange>) {
        let versions = || change.before.iter().chain(&change.after);
        if !versions().any(|server| self.selection.admits(server)) {
            return;
        }
        let (size, mut state) = (versions().map(Listed::size).sum(), self.state.lock());
        // It is offered once for each term that the watcher is filed under.
        if state.closed.is_some() || state.changes.back().is_some_and(|(last, _)| Arc::ptr_eq(last, change)) {
            return;
        } else if state.bytes + size > MAX_BYTES {
            *state = State { closed: Some(Closed::TooSlow), ..State::default() };
        } else {
            state.bytes += size;
            state.changes.push_back((change.clone(), size));
        }
        self.changed.notify_one();
    }

    pub fn interrupt(&self) {
        self.state.lock().closed.get_or_insert(Closed::Interrupted);
        self.changed.notify_one();
    }

    pub async fn next(&self) -> Result<Arc<ServerChange>, Closed> {
        loop {
            if let Some(next) = self.try_next() {
                return next;
            }
            self.changed.notified().await;
        }
    }

    fn try_next(&self) -> Option<Result<Arc<ServerChange>, Closed>> {
        let mut state = self.state.lock();
        let Some((change, size)) = state.changes.pop_front() else {
            state.changes.shrink_to(4);
            return state.closed.map(Err);
        };
        state.bytes -= size;
        Some(Ok(change))
    }
}
