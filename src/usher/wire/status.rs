//! Refusals, as the `Status` objects that Kubernetes clients understand.

use std::fmt::Display;

use http::StatusCode;
use serde_json::{Value, json};
use usher_api::{Violation, describe_invalid};

use crate::net::BodyError;

/// An object with more faults is reported by its first ones.
const MAX_CAUSES: usize = 100;

#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Status {
    pub code: StatusCode,
    reason: &'static str,
    message: String,
    details: Option<Box<Value>>,
}

impl Status {
    pub fn new(code: StatusCode, message: impl Display) -> Self {
        let reason = match code.as_u16() {
            400 => "BadRequest",
            401 => "Unauthorized",
            403 => "Forbidden",
            404 => "NotFound",
            405 => "MethodNotAllowed",
            408 | 504 => "Timeout",
            409 => "Conflict",
            410 => "Expired",
            413 => "RequestEntityTooLarge",
            415 => "UnsupportedMediaType",
            422 => "Invalid",
            429 => "TooManyRequests",
            503 => "ServiceUnavailable",
            _ => "InternalError",
        };
        Self { code, reason, message: message.to_string(), details: None }
    }

    pub fn bad_request(message: impl Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    /// In the form of the API server's own validation errors, which `kubectl` prints cause by cause.
    pub fn invalid(group: &str, kind: &str, name: &str, violations: &[Violation]) -> Self {
        let violations = &violations[..violations.len().min(MAX_CAUSES)];
        let cause =
            |v: &Violation| json!({"reason": v.cause.reason(), "field": v.field, "message": v.message});
        let causes: Vec<_> = violations.iter().map(cause).collect();
        let details = json!({"group": group, "kind": kind, "name": name, "causes": causes});
        let message = describe_invalid(group, kind, name, violations);
        Self::new(StatusCode::UNPROCESSABLE_ENTITY, message).with_details("Invalid", details)
    }

    /// With a reason that its code does not imply, and the object that it is about.
    #[must_use]
    pub fn with_details(self, reason: &'static str, details: Value) -> Self {
        Self { reason, details: Some(details.into()), ..self }
    }

    pub fn to_json(&self) -> Value {
        let mut status = json!({
            "apiVersion": "v1",
            "kind": "Status",
            "metadata": {},
            "status": "Failure",
            "code": self.code.as_u16(),
            "reason": self.reason,
            "message": self.message,
        });
        if let Some(details) = &self.details {
            status["details"] = Value::clone(details);
        }
        status
    }
}

impl From<BodyError> for Status {
    fn from(error: BodyError) -> Self {
        let code = match error {
            BodyError::Busy => StatusCode::SERVICE_UNAVAILABLE,
            BodyError::TooLarge(_) => StatusCode::PAYLOAD_TOO_LARGE,
            BodyError::TimedOut => StatusCode::REQUEST_TIMEOUT,
            BodyError::Broken => StatusCode::BAD_REQUEST,
        };
        Self::new(code, error)
    }
}
