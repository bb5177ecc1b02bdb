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

/// A bar that shows whichever of a stage's limits is nearer. It stays hidden unless stderr is a terminal.
#[derive(Clone)]
pub struct Progress {
    bar: ProgressBar,
    failed: Arc<AtomicU64>,
}

impl Progress {
    pub fn new(stage: &Stage) -> Self {
        const WIDTH: usize = 30;
        let (load, failed) = (stage.load, Arc::new(AtomicU64::new(0)));
        let failures = failed.clone();
        let draw = move |state: &ProgressState, out: &mut dyn std::fmt::Write| {
            let by_calls = state.pos() as f64 / load.calls as f64;
            let done = by_calls.max(state.elapsed().div_duration_f64(load.duration)).min(1.0);
            let (bar, failed) = ("█".repeat((done * WIDTH as f64) as usize), failures.load(Relaxed));
            let _ = write!(
                out,
                "{bar:░<WIDTH$} {} calls, {:.0}/s, {failed} failed",
                state.pos(),
                state.per_sec()
            );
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
