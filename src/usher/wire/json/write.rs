//! Protobuf bytes, fresh from prost's encoder, to JSON text.

use std::iter;

use prost::encoding::{WireType, decode_key, decode_varint};
use serde::{Serialize, Serializer, ser::SerializeMap};

use super::schema::{Field, Kind, Message, Shape};

pub fn to_json(message: &Message, bytes: &[u8]) -> Vec<u8> {
    let mut text = Vec::with_capacity(256 + 2 * bytes.len());
    serde_json::to_writer(&mut text, &Object { message, bytes }).expect("every key is a string");
    text
}

/// One occurrence of a field. The default is what protobuf leaves out: zero, or nothing.
#[derive(Clone, Copy, Default)]
struct Raw<'a> {
    varint: u64,
    bytes: &'a [u8],
}

/// The occurrences of field `number` in a message.
fn occurrences(mut rest: &[u8], number: u32) -> impl Iterator<Item = Raw<'_>> {
    let fields = iter::from_fn(move || {
        if rest.is_empty() {
            return None;
        }
        let (found, wire_type) = decode_key(&mut rest).ok()?;
        let varint = decode_varint(&mut rest).ok()?;
        let length = if wire_type == WireType::LengthDelimited { usize::try_from(varint).ok()? } else { 0 };
        Some((found, Raw { varint, bytes: rest.split_off(..length)? }))
    });
    fields.filter(move |&(found, _)| found == number).map(|(_, raw)| raw)
}

fn first_or_zero(bytes: &[u8], number: u32) -> Raw<'_> {
    occurrences(bytes, number).next().unwrap_or_default()
}

struct Object<'a> {
    message: &'a Message,
    bytes: &'a [u8],
}

impl Serialize for Object<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut object = serializer.serialize_map(None)?;
        for field in &self.message.fields {
            if field.shape != Shape::Optional || occurrences(self.bytes, field.number).next().is_some() {
                object.serialize_entry(&field.name, &FieldValue { field, message: self.bytes })?;
            }
        }
        object.end()
    }
}

struct FieldValue<'a> {
    field: &'a Field,
    message: &'a [u8],
}

impl Serialize for FieldValue<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let kind = &self.field.kind;
        let mut found = occurrences(self.message, self.field.number);
        match self.field.shape {
            Shape::List => serializer.collect_seq(found.map(|raw| Value(kind, raw))),
            Shape::Map => serializer.collect_map(found.map(|Raw { bytes, .. }| {
                (Value(&Kind::String, first_or_zero(bytes, 1)), Value(kind, first_or_zero(bytes, 2)))
            })),
            Shape::Single | Shape::Optional => match (found.next(), kind) {
                (None, Kind::Message(_) | Kind::Wrapper(_)) => serializer.serialize_none(),
                (raw, _) => Value(kind, raw.unwrap_or_default()).serialize(serializer),
            },
        }
    }
}

struct Value<'a>(&'a Kind, Raw<'a>);

impl Serialize for Value<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self(kind, Raw { varint, bytes }) = *self;
        match kind {
            Kind::Bool => serializer.serialize_bool(varint != 0),
            Kind::Int32 => serializer.serialize_i32(varint as i32),
            // As strings, because many JSON readers hold every number in a double.
            Kind::Int64 => serializer.collect_str(&varint.cast_signed()),
            Kind::Uint64 => serializer.collect_str(&varint),
            Kind::String => serializer.serialize_str(&String::from_utf8_lossy(bytes)),
            Kind::Enum(values) => match values.iter().find(|&&(_, number)| number == varint as i32) {
                Some((name, _)) => serializer.serialize_str(name),
                None => serializer.serialize_i32(varint as i32),
            },
            Kind::Opaque => serializer.serialize_none(),
            Kind::Message(message) => Object { message, bytes }.serialize(serializer),
            Kind::Wrapper(kind) => Value(kind, first_or_zero(bytes, 1)).serialize(serializer),
        }
    }
}
