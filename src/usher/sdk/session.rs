//! Everything that a sidecar knows about its game, and every decision about it. No I/O: time is an argument.

mod calls;
#[cfg(test)]
pub mod tests;

use std::{
    mem,
    time::{Duration, Instant},
};

use jiff::Timestamp;
use tracing::{info, warn};
use usher_api::{
    GameServer, Gate, Gates, Players, State,
    claim_window::{self, ClaimWindow, Signal},
    keys,
};

pub use self::calls::{CallError, CounterUpdate, ListUpdate};
use super::{
    changes::Wish,
    claim::Claim,
    health::Health,
    ledger::{Arrival, Ledger},
    occupancy,
};

/// One moment on both clocks. Only what is stored, or read from the object, uses the time of day.
#[derive(Clone, Copy)]
pub struct Now {
    pub wall: Timestamp,
    pub instant: Instant,
}

/// Where the GameServer lives.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Home {
    Cluster,
    /// In this process: changes apply at once, and nothing is enforced.
    Local,
}

pub struct Session {
    home: Home,
    gates: Gates,
    pub ledger: Ledger,
    health: Health,
    claim: Claim,
    /// Only the game changes its players, so this copy is the truth and the stored one follows it.
    players: Players,
    /// Whether the game has ever been in the pool or past it.
    started: bool,
    shutdown_called: bool,
    /// Whether watchers have yet to be told of the stored object.
    has_news: bool,
    /// The object has been deleted.
    pub is_gone: bool,
    /// The process is about to exit, so nothing should wait to be written.
    pub is_leaving: bool,
}

impl Session {
    pub fn new(server: GameServer, home: Home, gates: Gates, now: Now) -> Self {
        let in_match = server.status.state == State::Allocated;
        let mut health = server.spec.health;
        health.disabled |= home == Home::Local;
        let capacity = server.spec.players.map_or(0, |players| players.initial_capacity);
        Self {
            home,
            gates,
            health: Health::new(health, server.status.state, now.instant),
            claim: Claim::new(ClaimWindow::of(&server, gates), in_match),
            players: server.status.players.clone().unwrap_or(Players { capacity, ..Players::default() }),
            started: server.status.state >= State::RequestReady,
            shutdown_called: false,
            has_news: false,
            is_gone: false,
            is_leaving: false,
            ledger: Ledger::new(server),
        }
    }

    pub fn gates(&self) -> Gates {
        self.gates
    }

    /// Starts afresh on another object: a reloaded file, or a new GameServer of the same name.
    pub fn replace(&mut self, server: GameServer, now: Now) {
        *self = Self {
            has_news: true,
            is_leaving: self.is_leaving,
            ..Self::new(server, self.home, self.gates, now)
        };
    }

    /// Offers `object` to the ledger by way of `take_in`, and acts on what it brought.
    pub fn receive(
        &mut self,
        object: GameServer,
        take_in: fn(&mut Ledger, GameServer) -> Option<Arrival>,
        now: Now,
    ) {
        if object.metadata.uid != self.ledger.stored().metadata.uid {
            return self.replace(object, now);
        }
        let Some(Arrival { allocated, dropped }) = take_in(&mut self.ledger, object) else { return };
        self.has_news = true;
        if let Some(wish) = dropped {
            info!(?wish, "dropped a change of state because the server was allocated meanwhile");
        }
        let stored = self.ledger.stored();
        self.claim.set_window(ClaimWindow::of(stored, self.gates));
        if stored.status.state != State::Allocated {
            self.claim.stop_clock();
        } else if allocated {
            self.claim.allocated(now.instant);
        }
        if stored.status.state != State::Allocated || self.claim.is_settled() {
            self.call_off_unclaimed();
        }
        self.spare_players();
        self.answer_gateway();
    }

    /// A gateway asks before it releases an allocation. The answer is kept true, since its write may yet come.
    fn answer_gateway(&mut self) {
        let stored = self.ledger.stored();
        let question = stored.annotation(claim_window::QUESTION);
        let Some(question) = question.filter(|_| stored.status.state == State::Allocated) else { return };
        let answer = claim_window::answer(question, self.claim.is_open() && !self.has_players());
        if self.ledger.base().annotation(claim_window::ANSWER) == Some(&answer) {
            self.ledger.pending.annotations.remove(claim_window::ANSWER);
        } else {
            self.ledger.pending.annotations.insert(claim_window::ANSWER.to_owned(), answer);
        }
    }

    /// Players who stay on from the last match do not connect again.
    fn has_players(&self) -> bool {
        self.gates.enabled(Gate::PlayerTracking) && !self.players.ids.is_empty()
    }

