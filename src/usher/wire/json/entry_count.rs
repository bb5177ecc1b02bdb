//! Counting a message's entries before it is decoded. Two bytes on the wire can become hundreds in memory, so a
//! limit on bytes is not enough.

use prost::encoding::{DecodeContext, WireType, decode_key, decode_varint, skip_field};

use super::schema::{Kind, Message, Shape};

/// In all of a message's lists and maps together.
pub const MAX_ENTRIES: usize = 50_000;

/// `None` if it is not well formed.
pub fn count_entries(message: &Message, bytes: &[u8]) -> Option<usize> {
    sum_over_fields(bytes, |number, value| {
        let Some(field) = message.fields.iter().find(|field| field.number == number) else { return Some(0) };
        let inside = match (&field.kind, field.shape) {
            (Kind::Message(inner), Shape::Map) => {
                let in_value =
                    |part, value: &[u8]| if part == 2 { count_entries(inner, value) } else { Some(0) };
                sum_over_fields(value, in_value)?
            }
            (Kind::Message(inner), _) => count_entries(inner, value)?,
            _ => 0,
        };
        Some(inside + usize::from(matches!(field.shape, Shape::List | Shape::Map)))
    })
}

/// Only fields that have a length can hold entries, or be one.
fn sum_over_fields(mut bytes: &[u8], count: impl Fn(u32, &[u8]) -> Option<usize>) -> Option<usize> {
    let mut sum = 0;
    while !bytes.is_empty() {
        let (number, wire_type) = decode_key(&mut bytes).ok()?;
        if wire_type == WireType::LengthDelimited {
            let length = usize::try_from(decode_varint(&mut bytes).ok()?).ok()?;
            sum += count(number, bytes.split_off(..length)?)?;
        } else {
            skip_field(wire_type, number, &mut bytes, DecodeContext::default()).ok()?;
        }
    }
    Some(sum)
}
