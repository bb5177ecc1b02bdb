//! Calls to the API server, under the names that Agones' dashboards read. Watches are not counted.

use std::time::Duration;

use http::Method;
use opentelemetry::{
    KeyValue, StringValue,
    metrics::{Counter, Histogram, Meter},
};

use super::ApiError;

const SECONDS: [f64; 11] = [0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0];

pub struct Metrics {
    calls: Counter<u64>,
    duration: Histogram<f64>,
}

impl Metrics {
    pub fn new(meter: &Meter) -> Self {
        let calls = meter.u64_counter("agones_k8s_client_http_request_total");
        let duration = meter.f64_histogram("agones_k8s_client_http_request_duration_seconds");
        Self {
            calls: calls.with_description("Calls to the API server, by status").build(),
            duration: duration.with_description("How long they took").with_boundaries(SECONDS.into()).build(),
        }
    }

    pub fn call(&self, method: &Method, url: &str, outcome: Result<u16, &ApiError>, duration: Duration) {
        let status: StringValue = match outcome {
            Ok(200) => "200".into(),
            Ok(code) | Err(&ApiError::Refused { code, .. }) => code.to_string().into(),
            Err(ApiError::NotFound(_)) => "404".into(),
            Err(ApiError::Conflict(_)) => "409".into(),
            Err(ApiError::Throttled { .. }) => "429".into(),
            Err(_) => "<error>".into(),
        };
        let verb = KeyValue::new("verb", spelled_like("PATCH", method.as_str()));
        self.calls.add(1, &[KeyValue::new("status_code", status), verb.clone()]);
        let endpoint = KeyValue::new("endpoint", spelled_like("gameservers", kind_in(url)));
        self.duration.record(duration.as_secs_f64(), &[endpoint, verb]);
    }
}

/// Makes no copy of the value that most calls have.
fn spelled_like(usual: &'static str, value: &str) -> StringValue {
    if value == usual { usual.into() } else { value.to_owned().into() }
}

/// The plural in a URL. Names and namespaces would make the label's values unbounded.
fn kind_in(url: &str) -> &str {
    let mut segments = url.split(['/', '?']).skip(if url.starts_with("/apis/") { 4 } else { 3 });
    match segments.next() {
        Some("namespaces") => segments.nth(1).unwrap_or("namespaces"),
        plural => plural.unwrap_or_default(),
    }
}
