//! Metrics, traces and logs.
//!
//! Components record through a `Meter` that they are handed, so several can share a process without sharing
//! a registry. Only logging is process-wide.

#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzz;
mod logs;
mod metrics;
mod objects;
mod otlp;
mod process;
mod traces;

pub use logs::{LogArgs, causes};
pub use metrics::{Metrics, Series, counter, gauge, histogram};
pub use objects::{ObjectMeters, PerObject};
use opentelemetry::trace::TracerProvider;
use opentelemetry_sdk::trace::SdkTracerProvider;
pub use otlp::Collector;
pub use process::observe_process;
pub use traces::{continue_trace, describe_span, trace_headers, trace_id};
use tracing::Level;
use tracing_subscriber::{Layer, filter::Targets};

/// The telemetry of a whole process.
pub struct Telemetry {
    pub metrics: Metrics,
    traces: Option<SdkTracerProvider>,
}

impl Telemetry {
    /// Starts logs and metrics and sends metrics and traces to `collector`, or wherever
    /// OpenTelemetry's variables say. Needs a running runtime.
    pub fn start(logs: &LogArgs, collector: Option<&Collector>) -> anyhow::Result<Self> {
        let (exporter, traces) = (otlp::metric_exporter(collector)?, otlp::tracer_provider(collector)?);
        logs.install_with(traces.as_ref().map(|traces| {
            let spans = tracing_opentelemetry::layer().with_tracer(traces.tracer("usher"));
            let spans = spans
                .with_location(false)
                .with_threads(false)
                .with_tracked_inactivity(false)
                .with_target(false);
            spans.with_filter(Targets::new().with_target("usher", Level::INFO)).boxed()
        }));
        let metrics = Metrics::with_exporter(exporter)?;
        observe_process(&metrics.meter());
        Ok(Self { metrics, traces })
    }

    /// Sends what the collector has not had yet. It waits for a few seconds at most.
    pub async fn flush(self) {
        // Both calls block on a thread of the SDK's, whose requests run on this runtime.
        let traces =
            tokio::task::spawn_blocking(move || self.traces.map_or(Ok(()), |traces| traces.shutdown()));
        let metrics = tokio::task::spawn_blocking(move || self.metrics.shutdown());
        for flushed in [traces.await, metrics.await] {
            if let Ok(Err(error)) = flushed {
                tracing::warn!(%error, "the last telemetry did not reach the collector");
            }
        }
    }
}
