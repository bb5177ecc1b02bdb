//! How many spare servers a rate of arrivals needs. Times are in seconds.
//!
//! Spare servers, Ready and starting, are a stock with a lead time: each that is taken is replaced one lead time
//! later. That is Erlang's loss system, so his B formula gives the share of requests that find none.

use super::{Arrivals, MovingRate};

/// The share of requests that may find no server, unless a service level says otherwise.
const USUAL_LOSS: f64 = 0.002;
/// Refusals may be one caller in a loop, so they count for at most this many times what has been served.
const REFUSALS_PER_SERVED: f64 = 4.0;
/// In lead times: how long the stock takes to fall by two thirds of the way.
const FALL: f64 = 2.0;
/// In servers. A fall ends this close to its goal, which it would otherwise never reach.
const NEGLIGIBLE: f64 = 0.05;
/// Without a service level, sizing by arrivals ends after this long with none, or three lead times if that is more.
const LONGEST_QUIET: f64 = 30.0;
/// A service level that is missed adds at most this much variance each second, and one that is beaten takes a
/// fifth of it away.
const CORRECTION_RATE: f64 = 1.0 / 240.0;
const LARGEST_CORRECTION: f64 = 8.0;
/// How long the places of matches that ended all at once are kept, for their players to come back.
const REJOIN_TIME: f64 = 120.0;
/// The window of the usual number of servers in use.
const USUAL_USE_WINDOW: f64 = 30.0;
/// It bounds the work of [`erlang_servers`].
const LARGEST_LOAD: f64 = 100_000.0;

/// What an autoscaler's annotations ask for.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Goal {
    pub follows_refusals: bool,
    /// The share of requests that should find a server, below 1.
    pub service_level: Option<f64>,
    pub keeps_headroom: bool,
}

impl Goal {
    pub fn follows_arrivals(&self) -> bool {
        self.follows_refusals || self.is_standing()
    }

    /// Whether it applies without any refusal.
    fn is_standing(&self) -> bool {
        self.service_level.is_some() || self.keeps_headroom
    }
}

/// A Fleet and its arrivals, at one moment.
#[derive(Clone, Copy, Debug)]
pub struct Observation<'a> {
    pub arrivals: &'a Arrivals,
    pub lead_time: f64,
    /// How much of a new server a request takes. Above zero.
    pub share: f64,
    pub in_use: f64,
    /// The policy's own buffer, in servers.
    pub buffer: f64,
    /// How long the policy alone takes to notice an allocation.
    pub interval: f64,
    /// Whether the Fleet is at its maximum, or its new servers do not come.
    pub is_limited: bool,
}

/// What a Fleet should hold, and why.
#[derive(Clone, Debug, PartialEq)]
pub struct Stock {
    /// In servers. Requests that share them may need a fraction.
    pub spare: f64,
    /// The servers in use or, after many matches have ended at once, those that were.
    pub in_use: f64,
    /// The requests a second that it is sized for, without headroom.
    pub rate: f64,
    /// The cluster whose loss would add the most, and that rate.
    pub headroom: Option<(String, f64)>,
}

#[derive(Clone, Debug, Default)]
pub struct Sizer {
    /// Whether refusals have set it going.
    is_following: bool,
    spare: f64,
    /// How much more arrivals vary than independent ones would, as learned from the requests that found no server.
    correction: f64,
    usual_use: MovingRate,
    /// How many were in use before a mass disconnect, and how much longer that counts.
    before_disconnect: (f64, f64),
}

impl Sizer {
    /// For a new leader, which may find that the last one was following refusals.
    pub fn resume(is_following: bool) -> Self {
        Self { is_following, ..Self::default() }
    }

