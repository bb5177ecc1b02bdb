//! What the checks say, and how that is printed.

use std::fmt::{self, Display};

use serde::Serialize;

use super::Findings;
use crate::terminal::printable;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Ok,
    /// It works, but not fully, or not for long.
    Warning,
    Problem,
}

#[derive(Debug, Serialize)]
pub struct Finding {
    check: &'static str,
    pub verdict: Verdict,
    subject: String,
    message: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    fix: String,
}

impl Finding {
    pub fn new(verdict: Verdict, subject: impl Display, message: impl Display, fix: impl Display) -> Self {
        let (subject, message, fix) = (subject.to_string(), message.to_string(), fix.to_string());
        Self { check: "", verdict, subject, message, fix }
    }

    pub fn ok(subject: impl Display, message: impl Display) -> Self {
        Self::new(Verdict::Ok, subject, message, "")
    }

    pub fn warning(subject: impl Display, message: impl Display, fix: impl Display) -> Self {
        Self::new(Verdict::Warning, subject, message, fix)
    }

    pub fn problem(subject: impl Display, message: impl Display, fix: impl Display) -> Self {
        Self::new(Verdict::Problem, subject, message, fix)
    }
}

#[derive(Default, Serialize)]
pub struct Report(Vec<Finding>);

impl Report {
    /// A check that could not look is a problem, so that a script does not take it for a pass.
    pub fn add(&mut self, check: &'static str, findings: Findings) {
        let findings = findings.unwrap_or_else(|error| {
            let message = format!("could not be made: {error}");
            vec![Finding::problem("this check", message, "run it as an administrator")]
        });
        self.0.extend(findings.into_iter().map(|finding| Finding { check, ..finding }));
    }

    fn count(&self, verdict: Verdict) -> usize {
        self.0.iter().filter(|finding| finding.verdict == verdict).count()
    }

    pub fn has_problems(&self) -> bool {
        self.count(Verdict::Problem) > 0
    }
}

impl Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for findings in self.0.chunk_by(|a, b| a.check == b.check) {
            writeln!(f, "{}", findings[0].check)?;
            for Finding { verdict, subject, message, fix, .. } in findings {
                let mark = match verdict {
                    Verdict::Ok => "ok",
                    Verdict::Warning => "WARNING",
                    Verdict::Problem => "PROBLEM",
                };
                writeln!(f, "  {mark:7}  {}: {}", printable(subject), printable(message))?;
                if !fix.is_empty() {
                    writeln!(f, "           fix: {}", printable(fix))?;
                }
            }
        }
        let counted = |verdict, noun| match self.count(verdict) {
            0 => format!("no {noun}s"),
            1 => format!("1 {noun}"),
            count => format!("{count} {noun}s"),
        };
        let (problems, warnings) =
            (counted(Verdict::Problem, "problem"), counted(Verdict::Warning, "warning"));
        write!(f, "\nFound {problems} and {warnings}.")
    }
}
