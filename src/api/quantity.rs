//! Kubernetes quantities such as `250m` and `1.5Gi`, compared by value.

use std::str::FromStr;

use serde_json::Value;

/// In billionths, rounded away from zero as Kubernetes does. Absurdly large values saturate.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Quantity(i128);

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("must be a quantity such as 250m, 2 or 64Mi")]
pub struct QuantityError;

impl Quantity {
    pub const ZERO: Self = Self(0);

    /// Reads a string or a number.
    pub fn from_json(value: &Value) -> Result<Self, QuantityError> {
        match value {
            Value::String(text) => text.parse(),
            Value::Number(number) => number.to_string().parse(),
            _ => Err(QuantityError),
        }
    }

    pub fn billionths(self) -> i128 {
        self.0
    }
}

impl FromStr for Quantity {
    type Err = QuantityError;

    fn from_str(text: &str) -> Result<Self, QuantityError> {
        let text = text.trim();
        let (sign, text) = match text.strip_prefix('-') {
            Some(rest) => (-1, rest),
            None => (1, text.strip_prefix('+').unwrap_or(text)),
        };
        let (number, suffix) =
            text.split_at(text.find(|c| !matches!(c, '0'..='9' | '.')).unwrap_or(text.len()));
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let digits: u128 = format!("{whole}{fraction}").parse().map_err(|_| QuantityError)?;
        let (twos, tens) = scale(suffix).ok_or(QuantityError)?;

        let value = digits.saturating_mul(1 << twos);
        let tens = i64::from(tens) + 9 - i64::try_from(fraction.len()).map_err(|_| QuantityError)?;
        let power = 10u128.saturating_pow(u32::try_from(tens.unsigned_abs()).unwrap_or(u32::MAX));
        let billionths = if tens < 0 { value.div_ceil(power) } else { value.saturating_mul(power) };
        Ok(Self(sign * i128::try_from(billionths).unwrap_or(i128::MAX)))
    }
}

/// A suffix as powers of two and of ten.
fn scale(suffix: &str) -> Option<(u32, i32)> {
    const BINARY: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
    const DECIMAL: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
    if let Some((_, twos)) = BINARY.into_iter().zip((10..).step_by(10)).find(|(name, _)| *name == suffix) {
        return Some((twos, 0));
    }
    if let Some((_, tens)) = DECIMAL.into_iter().zip((-9..).step_by(3)).find(|(name, _)| *name == suffix) {
        return Some((0, tens));
    }
    Some((0, suffix.strip_prefix(['e', 'E'])?.parse().ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn quantity(text: &str) -> Quantity {
        text.parse().unwrap()
    }

    #[test]
    fn spellings_of_one_value_are_equal() {
        for (a, b) in
            [("0.5", "500m"), ("1.5Gi", "1536Mi"), ("1e3", "1k"), ("+.1", "100000u"), ("0.1n", "1n")]
        {
            assert_eq!(quantity(a), quantity(b), "{a} and {b}");
        }
        assert!(quantity("-50m") < Quantity::ZERO && quantity("1M") < quantity("1Mi"));
        assert!(quantity("1E") < quantity("1e2147483647"));
    }

    #[test]
    fn other_text_is_refused() {
        for text in ["", ".", "m", "1.2.3", "1K", "1 Gi", "--1", "1e", "64MB"] {
            assert_eq!(text.parse::<Quantity>(), Err(QuantityError), "{text}");
        }
    }
}
