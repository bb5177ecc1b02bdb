//! Durations as flags and scenario files spell them.

use std::time::Duration;

use serde::{Deserialize, Deserializer, de::Error};

const LONGEST: Duration = Duration::from_secs(24 * 60 * 60);

/// Reads `500ms`, `1.5s` or `1m30s`.
pub fn parse(text: &str) -> Result<Duration, String> {
    let signed = text.trim().parse::<jiff::SignedDuration>().ok();
    match signed.and_then(|signed| Duration::try_from(signed).ok()) {
        Some(duration) if duration <= LONGEST => Ok(duration),
        Some(_) => Err(format!("{text:?} is longer than the limit of 24h")),
        None => Err(format!("{text:?} is not a duration such as 500ms, 30s or 1m30s")),
    }
}

pub fn optional<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Duration>, D::Error> {
    let text = match serde_json::Value::deserialize(from)? {
        serde_json::Value::String(text) => text,
        other => other.to_string(),
    };
    parse(&text).map(Some).map_err(D::Error::custom)
}

pub fn millis(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1e3
}
