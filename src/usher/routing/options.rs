//! What comes with a request beside what it asks for. The headers are the same at every front door.

use std::{sync::Arc, time::Duration};

use http::HeaderMap;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use usher_allocation::{ACKNOWLEDGEMENT_TRIES, Attempt, Cause, Key, Violation};
use usher_api::{parse_bool, parse_duration};

use super::{Routed, regions::Preference};
use crate::wire::{headers, pb::usher::AllocateRequest};

const LONGEST_WAIT: Duration = Duration::from_mins(5);
const USUAL_ACKNOWLEDGEMENT: Duration = Duration::from_secs(5);
const LONGEST_ACKNOWLEDGEMENT: Duration = Duration::from_mins(1);

/// Is told of an allocation, whether or not its caller is still there.
pub type AuditHook = Arc<dyn Fn(&Routed) + Send + Sync>;

#[derive(Clone, Default)]
pub struct Options {
    pub deadline: Option<Instant>,
    pub key: Option<Key>,
    /// The attempt of the gateway that forwarded it.
    pub forwarded: Option<Attempt>,
    /// That gateway has other clusters to try before a node that looks dead.
    pub live_nodes_only: bool,
    /// Whether the key may have been served already, by any cluster.
    pub is_retry: bool,
    /// How long to wait while there is no server.
    pub wait: Duration,
    pub actions_must_fit: bool,
    pub regions: Preference,
    /// How long each game has to acknowledge, if it must.
    pub acknowledge: Option<Duration>,
    /// Whether the caller is to get a release token even without a key.
    pub may_release: bool,
    /// Cancelled if a keyed request's caller leaves.
    pub left: CancellationToken,
    pub audit: Option<AuditHook>,
}

impl Options {
    pub fn from_headers(headers: &HeaderMap) -> Result<Self, Violation> {
        let switch =
            |name| parsed(headers, name, "must be true or false", parse_switch).map(|on| on == Some(true));
        let rule = "must be digits and a unit, such as 500m or 5S";
        let timeout =
            parsed(headers, headers::TIMEOUT, rule, |text| headers::parse_timeout(text.as_bytes()))?;
        let wait = parsed(headers, headers::WAIT, "must be a duration of at most 5m, such as 5s", |text| {
            parse_duration(text).ok().filter(|wait| *wait <= LONGEST_WAIT)
        })?;
        let rule = "must be true, false, or a duration from 1ms to 1m";
        let acknowledge = parsed(headers, headers::ACKNOWLEDGE, rule, parse_acknowledge)?;
        let regions =
            parsed(headers, headers::REGIONS, "must be names of regions, joined by commas", |text| {
                Some(text.split(',').map(str::to_owned).collect())
            })?;
        let attempt = |text: &str| Attempt::parse(text.as_bytes());
        Ok(Self {
            regions: Preference::order(headers::REGIONS, regions.unwrap_or_default())?,
            acknowledge: acknowledge.flatten(),
            deadline: timeout.and_then(|timeout| Instant::now().checked_add(timeout)),
            key: single(headers, headers::KEY)?.map(Key::parse).transpose()?,
            forwarded: parsed(headers, headers::ATTEMPT, "must be 32 hexadecimal digits", attempt)?,
            live_nodes_only: switch(headers::LIVE_NODES_ONLY)?,
            is_retry: switch(headers::RETRY)? || switch(headers::GRPC_RETRY)?,
            wait: wait.unwrap_or_default(),
            actions_must_fit: switch(headers::FIT)?,
            ..Self::default()
        })
    }

    /// Adds the options of a `usher.v1` request. One that a header has also given is refused.
    pub fn with_message(mut self, options: AllocateRequest) -> Result<Self, Violation> {
        let twice = |field: &str, other: &str| {
            Violation::new(field, Cause::Forbidden, format!("cannot be given with {other}"))
        };
        if let Some(wait) = millis("waitMs", options.wait_ms, LONGEST_WAIT)? {
            self.wait = self.wait.is_zero().then_some(wait).ok_or_else(|| twice("waitMs", headers::WAIT))?;
        }
        if let Some(limit) = millis("acknowledgeMs", options.acknowledge_ms, LONGEST_ACKNOWLEDGEMENT)?
            && self.acknowledge.replace(limit).is_some()
        {
            return Err(twice("acknowledgeMs", headers::ACKNOWLEDGE));
        }
        let by_players = Preference::players(options.players, options.max_latency_ms)?;
        for preference in [Preference::order("regions", options.regions)?, by_players] {
            match (preference.field(), self.regions.field()) {
                (None, _) => {}
                (Some(_), None) => self.regions = preference,
                (Some(field), Some(other)) => return Err(twice(field, other)),
            }
        }
        Ok(Self { actions_must_fit: self.actions_must_fit || options.fit, may_release: true, ..self })
    }

    /// Whether an allocation must leave a receipt even if the caller gave no key.
    pub fn needs_receipt(&self) -> bool {
        self.forwarded.is_some() || self.acknowledge.is_some() || self.may_release
    }

    /// What one cluster may spend on games that stay silent.
    pub fn time_to_acknowledge(&self) -> Duration {
        self.acknowledge.unwrap_or_default() * ACKNOWLEDGEMENT_TRIES
    }
}

/// The two marks of a retry are counts to gRPC, and switches to people.
fn parse_switch(text: &str) -> Option<bool> {
    text.parse().map(|count: u32| count > 0).ok().or_else(|| parse_bool(text).ok())
}

fn parse_acknowledge(text: &str) -> Option<Option<Duration>> {
    match parse_duration(text) {
        Ok(limit) if (Duration::from_millis(1)..=LONGEST_ACKNOWLEDGEMENT).contains(&limit) => {
            Some(Some(limit))
        }
        _ => Some(parse_bool(text).ok()?.then_some(USUAL_ACKNOWLEDGEMENT)),
    }
}

/// None for zero, which is how protobuf says "unset".
fn millis(field: &str, value: i32, longest: Duration) -> Result<Option<Duration>, Violation> {
    match u64::try_from(value).map(Duration::from_millis) {
        Ok(duration) if duration <= longest => Ok(Some(duration).filter(|duration| !duration.is_zero())),
        _ => Err(Violation::new(field, Cause::Invalid, format!("must be from 0 to {}", longest.as_millis()))),
    }
}

fn parsed<T>(
    headers: &HeaderMap,
    name: &'static str,
    rule: &str,
    parse: impl FnOnce(&str) -> Option<T>,
) -> Result<Option<T>, Violation> {
    let Some(value) = single(headers, name)? else { return Ok(None) };
    let parsed = str::from_utf8(value).ok().and_then(parse);
    parsed.map(Some).ok_or_else(|| Violation::new(name, Cause::Invalid, rule))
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

    fn parse(pairs: &[(&'static str, &str)]) -> Result<Options, Violation> {
        Options::from_headers(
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
            assert_eq!(parse(&[mark]).unwrap().is_retry, is_retry, "{mark:?}");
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
            &[(headers::ACKNOWLEDGE, "2m")],
            &[(headers::ACKNOWLEDGE, "500")],
            &[(headers::REGIONS, "")],
            &[(headers::REGIONS, "eu,,us")],
        ] {
            assert_eq!(parse(pairs).err().unwrap().field, pairs[0].0);
        }
    }
}
