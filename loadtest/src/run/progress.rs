//! The progress bar.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use indicatif::{ProgressBar, ProgressState, ProgressStyle};

use super::scenario::Stage;
use crate::load::Load;

const WIDTH: usize = 30;

/// A bar that shows whichever of a stage's limits is nearer. It stays hidden unless stderr is a terminal.
#[derive(Clone)]
pub struct Progress {
    bar: ProgressBar,
    failed: Arc<AtomicU64>,
}

impl Progress {
    pub fn new(stage: &Stage) -> Self {
        let (load, failed) = (stage.load, Arc::new(AtomicU64::new(0)));
        let failures = failed.clone();
        let draw = move |state: &ProgressState, out: &mut dyn std::fmt::Write| {
            let bar = bar(&load, state.pos(), state.elapsed());
            let (calls, rate, failed) = (state.pos(), state.per_sec(), failures.load(Relaxed));
            let _ = write!(out, "{bar} {calls} calls, {rate:.0}/s, {failed} failed");
        };
        let style = ProgressStyle::with_template("{prefix} {elapsed} {state}").expect("a valid template");
        let bar = ProgressBar::no_length()
            .with_style(style.with_key("state", draw))
            .with_prefix(stage.name.clone());
        bar.enable_steady_tick(Duration::from_millis(200));
        Self { bar, failed }
    }

    pub fn count(&self, succeeded: bool) {
        self.failed.fetch_add(u64::from(!succeeded), Relaxed);
        self.bar.inc(1);
    }

    pub fn finish(&self) {
        self.bar.finish_and_clear();
    }
}

fn bar(load: &Load, calls: u64, elapsed: Duration) -> String {
    let done = (calls as f64 / load.calls as f64).max(elapsed.div_duration_f64(load.duration)).min(1.0);
    format!("{:░<WIDTH$}", "█".repeat((done * WIDTH as f64) as usize))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_bar_follows_the_nearer_limit_and_never_overflows() {
        let load = Load::callers(1, 100, Duration::from_secs(10));
        for (calls, seconds, full) in [(0, 0, 0), (50, 1, 15), (10, 5, 15), (100, 1, 30), (10, 60, 30)] {
            let expected = "█".repeat(full) + &"░".repeat(WIDTH - full);
            assert_eq!(bar(&load, calls, Duration::from_secs(seconds)), expected);
        }
    }
}
