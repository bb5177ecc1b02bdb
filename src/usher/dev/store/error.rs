//! The store's errors, in the API server's words.

use std::fmt::Display;

use http::StatusCode;
use serde_json::{Value, json};
use usher_api::{Cause, Violation, qualified};

use super::{Kind, Status, rules::meta};

pub fn not_found(kind: Kind, name: &str) -> Status {
    let message = format_args!("{} {name:?} not found", resource(kind));
    Status::new(StatusCode::NOT_FOUND, message).with_details("NotFound", details(kind, name))
}

pub fn already_exists(kind: Kind, name: &str) -> Status {
    let message = format_args!("{} {name:?} already exists", resource(kind));
    Status::new(StatusCode::CONFLICT, message).with_details("AlreadyExists", details(kind, name))
}

pub fn conflict(kind: Kind, name: &str, why: impl Display) -> Status {
    let message = format_args!("Operation cannot be fulfilled on {} {name:?}: {why}", resource(kind));
    Status::new(StatusCode::CONFLICT, message).with_details("Conflict", details(kind, name))
}

pub fn invalid(kind: Kind, object: &Value, violations: &[Violation]) -> Status {
    Status::invalid(kind.group(), kind.name(), meta(object, "name"), violations)
}

pub fn invalid_field(kind: Kind, object: &Value, field: &str, message: &str) -> Status {
    invalid(kind, object, &[Violation::new(field, Cause::Invalid, message)])
}

fn resource(kind: Kind) -> String {
    qualified(kind.plural(), kind.group())
}

fn details(kind: Kind, name: &str) -> Value {
    json!({"group": kind.group(), "kind": kind.plural(), "name": name})
}
