//! The lines of a watch, and how far they have got.

use serde::Deserialize;
use smol_str::SmolStr;

use crate::{ApiError, Head, request::decode};

#[derive(Deserialize)]
pub struct Event<T> {
    pub r#type: SmolStr,
    pub object: T,
}

/// Whether `line` can be seen to add or change an object without being parsed, as the API server's lines can.
pub fn is_plainly_applied(line: &[u8]) -> bool {
    line.starts_with(br#"{"type":"MODIFIED","#) || line.starts_with(br#"{"type":"ADDED","#)
}

/// Reads any line. An ERROR event is returned as the error that it reports.
pub fn read(line: &[u8]) -> Result<Event<Head>, ApiError> {
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Status {
        code: u16,
        message: String,
    }
    match decode::<Event<Head>>(line) {
        Ok(event) if event.r#type != "ERROR" => Ok(event),
        outcome => match decode::<Event<Status>>(line) {
            Ok(Event { r#type, object: Status { code, message } }) if r#type == "ERROR" => {
                // A version from the future means that storage was restored, and needs a new list like an old one.
                Err(if code == 410 || message.contains("Too large resource version") {
                    ApiError::Refused { code: 410, message }
                } else {
                    ApiError::Unknown(message)
                })
            }
            _ => outcome,
        },
    }
}

/// Where the next watch is to begin. Only the last event's version matters, so the others' are never read.
#[derive(Default)]
pub struct Position {
    began: Option<SmolStr>,
    last_line: Vec<u8>,
}

impl Position {
    pub fn at(version: SmolStr) -> Self {
        Self { began: Some(version), last_line: Vec::new() }
    }

    pub fn pass(&mut self, line: &[u8]) {
        line.clone_into(&mut self.last_line);
    }

    /// None if a list is needed first.
    pub fn version(&self) -> Option<SmolStr> {
        if self.last_line.is_empty() {
            return self.began.clone();
        }
        read(&self.last_line).ok().map(|event| event.object.metadata.resource_version)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_watch_resumes_after_its_last_event_however_that_is_spelled() {
        assert_eq!(Position::default().version(), None);
        let mut position = Position::at("1".into());
        assert_eq!(position.version().unwrap(), "1");
        for (line, is_plain, version) in [
            (r#"{"type":"ADDED","object":{"metadata":{"resourceVersion":"2"}}}"#, true, "2"),
            (r#"{"object":{"metadata":{"resourceVersion":"3"}},"type":"MODIFIED"}"#, false, "3"),
            (r#"{"type":"BOOKMARK","object":{"metadata":{"resourceVersion":"4"}}}"#, false, "4"),
        ] {
            position.pass(line.as_bytes());
            assert_eq!(is_plainly_applied(line.as_bytes()), is_plain, "{line}");
            assert_eq!(position.version().unwrap(), version);
        }
    }

    #[test]
    fn only_a_version_that_is_too_old_or_too_new_asks_for_a_list() {
        for (status, needs_list) in [
            (r#"{"metadata":{},"code":410,"message":"too old resource version"}"#, true),
            (r#"{"code":504,"message":"Timeout: Too large resource version: 9"}"#, true),
            (r#"{"metadata":{},"code":500,"message":"etcd is away"}"#, false),
        ] {
            let error = read(format!(r#"{{"type":"ERROR","object":{status}}}"#).as_bytes()).err().unwrap();
            assert_eq!(matches!(error, ApiError::Refused { code: 410, .. }), needs_list, "{error}");
            assert!(status.contains(error.to_string().rsplit(": ").next().unwrap()), "{error}");
        }
    }
}
