//! The results of a run, as JSON, as a table and as a page.

mod chart;
mod html;

use std::{fmt::Write, time::Duration};

use serde::Serialize;

use super::{
    Played,
    audit::Audit,
    target::{self, Wire},
};
use crate::{
    Verdict,
    load::{Latencies, Sample, Summary},
    terminal::one_line,
};

/// About how many points the timeline has.
const POINTS: u32 = 120;
/// How far into the tail the percentile plot goes, in tenths of a nine.
const TAIL_STEPS: i32 = 40;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    scenario: String,
    /// The value of the label on the servers that an audited run took.
    run: String,
    started: jiff::Timestamp,
    targets: Vec<String>,
    protocol: Wire,
    interrupted: bool,
    total: Summary,
    stages: Vec<StageReport>,
    audit: Audit,
    timeline: Vec<Point>,
    /// Percentile and milliseconds.
    distribution: Vec<(f64, f64)>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct StageReport {
    name: String,
    began_at_second: f64,
    #[serde(flatten)]
    summary: Summary,
}

/// One interval: the calls that ended in it, and the latency of those that were due in it.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Point {
    second: f64,
    allocated_per_second: f64,
    failed_per_second: f64,
    p50_ms: Option<f64>,
    p99_ms: Option<f64>,
}

impl Report {
    pub fn new(
        run: &str,
        started: jiff::Timestamp,
        scenario: &str,
        target: &target::Args,
        played: &[Played],
        audit: Audit,
        interrupted: bool,
    ) -> Self {
        let shifted = |stage: &Played| {
            let shift = |sample: &Sample| Sample { due: stage.began + sample.due, ..sample.clone() };
            stage.samples.iter().map(shift).collect::<Vec<_>>()
        };
        let samples: Vec<_> = played.iter().flat_map(shifted).collect();
        let stage = |played: &Played| StageReport {
            name: played.stage.name.clone(),
            began_at_second: played.began.as_secs_f64(),
            summary: Summary::of(&played.samples),
        };
        let (total, latencies) = (Summary::of(&samples), Latencies::of(&samples));
        let tail = (0..=TAIL_STEPS).map(|step| 10f64.powf(f64::from(-step) / 10.0));
        let measurable = tail.take_while(|beyond| beyond * total.allocated as f64 >= 1.0);
        let percentiles = measurable.map(|beyond| 100.0 * (1.0 - beyond));
        Self {
            scenario: scenario.to_owned(),
            run: run.to_owned(),
            started,
            targets: target
                .target
                .iter()
                .map(|uri| uri.to_string().trim_end_matches('/').to_owned())
                .collect(),
            protocol: target.protocol,
            interrupted,
            stages: played.iter().map(stage).collect(),
            audit,
            timeline: timeline(&samples),
            distribution: percentiles
                .filter_map(|percentile| Some((percentile, latencies.at(percentile)?)))
                .collect(),
            total,
        }
    }

    pub fn verdict(&self, max_failed_percent: f64) -> Verdict {
        let calls = self.total.allocated + self.total.failed;
        let too_many_failed = self.total.failed as f64 * 100.0 > max_failed_percent * calls as f64;
        if too_many_failed || !self.audit_is_clean() { Verdict::Failed } else { Verdict::Passed }
    }

    fn audit_is_clean(&self) -> bool {
        self.audit.error.is_none()
            && self.audit.findings.faults().iter().all(|(_, servers)| servers.is_empty())
    }

    /// The heading, then a row for each stage and, if there are several, one for all.
    fn stage_table(&self) -> Vec<Vec<String>> {
        let row = |name: &str, summary: &Summary| {
            let latency = &summary.latency_ms;
            let times = [latency.p50, latency.p90, latency.p99, latency.p999, latency.max];
            let counts = [name.to_owned(), summary.allocated.to_string(), summary.failed.to_string()];
            let figures = [Some(summary.allocated_per_second)].into_iter().chain(times);
            counts
                .into_iter()
                .chain(figures.map(|figure| figure.map_or("-".to_owned(), |f| format!("{f:.1}"))))
                .collect()
        };
        let heading = [
            "Stage",
            "Allocated",
            "Failed",
            "Per second",
            "p50 ms",
            "p90 ms",
            "p99 ms",
            "p99.9 ms",
            "Max ms",
        ];
        let mut rows = vec![heading.map(str::to_owned).to_vec()];
        rows.extend(self.stages.iter().map(|stage| row(&stage.name, &stage.summary)));
        rows.extend((self.stages.len() > 1).then(|| row("All", &self.total)));
        rows
    }

