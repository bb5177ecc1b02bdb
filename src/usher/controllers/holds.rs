//! What an autoscaled Fleet and its sets hold back until the autoscaler has answered.
//!
//! They react to a change sooner than it does, and would act on a size that it is about to correct: by replacing
//! a server whose match has ended, or by shrinking to the `replicas` of a manifest. Every hold runs out, and none is
//! stored: without one, the Fleet just follows `spec.replicas`.

use std::time::Duration;

use smol_str::SmolStr;
use tokio::time::Instant;

use super::{records::Server, requeue::Requeue};

/// Matches that end within this time are coalesced into one evaluation.
pub const MATCH_END_DEBOUNCE: Duration = Duration::from_millis(200);
const LONGEST_VACANCY: Duration = Duration::from_secs(5);
/// Time for a webhook to fail slowly, and be asked again.
const LONGEST_SHRINK_DELAY: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Holds {
    /// Whether the autoscaler answers as matches end.
    pub follows_matches: bool,
    /// The size that the autoscaler last set, or let stand.
    confirmed: Option<i32>,
    /// Since when `spec.replicas` has been less than that.
    shrunk: Option<Instant>,
    /// Oldest first.
    vacancies: Vec<Vacancy>,
}

/// The place of a server whose match has ended.
struct Vacancy {
    /// The UID of its set.
    set: SmolStr,
    since: Instant,
    /// The Fleet's generation from which on `spec.replicas` takes account of it.
    answered: Option<i64>,
}

/// Whether a set has lost a server that was in use: it shut down, failed, was deleted or was set aside.
pub fn ends_match(old: &Server, new: Option<&Server>) -> bool {
    let counts = |server: &Server| server.is_member && !server.is_leaving() && !server.state.is_terminal();
    old.state.is_in_use() && counts(old) && !new.is_some_and(|new| new.uid == old.uid && counts(new))
}

impl Holds {
    pub fn vacate(&mut self, set: &str, now: Instant) {
        self.expire(now);
        self.vacancies.push(Vacancy { set: set.into(), since: now, answered: None });
    }

    /// How many vacancies await the autoscaler, and what is left of the debounce.
    pub fn unanswered(&mut self, now: Instant) -> (usize, Requeue) {
        self.expire(now);
        let all = || self.vacancies.iter().filter(|vacancy| vacancy.answered.is_none());
        (all().count(), all().next().map(|first| (first.since + MATCH_END_DEBOUNCE).duration_since(now)))
    }

    /// Records that the Fleet's `generation` has the autoscaler's answer to all that happened until `asked`.
    pub fn answer(&mut self, asked: Instant, generation: i64) {
        for vacancy in self.vacancies.iter_mut().filter(|vacancy| vacancy.since <= asked) {
            vacancy.answered.get_or_insert(generation);
        }
    }

    /// The vacancies of `set` that the Fleet's `generation` takes no account of.
    pub fn unknown_to(&self, generation: i64, set: &str) -> usize {
        self.vacancies.iter().filter(|vacancy| vacancy.set == set && !vacancy.is_in(generation)).count()
    }

    /// Records that the sets have the sizes that follow from `generation`. Returns whether that freed a vacancy.
    pub fn release(&mut self, generation: i64) -> bool {
        let before = self.vacancies.len();
        self.vacancies.retain(|vacancy| !vacancy.is_in(generation));
        self.vacancies.len() < before
    }

    /// The vacancies that `set` must not fill yet.
    pub fn vacancies_of(&self, set: &str) -> usize {
        self.vacancies.iter().filter(|vacancy| vacancy.set == set).count()
    }

    /// Forgets the vacancies that have waited too long, and says when the next one has.
    pub fn expire(&mut self, now: Instant) -> Requeue {
        self.vacancies.retain(|vacancy| now < vacancy.since + LONGEST_VACANCY);
        self.vacancies.first().map(|first| first.since + LONGEST_VACANCY - now)
    }

    pub fn confirmed(&self) -> Option<i32> {
        self.confirmed
    }

    pub fn confirm(&mut self, replicas: i32) {
        (self.confirmed, self.shrunk) = (Some(replicas), None);
    }

    /// How much longer a Fleet that `has` so many servers should wait before it follows `replicas`.
    pub fn shrink_delay(&mut self, replicas: i32, has: i32, now: Instant) -> Requeue {
        if replicas >= self.confirmed.unwrap_or(has) {
            self.shrunk = None;
            return None;
        }
        let left = (*self.shrunk.get_or_insert(now) + LONGEST_SHRINK_DELAY).duration_since(now);
        if left.is_zero() {
            self.confirm(replicas);
        }
        Some(left).filter(|left| !left.is_zero())
    }
}

impl Vacancy {
    fn is_in(&self, generation: i64) -> bool {
        self.answered.is_some_and(|answered| answered <= generation)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use usher_api::State::{self, *};

    #[test]
    fn a_match_ends_when_its_server_stops_counting_for_the_set() {
        let server = |state: State| Server { state, is_member: true, ..Server::default() };
        for (old, new, ends) in [
            (server(Allocated), Some(server(Shutdown)), true),
            (server(Reserved), Some(server(Unhealthy)), true),
            (server(Allocated), Some(Server { deleting: true, ..server(Allocated) }), true),
            (server(Allocated), Some(Server { is_member: false, ..server(Allocated) }), true),
            (server(Allocated), None, true),
            (Server { deleting: true, ..server(Allocated) }, None, false),
            (server(Allocated), Some(server(RequestReady)), false),
            (server(Ready), Some(server(Unhealthy)), false),
        ] {
            assert_eq!(ends_match(&old, new.as_ref()), ends, "{old:?} to {new:?}");
        }
    }

    #[test]
    fn a_vacancy_is_held_until_its_answer_has_reached_the_sets_or_time_is_up() {
        let (mut holds, start) = (Holds::default(), Instant::now());
        let later = start + Duration::from_secs(1);
        holds.vacate("a", start);
        assert_eq!(holds.unanswered(start), (1, Some(MATCH_END_DEBOUNCE)));
        holds.vacate("a", later);
        holds.answer(start, 7);
        assert_eq!([(6, "a"), (7, "a"), (7, "b")].map(|(at, set)| holds.unknown_to(at, set)), [2, 1, 0]);
        assert_eq!([6, 7].map(|generation| holds.release(generation)), [false, true]);
        assert_eq!(holds.vacancies_of("a"), 1);
        assert_eq!(holds.expire(later + LONGEST_VACANCY), None);
        assert_eq!(holds.vacancies_of("a"), 0);
    }

    #[test]
    fn only_an_unconfirmed_shrink_waits_and_not_for_ever() {
        let (mut holds, now) = (Holds::default(), Instant::now());
        assert_eq!(holds.shrink_delay(6, 6, now), None);
        assert_eq!(holds.shrink_delay(2, 6, now), Some(LONGEST_SHRINK_DELAY));
        holds.confirm(2);
        assert_eq!([2, 9].map(|replicas| holds.shrink_delay(replicas, 6, now)), [None; 2]);
        assert_eq!(holds.shrink_delay(1, 1, now), Some(LONGEST_SHRINK_DELAY));
        assert_eq!(holds.shrink_delay(1, 1, now + LONGEST_SHRINK_DELAY), None);
    }
}
