//! Sending metrics and traces to an OpenTelemetry collector, and carrying a trace across a call.

use std::{collections::HashMap, str::FromStr, time::Duration};

use http::{HeaderMap, Uri};
use opentelemetry::{KeyValue, propagation::TextMapPropagator};
use opentelemetry_otlp::{MetricExporter, SpanExporter, WithTonicConfig};
use opentelemetry_sdk::{
    Resource, metrics::PeriodicReader, propagation::TraceContextPropagator, trace::SdkTracerProvider,
};
use tonic::transport::{ClientTlsConfig, Endpoint};
use tracing::Span;
use tracing_opentelemetry::OpenTelemetrySpanExt;

use super::Error;

const EXPORT_LIMIT: Duration = Duration::from_secs(4);
const TRACE_HEADERS: [&str; 2] = ["traceparent", "tracestate"];

/// The address of a collector's OTLP gRPC port.
#[derive(Clone, Debug)]
pub struct Collector(Uri);

impl FromStr for Collector {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.trim().parse::<Uri>() {
            Ok(uri) if matches!(uri.scheme_str(), Some("http" | "https")) => Ok(Self(uri)),
            _ => Err("expected a URL such as http://collector:4317"),
        }
    }
}

impl Collector {
    pub(super) fn exporters(&self) -> Result<(PeriodicReader<MetricExporter>, SdkTracerProvider), Error> {
        let mut endpoint = Endpoint::from(self.0.clone()).connect_timeout(EXPORT_LIMIT).timeout(EXPORT_LIMIT);
        if self.0.scheme_str() == Some("https") {
            let roots = rustls_native_certs::load_native_certs().certs;
            let anchors =
                roots.iter().filter_map(|root| Some(webpki::anchor_from_trusted_cert(root).ok()?.to_owned()));
            endpoint = endpoint.tls_config(ClientTlsConfig::new().trust_anchors(anchors))?;
        }
        let channel = endpoint.connect_lazy();
        let metrics = MetricExporter::builder().with_tonic().with_channel(channel.clone()).build()?;
        let spans = SpanExporter::builder().with_tonic().with_channel(channel).build()?;
        let traces =
            SdkTracerProvider::builder().with_resource(resource()).with_batch_exporter(spans).build();
        Ok((PeriodicReader::builder(metrics).build(), traces))
    }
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

/// Makes `span`, not yet entered, a child of the caller's, if `headers` name one.
pub fn continue_trace(span: &Span, headers: &HeaderMap) {
    if span.is_disabled() {
        return;
    }
    let header = |name: &str| Some((name.to_owned(), headers.get(name)?.to_str().ok()?.to_owned()));
    let carrier: HashMap<_, _> = TRACE_HEADERS.into_iter().filter_map(header).collect();
    // Fails only when traces are not exported.
    let _ = span.set_parent(TraceContextPropagator::new().extract(&carrier));
}

/// The headers that make a remote call part of the current trace. Empty when there is none.
pub fn trace_headers() -> HeaderMap {
    let span = Span::current();
    if span.is_disabled() {
        return HeaderMap::new();
    }
    let mut carrier = HashMap::new();
    TraceContextPropagator::new().inject_context(&span.context(), &mut carrier);
    carrier.retain(|_, value| !value.is_empty());
    HeaderMap::try_from(&carrier).unwrap_or_default()
}
