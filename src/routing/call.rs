//! What comes with a request beside its body. The headers are the same at every front door.

use std::time::Duration;

use http::HeaderMap;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::Witness;
use crate::{
    allocation::{Attempt, Cause, Key, Violation},
    config::{parse_bool, parse_duration},
    wire::headers,
};

const LONGEST_WAIT: Duration = Duration::from_mins(5);

#[derive(Clone, Debug, Default)]
pub struct Call {
    pub deadline: Option<Instant>,
    pub key: Option<Key>,
    /// The attempt of the gateway that forwarded it.
    pub forwarded: Option<Attempt>,
    /// Whether the key may have been served already, by any cluster.
    pub is_retry: bool,
    /// How long to keep trying while there is no server.
    pub wait: Duration,
    pub actions_must_fit: bool,
    /// Cancelled if a keyed request's caller leaves.
    pub left: CancellationToken,
    pub witness: Option<Witness>,
}

impl Call {
    pub fn from_headers(headers: &HeaderMap) -> Result<Self, Violation> {
        let text = |bytes| str::from_utf8(bytes).ok();
        // The two marks of a retry are counts to gRPC, and switches to people.
        let is_on = |bytes| {
            text(bytes).and_then(|t| t.parse().map(|n: u32| n > 0).ok().or_else(|| parse_bool(t).ok()))
        };
        let switch = |name| {
            Ok::<_, Violation>(parsed(headers, name, "must be true or false", is_on)?.unwrap_or(false))
        };
        let timeout = parsed(
            headers,
            headers::TIMEOUT,
            "must be digits and a unit, such as 500m or 5S",
            headers::parse_timeout,
        )?;
        let wait = parsed(headers, headers::WAIT, "must be a duration of at most 5m, such as 5s", |bytes| {
            parse_duration(text(bytes)?).ok().filter(|wait| *wait <= LONGEST_WAIT)
        })?;
        Ok(Self {
            deadline: timeout.and_then(|timeout| Instant::now().checked_add(timeout)),
            key: single(headers, headers::KEY)?.map(Key::parse).transpose()?,
            forwarded: parsed(headers, headers::ATTEMPT, "must be 32 hexadecimal digits", Attempt::parse)?,
            is_retry: switch(headers::RETRY)? || switch(headers::GRPC_RETRY)?,
            wait: wait.unwrap_or_default(),
            actions_must_fit: switch(headers::FIT)?,
            ..Self::default()
        })
    }
}

fn parsed<'a, T>(
    headers: &'a HeaderMap,
    name: &'static str,
    rule: &str,
    parse: impl FnOnce(&'a [u8]) -> Option<T>,
) -> Result<Option<T>, Violation> {
    single(headers, name)?
        .map(|value| parse(value).ok_or_else(|| Violation::new(name, Cause::Invalid, rule)))
        .transpose()
}

fn single<'a>(headers: &'a HeaderMap, name: &'static str) -> Result<Option<&'a [u8]>, Violation> {
    let mut values = headers.get_all(name).into_iter().map(|value| value.as_bytes().trim_ascii());
    let first = values.next();
    if values.any(|other| Some(other) != first) {
        return Err(Violation::new(name, Cause::Duplicate, "was given twice, with different values"));
    }
    Ok(first)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn call(pairs: &[(&'static str, &str)]) -> Result<Call, Violation> {
        Call::from_headers(
            &pairs
                .iter()
                .map(|(name, value)| (name.parse().unwrap(), value.as_bytes().try_into().unwrap()))
                .collect(),
        )
    }

    #[test]
    fn a_retry_is_marked_by_either_header() {
        for (mark, is_retry) in [
            ((headers::RETRY, "True"), true),
            ((headers::RETRY, "3"), true),
            ((headers::RETRY, "false"), false),
            ((headers::GRPC_RETRY, "2"), true),
            ((headers::GRPC_RETRY, "0"), false),
        ] {
            assert_eq!(call(&[mark]).unwrap().is_retry, is_retry, "{mark:?}");
        }
    }

    #[test]
    fn a_bad_header_is_refused_by_name() {
        let long = "k".repeat(257);
        for pairs in [
            &[(headers::KEY, " ")][..],
            &[(headers::KEY, &long)],
            &[(headers::KEY, "é")],
            &[(headers::KEY, "a"), (headers::KEY, "b")],
            &[(headers::TIMEOUT, "5s")],
            &[(headers::WAIT, "1h")],
            &[(headers::WAIT, "soon")],
            &[(headers::RETRY, "perhaps")],
            &[(headers::ATTEMPT, "+1")],
        ] {
            assert_eq!(call(pairs).unwrap_err().field, pairs[0].0);
        }
    }
}
