//! What in a status needs a person's attention, the worst first.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};

use super::status::{Certificate, Problem, Severity, Status};
use crate::routing::{Overview, Region, State};

/// As in the alert: a certificate is due for renewal when it has less than this left, and less than a quarter
/// of its life. The latter spares those that are short-lived and renewed by a machine.
const RENEWAL: SignedDuration = SignedDuration::from_hours(14 * 24);
/// From this share of the last minute's requests, those without a server are worth a mention, and then an alarm.
const NOTABLE: f64 = 0.01;
const ALARMING: f64 = 0.05;

pub fn of(status: &Status) -> Vec<Problem> {
    let unready = status.checks.iter().filter_map(|check| {
        let reason = format!("{}: {}", check.name, check.failure.as_ref()?);
        Some(problem(Severity::Critical, "This replica is not ready", reason))
    });
    let regions = status.allocation.iter().flat_map(|overview| &overview.regions).filter_map(of_region);
    let requests = status.allocation.iter().flat_map(of_requests);
    let certificates = status.certificates.iter().filter_map(|each| of_certificate(each, status.time));
    let autoscalers = status.autoscalers.iter().filter(|each| each.state == "unable").map(|each| {
        let reason = format!("see `kubectl describe fleetautoscaler -n {} {}`", each.namespace, each.name);
        let summary = format!("Autoscaler {}/{} cannot scale", each.namespace, each.name);
        problem(Severity::Warning, summary, reason)
    });
    let mut problems: Vec<_> =
        regions.chain(unready).chain(requests).chain(certificates).chain(autoscalers).collect();
    // Policies in many namespaces can lead to one cluster, and share one certificate.
    let mut seen = BTreeSet::new();
    problems.retain(|problem| seen.insert(problem.summary.clone()));
    problems.sort_by_key(|problem| problem.severity);
    problems
}

fn problem(severity: Severity, summary: impl Into<String>, reason: String) -> Problem {
    Problem { severity, summary: summary.into(), reason, since: None }
}

fn of_region(region: &Region) -> Option<Problem> {
    let (severity, state) = match region.state {
        State::Failing => (Severity::Critical, "failing"),
        State::Degraded => (Severity::Warning, "degraded"),
        State::Full => (Severity::Warning, "full"),
        State::Drained => (Severity::Notice, "drained"),
        State::Healthy | State::Unused | State::Unknown => return None,
    };
    let summary = format!("{} is {state}", region.title());
    let reason = region.reason.clone().unwrap_or_default();
    Some(Problem { since: region.failing_since, ..problem(severity, summary, reason) })
}

fn of_requests(overview: &Overview) -> Vec<Problem> {
    use crate::routing::Verdict::{Failed, Full};
    let tally = overview.last_minute.tally;
    let found = |(verdict, count, what)| {
        let share = f64::from(count) / f64::from(tally.total().max(1));
        let severity = if share >= ALARMING { Severity::Critical } else { Severity::Warning };
        let latest = overview.recent.iter().find(|entry| entry.verdict == verdict);
        let reason = latest.and_then(|entry| match &entry.fleet {
            Some(fleet) if verdict == Full => {
                Some(format!("the latest asked for {}/{fleet}", entry.namespace))
            }
            _ => entry.error.clone(),
        });
        let summary = format!("{count} of the last minute's {} requests {what}", tally.total());
        (share >= NOTABLE).then(|| problem(severity, summary, reason.unwrap_or_default()))
    };
    let outcomes = [(Failed, tally.failed, "failed"), (Full, tally.full, "found no server")];
    outcomes.into_iter().filter_map(found).collect()
}

fn of_certificate(certificate: &Certificate, now: Timestamp) -> Option<Problem> {
    let Certificate { kind, name, role, subject, begins, expires } = certificate;
    let left = expires.duration_since(now);
    if left >= RENEWAL.min(expires.duration_since(*begins) / 4) {
        return None;
    }
    let (severity, tense) =
        if left.is_positive() { (Severity::Warning, "expires") } else { (Severity::Critical, "expired") };
    let summary = format!("Certificate {subject} {tense} on {}", expires.strftime("%F at %H:%M UTC"));
    Some(problem(severity, summary, format!("in use by {kind} {name} ({role})")))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn severities(status: &Status) -> Vec<Severity> {
        of(status).iter().map(|problem| problem.severity).collect()
    }

    #[test]
    fn a_certificate_is_a_problem_only_near_the_end_of_its_life() {
        let hour = |hours: i64| Timestamp::from_second(hours * 3600).unwrap();
        for (life, left, expected) in [
            (8760, 337, None),
            (8760, 335, Some(Severity::Warning)),
            (24, 7, None),
            (24, 5, Some(Severity::Warning)),
            (24, -1, Some(Severity::Critical)),
        ] {
            let [kind, name, role, subject] = ["policy", "games/eu", "own", "CN=us"].map(String::from);
            let certificate = Certificate { kind, name, role, subject, begins: hour(0), expires: hour(life) };
            let status =
                Status { time: hour(life - left), certificates: vec![certificate], ..Status::default() };
            assert_eq!(severities(&status), Vec::from_iter(expected), "{left} of {life} hours");
        }
    }

    #[test]
    fn each_cluster_is_named_once_and_the_failing_one_first() {
        let region = |name: &str, state| Region {
            region: name.into(),
            cluster: name.into(),
            state,
            ..Region::default()
        };
        let regions =
            vec![region("eu", State::Drained), region("us", State::Failing), region("us", State::Failing)];
        let status =
            Status { allocation: Some(Overview { regions, ..Overview::default() }), ..Status::default() };
        let summaries: Vec<_> = of(&status).into_iter().map(|problem| problem.summary).collect();
        assert_eq!(summaries, ["us is failing", "eu is drained"]);
    }
}
