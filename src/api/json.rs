//! How Go clients spell "nothing" (null, an empty string, zero), as serde helpers.

use serde::de::IntoDeserializer;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

/// Reads null as the type's empty value.
pub fn or_empty<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(input: D) -> Result<T, D::Error> {
    Ok(Option::deserialize(input)?.unwrap_or_default())
}

/// Reads an enum, taking null and the empty string as its default (`None`, for an `Option`).
pub fn or_unset<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(input: D) -> Result<T, D::Error> {
    match Option::<String>::deserialize(input)? {
        Some(name) if !name.is_empty() => {
            T::deserialize(Value::String(name).into_deserializer()).map_err(serde::de::Error::custom)
        }
        _ => Ok(T::default()),
    }
}

/// Whether a field can be left out when writing.
pub fn is_empty<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Gives each label or annotation of `object` that is null an empty value, as Go reads it.
pub fn blank_null_metadata(object: &mut Value) {
    for map in ["/metadata/labels", "/metadata/annotations"] {
        let entries = object.pointer_mut(map).and_then(Value::as_object_mut).into_iter().flatten();
        entries.filter(|(_, value)| value.is_null()).for_each(|(_, value)| *value = "".into());
    }
}
