//! Calls to the API server, under the names that Agones' dashboards read. Watches are not counted.

use std::time::Duration;

use http::Method;
use opentelemetry::{
    KeyValue,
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
        let status = match outcome {
            Ok(code) | Err(&ApiError::Refused { code, .. }) => code.to_string(),
            Err(ApiError::NotFound(_)) => "404".to_owned(),
            Err(ApiError::Conflict(_)) => "409".to_owned(),
            Err(ApiError::Throttled { .. }) => "429".to_owned(),
            Err(_) => "<error>".to_owned(),
        };
        let verb = KeyValue::new("verb", method.to_string());
        self.calls.add(1, &[verb.clone(), KeyValue::new("status_code", status)]);
        self.duration
            .record(duration.as_secs_f64(), &[verb, KeyValue::new("endpoint", kind_in(url).to_owned())]);
    }
}

/// The plural in a URL. Names and namespaces would make the label's values unbounded.
fn kind_in(url: &str) -> &str {
    let mut segments = url.split(['/', '?']).skip(if url.starts_with("/apis/") { 4 } else { 3 });
    match segments.next() {
        Some("namespaces") => segments.nth(1).unwrap_or("namespaces"),
        plural => plural.unwrap_or_default(),
    }
}
