//! A write's place in the trace of each request that shares it. With none being traced, it holds nothing.

use tracing::{Span, field::Empty, info_span};

use super::{Write, WriteOutcome};

pub struct WriteTrace(Vec<Span>);

impl WriteTrace {
    pub fn begin(write: &Write) -> Self {
        let under = |request: &Span| {
            let span = info_span!(
                parent: request,
                "write",
                otel.kind = "client",
                otel.status_code = Empty,
                server = %write.server,
                requests = write.ops,
                outcome = Empty,
            );
            span.in_scope(|| ());
            span
        };
        Self(write.spans.iter().map(under).collect())
    }

    /// The one that the API server is told of, since a call can name only one parent.
    pub fn span(&self) -> Span {
        self.0.first().cloned().unwrap_or_else(Span::none)
    }

    pub fn end(self, outcome: &WriteOutcome) {
        for span in self.0 {
            // A span lasts from when it is first entered until it is last left.
            let _entered = span.enter();
            span.record("outcome", <&str>::from(outcome));
            if !matches!(outcome, WriteOutcome::Stored(_) | WriteOutcome::Conflict) {
                span.record("otel.status_code", "error");
            }
        }
    }
}
