//! What comes with a request beside what it asks for. The headers are the same at every front door.

use std::time::Duration;

use http::HeaderMap;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use usher_allocation::{ACKNOWLEDGEMENT_TRIES, Attempt, Cause, Key, Violation};
use usher_api::{parse_bool, parse_duration};

use super::{
    AuditHook,
    regions::{Player, Preference},
};
use crate::wire::{headers, pb::usher::AllocateRequest};

const LONGEST_WAIT: Duration = Duration::from_mins(5);
const USUAL_ACKNOWLEDGEMENT: Duration = Duration::from_secs(5);
const LONGEST_ACKNOWLEDGEMENT: Duration = Duration::from_mins(1);

#[derive(Clone, Debug, Default)]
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
        let acknowledge = parsed(
            headers,
            headers::ACKNOWLEDGE,
            "must be true, false, or a duration from 1ms to 1m",
            |bytes| {
                let limit = parse_duration(text(bytes)?).ok().filter(|limit| !limit.is_zero());
                match limit {
                    Some(limit) => (Duration::from_millis(1)..=LONGEST_ACKNOWLEDGEMENT)
                        .contains(&limit)
                        .then_some(Some(limit)),
                    None => Some(parse_bool(text(bytes)?).ok()?.then_some(USUAL_ACKNOWLEDGEMENT)),
                }
            },
        )?;
        let regions =
            parsed(headers, headers::REGIONS, "must be names of regions, joined by commas", |bytes| {
                Some(text(bytes)?.split(',').map(str::to_owned).collect())
            })?;
        Ok(Self {
            regions: Preference::order(headers::REGIONS, regions.unwrap_or_default())?,
            acknowledge: acknowledge.flatten(),
            deadline: timeout.and_then(|timeout| Instant::now().checked_add(timeout)),
            key: single(headers, headers::KEY)?.map(Key::parse).transpose()?,
            forwarded: parsed(headers, headers::ATTEMPT, "must be 32 hexadecimal digits", Attempt::parse)?,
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
        let players =
            options.players.into_iter().map(|player| Player { id: player.id, latencies: player.latency_ms });
        let by_players = Preference::players(players.collect(), options.max_latency_ms)?;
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

/// None for zero, which is how protobuf says "unset".
fn millis(field: &str, value: i32, longest: Duration) -> Result<Option<Duration>, Violation> {
    match u64::try_from(value).map(Duration::from_millis) {
        Ok(duration) if duration <= longest => Ok(Some(duration).filter(|duration| !duration.is_zero())),
        _ => Err(Violation::new(field, Cause::Invalid, format!("must be from 0 to {}", longest.as_millis()))),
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
            assert_eq!(parse(pairs).unwrap_err().field, pairs[0].0);
        }
    }
}
