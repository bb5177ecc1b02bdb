//! OpenTelemetry instruments, read out as Prometheus text.

use std::{
    collections::{BTreeMap, btree_map::Entry},
    sync::Arc,
};

use anyhow::Context as _;
use opentelemetry::{
    KeyValue,
    metrics::{AsyncInstrument, Counter, Histogram, Meter, MeterProvider},
};
use opentelemetry_otlp::MetricExporter;
use opentelemetry_prometheus::ExporterBuilder;
use opentelemetry_sdk::{
    error::OTelSdkResult,
    metrics::{
        Instrument, InstrumentKind, PeriodicReader, SdkMeterProvider, Stream,
        exporter::PushMetricExporter as _,
    },
};
use prometheus::{Registry, TextEncoder};

use super::{
    ObjectMeters,
    otlp::{self, WithObjects},
};

/// Observed metrics describe objects that exist, such as each game server, so the SDK's 2,000 series is too few.
const MAX_GAUGE_SERIES: usize = 100_000;
/// The SDK takes room for the limit at once, 130 kB for that one, so those of anything else get less.
const MAX_OTHER_GAUGE_SERIES: usize = 7_000;

/// One registry of metrics. Names are exported exactly as instruments spell them, as dashboards expect.
#[derive(Clone)]
pub struct Metrics {
    provider: SdkMeterProvider,
    registry: Registry,
    objects: ObjectMeters,
}

impl Metrics {
    pub fn new() -> anyhow::Result<Self> {
        Self::with_exporter(None)
    }

    pub(super) fn with_exporter(otlp: Option<MetricExporter>) -> anyhow::Result<Self> {
        let (registry, mut objects) = (Registry::new(), ObjectMeters::default());
        let prometheus = prometheus(&registry).build().context("cannot set up metrics")?;
        let mut provider = SdkMeterProvider::builder()
            .with_resource(if otlp.is_some() { otlp::exported_resource() } else { otlp::resource() })
            .with_reader(prometheus)
            .with_view(|instrument: &Instrument| match instrument.kind() {
                InstrumentKind::ObservableGauge | InstrumentKind::ObservableCounter => {
                    let is_of_many =
                        ["gameserver", "fleet"].iter().any(|kind| instrument.name().contains(kind));
                    let limit = if is_of_many { MAX_GAUGE_SERIES } else { MAX_OTHER_GAUGE_SERIES };
                    Stream::builder().with_cardinality_limit(limit).build().ok()
                }
                _ => None,
            });
        if let Some(otlp) = otlp {
            objects = ObjectMeters::exported_as(otlp::exported_resource(), otlp.temporality());
            provider =
                provider.with_reader(PeriodicReader::builder(WithObjects(otlp, objects.clone())).build());
        }
        Ok(Self { provider: provider.build(), registry, objects })
    }

    /// For the counters and histograms whose labels name something that can be deleted.
    pub fn objects(&self) -> &ObjectMeters {
        &self.objects
    }

    /// Its instruments record for as long as any clone of `self` lives.
    pub fn meter(&self) -> Meter {
        self.provider.meter("usher")
    }

    pub fn render(&self) -> String {
        let mut families = BTreeMap::new();
        for mut family in self.registry.gather().into_iter().chain(self.objects.gather()) {
            match families.entry(family.name().to_owned()) {
                Entry::Vacant(vacant) => drop(vacant.insert(family)),
                Entry::Occupied(first) => first.into_mut().mut_metric().extend(family.take_metric()),
            }
        }
        // Only a family without a name or samples fails to encode, and `gather` leaves those out.
        TextEncoder::new().encode_to_string(&Vec::from_iter(families.into_values())).unwrap_or_default()
    }

    pub(super) fn shutdown(&self) -> OTelSdkResult {
        self.provider.shutdown()
    }
}

pub(super) fn prometheus(registry: &Registry) -> ExporterBuilder {
    let exporter = opentelemetry_prometheus::exporter().with_registry(registry.clone());
    exporter.without_units().without_counter_suffixes().scope_info_enabled(false)
}

pub fn counter(meter: &Meter, name: &'static str, help: &'static str) -> Counter<u64> {
    meter.u64_counter(name).with_description(help).build()
}

pub fn histogram(meter: &Meter, name: &'static str, help: &'static str, bounds: &[f64]) -> Histogram<f64> {
    meter.f64_histogram(name).with_description(help).with_boundaries(bounds.into()).build()
}

/// The value and labels of each series of a gauge.
pub type Series = Vec<(i64, Vec<KeyValue>)>;

/// Registers a gauge whose series are read from `source` when it is scraped. It does not keep `source` alive.
pub fn gauge<T: Send + Sync + 'static>(
    meter: &Meter,
    name: &'static str,
    help: &'static str,
    source: &Arc<T>,
    read: impl Fn(&T) -> Series + Send + Sync + 'static,
) {
    let source = Arc::downgrade(source);
    let report = move |gauge: &dyn AsyncInstrument<i64>| {
        let series = source.upgrade().map(|source| read(&source));
        series.into_iter().flatten().for_each(|(value, labels)| gauge.observe(value, &labels));
    };
    meter.i64_observable_gauge(name).with_description(help).with_callback(report).build();
}

#[cfg(test)]
mod tests {
    use std::sync::{
        Arc,
        atomic::{AtomicI64, Ordering::Relaxed},
    };

    use super::*;

    #[test]
    fn names_are_exported_as_written_and_registries_stay_apart() {
        let (metrics, other) = (Metrics::new().unwrap(), Metrics::new().unwrap());
        metrics
            .meter()
            .u64_counter("agones_rpcs")
            .with_unit("s")
            .build()
            .add(2, &[KeyValue::new("a", "\"b\n")]);
        metrics.meter().u64_counter("usher_calls_total").build().add(1, &[]);
        let text = metrics.render();
        assert!(text.contains("\nagones_rpcs{a=\"\\\"b\\n\"} 2\n"), "{text}");
        assert!(text.contains("\nusher_calls_total 1\n"), "{text}");
        assert!(!other.render().contains("agones_rpcs"));
    }

    #[test]
    fn an_observed_gauge_has_a_series_for_each_object_that_exists_now() {
        let metrics = Metrics::new().unwrap();
        let objects = Arc::new(AtomicI64::new(2500));
        let seen = objects.clone();
        let gauge = metrics.meter();
        gauge
            .i64_observable_gauge("players")
            .with_callback(move |gauge| {
                (0..seen.load(Relaxed)).for_each(|n| gauge.observe(1, &[KeyValue::new("n", n)]));
            })
            .build();
        assert_eq!(metrics.render().matches("players{n=").count(), 2500);
        objects.store(3, Relaxed);
        assert_eq!(metrics.render().matches("players{n=").count(), 3);
    }
}
