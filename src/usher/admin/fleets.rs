//! The Fleets of every cluster in one list, each with its problems, and the troubled ones first.

use std::collections::{HashMap, HashSet};

use jiff::{SignedDuration, Timestamp};
use usher_api::{
    FleetProblem, PROBLEMS, ProblemKind,
    demand::{FleetReport, GROWTH, Growth},
};

use super::status::{Fleet, Problem, Severity, Status};
use crate::routing::{Entry, ReportedFleet, State};

/// A Fleet whose controllers give no reason, as Agones' do not, is a problem after this long without a server.
const LONG_DOWN: SignedDuration = SignedDuration::from_mins(2);

/// What a Fleet is judged by, beside its counts.
#[derive(Clone, Debug, Default)]
pub struct FleetCondition {
    in_use: i32,
    /// None if no autoscaler has said.
    maximum: Option<i32>,
    down_since: Option<Timestamp>,
    problems: Vec<FleetProblem>,
}

impl From<&FleetReport> for FleetCondition {
    fn from(report: &FleetReport) -> Self {
        Self {
            in_use: report.in_use,
            maximum: report.growth.map(|growth| growth.max_replicas),
            down_since: report.down_since,
            problems: report.problems.clone(),
        }
    }
}

impl From<&usher_api::Fleet> for FleetCondition {
    fn from(fleet: &usher_api::Fleet) -> Self {
        let annotation = |key| fleet.metadata.annotations.as_ref()?.get(key).map(String::as_str);
        let growth = annotation(GROWTH).and_then(|text| serde_json::from_str::<Growth>(text).ok());
        let status = &fleet.status;
        Self {
            in_use: status.allocated_replicas.saturating_add(status.reserved_replicas),
            maximum: growth.map(|growth| growth.max_replicas),
            down_since: None,
            problems: FleetProblem::read(annotation(PROBLEMS)),
        }
    }
}

/// Adds what the reports say to the Fleets that the roles have listed, and judges them all.
pub fn complete(status: &mut Status) {
    let (fleets, mut recent, mut regions) = (&mut status.fleets, &[][..], &[][..]);
    if let Some(overview) = &mut status.allocation {
        fleets.iter_mut().for_each(|fleet| fleet.cluster = Some(overview.local_name.clone()));
        merge(fleets, std::mem::take(&mut overview.fleets));
        (recent, regions) = (&overview.recent, &overview.regions);
    }
    let drained = regions.iter().filter(|region| region.state == State::Drained);
    let drained: HashSet<_> = drained.map(|region| Some(&region.cluster)).collect();
    let serves = |fleet: &&Fleet| {
        !fleet.is_stale
            && !drained.contains(&fleet.cluster.as_ref())
            && (fleet.ready > 0 || fleet.condition.can_grow())
    };
    let key = |fleet: &Fleet| (fleet.namespace.clone(), fleet.name.clone());
    let served: HashSet<_> = fleets.iter().filter(serves).map(key).collect();
    for fleet in fleets.iter_mut() {
        let can_overflow = served.contains(&key(fleet)) || is_overflowing(fleet, recent);
        fleet.problems = judge(fleet, can_overflow, status.time);
    }
    fleets.sort_by_cached_key(|fleet| {
        let worst = fleet.problems.first().map(|problem| problem.severity);
        (worst.is_none(), worst, fleet.namespace.clone(), fleet.name.clone(), fleet.cluster.clone())
    });
}

impl FleetCondition {
    fn can_grow(&self) -> bool {
        self.maximum.is_some_and(|maximum| self.in_use < maximum)
            && self.problems.iter().all(|problem| problem.kind != ProblemKind::NotStarting)
    }
}

