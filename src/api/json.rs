//! How Go clients spell "nothing" (null, an empty string, zero), as serde helpers.

use serde::de::IntoDeserializer;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

/// Declares structs that follow the rules of Go's `encoding/json`. Names are in camel case, and
/// a field that is missing or null is empty. After its type, a field may have tags, in this order:
///
/// - `omitempty`: it is not written when it is empty.
/// - `enum`: Go holds it as a string, so `""` is empty too.
#[macro_export]
macro_rules! go_json {
    ($($(#[$attr:meta])* $vis:vis struct $name:ident { $($fields:tt)* })+) => {$(
        $crate::go_json! {
            @next [$(#[$attr])* #[serde(default, rename_all = "camelCase")] $vis struct $name] [] $($fields)*
        }
    )+};

    // Takes the fields one at a time, since only that way can a tag choose an attribute.
    (@next [$($head:tt)*] [$($done:tt)*]) => { $($head)* { $($done)* } };
    (@next $head:tt $done:tt $(#[$attr:meta])* $vis:vis $name:ident: $type:ty $([$($tag:ident),+])?, $($rest:tt)*) => {
        $crate::go_json! { @tags [$($($tag)+)?] [$(#[$attr])* $vis $name: $type,] $head $done $($rest)* }
    };

    (@tags [omitempty $($tag:ident)?] [$($field:tt)*] $($state:tt)*) => {
        $crate::go_json! {
            @tags [$($tag)?] [#[serde(skip_serializing_if = "usher_api::json::is_empty")] $($field)*] $($state)*
        }
    };
    (@tags [] [$($field:tt)*] $head:tt [$($done:tt)*] $($rest:tt)*) => {
        $crate::go_json! {
            @next $head [$($done)* #[serde(deserialize_with = "usher_api::json::or_empty")] $($field)*] $($rest)*
        }
    };
    (@tags [enum] [$($field:tt)*] $head:tt [$($done:tt)*] $($rest:tt)*) => {
        $crate::go_json! {
            @next $head [$($done)* #[serde(deserialize_with = "usher_api::json::or_unset")] $($field)*] $($rest)*
        }
    };
}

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

#[cfg(test)]
mod tests {
    use serde::Serialize;
    use serde_json::{from_value, json, to_string};

    use super::*;
    use crate::Order;

    go_json! {
        #[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
        struct Tagged {
            plain_number: i32,
            text: String [omitempty],
            order: Order [enum],
            #[serde(rename = "type")]
            kind: Option<Order> [omitempty, enum],
        }
    }

    #[test]
    fn each_tag_reads_and_writes_as_go_does() {
        for empty in [
            json!({}),
            json!({"plainNumber": null, "text": null, "order": null, "type": null}),
            json!({"order": "", "type": ""}),
        ] {
            assert_eq!(from_value::<Tagged>(empty).unwrap(), Tagged::default());
        }
        assert!(from_value::<Tagged>(json!({"plainNumber": ""})).is_err());
        assert_eq!(to_string(&Tagged::default()).unwrap(), r#"{"plainNumber":0,"order":"Ascending"}"#);

        let full = r#"{"plainNumber":1,"text":"a","order":"Descending","type":"Ascending"}"#;
        assert_eq!(to_string(&serde_json::from_str::<Tagged>(full).unwrap()).unwrap(), full);
    }
}
