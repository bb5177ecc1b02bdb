//! Durations in Go's syntax, which Agones' flags and resources use.

use std::time::Duration;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum DurationError {
    #[error("{0:?} is not a duration such as 500ms, 10s or 1h30m (units: ns, us, ms, s, m, h)")]
    Malformed(String),
    #[error("the duration {0:?} is negative")]
    Negative(String),
    #[error("the duration {0:?} is longer than 292 years")]
    TooLong(String),
}

/// Go's own limit. It also keeps `Instant::now() + duration` from overflowing.
const MAX_NANOS: u128 = i64::MAX as u128;

/// Reads a sum of decimal numbers with units, such as `1.5s` or `1h30m`. Only zero needs no unit.
pub fn parse_duration(text: &str) -> Result<Duration, DurationError> {
    let malformed = || DurationError::Malformed(text.to_owned());
    let signed = text.trim();
    let mut rest = signed.strip_prefix(['+', '-']).unwrap_or(signed);
    if rest == "0" {
        return Ok(Duration::ZERO);
    }
    let mut nanos = 0u128;
    loop {
        let is_numeric = |c: char| c.is_ascii_digit() || c == '.';
        let (number, after) = rest.split_at(rest.find(|c| !is_numeric(c)).ok_or_else(malformed)?);
        let (unit, after) = after.split_at(after.find(is_numeric).unwrap_or(after.len()));
        let term = unit_nanos(unit).and_then(|unit| scale(number, unit)).ok_or_else(malformed)?;
        nanos = nanos.saturating_add(term);
        rest = after;
        if rest.is_empty() {
            break;
        }
    }
    match nanos {
        1.. if signed.starts_with('-') => Err(DurationError::Negative(text.to_owned())),
        0..=MAX_NANOS => Ok(Duration::from_nanos(nanos as u64)),
        _ => Err(DurationError::TooLong(text.to_owned())),
    }
}

fn unit_nanos(unit: &str) -> Option<u128> {
    Some(match unit {
        "ns" => 1,
        // The micro sign and the Greek letter look alike, and Go takes both.
        "us" | "\u{b5}s" | "\u{3bc}s" => 1_000,
        "ms" => 1_000_000,
        "s" => 1_000_000_000,
        "m" => 60_000_000_000,
        "h" => 3_600_000_000_000,
        _ => return None,
    })
}

/// `number` times `unit`, without the rounding that floating point would bring.
fn scale(number: &str, unit: u128) -> Option<u128> {
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    if (whole.is_empty() && fraction.is_empty()) || fraction.contains('.') {
        return None;
    }
    let digit = |byte: u8| u128::from(byte - b'0');
    let whole = whole.bytes().fold(0u128, |sum, byte| sum.saturating_mul(10).saturating_add(digit(byte)));
    let fraction = fraction.bytes().rev().fold(0, |sum, byte| (sum + digit(byte) * unit) / 10);
    Some(whole.saturating_mul(unit).saturating_add(fraction))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn go_spellings_are_read_exactly() {
        for (text, nanos) in [
            ("0", 0),
            ("-0s", 0),
            ("500ms", 500_000_000),
            (" +1m30s ", 90_000_000_000),
            ("1.5h", 5_400_000_000_000),
            (".25s", 250_000_000),
            ("5.s", 5_000_000_000),
            ("1µs1μs1us7ns", 3_007),
            ("0.3333333333333333333h", 1_199_999_999_999),
        ] {
            assert_eq!(parse_duration(text), Ok(Duration::from_nanos(nanos)), "{text}");
        }
    }

    #[test]
    fn anything_else_is_refused_with_its_reason() {
        for text in ["", "10", "s", ".s", "1d", "1.2.3s", "1s2", "1 s", "--1s"] {
            assert_eq!(parse_duration(text), Err(DurationError::Malformed(text.into())));
        }
        assert_eq!(parse_duration("-1s"), Err(DurationError::Negative("-1s".into())));
        let huge = format!("{}h", "9".repeat(60));
        assert_eq!(parse_duration(&huge), Err(DurationError::TooLong(huge.clone())));
    }
}
