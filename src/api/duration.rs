//! Durations in Go's syntax, which Agones' flags and resources use.

use std::time::Duration;

use kube::core::duration::ParseError;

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
const MAX: Duration = Duration::from_nanos(i64::MAX as u64);

/// Reads a sum of decimal numbers with units, such as `1.5s` or `1h30m`. Only zero needs no unit.
pub fn parse_duration(text: &str) -> Result<Duration, DurationError> {
    let signed = text.trim();
    let terms = signed.strip_prefix(['+', '-']).unwrap_or(signed);
    // kube also accepts an empty text, a second sign and a trailing 0, which Go refuses.
    let is_go = terms == "0" || (terms.ends_with(char::is_alphabetic) && !terms.starts_with(['+', '-']));
    match terms.parse::<kube::core::Duration>().map(Duration::from) {
        Ok(_) if !is_go => Err(DurationError::Malformed(text.to_owned())),
        Ok(length) if signed.starts_with('-') && !length.is_zero() => {
            Err(DurationError::Negative(text.to_owned()))
        }
        Ok(length) if length <= MAX => Ok(length),
        Ok(_) | Err(ParseError::Overflow) => Err(DurationError::TooLong(text.to_owned())),
        Err(_) => Err(DurationError::Malformed(text.to_owned())),
    }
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
            ("0.3333333333333333333h", 1_200_000_000_000),
        ] {
            assert_eq!(parse_duration(text), Ok(Duration::from_nanos(nanos)), "{text}");
        }
    }

    #[test]
    fn anything_else_is_refused_with_its_reason() {
        for text in ["", "10", "s", ".s", "1d", "1.2.3s", "1s2", "1s0", "-", "1s-1s", "1 s", "--1s"] {
            assert_eq!(parse_duration(text), Err(DurationError::Malformed(text.into())));
        }
        assert_eq!(parse_duration("-1s"), Err(DurationError::Negative("-1s".into())));
        let huge = format!("{}h", "9".repeat(60));
        assert_eq!(parse_duration(&huge), Err(DurationError::TooLong(huge.clone())));
    }
}