    /// None while the policy's own buffer is all that applies.
    pub fn update(&mut self, goal: Goal, seen: Observation<'_>, elapsed: f64) -> Option<Stock> {
        let Observation { arrivals, lead_time, share, buffer, .. } = seen;
        let in_use = self.count_in_use(seen.in_use, elapsed);
        let loss = goal.service_level.map_or(USUAL_LOSS, |level| 1.0 - level);
        let trend = if goal.service_level.is_some() { arrivals.trend } else { 0.0 };
        let most_refused =
            (REFUSALS_PER_SERVED * arrivals.served_anywhere).max((buffer / share).max(1.0) / lead_time);
        let rate = (arrivals.rate + trend).clamp(0.0, arrivals.served + most_refused);
        // Misses say nothing about the stock if they are over the bound, or if the Fleet could not hold it.
        let is_bounded = arrivals.rate > arrivals.served + most_refused;
        let is_credible = goal.service_level.is_some() && !is_bounded && !seen.is_limited;
        self.correct(if is_credible { arrivals.missed / (loss * rate).max(1e-9) } else { 0.0 }, elapsed);

        let failover = arrivals.failover.iter().filter(|_| goal.keeps_headroom);
        let headroom = failover.max_by(|a, b| a.1.total_cmp(b.1)).map(|(name, rate)| (name.clone(), *rate));
        let total = rate + headroom.as_ref().map_or(0.0, |(_, rate)| *rate);
        // The bound is exact, however uncertain the measure that is over it.
        let variance = if is_bounded { 0.0 } else { arrivals.variance };
        // Hayward's approximation, for a load whose variance is this many times its mean.
        let uncertainty = (variance * lead_time / arrivals.rate.max(1e-9)).min(2.0);
        let peakedness = (1.0 + uncertainty) * (1.0 + self.correction);
        let needed = |time: f64| share * peakedness * erlang_servers(total * time / peakedness, loss);

        let now = needed(lead_time);
        let excess = (self.spare - now) * (-elapsed / (FALL * lead_time)).exp();
        self.spare = if excess > NEGLIGIBLE { now + excess } else { now };
        let is_needed = || {
            arrivals.quiet.is_some_and(|quiet| quiet < LONGEST_QUIET.max(3.0 * lead_time))
                && self.spare.max(needed(lead_time + seen.interval)) > buffer
        };
        self.is_following =
            goal.follows_refusals && (arrivals.was_refused || (self.is_following && is_needed()));
        if !self.is_following && !goal.is_standing() {
            self.spare = 0.0;
            return None;
        }
        Some(Stock { spare: self.spare, in_use, rate, headroom })
    }

    /// `misses` is the rate of requests that found no server, over the rate that the service level allows.
    fn correct(&mut self, misses: f64, elapsed: f64) {
        let change = ((misses - 1.0) / 5.0).min(1.0) * CORRECTION_RATE * elapsed;
        self.correction = (self.correction + change).clamp(0.0, LARGEST_CORRECTION);
    }

    fn count_in_use(&mut self, in_use: f64, elapsed: f64) -> f64 {
        let (usual, (held, left)) = (self.usual_use.per_second(), &mut self.before_disconnect);
        *left -= elapsed;
        if in_use < 0.8 * usual - 3.0 * usual.sqrt() && *left <= 0.0 {
            (*held, *left) = (usual, REJOIN_TIME);
        }
        let elapsed = elapsed.max(1e-3);
        self.usual_use.advance(in_use * elapsed, elapsed, USUAL_USE_WINDOW);
        if *left > 0.0 { in_use.max(*held) } else { in_use }
    }
}

/// The stock at which a share `loss` of requests finds none, when `load` of them arrive in a lead time. It is
/// interpolated between whole numbers, and zero for a load that is less than that share.
pub fn erlang_servers(load: f64, loss: f64) -> f64 {
    if load <= loss {
        return 0.0;
    }
    let (load, mut servers, mut lost) = (load.min(LARGEST_LOAD), 0.0, 1.0_f64);
    loop {
        let with_one_more = load * lost / (servers + 1.0 + load * lost);
        if with_one_more <= loss {
            return servers + (lost / loss).ln() / (lost / with_one_more).ln();
        }
        (servers, lost) = (servers + 1.0, with_one_more);
    }
}

#[cfg(test)]
mod tests;
