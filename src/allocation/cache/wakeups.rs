//! Waking a blocked task only for a change that concerns it: to a server that it names, or one that it would take.

use std::{
    collections::BTreeMap,
    hash::{BuildHasher as _, BuildHasherDefault, DefaultHasher},
    mem,
    pin::Pin,
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    task::{Context, Poll},
};

use futures::task::AtomicWaker;
use usher_api::State;

use super::{
    Id, Server,
    index::{Index, Term},
};
use crate::ValidRequest;

/// A selector is filed under each value of an `In` test, if it has at most this many.
const MOST_TERMS: usize = 4;

#[derive(Default)]
struct Signal {
    is_due: AtomicBool,
    waker: AtomicWaker,
}

/// Resolves once, at the first of the changes that it was registered for. Dropping it withdraws it from them all.
#[derive(Default)]
pub struct Wakeup(Arc<Signal>);

impl Wakeup {
    pub fn is_due(&self) -> bool {
        self.0.is_due.load(SeqCst)
    }
}

impl Future for Wakeup {
    type Output = ();

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<()> {
        self.0.waker.register(context.waker());
        if self.is_due() { Poll::Ready(()) } else { Poll::Pending }
    }
}

/// Oldest first.
#[derive(Default)]
struct Waiters(Vec<Weak<Signal>>);

impl Waiters {
    fn add(&mut self, wakeup: &Wakeup) {
        self.0.push(Arc::downgrade(&wakeup.0));
    }

    /// Returns whether any was still waiting.
    fn wake(self) -> bool {
        let waiting =
            self.0.iter().filter_map(Weak::upgrade).filter(|signal| !signal.is_due.swap(true, SeqCst));
        waiting.map(|signal| signal.waker.wake()).count() > 0
    }

    /// Returns whether any is left.
    fn forget_dropped(&mut self) -> bool {
        self.0.retain(|signal| signal.strong_count() > 0);
        !self.0.is_empty()
    }
}

/// One selector, by its position in a request, and all who wait for it.
struct Interest {
    request: ValidRequest,
    selector: usize,
    waiters: Waiters,
}

/// Selectors that are waited for, by their rarest term, their state and their hash. A changed server is tested only
/// against those that are filed under its own terms, and once for all who share one.
#[derive(Default)]
pub struct Interests(BTreeMap<(Term, State, u64), Interest>);

impl Interests {
    pub fn add(&mut self, index: &Index, namespace: &str, request: &ValidRequest, wakeup: &Wakeup) {
        for (position, selector) in request.selectors.iter().enumerate() {
            let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one(selector);
            let new =
                || Interest { request: request.clone(), selector: position, waiters: Waiters::default() };
            for term in index.rarest_terms(namespace, selector, MOST_TERMS) {
                let filed = self.0.entry((term, selector.game_server_state.into(), hash));
                filed.or_insert_with(new).waiters.add(wakeup);
            }
        }
    }

    /// Returns whether anyone was waiting for `server`, which is not asked for while nobody waits at all.
    pub fn wake_matching<'a>(&mut self, server: impl FnOnce() -> Option<&'a Server>) -> bool {
        let Some(server) = (!self.0.is_empty()).then(server).flatten() else { return false };
        let mut has_woken = false;
        for term in Term::all_of(server) {
            let filed = (term, server.state, 0)..=(term, server.state, u64::MAX);
            for (_, interest) in
                self.0.extract_if(filed, |_, it| it.request.selectors[it.selector].matches(server))
            {
                has_woken |= interest.waiters.wake();
            }
        }
        has_woken
    }

    pub fn forget_dropped(&mut self) {
        self.0.retain(|_, interest| interest.waiters.forget_dropped());
    }
}

/// What a task is blocked on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Topic {
    /// Its state, or its writes.
    Server(Id),
    /// The end of a wait for a game's acknowledgement.
    Breakers,
}

#[derive(Default)]
pub struct Blocked {
    by_topic: BTreeMap<Topic, Waiters>,
    interests: Interests,
}

impl Blocked {
    pub fn on(&mut self, topic: Topic) -> Wakeup {
        let wakeup = Wakeup::default();
        self.by_topic.entry(topic).or_default().add(&wakeup);
        wakeup
    }

    /// Also for a server that one of the request's selectors matches.
    pub fn on_or_match(
        &mut self,
        topic: Topic,
        index: &Index,
        namespace: &str,
        request: &ValidRequest,
    ) -> Wakeup {
        let wakeup = self.on(topic);
        self.interests.add(index, namespace, request, &wakeup);
        wakeup
    }

    pub fn wake(&mut self, topic: Topic) {
        self.by_topic.remove(&topic).map(Waiters::wake);
    }

    pub fn wake_matching<'a>(&mut self, server: impl FnOnce() -> Option<&'a Server>) {
        self.interests.wake_matching(server);
    }

    pub fn wake_all(&mut self) {
        mem::take(self).by_topic.into_values().for_each(|waiters| _ = waiters.wake());
    }

    pub fn forget_dropped(&mut self) {
        self.by_topic.retain(|_, waiters| waiters.forget_dropped());
        self.interests.forget_dropped();
    }
}
