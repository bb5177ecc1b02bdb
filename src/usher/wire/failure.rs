//! Between a [`Failure`] and a gRPC status. Headers carry its kind, so that no gateway has to parse another's message.

use tonic::{Code, Status, metadata::MetadataValue};
use usher_allocation::{Failure, FailureKind, Message};

use super::headers;

// The values of the header `usher-outcome`.
const FULL: &str = "full";
/// A request without [`headers::LIVE_NODES_ONLY`] would be served.
const ONLY_SUSPECT: &str = "only-suspect";
/// Nothing was allocated, and other requests would fare no better.
const NOT_WRITTEN: &str = "not-written";
/// Nothing was allocated, for a reason to do with this request.
pub const DECLINED: &str = "declined";
/// The key cannot be served, here or anywhere.
const KEY_REFUSED: &str = "key-refused";

/// The kinds that their outcome does not tell apart.
const CAUSES: [(&str, FailureKind); 2] =
    [("drained", FailureKind::Drained), ("key-ended", FailureKind::KeyEnded)];

pub fn code_of(failure: &Failure) -> Code {
    match failure.kind {
        FailureKind::Invalid(_) => Code::InvalidArgument,
        FailureKind::NoPolicy | FailureKind::KeyReused | FailureKind::KeyEnded => Code::FailedPrecondition,
        FailureKind::Full => Code::ResourceExhausted,
        FailureKind::OnlySuspect
        | FailureKind::Drained
        | FailureKind::Declined
        | FailureKind::Unavailable => Code::Unavailable,
        FailureKind::DeadlineExceeded => Code::DeadlineExceeded,
        FailureKind::KeyContended => Code::Aborted,
    }
}

fn outcome_of(failure: &Failure) -> Option<&'static str> {
    match failure.kind {
        FailureKind::Full => Some(FULL),
        FailureKind::KeyReused | FailureKind::KeyEnded | FailureKind::KeyContended => Some(KEY_REFUSED),
        FailureKind::DeadlineExceeded => None,
        _ if failure.maybe_written => None,
        FailureKind::OnlySuspect => Some(ONLY_SUSPECT),
        FailureKind::Unavailable => Some(NOT_WRITTEN),
        FailureKind::Invalid(_) | FailureKind::NoPolicy | FailureKind::Drained | FailureKind::Declined => {
            Some(DECLINED)
        }
    }
}

pub fn write_failure(failure: impl Into<Failure>) -> Status {
    let failure = failure.into();
    let mut status = Status::new(code_of(&failure), failure.message.as_str());
    let cause = CAUSES.into_iter().find_map(|(name, kind)| (kind == failure.kind).then_some(name));
    for (header, value) in [(headers::OUTCOME, outcome_of(&failure)), (headers::CAUSE, cause)] {
        if let Some(value) = value {
            status.metadata_mut().insert(header, MetadataValue::from_static(value));
        }
    }
    status.metadata_mut().insert(headers::OWN_BYTES, failure.message.own_bytes().into());
    status
}

/// An error from a remote gateway. Its code alone proves nothing: Agones' code for "full" is a setting, and proxies
/// send RESOURCE_EXHAUSTED for reasons of their own.
pub fn read_failure(status: &Status) -> Failure {
    let (text, header) = (status.message(), |name| status.metadata().get(name)?.to_str().ok());
    let own = header(headers::OWN_BYTES).and_then(|bytes| bytes.parse().ok());
    let message = Message::with_own_bytes(text.to_owned(), own.unwrap_or(0));
    let cause =
        CAUSES.into_iter().find_map(|(name, kind)| (header(headers::CAUSE) == Some(name)).then_some(kind));
    let kind = match header(headers::OUTCOME) {
        Some(FULL) => FailureKind::Full,
        Some(ONLY_SUSPECT) => FailureKind::OnlySuspect,
        Some(NOT_WRITTEN) => FailureKind::Unavailable,
        Some(DECLINED) => cause.unwrap_or(FailureKind::Declined),
        Some(KEY_REFUSED) if status.code() == Code::Aborted => FailureKind::KeyContended,
        Some(KEY_REFUSED) => cause.unwrap_or(FailureKind::KeyReused),
        // Stock Agones sends only a message. It validates before it does anything else.
        _ if own.is_none() && text.contains(Failure::FULL) => FailureKind::Full,
        _ if own.is_none() && text.starts_with("GameServerAllocation") && text.contains(" is invalid") => {
            FailureKind::Declined
        }
        _ => return Failure::unconfirmed(Message::from(format!("{:?}: ", status.code())).then(message)),
    };
    let failure = Failure::new(kind, message);
    // A refused key may have lost a race after it allocated.
    let refuses_key = failure.refuses_key();
    failure.maybe_written(refuses_key)
}

#[cfg(test)]
mod tests {
    use super::*;
    use FailureKind::*;

    #[test]
    fn a_failure_keeps_its_kind_and_its_quotation_across_gateways_whatever_it_says() {
        let message = Message::from("né: ").then(Message::quote(Failure::FULL));
        for kind in [Full, OnlySuspect, Drained, Declined, Unavailable, KeyReused, KeyEnded, KeyContended] {
            let read = read_failure(&write_failure(Failure::new(kind.clone(), message.clone())));
            assert_eq!(
                (read.maybe_written, &read.kind, &read.message),
                (read.refuses_key(), &kind, &message)
            );
        }
        for kind in [Declined, Unavailable, DeadlineExceeded] {
            let read = read_failure(&write_failure(Failure::new(kind, message.clone()).maybe_written(true)));
            assert_eq!((read.kind, read.maybe_written), (Unavailable, true));
        }
    }

    #[test]
    fn only_what_agones_says_in_so_many_words_is_certain() {
        let invalid = "GameServerAllocation.allocation.agones.dev \"\" is invalid: spec";
        for (status, expected) in [
            (Status::resource_exhausted(Failure::FULL), (Full, false)),
            (Status::unavailable(Failure::FULL), (Full, false)),
            (Status::unknown(invalid), (Declined, false)),
            (Status::resource_exhausted("rate limited by a proxy"), (Unavailable, true)),
            (Status::unavailable("upstream reset"), (Unavailable, true)),
            (Status::unknown("could not update the selected GameServer"), (Unavailable, true)),
        ] {
            let read = read_failure(&status);
            assert_eq!((read.kind, read.maybe_written), expected, "{status:?}");
        }
    }
}
