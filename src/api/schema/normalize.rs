//! Respells what charts and Go clients write for "not set", so that the schema takes it.
//!
//! Agones' webhook has this effect because it decodes an object into Go types and encodes it again. Here the schema
//! guides the walk, and only a value that it would refuse is changed. So a stored object stays as it is, no
//! rollout starts, and a zero that means something, such as `runAsUser: 0`, is kept.

#[cfg(test)]
mod tests;

use serde_json::{Map, Value, json};

use super::schema_of;
use crate::{equivalence::is_quantity, json::blank_null_metadata};

/// The API server cuts a longer reply short.
const MAX_WARNINGS: usize = 20;

/// What becomes of a required field that is left out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MissingFields {
    /// It gets its type's zero value, with a warning.
    Fill,
    /// It is left for the schema to refuse.
    Leave,
}

/// Normalizes an object of the custom kind `kind`, and returns warnings for whoever sent it.
pub fn normalize(kind: &str, object: &mut Value, missing: MissingFields) -> Vec<String> {
    blank_null_metadata(object);
    coerce(kind, object);
    let mut walk = Walk { missing, warnings: Vec::new() };
    for part in ["spec", "status"] {
        if let Some((schema, value)) = schema_of(kind).zip(object.get_mut(part)) {
            walk.value(&schema["properties"][part], value, part);
        }
    }
    walk.warnings
}

/// Drops the nulls that the schema does not allow, and reads a whole number such as `1e+06` as an integer.
///
/// The API server does this as it decodes an object, except that a server-side apply keeps its nulls.
pub fn coerce(kind: &str, object: &mut Value) {
    fn visit(schema: &Value, value: &mut Value) {
        match value {
            Value::Object(fields) => fields.retain(|name, value| {
                member(schema, name).is_none_or(|schema| {
                    visit(schema, value);
                    !value.is_null() || schema["nullable"] == true
                })
            }),
            Value::Array(items) => items.iter_mut().for_each(|item| visit(&schema["items"], item)),
            Value::Number(number) if number.is_f64() => {
                if let Some(whole) = number.as_f64().and_then(|float| float.to_string().parse::<i64>().ok()) {
                    *number = whole.into();
                }
            }
            _ => {}
        }
    }
    if let Some(schema) = schema_of(kind) {
        visit(schema, object);
    }
}

/// The schema of a field of an object, or of an entry of a map.
fn member<'a>(schema: &'a Value, name: &str) -> Option<&'a Value> {
    schema["properties"].get(name).or_else(|| schema.get("additionalProperties"))
}

struct Walk {
    missing: MissingFields,
    warnings: Vec<String>,
}

impl Walk {
    fn value(&mut self, schema: &Value, value: &mut Value, path: &str) {
        match value {
            Value::Object(fields) if schema["type"] == "object" => self.fields(schema, fields, path),
            Value::Array(items) if schema["type"] == "array" => {
                for (index, item) in items.iter_mut().enumerate() {
                    if item.is_null() {
                        *item = zero(&schema["items"]).unwrap_or_default();
                    }
                    self.value(&schema["items"], item, &format!("{path}[{index}]"));
                }
            }
            _ => {}
        }
    }

    fn fields(&mut self, schema: &Value, fields: &mut Map<String, Value>, path: &str) {
        let required = || schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
        // An empty template is refused later anyway, in less clear words.
        for name in required().filter(|name| *name != "template") {
            if self.missing == MissingFields::Fill
                && !fields.contains_key(name)
                && let Some(zero) = zero(&schema["properties"][name])
            {
                self.warn(format!("{path}.{name} is required, and was set to {zero}"));
                fields.insert(name.to_owned(), zero);
            }
        }
        let parent = path.rsplit('.').next().unwrap_or_default();
        fields.retain(|name, value| {
            let path = format!("{path}.{name}");
            let Some(field) = member(schema, name) else {
                // It has passed the API server's pruning, so the CRD preserves unknown fields.
                if schema["properties"].is_object() {
                    self.warn(format!("unknown field {path:?}, which is kept as it is"));
                }
                return true;
            };
            let is_int_or_string = field["x-kubernetes-int-or-string"] == true;
            if is_int_or_string && is_quantity(parent, name) && value.is_number() && !value.is_i64() {
                *value = value.to_string().into();
            }
            self.value(field, value, &path);
            // Go's types lack `immutableReplicas`, so any number there gives way to the default.
            let is_unset = is_refused_zero(field, value)
                || (name == "immutableReplicas" && field["default"] == 1 && *value != 1);
            !is_unset || required().any(|required| required == name)
        });
    }

    fn warn(&mut self, warning: String) {
        if self.warnings.len() < MAX_WARNINGS {
            self.warnings.push(warning);
        }
    }
}

/// Go's zero value for a field, if the schema takes it. That of a list is null, which it does not.
fn zero(schema: &Value) -> Option<Value> {
    let zero = match schema["type"].as_str() {
        Some("object") => json!({}),
        Some("string") => json!(""),
        Some("boolean") => json!(false),
        Some("integer") | None => json!(0),
        Some(_) => return None,
    };
    (!is_refused_zero(schema, &zero)).then_some(zero)
}

fn is_refused_zero(schema: &Value, value: &Value) -> bool {
    if *value == 0 {
        return schema["minimum"].as_i64().is_some_and(|minimum| minimum > 0);
    }
    // None of the patterns and string formats in use matches an empty string.
    let has_syntax = || ["pattern", "format"].iter().any(|keyword| schema.get(keyword).is_some());
    *value == ""
        && schema["type"] == "string"
        && schema["enum"].as_array().map_or_else(has_syntax, |allowed| !allowed.contains(value))
}
