//! The async runtime that a command runs on, and the signals that end it.

use std::time::Duration;

use anyhow::Context;
use tokio::{
    runtime::Builder,
    signal::unix::{Signal, SignalKind, signal},
};

/// Runs `work` on the calling thread, which takes the least memory and the least CPU for each call.
pub fn single_threaded<T>(work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    on_threads(Some(1), work)
}

/// Runs `work` on this many threads, or with `None` on one for each core that the process may use.
pub fn on_threads<T>(count: Option<u16>, work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    let mut builder =
        if count == Some(1) { Builder::new_current_thread() } else { Builder::new_multi_thread() };
    if let Some(count) = count {
        builder.worker_threads(count.into());
    }
    let runtime = builder.enable_all().build().context("cannot start the async runtime")?;
    let outcome = runtime.block_on(work);
    // Dropping the runtime would wait for ever on a blocked name lookup or a read of standard input.
    runtime.shutdown_timeout(Duration::from_millis(250));
    outcome
}

/// SIGTERM and SIGINT. Listen before announcing any port: until then a signal kills the process.
pub struct Signals {
    terminate: Signal,
    interrupt: Signal,
}

impl Signals {
    pub fn listen() -> anyhow::Result<Self> {
        let listen = |kind| signal(kind).context("cannot listen for signals");
        Ok(Self { terminate: listen(SignalKind::terminate())?, interrupt: listen(SignalKind::interrupt())? })
    }

    /// Waits for the next request to stop.
    pub async fn next(&mut self) {
        tokio::select! {
            _ = self.terminate.recv() => {}
            _ = self.interrupt.recv() => {}
        }
    }
}