    fn audit_lines(&self) -> Vec<String> {
        let (audit, mut lines) = (&self.audit, Vec::new());
        let mut list = |what: &str, servers: &[String]| {
            if !servers.is_empty() {
                let (names, more) = (
                    servers[..servers.len().min(5)].join(", "),
                    if servers.len() > 5 { ", ..." } else { "" },
                );
                lines.push(format!("{} {what}: {}{more}", servers.len(), one_line(&names)));
            }
        };
        for (what, servers) in audit.findings.faults() {
            list(what, servers);
        }
        list("no longer in any audited cluster", &audit.findings.gone);
        list("not given back, since someone else may be using them", &audit.left_alone);
        if self.audit_is_clean() {
            let clean = if audit.cluster_checked {
                "No duplicate, leak or miscount."
            } else {
                "No duplicate among the answers. Add --kubeconfig to look for leaks too."
            };
            lines.insert(0, clean.to_owned());
        }
        lines.extend((audit.given_back > 0).then(|| format!("Servers given back: {}.", audit.given_back)));
        lines.extend(audit.error.iter().map(|error| format!("Not finished: {}", one_line(error))));
        lines
    }

    pub fn text(&self) -> String {
        let rows = self.stage_table();
        let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
        let mut text = String::new();
        for row in &rows {
            let _ = write!(text, "{:<1$}", row[0], width(0));
            for (column, cell) in row.iter().enumerate().skip(1) {
                let _ = write!(text, "  {cell:>0$}", width(column));
            }
            text.push('\n');
        }
        let mut section = |title: &str, lines: Vec<String>| {
            if !lines.is_empty() {
                let _ = write!(text, "\n{title}\n  {}\n", lines.join("\n  "));
            }
        };
        let errors = self.total.errors.iter();
        section(
            "Errors",
            errors.map(|(code, errors)| format!("{} {code}: {}", errors.count, errors.example)).collect(),
        );
        if self.total.sources.keys().any(|source| source != "local") {
            section(
                "Served by",
                self.total.sources.iter().map(|(source, count)| format!("{count} {source}")).collect(),
            );
        }
        section("Audit", self.audit_lines());
        text.trim_end().to_owned()
    }

    pub fn html(&self) -> String {
        html::page(self)
    }
}

/// `samples` are in the order that they were due.
fn timeline(samples: &[Sample]) -> Vec<Point> {
    let end_of = |sample: &Sample| sample.due + sample.latency;
    let Some(end) = samples.iter().map(end_of).max() else { return Vec::new() };
    // Too few calls to an interval would plot only their rounding, and too long a one would put them in the wrong stage.
    let points = (samples.len() as u32 / 20).max(end.as_secs() as u32).clamp(1, POINTS);
    let width = end / points + Duration::from_nanos(1);
    let interval = |time: Duration| (time.as_nanos() / width.as_nanos()) as usize;
    let mut ended = vec![[0.0; 2]; points as usize];
    for sample in samples {
        ended[interval(end_of(sample))][usize::from(sample.outcome.is_err())] += 1.0 / width.as_secs_f64();
    }
    let point = |(index, [allocated_per_second, failed_per_second]): (usize, [f64; 2])| {
        let [from, to] =
            [index, index + 1].map(|edge| samples.partition_point(|sample| interval(sample.due) < edge));
        let latencies = Latencies::of(&samples[from..to]);
        let second = width.as_secs_f64() * (index as f64 + 0.5);
        Point {
            second,
            allocated_per_second,
            failed_per_second,
            p50_ms: latencies.at(50.0),
            p99_ms: latencies.at(99.0),
        }
    };
    ended.into_iter().enumerate().map(point).collect()
}
