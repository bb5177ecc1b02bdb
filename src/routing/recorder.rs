//! Writes how each request and each call ended into the journal and, if it is being traced, onto its span.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;
use tracing::Span;

use super::{
    Error, Reason, Routed,
    discretion::{account_of, conceal},
    journal::{Entry, Journal, PassedOver, Verdict},
    outcome::Outcome,
};
use crate::{
    allocation::ValidRequest, ambient, cluster::ObjectKey, resources::keys, telemetry,
    wire::headers::Certainty,
};

/// A request that has ended.
pub struct Ended<'a> {
    pub result: Result<&'a Routed, &'a Error>,
    pub namespace: &'a str,
    /// None if it was not valid, or not read.
    pub request: Option<&'a ValidRequest>,
    pub forwarded: bool,
    /// None if it was turned away, which would flatter the latency.
    pub took: Option<Duration>,
}

pub struct Recorder {
    began: Instant,
    journal: Mutex<Journal>,
}

impl Recorder {
    pub fn new() -> Self {
        Self { began: Instant::now(), journal: Mutex::default() }
    }

    /// Runs `look` with the journal and its time.
    pub fn read<T>(&self, look: impl FnOnce(&Journal, Duration) -> T) -> T {
        look(&self.journal.lock(), self.began.elapsed())
    }

    pub fn request(&self, ended: &Ended<'_>) {
        let notable = !ended.result.is_ok_and(|routed| routed.passed_over.is_empty());
        let is_wanted =
            self.journal.lock().request(ended.verdict(), notable, ended.took, self.began.elapsed());
        if is_wanted {
            let entry = ended.entry();
            self.journal.lock().describe_request(entry);
        }
    }

    /// A request that named no policy counts as a call by the policy with the empty name.
    pub fn direct_request(&self, ended: &Ended<'_>) {
        let reason = || ended.result.err().map(|error| account_of(error, ended.request));
        let policy = ObjectKey::default();
        match ended.result {
            Err(Error::Unavailable { message, .. }) if message == Reason::DRAINED => {}
            Err(Error::Unavailable { certainty: Some(Certainty::Declined), .. }) => {
                self.count_call(&policy, Verdict::Refused, reason);
                self.journal.lock().declined(&policy, reason);
            }
            _ if ended.verdict() == Verdict::Refused => {}
            _ => self.count_call(&policy, ended.verdict(), reason),
        }
    }

    pub fn call(&self, span: &Span, policy: &ObjectKey, request: &ValidRequest, outcome: &Outcome) {
        let (verdict, failure) = match outcome {
            Outcome::Allocated(..) => (Verdict::Allocated, None),
            Outcome::Full | Outcome::OnlySuspect => (Verdict::Full, None),
            Outcome::KeyRefused { .. } => (Verdict::Refused, None),
            // One request that a cluster declines for the request's own sake says nothing of its health.
            Outcome::NotWritten(failure) | Outcome::Unknown(failure) => {
                (if failure.is_clusters_fault { Verdict::Failed } else { Verdict::Refused }, Some(failure))
            }
        };
        let reason = || failure.map(|failure| conceal(&failure.reason, Some(request)));
        self.count_call(policy, verdict, reason);
        if matches!(outcome, Outcome::NotWritten(failure) if failure.declines_request()) {
            self.journal.lock().declined(policy, reason);
        }
        if !span.is_disabled() {
            telemetry::describe_span(span, [("outcome", Some(outcome.label().to_owned()))], reason());
        }
    }

    fn count_call(&self, policy: &ObjectKey, verdict: Verdict, reason: impl FnOnce() -> Option<String>) {
        let is_wanted = self.journal.lock().call(policy, verdict, self.began.elapsed());
        if let Some(reason) = is_wanted.then(reason).flatten() {
            self.journal.lock().describe_failure(policy, reason);
        }
    }
}

impl Ended<'_> {
    /// Call it within the request's span.
    pub fn describe_span(&self) {
        let span = Span::current();
        if span.is_disabled() {
            return;
        }
        let Entry { verdict, fleet, cluster, server, error, .. } = self.entry();
        let outcome = Some(format!("{verdict:?}").to_lowercase());
        let attributes = [("outcome", outcome), ("fleet", fleet), ("cluster", cluster), ("server", server)];
        telemetry::describe_span(&span, attributes, error.filter(|_| verdict == Verdict::Failed));
    }

    fn verdict(&self) -> Verdict {
        match self.result {
            Ok(_) => Verdict::Allocated,
            Err(Error::Full | Error::Unavailable { certainty: Some(Certainty::OnlySuspect), .. }) => {
                Verdict::Full
            }
            Err(Error::Invalid(_) | Error::KeyRefused { .. }) => Verdict::Refused,
            Err(_) => Verdict::Failed,
        }
    }

    fn entry(&self) -> Entry {
        let routed = self.result.ok();
        let labels = match routed {
            Some(routed) => Some(&routed.allocation.metadata.labels),
            None => self.request.and_then(|request| Some(&request.selectors.first()?.match_labels)),
        };
        let passed_over = routed.into_iter().flat_map(|routed| &routed.passed_over).map(|passed| {
            PassedOver { cluster: passed.cluster.to_string(), reason: conceal(&passed.reason, self.request) }
        });
        // Nothing has bounded the length of what a caller or a remote gateway calls these.
        let name = |text: &str| format!("{text:.253}");
        Entry {
            time: ambient::now(),
            verdict: self.verdict(),
            duration_ms: self.took.unwrap_or_default().as_micros() as f64 / 1000.0,
            namespace: name(self.namespace),
            fleet: labels.and_then(|labels| labels.get(keys::FLEET)).map(|fleet| name(fleet)),
            forwarded: self.forwarded,
            passed_over: passed_over.collect(),
            cluster: routed.map(|routed| routed.cluster.to_string()),
            server: routed.map(|routed| name(&routed.allocation.name)),
            error: self.result.err().map(|error| format!("{:.2000}", account_of(error, self.request))),
            trace_id: telemetry::trace_id().map(|id| id.to_string()),
        }
    }
}
