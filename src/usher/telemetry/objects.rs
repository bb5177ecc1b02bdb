//! Counters and histograms whose labels name an object, such as a Fleet or a cluster, and that go when it does.
//!
//! The SDK cannot remove a series. So each object has a small meter provider of its own, which is dropped whole.

use std::{
    collections::HashMap,
    hash::Hash,
    sync::{Arc, Weak},
    time::Duration,
};

use opentelemetry::metrics::{Meter, MeterProvider as _};
use opentelemetry_sdk::{
    Resource,
    error::OTelSdkResult,
    metrics::{
        Instrument, InstrumentKind, ManualReader, Pipeline, SdkMeterProvider, Stream, Temporality,
        data::ResourceMetrics, reader::MetricReader,
    },
};
use parking_lot::Mutex;
use prometheus::{Registry, proto::MetricFamily};
use tokio::time::Instant;

/// Of one kind. Names can come from a remote cluster.
const MAX_OBJECTS: usize = 2000;
/// Of one instrument of one object. The SDK takes room for the limit at once.
const MAX_SERIES: usize = 27;

/// Every object's meter in one registry of metrics.
#[derive(Clone, Default)]
pub struct ObjectMeters {
    /// How they are sent to a collector, if they are.
    exported: Option<(Resource, Temporality)>,
    open: Arc<Mutex<Vec<Weak<ObjectMeter>>>>,
}

impl ObjectMeters {
    pub(super) fn exported_as(resource: Resource, temporality: Temporality) -> Self {
        Self { exported: Some((resource, temporality)), ..Self::default() }
    }

    pub(super) fn gather(&self) -> impl Iterator<Item = MetricFamily> {
        self.all().flat_map(|object| object.registry.gather())
    }

    pub(super) fn collect(&self) -> impl Iterator<Item = ResourceMetrics> + use<> {
        self.all().filter_map(|object| {
            let mut metrics = ResourceMetrics::default();
            object.reader.as_ref()?.collect(&mut metrics).ok()?;
            let is_empty = metrics.scope_metrics().next().is_none();
            (!is_empty).then_some(metrics)
        })
    }

    fn all(&self) -> impl Iterator<Item = Arc<ObjectMeter>> + use<> {
        let open: Vec<_> = self.open.lock().iter().filter_map(Weak::upgrade).collect();
        open.into_iter()
    }

    fn open(&self) -> Arc<ObjectMeter> {
        let (registry, mut provider) = (Registry::new(), SdkMeterProvider::builder());
        // It fails only on a registry that has an exporter already.
        if let Ok(prometheus) = super::metrics::prometheus(&registry).without_target_info().build() {
            provider = provider.with_reader(prometheus);
        }
        let mut reader = None;
        if let Some((resource, temporality)) = &self.exported {
            let shared =
                SharedReader(Arc::new(ManualReader::builder().with_temporality(*temporality).build()));
            provider = provider.with_resource(resource.clone()).with_reader(reader.insert(shared).clone());
        }
        let limited = |_: &Instrument| Stream::builder().with_cardinality_limit(MAX_SERIES).build().ok();
        let object =
            Arc::new(ObjectMeter { provider: provider.with_view(limited).build(), registry, reader });
        let mut open = self.open.lock();
        open.retain(|object| object.strong_count() > 0);
        open.push(Arc::downgrade(&object));
        object
    }
}

struct ObjectMeter {
    provider: SdkMeterProvider,
    registry: Registry,
    reader: Option<SharedReader>,
}

impl Drop for ObjectMeter {
    fn drop(&mut self) {
        // The SDK logs a provider that is dropped without this.
        let _ = self.provider.shutdown();
    }
}

/// A provider takes its reader by value, and we need to keep a hold on it.
#[derive(Clone, Debug)]
struct SharedReader(Arc<ManualReader>);

impl MetricReader for SharedReader {
    fn register_pipeline(&self, pipeline: Weak<Pipeline>) {
        self.0.register_pipeline(pipeline);
    }

    fn collect(&self, metrics: &mut ResourceMetrics) -> OTelSdkResult {
        self.0.collect(metrics)
    }

    fn force_flush(&self) -> OTelSdkResult {
        self.0.force_flush()
    }

    fn shutdown_with_timeout(&self, timeout: Duration) -> OTelSdkResult {
        self.0.shutdown_with_timeout(timeout)
    }

    fn temporality(&self, kind: InstrumentKind) -> Temporality {
        self.0.temporality(kind)
    }
}

struct Held<T> {
    instruments: T,
    used: Instant,
    _meter: Arc<ObjectMeter>,
}

/// A set of instruments `T` for each object of one kind. No two keys may give the same labels.
pub struct PerObject<K, T> {
    meters: ObjectMeters,
    make: fn(&Meter) -> T,
    objects: Mutex<HashMap<K, Held<T>>>,
}

impl<K: Clone + Default + Eq + Hash, T> PerObject<K, T> {
    pub fn new(meters: &ObjectMeters, make: fn(&Meter) -> T) -> Self {
        Self { meters: meters.clone(), make, objects: Mutex::default() }
    }

    /// `record` must take its labels from the key that it is given, which is the default once there are too many.
    pub fn record(&self, key: K, record: impl FnOnce(&K, &mut T)) {
        let mut objects = self.objects.lock();
        let key = if objects.len() < MAX_OBJECTS || objects.contains_key(&key) { key } else { K::default() };
        let held = objects.entry(key.clone()).or_insert_with(|| {
            let meter = self.meters.open();
            Held {
                instruments: (self.make)(&meter.provider.meter("usher")),
                used: Instant::now(),
                _meter: meter,
            }
        });
        held.used = Instant::now();
        record(&key, &mut held.instruments);
    }

    pub fn has(&self, key: &K) -> bool {
        self.objects.lock().contains_key(key)
    }

    pub fn remove(&self, key: &K) {
        self.objects.lock().remove(key);
    }

    /// `keep` is also told how long it is since anything was recorded.
    pub fn retain(&self, mut keep: impl FnMut(&K, &mut T, Duration) -> bool) {
        self.objects.lock().retain(|key, held| keep(key, &mut held.instruments, held.used.elapsed()));
    }
}

#[cfg(test)]
mod tests {
    use opentelemetry::KeyValue;

    use super::*;
    use crate::telemetry::{Metrics, histogram};

    #[test]
    fn an_object_takes_only_its_own_series_with_it_and_those_past_the_limit_share_one() {
        let metrics = Metrics::new().unwrap();
        let fleets = PerObject::new(metrics.objects(), |meter| histogram(meter, "took", "Time", &[1.5]));
        for fleet in (1..=MAX_OBJECTS as i64 + 3).chain([7]) {
            fleets.record(fleet, |fleet, took| took.record(1.0, &[KeyValue::new("fleet", *fleet)]));
        }
        fleets.retain(|fleet, _, _| [0, 7].contains(fleet));

        let text = metrics.render();
        assert_eq!(text.matches("# TYPE took histogram").count(), 1, "{text}");
        assert_eq!(text.matches("took_count").count(), 2, "{text}");
        assert!(text.contains("took_bucket{fleet=\"7\",le=\"1.5\"} 2\n"), "{text}");
        assert!(text.contains("took_count{fleet=\"0\"} 3\n"), "{text}");
    }
}
