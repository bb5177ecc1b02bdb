//! The long-running processes: the roles of `usher serve`, the sidecar and the ping service.
//!
//! Each is started from a config type. This is the one place that wires roles together.

pub mod config;
mod context;
pub mod ping;
pub mod roles;
mod shutdown;
pub mod sidecar;
mod status;
mod supervisor;

use std::time::Duration;

use self::config::Config;
pub use self::context::Context;
use crate::{
    connect::{Connected, connect},
    runtime::Signals,
    telemetry::Telemetry,
};

/// Runs the roles until a signal comes or a task dies, and then drains.
pub async fn run(config: Config) -> anyhow::Result<()> {
    let mut signals = Signals::listen()?;
    let telemetry = Telemetry::start(&config.log, config.collector.as_ref())?;
    config.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    let Connected { cluster, expiries } =
        connect(config.kubeconfig.as_deref(), None, config.rate_limit).await?;
    let context = Context::new(cluster, telemetry.metrics.clone(), config.gates);
    context.admin.certificates("kubernetes", move || vec![("api-server".to_owned(), expiries.clone())]);

    let outcome = tokio::select! {
        Err(error) = roles::start(config.roles, &context) => Err(error),
        error = context.supervisor.failed() => Err(error),
        () = signals.next() => Ok(()),
    };
    let notice = if outcome.is_ok() { config.shutdown_notice } else { Duration::ZERO };
    let drained = tokio::select! {
        drained = context.shutdown.run(notice, config.drain_timeout) => drained,
        () = signals.next() => Err(anyhow::anyhow!("a second signal cut the drain short")),
    };
    telemetry.flush().await;
    outcome.and(drained)
}
