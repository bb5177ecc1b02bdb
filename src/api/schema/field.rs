//! A small vocabulary for OpenAPI schemas, in which a field cannot be written without its description.

use serde_json::{Value, json};

#[derive(Clone)]
pub struct Field(Value);

fn typed(kind: &str, description: &str) -> Field {
    Field::from_schema(json!({"type": kind}), description)
}

pub fn object(description: &str) -> Field {
    typed("object", description)
}

pub fn string(description: &str) -> Field {
    typed("string", description)
}

pub fn one_of(names: &[&str], description: &str) -> Field {
    string(description).with("enum", names)
}

pub fn time(description: &str) -> Field {
    string(description).with("format", "date-time").nullable()
}

pub fn boolean(description: &str) -> Field {
    typed("boolean", description)
}

/// A 32-bit integer of at least `minimum`.
pub fn int32(minimum: i32, description: &str) -> Field {
    typed("integer", description).with("format", "int32").with("minimum", minimum).with("maximum", i32::MAX)
}

/// A 64-bit integer of at least `minimum`.
pub fn int64(minimum: i64, description: &str) -> Field {
    typed("integer", description).with("format", "int64").with("minimum", minimum)
}

pub fn port(description: &str) -> Field {
    int32(1, description).with("maximum", u16::MAX)
}

pub fn int_or_string(description: &str) -> Field {
    let either =
        json!({"x-kubernetes-int-or-string": true, "anyOf": [{"type": "integer"}, {"type": "string"}]});
    Field::from_schema(either, description)
}

pub fn strings(description: &str) -> Field {
    typed("array", description).with("items", json!({"type": "string"}))
}

pub fn string_map(description: &str) -> Field {
    object(description).with("additionalProperties", json!({"type": "string"}))
}

pub fn list_of(description: &str, item: Field) -> Field {
    typed("array", description).with("items", item.0).nullable()
}

pub fn map_of(description: &str, value: Field) -> Field {
    object(description).with("additionalProperties", value.0).with("maxProperties", 1000).nullable()
}

impl Field {
    pub fn from_schema(schema: Value, description: &str) -> Self {
        Self(schema).with("description", description)
    }

    /// Adds an optional field to an object.
    pub fn and(mut self, name: &str, field: Self) -> Self {
        self.0["properties"][name] = field.0;
        self
    }

    /// Adds a required field.
    pub fn require(mut self, name: &str, field: Self) -> Self {
        match &mut self.0["required"] {
            Value::Array(names) => names.push(name.into()),
            none => *none = json!([name]),
        }
        self.and(name, field)
    }

    /// Sets any OpenAPI keyword.
    pub fn with(mut self, keyword: &str, value: impl Into<Value>) -> Self {
        self.0[keyword] = value.into();
        self
    }

    pub fn nullable(self) -> Self {
        self.with("nullable", true)
    }

    pub fn into_json(self) -> Value {
        self.0
    }
}