    /// After a restart, missing pings may cost an idle server but never one that players may be on.
    fn spare_players(&mut self) {
        let in_use = self.ledger.stored().status.state.is_in_use()
            || matches!(self.ledger.wish(), Some(Wish::Allocate | Wish::Reserve(_)));
        if in_use && self.health.excuse() {
            self.ledger.pending.wish.take_if(|wish| *wish == Wish::Unhealthy);
        }
    }

    /// Whether watchers should be sent the stored object now. To be asked after everything that is done here.
    pub fn take_news(&mut self, now: Now) -> bool {
        let stored_locally = self.home == Home::Local && self.ledger.store_locally(now.wall);
        mem::take(&mut self.has_news) || stored_locally
    }

    /// A change of state that the game asks for.
    pub fn ask(&mut self, wish: Wish, now: Now) {
        self.started = true;
        match wish {
            Wish::Ready => {
                self.health.game_is_running(now.instant);
                self.claim_next_match();
            }
            Wish::Reserve(_) => self.claim_next_match(),
            Wish::Allocate => self.claim.settle(),
            _ => self.shutdown_called = true,
        }
        self.ledger.set_wish(Some(wish));
    }

    /// Forgets the signals so far, if the game is leaving a match or starting up. While the server seems to be
    /// in the pool they are kept: they may belong to an allocation that the watch has yet to show.
    fn claim_next_match(&mut self) {
        let in_pool = match self.ledger.wish() {
            Some(wish) => wish == Wish::Ready,
            None => matches!(self.ledger.stored().status.state, State::RequestReady | State::Ready),
        };
        if !in_pool {
            self.claim.returned_to_pool();
        }
    }

    fn signal(&mut self, signal: &Signal) {
        if self.claim.is_signal(signal) {
            self.claim.settle();
            self.call_off_unclaimed();
            self.answer_gateway();
        }
    }

    fn call_off_unclaimed(&mut self) {
        if self.ledger.wish() == Some(Wish::Unclaimed) {
            self.ledger.set_wish(None);
        }
    }

    pub fn ping(&mut self, now: Now) {
        self.health.ping(now.instant);
    }

    /// Answers the kubelet's probe of the game.
    pub fn probe(&mut self, now: Now) -> bool {
        self.health.probed(now.instant);
        self.tick(now);
        self.health.is_healthy()
    }

    /// When [`Self::tick`] next has something to do.
    pub fn next_tick(&self, now: Now) -> Option<Instant> {
        let reservation = self.reservation_left(now).and_then(|left| now.instant.checked_add(left));
        [self.health.next_check(), self.claim.deadline(), reservation].into_iter().flatten().min()
    }

    pub fn tick(&mut self, now: Now) {
        self.spare_players();
        let undecided =
            !self.is_leaving && self.ledger.is_live() && !self.ledger.wish().is_some_and(Wish::is_final);
        if self.health.check(now.instant) && undecided {
            warn!("the game has stopped sending health pings");
            self.ledger.set_wish(Some(Wish::Unhealthy));
        }
        if self.claim.has_expired(now.instant) && !self.has_players() && self.ledger.wish().is_none() {
            warn!("no player came within the claim window, so the server is shut down");
            self.ledger.set_wish(Some(Wish::Unclaimed));
        }
        if self.reservation_left(now) == Some(Duration::ZERO) {
            self.ledger.set_wish(Some(Wish::Ready));
        }
    }

    /// The timer is the stored object itself, so it survives a restart and ends with any change of state.
    fn reservation_left(&self, now: Now) -> Option<Duration> {
        let status = &self.ledger.stored().status;
        let running =
            status.state == State::Reserved && self.ledger.is_live() && self.ledger.wish().is_none();
        let until = status.reserved_until.as_ref().filter(|_| running)?;
        Some(now.wall.duration_until(until.0).try_into().unwrap_or_default())
    }

    /// Whether anything can and should be written.
    pub fn has_work(&self) -> bool {
        !self.is_gone && !self.ledger.is_settled()
    }

    /// Whether that work should not wait for more to join it.
    pub fn is_urgent(&self) -> bool {
        let is_awaited = |key| self.ledger.pending.annotations.contains_key(key);
        self.is_leaving
            || self.ledger.wish().is_some()
            || is_awaited(keys::ACKNOWLEDGED)
            || is_awaited(claim_window::ANSWER)
    }

    /// Whether that work uses up room that an allocation could soon give away again.
    pub fn takes_scarce_room(&self) -> bool {
        // The time only goes into a change of state.
        let expected = self.ledger.expected(Timestamp::UNIX_EPOCH);
        occupancy::takes_scarce_room(&self.ledger.stored().status, &expected.status)
    }

    pub fn has_started(&self) -> bool {
        self.started
    }

    /// Whether a sidecar that was told to stop may: the game has finished, or never began.
    pub fn game_is_over(&self) -> bool {
        let is_shut_down = self.ledger.stored().status.state == State::Shutdown;
        !self.started || self.shutdown_called || is_shut_down || self.is_gone
    }
}
