//! Figures by line, subject and round, and whether usher's meet their targets.

use rig::{Value, json};

use crate::{Verdict, terminal};

/// What usher's figure must be.
#[derive(Clone, Copy, Debug)]
pub enum Target {
    None,
    AtMost(f64),
    /// At most this many times the figure of the named subject.
    AtMostTimes(f64, &'static str),
    AtLeastTimes(f64, &'static str),
}

/// One line of the table.
#[derive(Clone, Copy, Debug)]
pub struct Line {
    name: &'static str,
    /// Empty for a count of faults, of which the worst round is shown rather than the median.
    unit: &'static str,
    target: Target,
}

impl Line {
    pub const fn median(name: &'static str, unit: &'static str, target: Target) -> Self {
        Self { name, unit, target }
    }

    pub const fn worst(name: &'static str, target: Target) -> Self {
        Self { name, unit: "", target }
    }
}

pub struct Table {
    subjects: Vec<&'static str>,
    /// The subject that the targets apply to.
    judged: &'static str,
    lines: Vec<Figures>,
}

struct Figures {
    line: Line,
    rounds: Vec<(&'static str, f64)>,
}

impl Figures {
    fn rounds_of(&self, subject: &str) -> Vec<f64> {
        self.rounds.iter().filter(|(of, _)| *of == subject).map(|(_, value)| *value).collect()
    }

    fn of(&self, subject: &str) -> Option<f64> {
        let rounds = self.rounds_of(subject);
        if self.line.unit.is_empty() { rounds.into_iter().reduce(f64::max) } else { median(rounds) }
    }

    fn ratio(&self, judged: &str) -> Option<f64> {
        match self.line.target {
            Target::AtMostTimes(_, other) | Target::AtLeastTimes(_, other) => {
                Some(self.of(judged)? / self.of(other)?)
            }
            Target::None | Target::AtMost(_) => None,
        }
    }

    /// `None` if there is no target, or a figure that it needs was not measured.
    fn met(&self, judged: &str) -> Option<bool> {
        match self.line.target {
            Target::None => None,
            Target::AtMost(limit) => Some(self.of(judged)? <= limit),
            Target::AtMostTimes(limit, _) => Some(self.ratio(judged)? <= limit),
            Target::AtLeastTimes(limit, _) => Some(self.ratio(judged)? >= limit),
        }
    }

    fn shown(&self, value: f64) -> String {
        match self.line.unit {
            _ if value.is_infinite() => "never".to_owned(),
            "" => format!("{value}"),
            unit if unit.starts_with(['/', '%']) => format!("{}{unit}", rounded(value)),
            unit => format!("{} {unit}", rounded(value)),
        }
    }

    fn target(&self) -> String {
        match self.line.target {
            Target::None => String::new(),
            Target::AtMost(limit) => format!("≤ {limit} {}", self.line.unit).trim_end().to_owned(),
            Target::AtMostTimes(limit, other) => format!("≤ {limit} × {other}"),
            Target::AtLeastTimes(limit, other) => format!("≥ {limit} × {other}"),
        }
    }
}

impl Table {
    pub fn new(subjects: Vec<&'static str>, judged: &'static str) -> Self {
        Self { subjects, judged, lines: Vec::new() }
    }

    /// Adds one round's figure, and shows it as progress. Infinity stands for something that never happened.
    pub fn record(&mut self, line: Line, subject: &'static str, value: f64) {
        let index =
            self.lines.iter().position(|figures| figures.line.name == line.name).unwrap_or_else(|| {
                self.lines.push(Figures { line, rounds: Vec::new() });
                self.lines.len() - 1
            });
        let figures = &mut self.lines[index];
        figures.rounds.push((subject, value));
        terminal::note(format_args!("{}, {subject}: {}", line.name, figures.shown(value)));
    }

    /// The figure that the table shows so far.
    pub fn value(&self, line: Line, subject: &str) -> Option<f64> {
        self.lines.iter().find(|figures| figures.line.name == line.name)?.of(subject)
    }

    pub fn verdict(&self) -> Verdict {
        let missed = self.lines.iter().any(|figures| figures.met(self.judged) == Some(false));
        if missed { Verdict::Failed } else { Verdict::Passed }
    }

    pub fn markdown(&self) -> String {
        let heading = [&["Work"], self.subjects.as_slice(), &["Ratio", "Target", "Result"]].concat();
        let mut rows: Vec<Vec<String>> = vec![heading.into_iter().map(str::to_owned).collect()];
        for figures in &self.lines {
            let mut row = vec![figures.line.name.to_owned()];
            row.extend(
                self.subjects
                    .iter()
                    .map(|subject| figures.of(subject).map(|value| figures.shown(value)).unwrap_or_default()),
            );
            let result = match (figures.met(self.judged), figures.line.target) {
                (Some(true), _) => "met",
                (Some(false), _) => "MISSED",
                (None, Target::None) => "",
                (None, _) => "not measured",
            };
            row.extend([
                figures.ratio(self.judged).map(rounded).unwrap_or_default(),
                figures.target(),
                result.to_owned(),
            ]);
            rows.push(row);
        }
        let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
        let widths: Vec<_> = (0..rows[0].len()).map(width).collect();
        rows.insert(1, widths.iter().map(|width| "-".repeat(*width)).collect());
        let line = |row: &Vec<String>| {
            row.iter().zip(&widths).map(|(cell, width)| format!("| {cell:<width$} ")).collect::<String>()
                + "|"
        };
        rows.iter().map(line).collect::<Vec<_>>().join("\n")
    }

    pub fn json(&self) -> Value {
        let line = |figures: &Figures| {
            let measured = self.subjects.iter().filter_map(|subject| {
                Some((
                    subject.to_string(),
                    json!({"value": figures.of(subject)?, "rounds": figures.rounds_of(subject)}),
                ))
            });
            json!({
                "work": figures.line.name,
                "unit": figures.line.unit,
                "subjects": measured.collect::<serde_json::Map<_, _>>(),
                "ratio": figures.ratio(self.judged),
                "target": figures.target(),
                "met": figures.met(self.judged),
            })
        };
        self.lines.iter().map(line).collect()
    }
}

pub fn median(mut values: Vec<f64>) -> Option<f64> {
    values.sort_by(f64::total_cmp);
    let (low, high) = (values.get(values.len().checked_sub(1)? / 2)?, values.get(values.len() / 2)?);
    Some(low.midpoint(*high))
}

/// To about three digits.
fn rounded(value: f64) -> String {
    let decimals = match value.abs() {
        100.0.. => 0,
        10.0.. => 1,
        _ => 2,
    };
    format!("{value:.decimals$}")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn verdict(line: Line, figures: &[(&'static str, f64)]) -> Verdict {
        let mut table = Table::new(vec!["raw", "usher"], "usher");
        for (subject, value) in figures {
            table.record(line, subject, *value);
        }
        table.verdict()
    }

    #[test]
    fn a_ratio_is_judged_on_the_median_round() {
        let rate = Line::median("rate", "/s", Target::AtLeastTimes(0.9, "raw"));
        assert_eq!(
            verdict(rate, &[("raw", 100.0), ("usher", 10.0), ("usher", 91.0), ("usher", 95.0)]),
            Verdict::Passed
        );
        assert_eq!(
            verdict(rate, &[("raw", 100.0), ("usher", 10.0), ("usher", 89.0), ("usher", 95.0)]),
            Verdict::Failed
        );
    }

    #[test]
    fn a_fault_in_any_round_misses_the_target() {
        let failed = Line::worst("failed", Target::AtMost(0.0));
        assert_eq!(verdict(failed, &[("usher", 0.0), ("usher", 1.0), ("usher", 0.0)]), Verdict::Failed);
        assert_eq!(verdict(failed, &[("usher", 0.0), ("raw", 1.0)]), Verdict::Passed);
    }
}
