//! Sending metrics and traces to an OpenTelemetry collector.

use std::{str::FromStr, sync::LazyLock, time::Duration};

use anyhow::Context as _;
use http::Uri;
use opentelemetry::KeyValue;
use opentelemetry_otlp::{MetricExporter, SpanExporter, WithTonicConfig};
use opentelemetry_sdk::{Resource, metrics::PeriodicReader, trace::SdkTracerProvider};
use tonic::transport::{ClientTlsConfig, Endpoint};
use usher_kube::random;

const EXPORT_LIMIT: Duration = Duration::from_secs(4);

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
    pub(super) fn exporters(&self) -> anyhow::Result<(PeriodicReader<MetricExporter>, SdkTracerProvider)> {
        const FAILED: &str = "cannot set up the OTLP exporter";
        let mut endpoint = Endpoint::from(self.0.clone()).connect_timeout(EXPORT_LIMIT).timeout(EXPORT_LIMIT);
        if self.0.scheme_str() == Some("https") {
            let roots = rustls_native_certs::load_native_certs().certs;
            let anchors =
                roots.iter().filter_map(|root| Some(webpki::anchor_from_trusted_cert(root).ok()?.to_owned()));
            let tls = ClientTlsConfig::new().trust_anchors(anchors);
            endpoint = endpoint.tls_config(tls).context("cannot set up TLS to the OTLP collector")?;
        }
        let channel = endpoint.connect_lazy();
        let metrics =
            MetricExporter::builder().with_tonic().with_channel(channel.clone()).build().context(FAILED)?;
        let spans = SpanExporter::builder().with_tonic().with_channel(channel).build().context(FAILED)?;
        let traces = SdkTracerProvider::builder()
            .with_resource(exported_resource())
            .with_batch_exporter(spans)
            .build();
        Ok((PeriodicReader::builder(metrics).build(), traces))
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
