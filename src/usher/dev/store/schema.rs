//! Checks a custom resource against its CRD, as an API server does when kubectl asks it to be strict.
//!
//! It knows the keywords that usher's CRDs use, except `pattern` and the string formats.

use std::collections::BTreeSet;

use serde_json::{Map, Value};
use usher_api::{Cause, Violation, schema_of};

use super::Kind;

/// What is wrong with `object`, unknown fields included. Built-in kinds always pass.
pub fn violations(kind: Kind, object: &Value) -> Vec<Violation> {
    let mut check = Check::default();
    if let (Some(schema), Some(fields)) = (schema_of(kind.name()), object.as_object()) {
        let mut fields = fields.clone();
        fields.retain(|name, _| !matches!(name.as_str(), "apiVersion" | "kind" | "metadata"));
        check.fields(schema, &fields, "");
    }
    check.found
}

#[derive(Default)]
struct Check {
    found: Vec<Violation>,
}

impl Check {
    fn report(&mut self, path: &str, cause: Cause, message: impl Into<String>) {
        self.found.push(Violation::new(path.trim_start_matches('.'), cause, message));
    }

    fn value(&mut self, schema: &Value, value: &Value, path: &str) {
        if let Some(wanted) = unmet_type(schema, value) {
            return self.report(path, Cause::Invalid, format!("Invalid value: {value}: must be {wanted}"));
        }
        if let Some(allowed) = schema["enum"].as_array().filter(|allowed| !allowed.contains(value)) {
            let allowed: Vec<_> = allowed.iter().map(Value::to_string).collect();
            let message = format!("Unsupported value: {value}: supported values: {}", allowed.join(", "));
            self.report(path, Cause::NotSupported, message);
        }
        match value {
            Value::Number(number) => {
                self.bounds(schema, ["minimum", "maximum"], number.as_f64().unwrap_or_default(), "be", path);
            }
            Value::String(text) => self.size(schema, ["minLength", "maxLength"], text.chars().count(), path),
            Value::Array(items) => self.items(schema, items, path),
            Value::Object(fields) => self.fields(schema, fields, path),
            Value::Bool(_) | Value::Null => {}
        }
    }

    fn items(&mut self, schema: &Value, items: &[Value], path: &str) {
        self.size(schema, ["minItems", "maxItems"], items.len(), path);
        let mut seen = BTreeSet::new();
        for (index, item) in items.iter().enumerate() {
            let path = format!("{path}[{index}]");
            self.value(&schema["items"], item, &path);
            if schema["x-kubernetes-list-type"] == "set" && !seen.insert(item.to_string()) {
                self.report(&path, Cause::Duplicate, format!("Duplicate value: {item}"));
            }
        }
    }

    fn fields(&mut self, schema: &Value, fields: &Map<String, Value>, path: &str) {
        self.size(schema, ["minProperties", "maxProperties"], fields.len(), path);
        for name in schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str) {
            if fields.get(name).is_none_or(Value::is_null) {
                self.report(&format!("{path}.{name}"), Cause::Required, "Required value");
            }
        }
        // The API server drops a null that the schema does not allow, so it is never at fault.
        for (name, value) in fields.iter().filter(|(_, value)| !value.is_null()) {
            let path = format!("{path}.{name}");
            match schema["properties"].get(name).or_else(|| schema.get("additionalProperties")) {
                Some(schema) => self.value(schema, value, &path),
                None if schema["x-kubernetes-preserve-unknown-fields"] == true => {}
                None => self.report(&path, Cause::Forbidden, "unknown field"),
            }
        }
    }

    fn size(&mut self, schema: &Value, keywords: [&str; 2], size: usize, path: &str) {
        self.bounds(schema, keywords, size as f64, "have a length of", path);
    }

    fn bounds(&mut self, schema: &Value, [least, most]: [&str; 2], found: f64, verb: &str, path: &str) {
        let broken = match (schema[least].as_f64(), schema[most].as_f64()) {
            (Some(least), _) if found < least => format!("at least {least}"),
            (_, Some(most)) if found > most => format!("at most {most}"),
            _ => return,
        };
        self.report(path, Cause::Invalid, format!("Invalid value: {found}: must {verb} {broken}"));
    }
}

/// What `value` should have been, if it is something else.
fn unmet_type(schema: &Value, value: &Value) -> Option<&'static str> {
    let (fits, wanted) = match schema["type"].as_str() {
        _ if schema["x-kubernetes-int-or-string"] == true => {
            (value.is_i64() || value.is_string(), "an integer or a string")
        }
        Some("integer") if schema["format"] == "int32" => {
            (value.as_i64().is_some_and(|number| i32::try_from(number).is_ok()), "a 32-bit integer")
        }
        Some("integer") => (value.is_i64(), "an integer"),
        Some("number") => (value.is_number(), "a number"),
        Some("string") => (value.is_string(), "a string"),
        Some("boolean") => (value.is_boolean(), "true or false"),
        Some("array") => (value.is_array(), "a list"),
        Some("object") => (value.is_object(), "an object"),
        _ => return None,
    };
    (!fits).then_some(wanted)
}
