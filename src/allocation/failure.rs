//! Why a request got no server. This one type goes all the way from a write to the reply, and across gateways.

use std::{collections::BTreeSet, time::Duration};

use usher_api::Violation;
use usher_kube::ApiError;

use super::{Request, request::describe_violations};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    pub kind: FailureKind,
    pub message: Message,
    /// A write may have been stored. If it shows, it is taken back.
    pub maybe_written: bool,
    /// When the cluster has said that it will be ready again.
    pub retry_after: Option<Duration>,
}

/// Sorted by what can be done next.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum FailureKind {
    Invalid(Vec<Violation>),
    /// The request is routed by policy, and selects none.
    NoPolicy,
    /// The cluster is healthy, and no server matches.
    Full,
    /// Servers match only on nodes that look dead, and the request asked for live ones.
    OnlySuspect,
    Drained,
    /// The cluster cannot serve this request, but would serve another.
    Declined,
    /// The cluster is at fault, and other requests would fare no better.
    Unavailable,
    DeadlineExceeded,
    KeyReused,
    KeyEnded,
    KeyContended,
}

impl Failure {
    /// Agones' own words, by which its clients and allocators know a full cluster.
    pub const FULL: &str = "there is no available GameServer to allocate";

    pub fn new(kind: FailureKind, message: impl Into<Message>) -> Self {
        Self { kind, message: message.into(), maybe_written: false, retry_after: None }
    }

    pub fn unavailable(message: impl Into<Message>) -> Self {
        Self::new(FailureKind::Unavailable, message)
    }

    pub fn declined(message: impl Into<Message>) -> Self {
        Self::new(FailureKind::Declined, message)
    }

    /// The cluster gave no verdict on a write.
    pub fn unconfirmed(message: impl Into<Message>) -> Self {
        Self::unavailable(message).maybe_written(true)
    }

    pub fn throttled(pause: Duration) -> Self {
        let message =
            format!("the API server is overloaded, and has asked for a pause of {} ms", pause.as_millis());
        Self { retry_after: Some(pause), ..Self::unavailable(message) }
    }

    /// Adds what earlier steps of the request may have done.
    #[must_use]
    pub fn maybe_written(self, maybe: bool) -> Self {
        Self { maybe_written: self.maybe_written || maybe, ..self }
    }

    /// Whether the key cannot be served, here or anywhere.
    pub fn refuses_key(&self) -> bool {
        matches!(self.kind, FailureKind::KeyReused | FailureKind::KeyEnded | FailureKind::KeyContended)
    }

    /// What may be logged, or shown to others than the caller.
    pub fn redacted(&self, request: Option<&Request>) -> String {
        let FailureKind::Invalid(violations) = &self.kind else { return self.message.redacted(request) };
        // A violation quotes its value.
        let fields: Vec<_> = violations.iter().take(3).map(|violation| &*violation.field).collect();
        format!("the request is invalid: {:.200}", fields.join(", "))
    }
}

/// With the usual message of its kind.
impl From<FailureKind> for Failure {
    fn from(kind: FailureKind) -> Self {
        let message = match &kind {
            FailureKind::Invalid(violations) => Message::quote(describe_violations(violations)),
            FailureKind::NoPolicy => "no multi-cluster allocation policy is specified".into(),
            FailureKind::Full => Self::FULL.into(),
            FailureKind::OnlySuspect => {
                "most of its nodes look dead, and no server matches on the others".into()
            }
            FailureKind::Drained => "it is drained".into(),
            FailureKind::Declined => "it declined the request".into(),
            FailureKind::Unavailable => "it is unavailable".into(),
            FailureKind::DeadlineExceeded => "the deadline passed before a server was allocated".into(),
            FailureKind::KeyReused => "idempotency-key was already used with a different request".into(),
            FailureKind::KeyEnded => "idempotency-key belongs to an allocation that has ended".into(),
            FailureKind::KeyContended => {
                "idempotency-key is in use by a concurrent request; try again".into()
            }
        };
        Self::new(kind, message)
    }
}

impl From<Vec<Violation>> for Failure {
    fn from(violations: Vec<Violation>) -> Self {
        FailureKind::Invalid(violations).into()
    }
}

