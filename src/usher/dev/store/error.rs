//! The store's errors, in the shape of the API server's `Status`.

use std::fmt::Display;

use http::StatusCode;
use serde_json::{Value, json};
use usher_api::{Cause, Violation};

use super::{Kind, rules::meta};

/// Why the store did not do what it was asked.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct StatusError {
    pub code: StatusCode,
    reason: &'static str,
    message: String,
    details: Box<Value>,
}

impl StatusError {
    pub(super) fn new(code: StatusCode, reason: &'static str, message: impl Display) -> Self {
        Self { code, reason, message: message.to_string(), details: Box::new(json!({})) }
    }

    pub fn bad_request(message: impl Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "BadRequest", message)
    }

    pub(super) fn expired(version: u64) -> Self {
        Self::new(StatusCode::GONE, "Expired", format_args!("too old resource version: {version}"))
    }

    pub(super) fn not_found(kind: Kind, name: &str) -> Self {
        let message = format_args!("{} {name:?} not found", qualified(kind.plural(), kind));
        Self::new(StatusCode::NOT_FOUND, "NotFound", message).about(kind, name)
    }

    pub(super) fn already_exists(kind: Kind, name: &str) -> Self {
        let message = format_args!("{} {name:?} already exists", qualified(kind.plural(), kind));
        Self::new(StatusCode::CONFLICT, "AlreadyExists", message).about(kind, name)
    }

    pub(super) fn conflict(kind: Kind, name: &str, why: impl Display) -> Self {
        let resource = qualified(kind.plural(), kind);
        let message = format_args!("Operation cannot be fulfilled on {resource} {name:?}: {why}");
        Self::new(StatusCode::CONFLICT, "Conflict", message).about(kind, name)
    }

    pub fn invalid(kind: Kind, object: &Value, violations: &[Violation]) -> Self {
        let cause =
            |it: &Violation| json!({"reason": "FieldValueInvalid", "field": it.field, "message": it.message});
        let (lines, causes): (Vec<_>, Vec<_>) =
            violations.iter().map(|it| (it.to_string(), cause(it))).unzip();
        let name = meta(object, "name");
        let message = format!("{} {name:?} is invalid: {}", qualified(kind.name(), kind), lines.join("; "));
        let details = json!({"group": kind.group(), "kind": kind.name(), "name": name, "causes": causes});
        Self { code: StatusCode::UNPROCESSABLE_ENTITY, reason: "Invalid", message, details: details.into() }
    }

    pub(super) fn invalid_field(kind: Kind, object: &Value, field: &str, message: &str) -> Self {
        Self::invalid(kind, object, &[Violation::new(field, Cause::Invalid, message)])
    }

    fn about(mut self, kind: Kind, name: &str) -> Self {
        *self.details = json!({"group": kind.group(), "kind": kind.plural(), "name": name});
        self
    }

    pub(super) fn status(&self) -> Value {
        json!({
            "apiVersion": "v1", "kind": "Status", "metadata": {}, "status": "Failure",
            "code": self.code.as_u16(), "reason": self.reason, "message": self.message, "details": self.details,
        })
    }
}

fn qualified(noun: &str, kind: Kind) -> String {
    match kind.group() {
        "" => noun.to_owned(),
        group => format!("{noun}.{group}"),
    }
}
