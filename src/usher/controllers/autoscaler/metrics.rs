//! The `agones_fleet_autoscalers_*` gauges. They are read from the watch when scraped, and by the leader alone.

use std::sync::Arc;

use opentelemetry::{KeyValue, metrics::Meter};
use usher_api::{BufferPolicy, BufferSize, FleetAutoscaler, ScalingPolicyKind};
use usher_kube::ObjectKey;

use super::Autoscalers;

/// An autoscaler's values of one gauge, each with its `type` label if the gauge has one.
type Samples = Vec<(Option<&'static str>, i64)>;

pub fn observe(autoscalers: &Arc<Autoscalers>, meter: &Meter) {
    let gauge = |suffix: &str, help: &'static str, read: fn(&FleetAutoscaler) -> Samples| {
        let autoscalers = Arc::downgrade(autoscalers);
        let gauge =
            meter.i64_observable_gauge(format!("agones_fleet_autoscalers_{suffix}")).with_description(help);
        gauge
            .with_callback(move |gauge| {
                let leader = autoscalers.upgrade().filter(|autoscalers| autoscalers.cache.lock().leading);
                for object in leader.map(|leader| leader.all()).unwrap_or_default() {
                    for (kind, value) in read(&object) {
                        gauge.observe(value, &labels(&object, kind));
                    }
                }
            })
            .build();
    };
    gauge("current_replicas_count", "The Fleet's size at the last evaluation", |a| {
        one(a.status.current_replicas)
    });
    gauge("desired_replicas_count", "The size last decided on", |a| one(a.status.desired_replicas));
    gauge("able_to_scale", "1 if the Fleet exists and its policy works", |a| one(a.status.able_to_scale));
    gauge("limited", "1 if a minimum or maximum shaped the size", |a| one(a.status.scaling_limited));
    gauge("buffer_limits", "The bounds of a Buffer policy", |a| {
        let bounds = |b: &BufferPolicy| {
            vec![(Some("min"), b.min_replicas.into()), (Some("max"), b.max_replicas.into())]
        };
        buffer(a).map(bounds).unwrap_or_default()
    });
    gauge("buffer_size", "The size of a Buffer policy", |a| {
        match buffer(a).map(|b| BufferSize::parse(&b.buffer_size)) {
            Some(Ok(BufferSize::Fixed(count))) => vec![(Some("count"), count)],
            Some(Ok(BufferSize::Percent(percent))) => vec![(Some("percentage"), percent)],
            _ => vec![],
        }
    });
}

fn one(value: impl Into<i64>) -> Samples {
    vec![(None, value.into())]
}

fn buffer(object: &FleetAutoscaler) -> Option<&BufferPolicy> {
    let policy = &object.spec.policy;
    policy.buffer.as_ref().filter(|_| policy.kind == Some(ScalingPolicyKind::Buffer))
}

fn labels(object: &FleetAutoscaler, kind: Option<&'static str>) -> Vec<KeyValue> {
    let ObjectKey { namespace, name } = ObjectKey::of(object);
    let named = [("name", name.as_str()), ("namespace", &namespace), ("fleet_name", &object.spec.fleet_name)];
    let all = named.into_iter().chain(kind.map(|kind| ("type", kind)));
    all.map(|(label, value)| KeyValue::new(label, value.to_owned())).collect()
}
