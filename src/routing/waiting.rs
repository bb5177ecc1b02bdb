//! Requests that wait for a server.
//!
//! A waiting request does nothing. One task for each place that is waited on, its station, asks that place to say
//! when it has servers, and gives the oldest requests their turn. Nothing is reserved: a request whose turn comes
//! to nothing goes back to its place in line.

mod demand;
mod room;
mod station;
mod waiter;

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use futures::channel::oneshot;
use opentelemetry::metrics::{Histogram, Meter};
use parking_lot::Mutex;
use smol_str::SmolStr;
use tokio::sync::{Notify, Semaphore, SemaphorePermit};

use self::{
    demand::Tally,
    room::{Number, Offer, Room, Spot},
};
use super::{
    Caller, Error, Pass, Router,
    admission::Admission,
    directory::{Target, Way},
};
use crate::{
    allocation::{Cause, Violation, Want},
    resources::receipt::Digest,
};

/// Of the waiting requests as JSON, so that a few large ones cannot take the memory meant for many.
const MAX_BYTES: usize = 64 << 20;

/// Of one request's selectors, so that no few requests can take all the room for lines.
const LARGEST_WANT: usize = 16 << 10;

/// Leave to try one place. Dropping it lets the station call the next.
struct Turn {
    spot: Spot,
    served: oneshot::Sender<()>,
}

/// What a station shares with the requests that wait at it.
#[derive(Default)]
struct Post {
    /// A line has begun, or the last has ended.
    changed: Notify,
    last_answer: Mutex<Answer>,
}

#[derive(Clone, Default)]
enum Answer {
    #[default]
    Listening,
    /// It cannot say when it has servers, so requests take turns to try it.
    Polled,
    Failed(String),
}

#[derive(Default)]
struct State {
    room: Room<oneshot::Sender<Turn>>,
    /// A spot has a post for exactly as long as its station runs.
    posts: BTreeMap<Spot, Arc<Post>>,
}

pub struct Waiting {
    state: Mutex<State>,
    tally: Tally,
    arrivals: AtomicU64,
    places: Arc<Admission>,
    bytes: Semaphore,
    durations: Histogram<f64>,
}

impl Waiting {
    pub fn new(limit: usize, meter: &Meter) -> Self {
        let durations = meter
            .f64_histogram("usher_wait_duration_seconds")
            .with_description("How long requests waited for a server, by how the wait ended")
            .with_boundaries(vec![0.1, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 120.0, 300.0]);
        Self {
            state: Mutex::default(),
            tally: Tally::new(),
            arrivals: AtomicU64::new(0),
            places: Admission::new(limit),
            bytes: Semaphore::new(MAX_BYTES),
            durations: durations.build(),
        }
    }

    pub fn count(&self) -> usize {
        self.places.in_flight()
    }

    fn take_number(&self) -> Number {
        self.arrivals.fetch_add(1, Relaxed)
    }

    fn take_place(
        &self,
        caller: Caller,
        size: usize,
        want: &Want,
        spots: &[Spot],
    ) -> Result<(Pass, SemaphorePermit<'_>), Error> {
        let full =
            |what: &str| Error::not_written(format!("no server is free, and {what} are waiting already"));
        if want.size > LARGEST_WANT {
            let rule = format!(
                "no server is free, and a request cannot wait with over {LARGEST_WANT} bytes of them"
            );
            return Err(Violation::new("spec.selectors", Cause::TooLong, rule).into());
        }
        let place = self.places.admit(caller).ok_or_else(|| full("too many requests"))?;
        let bytes = u32::try_from(size).ok().and_then(|size| self.bytes.try_acquire_many(size).ok());
        let bytes = bytes.ok_or_else(|| full("too many large requests"))?;
        let state = self.state.lock();
        if spots.iter().all(|spot| state.room.has_room(spot, want)) {
            Ok((place, bytes))
        } else {
            Err(full("requests with too many different selectors"))
        }
    }

    fn has_line(&self, spot: &Spot, want: Digest) -> bool {
        self.state.lock().room.has_line(spot, want)
    }

    fn last_answer(&self, spot: &Spot) -> Answer {
        self.state.lock().posts.get(spot).map(|post| post.last_answer.lock().clone()).unwrap_or_default()
    }

    /// What a station is to ask for. If nothing, it must end.
    fn wants_or_close(&self, spot: &Spot) -> Option<Vec<Want>> {
        let mut state = self.state.lock();
        let wants = state.room.wants(spot);
        if wants.is_empty() {
            state.posts.remove(spot);
            return None;
        }
        Some(wants)
    }

    /// Gives turns for `offers`. Each receiver yields if its request was served, and else is cancelled.
    fn call(&self, spot: &Spot, offers: &[Offer]) -> Vec<(Digest, oneshot::Receiver<()>)> {
        let mut state = self.state.lock();
        let turns = state.room.next_up(spot, offers).into_iter().filter_map(|(number, want)| {
            let (served, outcome) = oneshot::channel();
            state.leave(number)?.send(Turn { spot: spot.clone(), served }).ok()?;
            Some((want, outcome))
        });
        turns.collect()
    }
}

impl State {
    fn leave(&mut self, number: Number) -> Option<oneshot::Sender<Turn>> {
        let (bell, spots) = self.room.leave(number)?;
        let deserted = spots.iter().filter(|spot| !self.room.has_lines(spot));
        deserted.filter_map(|spot| self.posts.get(spot)).for_each(|post| post.changed.notify_one());
        Some(bell)
    }
}

/// A request's place in the lines. Dropping it gives up the place.
struct InLine<'a> {
    waiting: &'a Waiting,
    number: Number,
    turn: oneshot::Receiver<Turn>,
}

impl Drop for InLine<'_> {
    fn drop(&mut self) {
        self.waiting.state.lock().leave(self.number);
    }
}

impl Router {
    fn stand_in_line(&self, number: Number, want: &Want, spots: Vec<Spot>) -> InLine<'_> {
        let (waiting, (bell, turn)) = (&self.0.waiting, oneshot::channel());
        let State { room, posts } = &mut *waiting.state.lock();
        for spot in room.join(number, want, spots, bell) {
            let post = posts.entry(spot).or_insert_with_key(|spot| {
                let post = Arc::<Post>::default();
                self.0.tasks.spawn(station::run(self.clone(), spot.clone(), post.clone()));
                post
            });
            post.changed.notify_one();
        }
        InLine { waiting, number, turn }
    }

    /// Why no server can be expected at `spot` just now.
    fn trouble_at(&self, spot: &Spot) -> Option<String> {
        let condition = match spot {
            Spot::Local(namespace) => return self.condition_here(namespace).trouble(),
            Spot::Remote(policy) => self.0.directory.target(policy).map(|target| self.condition(&target)),
        };
        match self.0.waiting.last_answer(spot) {
            Answer::Failed(reason) => Some(reason),
            Answer::Listening | Answer::Polled => condition?.trouble(),
        }
    }
}

impl Spot {
    fn of(target: &Target) -> Self {
        match target.way {
            Way::Local => Self::Local(SmolStr::new(&target.policy.connection.namespace)),
            _ => Self::Remote(target.policy.key.clone()),
        }
    }
}
