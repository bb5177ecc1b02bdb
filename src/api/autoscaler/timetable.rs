//! When a Schedule policy is active.

use std::time::Duration;

use croner::{
    Cron,
    parser::{CronParser, Seconds},
};
use jiff_tz::{Timestamp, tz::TimeZone};

use super::SchedulePolicy;
use crate::parse_duration;

/// A period begins this much early, as in Agones, so that its servers are Ready by the time that was asked for.
const LEAD_SECONDS: i64 = 90;

/// A field of a schedule that cannot be read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{field} {value:?} {rule}")]
pub struct FieldError {
    /// The path below `schedule`.
    pub field: &'static str,
    pub value: String,
    pub rule: &'static str,
}

/// A schedule's times, read. Instants are Unix seconds.
#[derive(Debug)]
pub struct Timetable {
    pub start: Option<i64>,
    pub end: Option<i64>,
    zone: TimeZone,
    recurrence: Option<Recurrence>,
    length: Option<Duration>,
}

#[derive(Debug)]
enum Recurrence {
    Cron(Box<Cron>),
    /// Seconds, counted from `between.start` or else from the Unix epoch.
    Every(i64),
}

impl SchedulePolicy {
    /// Reports every field that is at fault.
    pub fn timetable(&self) -> Result<Timetable, Vec<FieldError>> {
        const TIME: &str = "must be an RFC 3339 time, such as 2030-01-31T18:00:00Z";
        const CRON: &str = "must be five cron fields, or a name such as @daily; a time zone goes in timezone";
        const LENGTH: &str = "must be a duration such as 1h30m";
        let (between, period) = (&self.between, &self.active_period);
        let mut faults = Faults::default();
        let instant = |text: &str| text.parse().ok().map(Timestamp::as_second);
        let zone = |name: &str| if name == "Local" { Some(TimeZone::UTC) } else { TimeZone::get(name).ok() };
        let timetable = Timetable {
            zone: faults
                .read("activePeriod.timezone", &period.timezone, "must name an IANA time zone", zone)
                .unwrap_or(TimeZone::UTC),
            start: faults.read("between.start", &between.start, TIME, instant),
            end: faults.read("between.end", &between.end, TIME, instant),
            recurrence: faults.read("activePeriod.startCron", &period.start_cron, CRON, Recurrence::parse),
            length: faults
                .read("activePeriod.duration", &period.duration, LENGTH, |t| parse_duration(t).ok()),
        };
        if faults.0.is_empty() { Ok(timetable) } else { Err(faults.0) }
    }
}

#[derive(Default)]
struct Faults(Vec<FieldError>);

impl Faults {
    fn read<T>(
        &mut self,
        field: &'static str,
        value: &str,
        rule: &'static str,
        parse: impl Fn(&str) -> Option<T>,
    ) -> Option<T> {
        let text = Some(value.trim()).filter(|text| !text.is_empty())?;
        let parsed = parse(text);
        if parsed.is_none() {
            self.0.push(FieldError { field, value: value.to_owned(), rule });
        }
        parsed
    }
}

impl Recurrence {
    fn parse(text: &str) -> Option<Self> {
        if let Some(gap) = text.strip_prefix("@every ") {
            return Some(Self::Every(seconds(parse_duration(gap).ok()?).max(1)));
        }
        // Go's parser takes `5/15` for `5-59/15`.
        let parser = CronParser::builder().seconds(Seconds::Disallowed).sloppy_ranges(true).build();
        parser
            .parse(if text == "@midnight" { "@daily" } else { text })
            .ok()
            .map(|cron| Self::Cron(cron.into()))
    }
}

impl Timetable {
    pub fn is_active(&self, now: i64) -> bool {
        if self.start.is_some_and(|start| now < start) || self.end.is_some_and(|end| now > end) {
            return false;
        }
        let Some(recurrence) = &self.recurrence else { return true };
        match self.length {
            Some(length) => self
                .first_after(recurrence, now - seconds(length))
                .is_some_and(|begins| now > begins - LEAD_SECONDS),
            // A period without end began long ago, unless the date never comes.
            None => self.first_after(recurrence, now).is_some(),
        }
    }

    fn first_after(&self, recurrence: &Recurrence, instant: i64) -> Option<i64> {
        match recurrence {
            Recurrence::Every(gap) => {
                Some(instant + gap - (instant - self.start.unwrap_or(0)).rem_euclid(*gap))
            }
            Recurrence::Cron(cron) => {
                let from = Timestamp::from_second(instant).ok()?.to_zoned_datetime(self.zone.clone());
                Some(cron.find_next_occurrence(&from, false).ok()?.timestamp().as_second())
            }
        }
    }
}

/// Durations are at most 292 years, so this and the sums above cannot overflow.
fn seconds(duration: Duration) -> i64 {
    duration.as_secs().cast_signed()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn assert_activity(schedule: Value, moments: &[(&str, bool)]) {
        let timetable = serde_json::from_value::<SchedulePolicy>(schedule).unwrap().timetable().unwrap();
        for (time, expected) in moments {
            let now = format!("2030-{time}Z").parse::<Timestamp>().unwrap().as_second();
            assert_eq!(timetable.is_active(now), *expected, "at {time}");
        }
    }

    #[test]
    fn a_period_runs_from_ninety_seconds_early_to_its_end() {
        assert_activity(
            json!({"activePeriod": {"startCron": "0 14 * * *", "duration": "1h"}}),
            &[
                ("01-01T13:58:30", false),
                ("01-01T13:58:31", true),
                ("01-01T14:59:59", true),
                ("01-01T15:00:00", false),
            ],
        );
    }

    #[test]
    fn cron_follows_its_zone_through_summer_time() {
        assert_activity(
            json!({"activePeriod": {"timezone": "Europe/Berlin", "startCron": "0 18 * * tue", "duration": "30m"}}),
            &[
                ("01-01T17:10:00", true),
                ("01-02T17:10:00", false),
                ("07-02T17:10:00", false),
                ("07-02T16:10:00", true),
            ],
        );
    }

    #[test]
    fn the_outer_window_includes_both_ends() {
        assert_activity(
            json!({"between": {"start": "2030-01-01T01:00:00+01:00", "end": "2030-01-02T00:00:00Z"}}),
            &[("01-01T00:00:00", true), ("01-02T00:00:00", true), ("01-02T00:00:01", false)],
        );
    }

    #[test]
    fn go_spellings_of_a_recurrence_work() {
        for cron in ["@every 20m", "0/20 * ? * *", "*/20 * * JAN-DEC *"] {
            assert_activity(
                json!({"activePeriod": {"startCron": cron, "duration": "5m"}}),
                &[("01-01T00:24:00", true), ("01-01T00:26:00", false), ("01-01T00:40:00", true)],
            );
        }
    }

    #[test]
    fn without_a_duration_only_a_date_that_never_comes_is_inactive() {
        assert_activity(json!({"activePeriod": {"startCron": "@midnight"}}), &[("01-01T12:00:00", true)]);
        assert_activity(json!({"activePeriod": {"startCron": "0 0 30 2 *"}}), &[("01-01T12:00:00", false)]);
    }
}
