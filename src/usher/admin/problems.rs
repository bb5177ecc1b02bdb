//! What in a status needs a person's attention, the worst first.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};

use super::status::{Certificate, Fleet, Problem, Severity, Status};
use crate::routing::{Entry, MissingFleet, Overview, Region, State};

/// As in the alert: a certificate is due for renewal when it has less than this left, and less than a quarter
/// of its life. The latter spares those that are short-lived and renewed by a machine.
const RENEWAL: SignedDuration = SignedDuration::from_hours(14 * 24);
/// From this share of the last minute's requests, those without a server are worth a mention, and then an alarm.
const NOTABLE: f64 = 0.01;
const ALARMING: f64 = 0.05;
/// Fewer requests in a minute for a Fleet that no cluster has are taken for a slip of the keyboard.
const MANY_MISSES: u32 = 10;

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
    let fleets = status.fleets.iter().flat_map(of_fleet).chain(stale_reports(status));
    let mut problems: Vec<_> =
        regions.chain(unready).chain(requests).chain(fleets).chain(certificates).chain(autoscalers).collect();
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
        // Callers may all be served elsewhere. If they are not, that is a problem of its own.
        State::Full => (Severity::Notice, "full"),
        State::Drained => (Severity::Notice, "drained"),
        State::Healthy | State::Unused | State::Unknown => return None,
    };
    let summary = format!("{} is {state}", region.title());
    let reason = region.reason.clone().unwrap_or_default();
    Some(Problem { since: region.failing_since, ..problem(severity, summary, reason) })
}

fn of_fleet(fleet: &Fleet) -> impl Iterator<Item = Problem> {
    let place = fleet.cluster.as_ref().map(|cluster| format!(" in {cluster}")).unwrap_or_default();
    fleet.problems.iter().map(move |problem| Problem {
        summary: format!("Fleet {}/{}{place} {}", fleet.namespace, fleet.name, problem.summary),
        ..problem.clone()
    })
}

/// A region that is failing has a problem of its own.
fn stale_reports(status: &Status) -> impl Iterator<Item = Problem> {
    let regions = || status.allocation.iter().flat_map(|overview| &overview.regions);
    let stale =
        status.fleets.iter().filter(|fleet| fleet.is_stale).filter_map(|fleet| fleet.cluster.as_ref());
    let is_failing =
        move |cluster: &String| regions().any(|it| it.cluster == *cluster && it.state == State::Failing);
    BTreeSet::from_iter(stale).into_iter().filter(move |cluster| !is_failing(cluster)).map(|cluster| {
        let reason = "they are shown as last reported".to_owned();
        problem(Severity::Notice, format!("{cluster} has stopped reporting its Fleets"), reason)
    })
}

fn of_requests(Overview { callers, missing_fleets, recent, .. }: &Overview) -> Vec<Problem> {
    use crate::routing::Verdict::{Failed, Full};
    let total = callers.total();
    let share = |count| f64::from(count) / f64::from(total.max(1));
    let severity = |count| if share(count) >= ALARMING { Severity::Critical } else { Severity::Warning };
    let asks_for_missing = |entry: &Entry| {
        missing_fleets
            .iter()
            .any(|it| it.namespace == entry.namespace && entry.fleet.as_ref() == Some(&it.name))
    };
    let found = |(verdict, count, what)| {
        let is_counted = |it: &&Entry| {
            it.verdict == verdict && !it.forwarded && !(verdict == Full && asks_for_missing(it))
        };
        let reason = recent.iter().find(is_counted).and_then(|entry| match &entry.fleet {
            Some(fleet) if verdict == Full => {
                Some(format!("the latest asked for {}/{fleet}", entry.namespace))
            }
            _ => entry.error.clone(),
        });
        let summary = format!("{count} of the last minute's {total} requests {what}");
        (share(count) >= NOTABLE).then(|| problem(severity(count), summary, reason.unwrap_or_default()))
    };
    let missing = |&MissingFleet { ref namespace, ref name, requests }: &MissingFleet| {
        let is_serious = requests >= MANY_MISSES && share(requests) >= NOTABLE;
        let reason = format!("{requests} of the last minute's {total} requests asked for it");
        let summary = format!("No region has Fleet {namespace}/{name}");
        problem(if is_serious { severity(requests) } else { Severity::Notice }, summary, reason)
    };
    let full = callers.full.saturating_sub(missing_fleets.iter().map(|fleet| fleet.requests).sum());
    let outcomes = [(Failed, callers.failed, "failed"), (Full, full, "found no server")];
    outcomes.into_iter().filter_map(found).chain(missing_fleets.iter().map(missing)).collect()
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
    fn requests_for_a_fleet_that_no_cluster_has_are_one_problem_which_grows_with_their_number() {
        use Severity::{Critical, Notice, Warning};
        for (allocated, full, requests, expected) in [
            (0, 1, 1, &[Notice][..]),
            (5000, 10, 10, &[Notice]),
            (500, 10, 10, &[Warning]),
            (0, 10, 10, &[Critical]),
            (0, 2, 1, &[Critical, Notice]),
        ] {
            let missing_fleets =
                vec![MissingFleet { namespace: "games".into(), name: "arnea".into(), requests }];
            let mut overview = Overview { missing_fleets, ..Overview::default() };
            (overview.callers.allocated, overview.callers.full) = (allocated, full);
            let status = Status { allocation: Some(overview), ..Status::default() };
            assert_eq!(severities(&status), expected, "{requests} of {full} beside {allocated}");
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
