//! A bound on the values in a JSON body, checked before it becomes a tree many times its size.

use http::StatusCode;

use crate::wire::status::Status;

/// A review of a large Fleet's update has a few thousand.
pub const MAX_VALUES: usize = 100_000;

pub fn check(json: &[u8]) -> Result<(), Status> {
    if json.len() > MAX_VALUES && count_values(json) > MAX_VALUES {
        let message = format!("the body has more than {MAX_VALUES} values");
        return Err(Status::new(StatusCode::PAYLOAD_TOO_LARGE, message));
    }
    Ok(())
}

/// Every value but the outermost follows an opening bracket or a comma.
pub fn count_values(json: &[u8]) -> usize {
    let (mut bytes, mut is_in_string, mut count) = (json.iter(), false, 0);
    while let Some(byte) = bytes.next() {
        match (byte, is_in_string) {
            (b'"', _) => is_in_string = !is_in_string,
            (b'\\', true) => _ = bytes.next(),
            (b'{' | b'[' | b',', false) => count += 1,
            _ => {}
        }
    }
    count
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn punctuation_in_strings_is_not_counted() {
        assert_eq!(count_values(br#"{"a": [1, 2], "b,[": "\",{\\", "c": 3}"#), 5);
    }
}
