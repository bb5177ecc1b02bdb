//! Sending metrics and traces to an OpenTelemetry collector.

mod destination;
mod transport;

use std::{env, sync::LazyLock, time::Duration};

use anyhow::Context as _;
use futures::future::{join, join_all};
use opentelemetry::KeyValue;
use opentelemetry_otlp::{
    MetricExporter, Protocol::HttpBinary, SpanExporter, WithExportConfig as _, WithHttpConfig as _,
    WithTonicConfig as _,
};
use opentelemetry_sdk::{
    Resource,
    error::OTelSdkResult,
    metrics::{Temporality, data::ResourceMetrics, exporter::PushMetricExporter},
    trace::SdkTracerProvider,
};
use usher_kube::random;

pub use self::destination::{Collector, Destination, Signal};
use self::{destination::Protocol, transport::Http};
use super::ObjectMeters;

const EXPORTS_AT_ONCE: usize = 16;

/// The builders of the two signals have the same methods, but share no trait that builds.
macro_rules! exporter {
    ($Exporter:ty, $signal:expr, $collector:expr) => {{
        let build = |to: Destination| {
            anyhow::Ok(match to.protocol {
                Protocol::Grpc => {
                    let builder = <$Exporter>::builder().with_tonic().with_channel(transport::grpc(&to)?);
                    builder.with_timeout(to.timeout).build()?
                }
                Protocol::Http => {
                    let builder = <$Exporter>::builder().with_http().with_http_client(Http::new(&to)?);
                    builder
                        .with_protocol(HttpBinary)
                        .with_endpoint(to.url.to_string())
                        .with_timeout(to.timeout)
                        .build()?
                }
            })
        };
        let to = Destination::of($signal, $collector, |name| env::var(name).ok())?;
        to.map(build).transpose().context("cannot set up the OTLP exporter")
    }};
}

pub fn metric_exporter(collector: Option<&Collector>) -> anyhow::Result<Option<MetricExporter>> {
    exporter!(MetricExporter, Signal::Metrics, collector)
}

pub fn tracer_provider(collector: Option<&Collector>) -> anyhow::Result<Option<SdkTracerProvider>> {
    let provider =
        |spans| SdkTracerProvider::builder().with_resource(exported_resource()).with_batch_exporter(spans);
    Ok(exporter!(SpanExporter, Signal::Traces, collector)?.map(|spans| provider(spans).build()))
}

/// Beside each export of the process's metrics, makes one for each object that has its own.
pub struct WithObjects(pub MetricExporter, pub ObjectMeters);

impl PushMetricExporter for WithObjects {
    async fn export(&self, metrics: &ResourceMetrics) -> OTelSdkResult {
        let Self(exporter, objects) = self;
        let of_objects = async {
            let (mut objects, mut outcome) = (objects.collect(), Ok(()));
            loop {
                let batch: Vec<_> = objects.by_ref().take(EXPORTS_AT_ONCE).collect();
                let results = join_all(batch.iter().map(|metrics| exporter.export(metrics))).await;
                // One refusal must not cost the others their turn, but a dead collector is not tried for each.
                let is_over = results.iter().all(Result::is_err);
                outcome = results.into_iter().fold(outcome, Result::and);
                if is_over {
                    return outcome;
                }
            }
        };
        let (of_process, of_objects) = join(exporter.export(metrics), of_objects).await;
        of_process.and(of_objects)
    }

    fn force_flush(&self) -> OTelSdkResult {
        self.0.force_flush()
    }

    fn shutdown_with_timeout(&self, timeout: Duration) -> OTelSdkResult {
        self.0.shutdown_with_timeout(timeout)
    }

    fn temporality(&self) -> Temporality {
        self.0.temporality()
    }
}

/// With an id for the process, or a backend would take all replicas' counters for one.
pub fn exported_resource() -> Resource {
    static INSTANCE: LazyLock<u64> = LazyLock::new(random::draw);
    let named = resource();
    Resource::builder_empty()
        .with_attribute(KeyValue::new("service.instance.id", format!("{:016x}", *INSTANCE)))
        .with_attributes(named.iter().map(|(key, value)| KeyValue::new(key.clone(), value.clone())))
        .build()
}

/// Names the service `usher`, unless the SDK's own variables have named it.
pub fn resource() -> Resource {
    let builder =
        Resource::builder().with_attribute(KeyValue::new("service.version", env!("CARGO_PKG_VERSION")));
    let detected = Resource::builder().build().get(&"service.name".into());
    if detected.is_some_and(|name| !name.as_str().starts_with("unknown_service")) {
        return builder.build();
    }
    builder.with_service_name("usher").build()
}
