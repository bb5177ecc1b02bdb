//! A typed view of JSON that keeps what the type does not know.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

/// Reads as a `T`, and is written exactly as it was read.
#[derive(Clone, Debug, PartialEq, derive_more::Deref)]
pub struct Verbatim<T> {
    #[deref]
    typed: T,
    json: Value,
}

impl<T: DeserializeOwned> Verbatim<T> {
    /// The error names the path of the field that does not fit `T`.
    pub fn parse(json: Value) -> Result<Self, serde_path_to_error::Error<serde_json::Error>> {
        Ok(Self { typed: serde_path_to_error::deserialize(&json)?, json })
    }
}

impl<T> Verbatim<T> {
    pub fn json(&self) -> &Value {
        &self.json
    }

    pub fn into_json(self) -> Value {
        self.json
    }
}

impl<T: Serialize> Verbatim<T> {
    /// Changes the typed view, and writes all of it over the JSON. Fields that `T` does not know stay.
    pub fn edit<R>(&mut self, change: impl FnOnce(&mut T) -> R) -> R {
        let before = to_json(&self.typed);
        let result = change(&mut self.typed);
        overlay(&mut self.json, &before, to_json(&self.typed));
        result
    }
}

fn overlay(stored: &mut Value, before: &Value, after: Value) {
    match (stored, after) {
        (Value::Object(stored), Value::Object(after)) => {
            stored.retain(|key, _| after.contains_key(key) || before.get(key).is_none());
            for (key, value) in after {
                let was = before.get(&key).unwrap_or(&Value::Null);
                overlay(stored.entry(key).or_insert(Value::Null), was, value);
            }
        }
        (Value::Array(_), after) if after == *before => {}
        (stored, after) => *stored = after,
    }
}

/// Resources have only string keys, so this cannot fail for them.
fn to_json(value: &impl Serialize) -> Value {
    serde_json::to_value(value).unwrap_or_default()
}

impl<T: Serialize> From<T> for Verbatim<T> {
    fn from(typed: T) -> Self {
        Self { json: to_json(&typed), typed }
    }
}

impl<T: Serialize + Default> Default for Verbatim<T> {
    fn default() -> Self {
        T::default().into()
    }
}

impl<T> Serialize for Verbatim<T> {
    fn serialize<S: Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
        self.json.serialize(output)
    }
}

impl<'de, T: DeserializeOwned> Deserialize<'de> for Verbatim<T> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        Self::parse(Value::deserialize(input)?).map_err(serde::de::Error::custom)
    }
}
