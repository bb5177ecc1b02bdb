//! Saying why a request failed without repeating its annotations, which often hold tokens.

use std::collections::BTreeSet;

use super::{Error, outcome::Outcome};
use crate::allocation::ValidRequest;

/// A shorter word gives nothing away, and would be found in every sentence.
const SHORTEST_WORD: usize = 3;
/// What follows these is from an API server, its webhooks or stock Agones' validation, and may repeat the request.
const QUOTATIONS: [&str; 3] =
    ["the API server refused the request", "the call to the API server failed", " is invalid"];

/// An invalid request's own messages quote it, so only its fields are named.
pub fn account_of(error: &Error, request: Option<&ValidRequest>) -> String {
    match error {
        Error::Invalid(violations) => {
            let fields: Vec<_> = violations.iter().take(3).map(|violation| &*violation.field).collect();
            format!("the request is invalid: {:.200}", fields.join(", "))
        }
        _ => conceal(&error.to_string(), request),
    }
}

/// Leaves usher's own words alone: hiding one of those would only tell a reader that an annotation has it.
pub fn conceal(reason: &str, request: Option<&ValidRequest>) -> String {
    let (own, quoted) = split_at_quotation(reason);
    own.to_owned() + &without_words_of(annotations(request), quoted)
}

/// What is held against a remote is logged, and shown for as long as it fails, so it is concealed at its source.
pub fn with_discretion(mut outcome: Outcome, request: &ValidRequest) -> Outcome {
    match &mut outcome {
        // Stock Agones or a proxy may have said anything.
        Outcome::Unknown(failure) => {
            failure.reason = without_words_of(annotations(Some(request)), &failure.reason);
        }
        Outcome::NotWritten(failure) if failure.is_clusters_fault => {
            failure.reason = conceal(&failure.reason, Some(request));
        }
        _ => {}
    }
    outcome
}

fn annotations(request: Option<&ValidRequest>) -> impl Iterator<Item = &String> {
    request.into_iter().flat_map(|request| request.metadata.annotations.values())
}

/// A reason crosses gateways as plain text, and nothing marks where a quotation ends, so it runs to the end.
fn split_at_quotation(reason: &str) -> (&str, &str) {
    let starts = QUOTATIONS.iter().filter_map(|opening| Some(reason.find(opening)? + opening.len()));
    reason.split_at(starts.min().unwrap_or(reason.len()))
}

/// It goes by words, because a value may have been escaped or cut short on its way into `text`.
fn without_words_of<'a>(values: impl Iterator<Item = &'a String>, text: &str) -> String {
    let is_break = |c: char| !c.is_alphanumeric();
    let secret: BTreeSet<&str> = values.flat_map(|value| value.split(is_break)).collect();
    let mut shown = String::with_capacity(text.len());
    for piece in text.split_inclusive(is_break) {
        let word = piece.trim_end_matches(is_break);
        let begins_one = secret.range(word..).next().is_some_and(|whole| whole.starts_with(word));
        shown += if word.len() >= SHORTEST_WORD && begins_one { "***" } else { word };
        shown += &piece[word.len()..];
    }
    shown
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::ApiError;

    #[test]
    fn only_what_others_wrote_is_a_quotation() {
        for (reason, quoted) in [
            (Error::Full.to_string(), ""),
            (format!("asia: {}", ApiError::TimedOut), ""),
            (
                ApiError::Refused { code: 422, message: "x is invalid".into() }.to_string(),
                " (422): x is invalid",
            ),
            (ApiError::Unknown("x".into()).to_string(), ": x"),
            (r#"GameServerAllocation "" is invalid: x"#.to_owned(), ": x"),
        ] {
            assert_eq!(split_at_quotation(&reason).1, quoted);
        }
    }

    #[test]
    fn a_value_is_hidden_however_it_was_quoted() {
        let values = [r#"{"token":"s3cr3tt0k3n"}"#.to_owned(), "1".to_owned()];
        for (text, expected) in [
            ("could not connect to 10.0.0.1:443", "could not connect to 10.0.0.1:443"),
            (r#"denied: "{\"token\":\"s3cr3tt0k3n\"}""#, r#"denied: "{\"***\":\"***\"}""#),
            ("denied: s3cr3tt; us: full", "denied: ***; us: full"),
        ] {
            assert_eq!(without_words_of(values.iter(), text), expected);
        }
    }
}
