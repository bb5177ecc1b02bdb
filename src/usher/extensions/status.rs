//! Refusals, as the `Status` objects that Kubernetes clients understand.

use std::fmt::Display;

use http::StatusCode;
use serde_json::{Value, json};
use usher_api::Violation;

use crate::net::BodyError;

/// An object with more faults is reported by its first ones.
const MAX_CAUSES: usize = 100;

#[derive(Debug)]
pub struct Status {
    code: StatusCode,
    message: String,
    details: Option<Value>,
}

impl Status {
    pub fn new(code: StatusCode, message: impl Display) -> Self {
        Self { code, message: message.to_string(), details: None }
    }

    pub fn bad_request(message: impl Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    /// In the form of the API server's own validation errors, which `kubectl` prints cause by cause.
    pub fn invalid(group: &str, kind: &str, name: &str, violations: &[Violation]) -> Self {
        let violations = &violations[..violations.len().min(MAX_CAUSES)];
        let listed = violations.iter().map(Violation::to_string).collect::<Vec<_>>().join(", ");
        let listed = if violations.len() > 1 { format!("[{listed}]") } else { listed };
        let cause =
            |v: &Violation| json!({"reason": v.cause.reason(), "field": v.field, "message": v.message});
        let causes: Vec<_> = violations.iter().map(cause).collect();
        Self {
            code: StatusCode::UNPROCESSABLE_ENTITY,
            message: format!("{kind}.{group} {name:?} is invalid: {listed}"),
            details: Some(json!({"group": group, "kind": kind, "name": name, "causes": causes})),
        }
    }

    pub fn to_json(&self) -> Value {
        let reason = match self.code.as_u16() {
            400 => "BadRequest",
            401 => "Unauthorized",
            403 => "Forbidden",
            404 => "NotFound",
            405 => "MethodNotAllowed",
            408 | 504 => "Timeout",
            409 => "Conflict",
            413 => "RequestEntityTooLarge",
            415 => "UnsupportedMediaType",
            422 => "Invalid",
            429 => "TooManyRequests",
            503 => "ServiceUnavailable",
            _ => "InternalError",
        };
        let mut status = json!({
            "apiVersion": "v1",
            "kind": "Status",
            "metadata": {},
            "status": "Failure",
            "code": self.code.as_u16(),
            "reason": reason,
            "message": self.message,
        });
        if let Some(details) = &self.details {
            status["details"] = details.clone();
        }
        status
    }

    pub fn code(&self) -> StatusCode {
        self.code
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
