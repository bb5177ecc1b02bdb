//! One reason to refuse an object or a request.

use std::collections::HashSet;

/// A field that breaks a rule.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{field}: {message}")]
pub struct Violation {
    /// The field's path, such as `spec.ports[0].hostPort`.
    pub field: String,
    /// The kind of rule that it breaks.
    pub cause: Cause,
    /// What is wrong, for a person to read.
    pub message: String,
}

impl Violation {
    /// A violation of `field`.
    pub fn new(field: impl Into<String>, cause: Cause, message: impl Into<String>) -> Self {
        Self { field: field.into(), cause, message: message.into() }
    }

    /// Those of `found` that are not among the `inherited`.
    #[doc(hidden)]
    pub fn new_since(mut found: Vec<Self>, inherited: &[Self]) -> Vec<Self> {
        let inherited: HashSet<_> =
            inherited.iter().map(|old| (&*old.field, old.cause, &*old.message)).collect();
        found.retain(|new| !inherited.contains(&(&*new.field, new.cause, &*new.message)));
        found
    }
}

/// The violations in the sentence that Kubernetes uses for an invalid object.
pub fn describe_invalid(group: &str, kind: &str, name: &str, violations: &[Violation]) -> String {
    let list = violations.iter().map(Violation::to_string).collect::<Vec<_>>().join(", ");
    let list = if violations.len() > 1 { format!("[{list}]") } else { list };
    format!("{} {name:?} is invalid: {list}", qualified(kind, group))
}

/// A kind or resource with its group, which is empty for the core one.
pub fn qualified(noun: &str, group: &str) -> String {
    if group.is_empty() { noun.to_owned() } else { format!("{noun}.{group}") }
}

/// The kinds of rule, as Kubernetes sorts them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::IntoStaticStr)]
#[strum(prefix = "FieldValue")]
pub enum Cause {
    /// The value is malformed or out of range.
    Invalid,
    /// The field must be given.
    Required,
    /// The field must not be given here.
    Forbidden,
    /// The value is not one of those allowed.
    NotSupported,
    /// The value is too long.
    TooLong,
    /// The value repeats another.
    Duplicate,
}

impl Cause {
    /// The `reason` of this cause in a Kubernetes `Status`.
    pub fn reason(self) -> &'static str {
        self.into()
    }
}
