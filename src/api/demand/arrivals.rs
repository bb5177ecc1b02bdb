//! The requests that arrive for one Fleet: how a gateway measures them, and what it tells the autoscaler.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{MovingRate, RateMeter};
use crate::json::is_empty;

/// In seconds. A refusal is announced for this long, which outlasts one failed announcement.
const REFUSAL_SHOWN_FOR: f64 = 5.0;
/// In seconds. What was served counts as recent for this long, so a cluster's traffic is remembered past its loss.
const LATELY: f64 = 300.0;
/// Far above any real rate. It keeps a huge announcement from overflowing a sum.
const LARGEST: f64 = 1e9;

/// Rates are in requests a second, and add up over gateways.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Arrivals {
    /// Of all that count for this Fleet, served or not.
    pub rate: f64,
    pub variance: f64,
    /// How much `rate` is about to change.
    pub trend: f64,
    /// The part of `rate` that some cluster served.
    pub served: f64,
    /// The part that this cluster had no server for.
    pub missed: f64,
    /// What all clusters have lately served of such requests, wherever they counted.
    pub served_anywhere: f64,
    /// How much of a new server a request takes, on average. Zero if the requests do not say.
    pub share: f64,
    /// Whether some need a server to themselves.
    pub is_exclusive: bool,
    /// Whether one was refused in the last few seconds.
    pub was_refused: bool,
    /// Seconds since the last one. None if there has been none.
    pub quiet: Option<f64>,
    /// By cluster: the rate that would come here if it were lost.
    #[serde(skip_serializing_if = "is_empty")]
    pub failover: BTreeMap<String, f64>,
}

impl Arrivals {
    /// Adds another gateway's. Its numbers may be anything.
    pub fn add(&mut self, other: &Self) {
        let sound = |number: f64| if number > 0.0 { number.min(LARGEST) } else { 0.0 };
        self.rate += sound(other.rate);
        self.variance += sound(other.variance);
        self.trend += sound(other.trend) - sound(-other.trend);
        self.served += sound(other.served);
        self.missed += sound(other.missed);
        self.served_anywhere += sound(other.served_anywhere);
        self.share = self.share.max(sound(other.share).min(1.0));
        self.is_exclusive |= other.is_exclusive;
        self.was_refused |= other.was_refused;
        self.quiet = self.quiet.into_iter().chain(other.quiet.map(sound)).reduce(f64::min);
        for (cluster, rate) in &other.failover {
            *self.failover.entry(cluster.clone()).or_default() += sound(*rate);
        }
    }
}

/// What has happened since an [`ArrivalMeter`] last advanced.
#[derive(Clone, Copy, Debug, Default)]
pub struct ArrivalCounts {
    pub arrived: u32,
    pub served: u32,
    pub missed: u32,
    pub served_anywhere: u32,
    pub was_refused: bool,
}

#[derive(Clone, Debug, Default)]
pub struct ArrivalMeter {
    all: RateMeter,
    served: MovingRate,
    missed: MovingRate,
    /// Over one lead time, and over [`LATELY`].
    served_anywhere: [MovingRate; 2],
    since_refusal: Option<f64>,
    quiet: Option<f64>,
}

impl ArrivalMeter {
    /// Times are in seconds.
    pub fn advance(&mut self, counts: ArrivalCounts, elapsed: f64, lead_time: f64) {
        self.all.advance(counts.arrived.into(), elapsed, lead_time);
        self.served.advance(counts.served.into(), elapsed, lead_time);
        self.missed.advance(counts.missed.into(), elapsed, lead_time);
        for (rate, window) in self.served_anywhere.iter_mut().zip([lead_time, LATELY]) {
            rate.advance(counts.served_anywhere.into(), elapsed, window);
        }
        let since =
            |last: Option<f64>, is_now| if is_now { Some(0.0) } else { last.map(|ago| ago + elapsed) };
        self.since_refusal = since(self.since_refusal, counts.was_refused);
        self.quiet = since(self.quiet, counts.arrived > 0);
    }

    pub fn arrivals(&self) -> Arrivals {
        Arrivals {
            rate: self.all.per_second(),
            variance: self.all.variance(),
            trend: self.all.trend(),
            served: self.served.per_second(),
            missed: self.missed.per_second(),
            served_anywhere: self.served_anywhere.map(MovingRate::per_second).into_iter().fold(0.0, f64::max),
            was_refused: self.since_refusal.is_some_and(|ago| ago < REFUSAL_SHOWN_FOR),
            quiet: self.quiet,
            ..Arrivals::default()
        }
    }
}