impl From<Violation> for Failure {
    fn from(violation: Violation) -> Self {
        vec![violation].into()
    }
}

/// Text that knows where usher's own words end. What follows quotes an API server, a webhook or a remote, and so
/// may repeat the request's annotations, which often hold tokens.
#[derive(Clone, Debug, Default, PartialEq, Eq, derive_more::Display)]
#[display("{text}")]
pub struct Message {
    text: String,
    own: usize,
}

/// A shorter word gives nothing away, and would be found in every sentence.
const SHORTEST_SECRET: usize = 3;

impl Message {
    pub fn quote(text: impl Into<String>) -> Self {
        Self::with_own_bytes(text.into(), 0)
    }

    /// Only the first `own` bytes of `text` are usher's.
    pub fn with_own_bytes(text: String, own: usize) -> Self {
        Self { own: text.floor_char_boundary(own), text }
    }

    pub fn own_bytes(&self) -> usize {
        self.own
    }

    /// Appends. Everything after the first quotation counts as part of it.
    #[must_use]
    pub fn then(mut self, next: impl Into<Self>) -> Self {
        let next = next.into();
        self.own += if self.own == self.text.len() { next.own } else { 0 };
        self.text += &next.text;
        self
    }

    pub fn join(parts: impl IntoIterator<Item = Self>, separator: &str) -> Self {
        parts.into_iter().reduce(|joined, next| joined.then(separator).then(next)).unwrap_or_default()
    }

    #[must_use]
    pub fn truncated(mut self, bytes: usize) -> Self {
        self.text.truncate(self.text.floor_char_boundary(bytes));
        Self::with_own_bytes(self.text, self.own)
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// Hides each quoted word that begins a word of the request's annotations, since a value may have been
    /// escaped or cut short. Hiding one of usher's own words would only tell a reader that an annotation has it.
    pub fn redacted(&self, request: Option<&Request>) -> String {
        let is_break = |c: char| !c.is_alphanumeric();
        let values = request.into_iter().flat_map(|request| request.metadata.annotations.values());
        let secrets: BTreeSet<&str> = values.flat_map(|value| value.split(is_break)).collect();
        let (own, quoted) = self.text.split_at(self.own);
        let mut shown = own.to_owned();
        for piece in quoted.split_inclusive(is_break) {
            let word = piece.trim_end_matches(is_break);
            let begins_one = secrets.range(word..).next().is_some_and(|whole| whole.starts_with(word));
            shown += if word.len() >= SHORTEST_SECRET && begins_one { "***" } else { word };
            shown += &piece[word.len()..];
        }
        shown
    }
}

impl From<String> for Message {
    fn from(text: String) -> Self {
        Self { own: text.len(), text }
    }
}

impl From<&str> for Message {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl From<&ApiError> for Message {
    fn from(error: &ApiError) -> Self {
        let text = error.to_string();
        let quoted = match error {
            ApiError::Refused { message, .. } | ApiError::Unknown(message) => message.len(),
            _ => 0,
        };
        let own = text.len() - quoted;
        Self { text, own }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_hidden_however_it_was_quoted_but_never_in_ushers_own_words() {
        let mut request = Request::default();
        request.metadata.annotations.insert("a".into(), r#"{"token":"s3cr3tt0k3n"}"#.into());
        request.metadata.annotations.insert("b".into(), "1 server".into());
        let refused =
            |message: &str| Message::from(&ApiError::Refused { code: 422, message: message.into() });
        for (message, expected) in [
            (Message::from(&ApiError::TimedOut), "the API server did not answer in time"),
            (Message::quote("could not connect to 10.0.0.1:443"), "could not connect to 10.0.0.1:443"),
            (Message::quote(r#"denied: "{\"token\":\"s3cr3tt0k3n\"}""#), r#"denied: "{\"***\":\"***\"}""#),
            (refused("no server"), "the API server refused the request (422): no ***"),
            (Message::from("server: ").then(Message::quote("s3cr3tt0k3n")).truncated(15), "server: ***"),
            (Message::join([Message::quote("s3cr3tt"), "server".into()], "; "), "***; ***"),
        ] {
            assert_eq!(message.redacted(Some(&request)), expected);
        }
    }
}
