//! Writes how each request and each call ended into the request log and, if it is being traced, onto its span.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;
use tracing::{Span, info};
use usher_allocation::{Failure, FailureKind, ValidRequest};
use usher_api::keys;
use usher_kube::{ObjectKey, clock};

use super::{
    Routed,
    request_log::{Class, Entry, PassedOver, RequestLog, Verdict},
    retry,
};
use crate::telemetry;

/// A request that has ended.
pub struct Ended<'a> {
    pub result: Result<&'a Routed, &'a Failure>,
    pub namespace: &'a str,
    /// None if it was not valid, or not read.
    pub request: Option<&'a ValidRequest>,
    pub forwarded: bool,
    /// The labels that identify its match.
    pub match_id: Option<String>,
    /// None if it was shed, which would lower the percentiles.
    pub took: Option<Duration>,
}

pub struct Recorder {
    began: Instant,
    log: Mutex<RequestLog>,
}

impl Recorder {
    pub fn new() -> Self {
        Self { began: Instant::now(), log: Mutex::default() }
    }

    /// Runs `read` with the request log and its time.
    pub fn read<T>(&self, read: impl FnOnce(&RequestLog, Duration) -> T) -> T {
        read(&self.log.lock(), self.began.elapsed())
    }

    pub fn request(&self, ended: &Ended<'_>) {
        let failed_over = ended.result.is_ok_and(|routed| !routed.passed_over.is_empty());
        let class = Class { verdict: ended.verdict(), failed_over, forwarded: ended.forwarded };
        let is_wanted = self.log.lock().request(class, ended.took, self.began.elapsed());
        if class.verdict == Verdict::Full && !class.forwarded {
            self.note_refusal(None, ended.namespace, ended.request);
        }
        if is_wanted {
            let entry = ended.entry();
            self.log.lock().describe_request(class, entry);
        }
    }

    fn note_refusal(&self, policy: Option<&ObjectKey>, namespace: &str, request: Option<&ValidRequest>) {
        if let Some(fleet) = request.and_then(only_fleet) {
            self.log.lock().refusal(policy, namespace, fleet, self.began.elapsed());
        }
    }

    /// A request that named no policy counts as a call by the policy with the empty name.
    pub fn direct_request(&self, ended: &Ended<'_>) {
        let failure = ended.result.err();
        if ended.verdict() != Verdict::Refused
            && failure.is_none_or(|failure| failure.kind != FailureKind::Drained)
        {
            self.count_call(&ObjectKey::default(), ended.namespace, ended.request, failure);
        }
    }

    pub fn call(&self, span: &Span, policy: &ObjectKey, request: &ValidRequest, failure: Option<&Failure>) {
        self.count_call(policy, "", Some(request), failure);
        if !span.is_disabled() {
            let fault =
                failure.filter(|failure| verdict_of_call(failure) != Verdict::Full && !failure.refuses_key());
            let outcome = [("outcome", Some(outcome_label(failure).to_owned()))];
            telemetry::describe_span(span, outcome, fault.map(|failure| failure.redacted(Some(request))));
        }
    }

    /// The reason is redacted only if the log wants it, and outside its lock.
    fn count_call(
        &self,
        policy: &ObjectKey,
        namespace: &str,
        request: Option<&ValidRequest>,
        failure: Option<&Failure>,
    ) {
        let verdict = failure.map_or(Verdict::Allocated, verdict_of_call);
        let is_declined = failure.is_some_and(retry::is_declined);
        let is_wanted = self.log.lock().call(policy, verdict, is_declined, self.began.elapsed());
        if verdict == Verdict::Full {
            self.note_refusal(Some(policy), namespace, request);
        }
        if let Some(failure) = failure.filter(|_| is_wanted) {
            let reason = failure.redacted(request.map(|request| &**request));
            self.log.lock().describe_call(policy, is_declined, reason);
        }
    }
}

/// The Fleet that every selector names.
fn only_fleet(request: &ValidRequest) -> Option<&str> {
    let mut named = request.selectors.iter().map(|selector| selector.match_labels.get(keys::FLEET));
    let first = named.next()??;
    (!first.is_empty() && named.all(|other| other == Some(first))).then_some(first)
}

/// The label `outcome` of a call to one cluster.
pub fn outcome_label(failure: Option<&Failure>) -> &'static str {
    match failure {
        None => "allocated",
        Some(failure) if verdict_of_call(failure) == Verdict::Full => "full",
        Some(failure) if failure.refuses_key() => "refused",
        Some(Failure { maybe_written: true, .. }) => "unknown",
        Some(_) => "not_written",
    }
}

/// A request that a cluster turns down for the request's own sake says nothing of its health.
fn verdict_of_call(failure: &Failure) -> Verdict {
    match failure.kind {
        FailureKind::Full | FailureKind::OnlySuspect => Verdict::Full,
        FailureKind::Unavailable | FailureKind::DeadlineExceeded => Verdict::Failed,
        _ => Verdict::Refused,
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

    /// One line for each request that names a match, so that its story can be found after its server has gone.
    pub fn log_match(&self) {
        if let Some(match_id) = &self.match_id {
            let Entry { verdict, namespace, fleet, cluster, server, error, forwarded, .. } = self.entry();
            let outcome = format!("{verdict:?}").to_lowercase();
            info!(
                r#match = match_id,
                outcome, namespace, fleet, cluster, server, error, forwarded, "a match asked for a server"
            );
        }
    }

    fn verdict(&self) -> Verdict {
        let Err(failure) = self.result else { return Verdict::Allocated };
        match failure.kind {
            FailureKind::Full | FailureKind::OnlySuspect => Verdict::Full,
            FailureKind::Invalid(_) => Verdict::Refused,
            _ if failure.refuses_key() => Verdict::Refused,
            _ => Verdict::Failed,
        }
    }

    fn entry(&self) -> Entry {
        let (routed, request) = (self.result.ok(), self.request.map(|request| &**request));
        let labels = match routed {
            Some(routed) => Some(&routed.allocation.metadata.labels),
            None => self.request.and_then(|request| Some(&request.selectors.first()?.match_labels)),
        };
        let passed_over = routed.into_iter().flat_map(|routed| &routed.passed_over).map(|passed| {
            PassedOver { cluster: passed.cluster.to_string(), reason: passed.message.redacted(request) }
        });
        // Nothing has bounded the length of what a caller or a remote gateway calls these.
        let name = |text: &str| format!("{text:.253}");
        Entry {
            time: clock::now(),
            verdict: self.verdict(),
            duration_ms: self.took.unwrap_or_default().as_micros() as f64 / 1000.0,
            namespace: name(self.namespace),
            fleet: labels.and_then(|labels| labels.get(keys::FLEET)).map(|fleet| name(fleet)),
            match_id: self.match_id.clone(),
            forwarded: self.forwarded,
            passed_over: passed_over.collect(),
            cluster: routed.map(|routed| routed.cluster.to_string()),
            server: routed.map(|routed| name(&routed.allocation.name)),
            error: self.result.err().map(|error| format!("{:.2000}", error.redacted(request))),
            trace_id: telemetry::trace_id().map(|id| id.to_string()),
        }
    }
}
