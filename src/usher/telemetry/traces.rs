//! Carrying a trace across a call, and describing its spans. With no collector, spans are disabled and all of
//! this returns at once.

use std::collections::HashMap;

use http::HeaderMap;
use opentelemetry::{
    Context, TraceId,
    propagation::TextMapPropagator,
    trace::{Status, TraceContextExt as _},
};
use opentelemetry_sdk::propagation::TraceContextPropagator;
use tracing::Span;
use tracing_opentelemetry::OpenTelemetrySpanExt as _;

const TRACE_HEADERS: [&str; 2] = ["traceparent", "tracestate"];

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

/// That of the span that this thread is in.
pub fn trace_id() -> Option<TraceId> {
    let id = Context::map_current(|context| context.span().span_context().trace_id());
    (id != TraceId::INVALID).then_some(id)
}

/// Adds the attributes that have a value, and with a `failure` marks the span as an error.
pub fn describe_span<const N: usize>(
    span: &Span,
    attributes: [(&'static str, Option<String>); N],
    failure: Option<String>,
) {
    for (name, value) in attributes {
        value.into_iter().for_each(|value| span.set_attribute(name, value));
    }
    if let Some(failure) = failure {
        span.set_status(Status::error(failure));
    }
}
