//! What an informer does when a try fails or a watch ends: how long it pauses, and what it still believes.

use std::time::Duration;

use tokio::time::Instant;

use crate::{ApiError, Backoff, Pace};

/// A watch that ends sooner has not worked, and the next one waits.
const SHORT_WATCH: Duration = Duration::from_secs(1);
/// A missing CRD or role needs a person to act, so there is less hurry.
const WHEN_REFUSED: Backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(10));
/// A 429 is no failure until there has been nothing else for this long.
const LONGEST_THROTTLE: Duration = Duration::from_secs(3);
/// With every API server away for this long, etcd may have been restored, and to a point that versions do not show.
const OUTAGE: Duration = Duration::from_secs(1);
/// A page that fails this often may have a token that no longer works.
const MAX_TRIES_OF_A_PAGE: u32 = 6;

#[derive(Debug, PartialEq, Eq)]
pub struct Next {
    pub pause: Duration,
    /// Whether the watch now counts as failing.
    pub is_failing: bool,
    /// Whether to give up a list that is under way.
    pub drops_pages: bool,
    /// Whether to give up the watch's position too.
    pub lists_again: bool,
}

pub struct Retries {
    pace: Pace,
    /// Tries that have failed in a row, and when the first did.
    failures: Option<(u32, Instant)>,
    short_watches: u32,
}

impl Retries {
    pub fn new(pace: Pace) -> Self {
        Self { pace, failures: None, short_watches: 0 }
    }

    /// A page has come, or a watch has opened.
    pub fn succeeded(&mut self) {
        self.failures = None;
    }

    /// Returns the pause before the next watch.
    pub fn watch_ended(&mut self, lasted: Duration) -> Duration {
        if lasted >= SHORT_WATCH {
            self.short_watches = 0;
            return Duration::ZERO;
        }
        self.short_watches = self.short_watches.saturating_add(1);
        self.pace.backoff().jittered(self.short_watches - 1)
    }

    pub fn failed(&mut self, error: &ApiError, now: Instant) -> Next {
        let (earlier, since) = self.failures.unwrap_or((0, now));
        self.failures = Some((earlier.saturating_add(1), since));
        let retries = earlier.saturating_add(self.short_watches);
        let pause = self.pace.backoff().jittered(retries);
        let (pause, is_failing) = match error {
            ApiError::Throttled { retry_after } => (pause.max(*retry_after), now - since >= LONGEST_THROTTLE),
            ApiError::Refused { .. } | ApiError::NotFound(_) => {
                (pause.max(WHEN_REFUSED.jittered(retries)), true)
            }
            // One connection that breaks says little about the next.
            ApiError::Unknown(_) => (pause, retries > 0),
            ApiError::NotSent(_) | ApiError::TimedOut | ApiError::Conflict(_) => (pause, true),
        };
        let lists_again = matches!(error, ApiError::NotSent(_)) && now - since + pause >= OUTAGE;
        let is_stuck = earlier >= MAX_TRIES_OF_A_PAGE && !matches!(error, ApiError::Throttled { .. });
        Next { pause, is_failing, drops_pages: lists_again || is_stuck, lists_again }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    /// What follows each failure during `time`.
    fn outage(pace: Pace, error: &ApiError, time: Duration) -> Vec<Next> {
        let (mut retries, began, mut all) = (Retries::new(pace), Instant::now(), Vec::<Next>::new());
        let mut now = began;
        while now - began < time {
            let next = retries.failed(error, now);
            now += next.pause;
            all.push(next);
        }
        all
    }

    #[test]
    fn a_watch_fails_at_once_only_on_errors_that_will_come_again() {
        for (error, harmless) in [
            (ApiError::NotSent("refused".into()), 0),
            (ApiError::TimedOut, 0),
            (ApiError::Refused { code: 403, message: "no".into() }, 0),
            (ApiError::Unknown("reset".into()), 1),
            (ApiError::Throttled { retry_after: SECOND }, 3),
        ] {
            let failing = outage(Pace::Eager, &error, 10 * SECOND).iter().position(|next| next.is_failing);
            assert_eq!(failing, Some(harmless), "{error}");
        }
    }

    #[test]
    fn only_an_outage_costs_the_position_and_throttling_never_costs_the_pages() {
        for (error, drops_pages, lists_again) in [
            (ApiError::NotSent("refused".into()), true, true),
            (ApiError::TimedOut, true, false),
            (ApiError::Throttled { retry_after: SECOND }, false, false),
        ] {
            let all = outage(Pace::Eager, &error, 60 * SECOND);
            let [first, last] =
                [&all[0], &all[all.len() - 1]].map(|next| (next.drops_pages, next.lists_again));
            assert_eq!([first, last], [(false, false), (drops_pages, lists_again)], "{error}");
        }
    }

    #[test]
    fn a_sidecar_pauses_from_under_two_seconds_up_to_half_a_minute() {
        let all = outage(Pace::Sparing, &ApiError::NotSent("refused".into()), 600 * SECOND);
        assert!((SECOND * 8 / 10..SECOND * 2).contains(&all[0].pause), "{all:?}");
        assert!(all[5..].iter().all(|next| (15 * SECOND..=30 * SECOND).contains(&next.pause)), "{all:?}");
    }

    #[test]
    fn watches_that_end_at_once_are_spaced_out_until_one_lasts() {
        let mut retries = Retries::new(Pace::Eager);
        let pauses = [0, 0, 0, 0, 5, 0].map(|seconds| retries.watch_ended(seconds * SECOND).as_millis());
        assert!(matches!(pauses, [50..=100, _, _, 400..=800, 0, 50..=100]), "{pauses:?}");
    }
}