/// A Fleet that is listed already keeps its counts, which are the newer.
fn merge(fleets: &mut Vec<Fleet>, reported: Vec<ReportedFleet>) {
    let key = |(index, fleet): (usize, &Fleet)| ((fleet.namespace.clone(), fleet.name.clone()), index);
    let listed: HashMap<_, _> = fleets.iter().enumerate().map(key).collect();
    for ReportedFleet { cluster, namespace, is_local, is_stale, report } in reported {
        let (key, condition) = ((namespace, report.name.to_string()), FleetCondition::from(&*report));
        let desired = Some(report.replicas);
        match listed.get(&key).filter(|_| is_local) {
            Some(&index) => (fleets[index].desired, fleets[index].condition) = (desired, condition),
            None => fleets.push(Fleet {
                cluster: Some(cluster.to_string()),
                is_remote: !is_local,
                is_stale,
                namespace: key.0,
                name: key.1,
                ready: report.ready,
                allocated: report.in_use,
                desired,
                problems: Vec::new(),
                condition,
            }),
        }
    }
}

/// Whether the latest request for it was served elsewhere, or came from a gateway that has other clusters to try.
fn is_overflowing(fleet: &Fleet, recent: &[Entry]) -> bool {
    let latest = recent.iter().find(|entry| entry.fleet.as_ref() == Some(&fleet.name));
    let passed_it_over = |entry: &Entry| {
        entry.passed_over.iter().any(|passed| fleet.cluster.as_ref() == Some(&passed.cluster))
    };
    latest.is_some_and(|entry| {
        (entry.forwarded && !fleet.is_remote && entry.namespace == fleet.namespace) || passed_it_over(entry)
    })
}

