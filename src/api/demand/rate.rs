//! Measuring how often something happens. Times are in seconds.

/// The windows of a [`RateMeter`], in lead times. The first notices a jump, and the last gives the level.
const WINDOWS: [f64; 3] = [1.0 / 3.0, 2.0, 8.0];
/// Windows for a shorter lead time would hold too few arrivals to tell anything.
const SHORTEST_LEAD_TIME: f64 = 10.0;
/// A difference of this many standard deviations between two windows is no chance.
const SIGNIFICANT: f64 = 3.0;
/// On a ramp, the coming rate is about this many times as far from the longest window as the middle one is.
const EXTRAPOLATION: f64 = 1.5;

/// An exponentially weighted average of events a second.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct MovingRate(f64);

impl MovingRate {
    pub fn per_second(self) -> f64 {
        self.0
    }

    /// Takes in `count` events that were spread over `elapsed`.
    pub fn advance(&mut self, count: f64, elapsed: f64, window: f64) {
        let elapsed = elapsed.max(1e-3);
        self.0 += (count / elapsed - self.0) * -(-elapsed / window).exp_m1();
    }
}

#[derive(Clone, Copy, Debug)]
struct Window {
    rate: MovingRate,
    /// How far back it reaches. That is less than its length for a while after a jump.
    span: f64,
}

impl Window {
    /// Of its rate, if events are independent and come at `rate`.
    fn variance(self, rate: f64) -> f64 {
        rate / (2.0 * self.span)
    }
}

/// A rate that is steady while its events are, and yet follows a jump within seconds: when a short window differs
/// from a longer one by more than chance, the longer one starts again from it.
#[derive(Clone, Debug)]
pub struct RateMeter([Window; 3]);

impl Default for RateMeter {
    fn default() -> Self {
        Self([Window { rate: MovingRate::default(), span: f64::INFINITY }; 3])
    }
}

impl RateMeter {
    /// Takes in `count` events that were spread over `elapsed`.
    pub fn advance(&mut self, count: f64, elapsed: f64, lead_time: f64) {
        for (window, length) in self.0.iter_mut().zip(WINDOWS) {
            window.span = (window.span + elapsed).min(length * lead_time.max(SHORTEST_LEAD_TIME));
            window.rate.advance(count, elapsed, window.span);
        }
        for (short, long) in [(0, 1), (0, 2), (1, 2)] {
            let short = self.0[short];
            let [recent, usual] = [short, self.0[long]].map(|window| window.rate.per_second());
            // One event more, so that a single one is never a jump.
            let deviation = short.variance(recent.max(usual) + short.span.recip()).sqrt();
            if (recent - usual).abs() > SIGNIFICANT * deviation {
                // The short window still holds some of the time before the jump, so it is given less weight.
                self.0[long] = Window { span: short.span / 2.0, ..short };
            }
        }
    }

    pub fn per_second(&self) -> f64 {
        self.0[2].rate.per_second()
    }

    /// That of [`Self::per_second`].
    pub fn variance(&self) -> f64 {
        self.0[2].variance(self.per_second())
    }

    /// How much the rate is about to change, leaving out what may be chance.
    pub fn trend(&self) -> f64 {
        let (middle, level) = (self.0[1], self.per_second());
        let difference = middle.rate.per_second() - level;
        EXTRAPOLATION * (difference.abs() - middle.variance(level).sqrt()).max(0.0).copysign(difference)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after(rates: &[(u32, f64)]) -> RateMeter {
        let mut meter = RateMeter::default();
        for &(seconds, rate) in rates {
            (0..seconds * 4).for_each(|_| meter.advance(rate / 4.0, 0.25, 10.0));
        }
        meter
    }

    #[test]
    fn a_rise_is_followed_to_15_percent_within_a_lead_time_and_a_single_event_is_not() {
        for (rates, least, most) in [
            (&[(10, 4.0)][..], 3.4, 4.0),
            (&[(600, 4.0)], 3.99, 4.01),
            (&[(600, 4.0), (10, 40.0)], 34.0, 40.0),
            (&[(600, 40.0), (15, 4.0)], 4.0, 8.0),
            (&[(1, 1.0)], 0.01, 0.02),
        ] {
            let rate = after(rates).per_second();
            assert!((least..=most).contains(&rate), "{rates:?} gave {rate}");
        }
    }

    #[test]
    fn the_trend_makes_up_for_most_of_the_lag_on_a_gentle_ramp_and_is_zero_otherwise() {
        let mut ramp = vec![(600, 10.0)];
        ramp.extend((0..300).map(|second| (1, 10.0 + f64::from(second) / 45.0)));
        let (rising, steady) = (after(&ramp), after(&[(600, 10.0)]));
        let lag = ramp[300].1 - rising.per_second();
        assert!((lag / 2.0..lag).contains(&rising.trend()), "it lags by {lag}: {rising:?}");
        assert_eq!(steady.trend(), 0.0);
    }
}