/// The worst first. Each summary goes on from the Fleet's name.
fn judge(fleet: &Fleet, can_overflow: bool, now: Timestamp) -> Vec<Problem> {
    let (Fleet { ready, condition, .. }, desired) = (fleet, fleet.desired.unwrap_or(0));
    let problem =
        |severity, summary: &str, reason| Problem { severity, summary: summary.into(), reason, since: None };
    let not_starting = |reason: &str| {
        let severity = if *ready == 0 { Severity::Critical } else { Severity::Warning };
        let started = ready.saturating_add(condition.in_use);
        problem(severity, "cannot start servers", format!("it has {started} of {desired}: {reason}"))
    };
    let reported = |FleetProblem { kind, reason }: &FleetProblem| match kind {
        ProblemKind::NotStarting => not_starting(reason),
        ProblemKind::Crashing => problem(Severity::Warning, "has matches that crash", reason.clone()),
        ProblemKind::Overdue => problem(Severity::Notice, "has overdue servers", reason.clone()),
        ProblemKind::Idle => problem(Severity::Notice, "has idle servers", reason.clone()),
        ProblemKind::Unknown => problem(Severity::Notice, "reports a problem", reason.clone()),
    };
    let mut problems: Vec<_> = condition.problems.iter().map(reported).collect();

    let is_explained = condition.problems.iter().any(|problem| problem.kind == ProblemKind::NotStarting);
    let down_since = condition.down_since.filter(|since| now.duration_since(*since) >= LONG_DOWN);
    if down_since.is_some() && *ready == 0 && !is_explained {
        problems.push(Problem {
            since: down_since,
            ..not_starting("`kubectl describe` its GameServers to see why")
        });
    }
    let size = condition.maximum.unwrap_or(desired);
    if *ready == 0 && size > 0 && condition.in_use >= size {
        let severity = if can_overflow { Severity::Notice } else { Severity::Warning };
        let limit = if condition.maximum.is_some() { "its maximum" } else { "its size" };
        problems.push(problem(
            severity,
            "has no Ready server",
            format!("it is at {limit} of {size}, all in use"),
        ));
    }
    problems.sort_by_key(|problem| problem.severity);
    problems
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::routing::Overview;
    use Severity::{Critical, Notice, Warning};

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    fn report(ready: i32, in_use: i32, maximum: Option<i32>) -> FleetReport {
        let growth = maximum.map(|max_replicas| Growth { max_replicas, ..Growth::default() });
        FleetReport { name: "arena".into(), replicas: 2, ready, in_use, growth, ..FleetReport::default() }
    }

    fn with(kind: ProblemKind, report: FleetReport) -> FleetReport {
        FleetReport { problems: vec![FleetProblem { kind, reason: String::new() }], ..report }
    }

    /// Each report is from a cluster of its own, named by its place. One that is flagged is stale.
    fn judged(reports: Vec<(FleetReport, bool)>) -> Vec<(String, Vec<Severity>)> {
        let fleets = reports.into_iter().enumerate().map(|(index, (report, is_stale))| ReportedFleet {
            cluster: index.to_string().into(),
            namespace: "games".into(),
            is_local: false,
            is_stale,
            report: report.into(),
        });
        let allocation = Some(Overview { fleets: fleets.collect(), ..Overview::default() });
        let mut status = Status { time: at(1000), allocation, ..Status::default() };
        complete(&mut status);
        let row = |it: Fleet| (it.cluster.unwrap(), it.problems.iter().map(|it| it.severity).collect());
        status.fleets.into_iter().map(row).collect()
    }

    #[test]
    fn a_fleet_is_judged_by_its_counts_and_by_what_its_controllers_say() {
        let down = |since| FleetReport { down_since: Some(at(since)), ..report(0, 0, None) };
        for (report, expected) in [
            (report(2, 0, None), None),
            (report(0, 2, Some(3)), None),
            (report(0, 2, Some(2)), Some(Warning)),
            (report(0, 2, None), Some(Warning)),
            (FleetReport { replicas: 0, ..report(0, 0, None) }, None),
            (down(900), None),
            (down(800), Some(Critical)),
            (with(ProblemKind::NotStarting, down(800)), Some(Critical)),
            (with(ProblemKind::NotStarting, report(1, 0, None)), Some(Warning)),
            (with(ProblemKind::Crashing, report(2, 0, None)), Some(Warning)),
            (with(ProblemKind::Idle, report(1, 1, None)), Some(Notice)),
        ] {
            assert_eq!(judged(vec![(report.clone(), false)])[0].1, Vec::from_iter(expected), "{report:?}");
        }
    }

    #[test]
    fn a_namesake_in_another_namespace_hides_nothing_and_nor_does_a_stale_report() {
        let fleet = |namespace: &str, is_stale, report: FleetReport| ReportedFleet {
            cluster: "eu".into(),
            namespace: namespace.into(),
            is_local: false,
            is_stale,
            report: report.into(),
        };
        let fleets =
            vec![fleet("games", true, report(0, 2, Some(2))), fleet("staging", false, report(2, 0, None))];
        let mut status =
            Status { allocation: Some(Overview { fleets, ..Overview::default() }), ..Status::default() };
        complete(&mut status);
        let problems = crate::admin::problems::of(&status).into_iter().map(|it| (it.severity, it.summary));
        let expected = [
            (Warning, "Fleet games/arena in eu has no Ready server"),
            (Notice, "eu has stopped reporting its Fleets"),
        ];
        assert_eq!(
            Vec::from_iter(problems),
            expected.map(|(severity, summary)| (severity, summary.to_owned()))
        );
    }

    #[test]
    fn a_fleet_at_its_maximum_comes_first_and_is_only_noted_while_another_cluster_can_serve() {
        for (other, is_stale, expected) in [
            (report(1, 1, Some(2)), false, Notice),
            (report(0, 2, Some(9)), false, Notice),
            (report(1, 1, Some(2)), true, Warning),
            (FleetReport { name: "another".into(), ..report(2, 0, None) }, false, Warning),
        ] {
            let rows = judged(vec![(other, is_stale), (report(0, 2, Some(2)), false)]);
            assert_eq!(rows, [("1".into(), vec![expected]), ("0".into(), vec![])]);
        }
    }
}
