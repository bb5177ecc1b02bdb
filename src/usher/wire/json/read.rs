//! JSON text to protobuf bytes.

use std::{borrow::Cow, collections::BTreeSet, fmt};

use prost::encoding::{WireType, encode_key, encode_varint};
use serde::{
    Deserialize,
    de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Unexpected, Visitor},
};

use super::{
    JsonError, same_name,
    schema::{Field, Kind, Message, Shape},
};

/// How much of the caller's own text an error repeats, in characters.
const MAX_ECHO: usize = 300;

pub fn to_protobuf(message: &Message, text: &[u8]) -> Result<Vec<u8>, JsonError> {
    let mut out = Output { bytes: Vec::with_capacity(text.len()), path: String::new() };
    let read = serde_json::Deserializer::from_slice(text).deserialize_map(Object { message, out: &mut out });
    let Err(error) = read else { return Ok(out.bytes) };
    let cause = shortened(&error.to_string());
    Err(match out.path.trim_start_matches('.') {
        "" => JsonError::of_body(cause),
        path => JsonError { place: shortened(path), cause },
    })
}

/// Cuts from the middle, since a parser's message ends with what it expected and where.
fn shortened(text: &str) -> String {
    let length = text.chars().count();
    if length <= MAX_ECHO {
        return text.to_owned();
    }
    let (head, tail) = (text.chars().take(MAX_ECHO / 2), text.chars().skip(length - MAX_ECHO / 2));
    head.chain("...".chars()).chain(tail).collect()
}

struct Output {
    bytes: Vec<u8>,
    /// Built from the inside out while an error unwinds, so that success pays nothing for it.
    path: String,
}

impl Output {
    fn varint(&mut self, number: u32, value: u64) {
        encode_key(number, WireType::Varint, &mut self.bytes);
        encode_varint(value, &mut self.bytes);
    }

    fn string(&mut self, number: u32, value: &str) {
        encode_key(number, WireType::LengthDelimited, &mut self.bytes);
        encode_varint(value.len() as u64, &mut self.bytes);
        self.bytes.extend_from_slice(value.as_bytes());
    }

    /// Writes a sub-message. Its length is known only afterwards, so it goes in a varint of fixed width.
    fn nested<E>(&mut self, number: u32, fill: impl FnOnce(&mut Self) -> Result<(), E>) -> Result<(), E> {
        const PADDED_ZERO: [u8; 5] = [0x80, 0x80, 0x80, 0x80, 0];
        encode_key(number, WireType::LengthDelimited, &mut self.bytes);
        self.bytes.extend_from_slice(&PADDED_ZERO);
        let start = self.bytes.len();
        fill(self)?;
        let length = self.bytes.len() - start;
        for (place, byte) in self.bytes[start - PADDED_ZERO.len()..start].iter_mut().enumerate() {
            *byte |= (length >> (7 * place)) as u8 & 0x7F;
        }
        Ok(())
    }

    fn blame<E>(&mut self, step: fmt::Arguments<'_>, error: E) -> E {
        self.path.insert_str(0, &step.to_string());
        error
    }
}

/// An object's key, borrowed from the text unless it has escapes.
#[derive(Deserialize)]
struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

struct Object<'a> {
    message: &'a Message,
    out: &'a mut Output,
}

impl<'de> Visitor<'de> for Object<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<(), A::Error> {
        let mut seen = 0_u64;
        while let Some(Key(key)) = entries.next_key()? {
            let read = match self.message.field(&key) {
                Some((position, field)) if seen & (1 << position) != 0 => {
                    Err(de::Error::custom(format_args!("field {} is given twice", field.name)))
                }
                Some((position, field)) => {
                    seen |= 1 << position;
                    entries.next_value_seed(FieldValue { field, out: self.out })
                }
                None if self.message.is_strict => {
                    Err(de::Error::custom(self.message.refusal(&key).unwrap_or("there is no such field")))
                }
                None => entries.next_value_seed(Skip).and_then(|filled| match self.message.refusal(&key) {
                    Some(advice) if filled => Err(de::Error::custom(advice)),
                    _ => Ok(()),
                }),
            };
            read.map_err(|error| self.out.blame(format_args!(".{}", key.escape_debug()), error))?;
        }
        Ok(())
    }
}

/// All that follows a field's name. Here, and only here, `null` means absent.
struct FieldValue<'a> {
    field: &'a Field,
    out: &'a mut Output,
}

impl<'de> DeserializeSeed<'de> for FieldValue<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<(), D::Error> {
        input.deserialize_option(self)
    }
}

impl<'de> Visitor<'de> for FieldValue<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.field.shape == Shape::List { "an array" } else { "an object" })
    }

    fn visit_none<E>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_some<D: Deserializer<'de>>(self, input: D) -> Result<(), D::Error> {
        let Field { number, shape, ref kind, .. } = *self.field;
        match shape {
            Shape::Single | Shape::Optional => Value { number, kind, out: self.out }.deserialize(input),
            Shape::List => input.deserialize_seq(self),
            Shape::Map => input.deserialize_map(self),
        }
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        let Field { number, ref kind, .. } = *self.field;
        let mut index = 0_usize;
        while let Some(()) = items
            .next_element_seed(Value { number, kind, out: self.out })
            .map_err(|error| self.out.blame(format_args!("[{index}]"), error))?
        {
            index += 1;
        }
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<(), A::Error> {
        let Field { number, ref kind, .. } = *self.field;
        let mut seen = BTreeSet::new();
        while let Some(Key(key)) = entries.next_key()? {
            let read = if seen.contains(&key) {
                Err(de::Error::custom("this key is given twice"))
            } else {
                self.out.nested(number, |out| {
                    out.string(1, &key);
                    entries.next_value_seed(Value { number: 2, kind, out })
                })
            };
            read.map_err(|error| self.out.blame(format_args!("[{key:?}]"), error))?;
            seen.insert(key);
        }
        Ok(())
    }
}

/// One value of one kind, to be written as field `number`.
struct Value<'a> {
    number: u32,
    kind: &'a Kind,
    out: &'a mut Output,
}

impl<'de> DeserializeSeed<'de> for Value<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<(), D::Error> {
        match self.kind {
            Kind::Message(message) => {
                self.out.nested(self.number, |out| input.deserialize_map(Object { message, out }))
            }
            Kind::Wrapper(kind) => {
                self.out.nested(self.number, |out| input.deserialize_any(Value { number: 1, kind, out }))
            }
            _ => input.deserialize_any(self),
        }
    }
}

impl Value<'_> {
    /// `value` is `None` if what was `given` is not a whole number.
    fn integer<E: de::Error>(self, value: Option<i128>, given: Unexpected<'_>) -> Result<(), E> {
        let range = match self.kind {
            Kind::Int32 | Kind::Enum(_) => i128::from(i32::MIN)..=i32::MAX.into(),
            Kind::Int64 => i128::from(i64::MIN)..=i64::MAX.into(),
            Kind::Uint64 => 0..=u64::MAX.into(),
            _ => return Err(E::invalid_type(given, &self)),
        };
        let value =
            value.filter(|value| range.contains(value)).ok_or_else(|| E::invalid_value(given, &self))?;
        // Protobuf writes a negative number as its 64-bit two's complement, which is what the cast keeps.
        self.out.varint(self.number, value as u64);
        Ok(())
    }
}

/// Reads `1e3` and `5.0`. A larger number than this may have been rounded into range by the parser.
fn whole(number: f64) -> Option<i128> {
    (number.fract() == 0.0 && number.abs() < 2_f64.powi(63)).then_some(number as i128)
}

impl Visitor<'_> for Value<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.kind {
            Kind::Bool => "true or false",
            Kind::Int32 => "a 32-bit integer",
            Kind::Int64 => "a 64-bit integer",
            Kind::Uint64 => "a 64-bit integer that is not negative",
            Kind::String => "a string",
            Kind::Opaque => "nothing",
            Kind::Message(_) | Kind::Wrapper(_) => "an object",
            Kind::Enum(values) => {
                let names: Vec<_> = values.iter().map(|(name, _)| name.as_str()).collect();
                return write!(f, "one of {}", names.join(", "));
            }
        })
    }

    fn visit_bool<E: de::Error>(self, value: bool) -> Result<(), E> {
        let Kind::Bool = self.kind else { return Err(E::invalid_type(Unexpected::Bool(value), &self)) };
        self.out.varint(self.number, value.into());
        Ok(())
    }

    fn visit_i64<E: de::Error>(self, value: i64) -> Result<(), E> {
        self.integer(Some(value.into()), Unexpected::Signed(value))
    }

    fn visit_u64<E: de::Error>(self, value: u64) -> Result<(), E> {
        self.integer(Some(value.into()), Unexpected::Unsigned(value))
    }

    fn visit_f64<E: de::Error>(self, value: f64) -> Result<(), E> {
        self.integer(whole(value), Unexpected::Float(value))
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<(), E> {
        let word = text.trim();
        let value = match self.kind {
            Kind::String => {
                self.out.string(self.number, text);
                return Ok(());
            }
            Kind::Enum(values) => {
                values.iter().find(|(name, _)| same_name(name, word)).map(|&(_, number)| number.into())
            }
            _ => word.parse().ok().or_else(|| whole(word.parse().ok()?)),
        };
        self.integer(value, Unexpected::Str(text))
    }
}

/// Discards an unknown field's value, and tells whether it was a collection with anything in it. Unlike
/// `IgnoredAny`, this is subject to the parser's limit of 128 levels.
struct Skip;

impl<'de> DeserializeSeed<'de> for Skip {
    type Value = bool;

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<bool, D::Error> {
        input.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Skip {
    type Value = bool;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any value")
    }

    fn visit_unit<E>(self) -> Result<bool, E> {
        Ok(false)
    }

    fn visit_bool<E>(self, _: bool) -> Result<bool, E> {
        Ok(false)
    }

    fn visit_i64<E>(self, _: i64) -> Result<bool, E> {
        Ok(false)
    }

    fn visit_u64<E>(self, _: u64) -> Result<bool, E> {
        Ok(false)
    }

    fn visit_f64<E>(self, _: f64) -> Result<bool, E> {
        Ok(false)
    }

    fn visit_str<E>(self, _: &str) -> Result<bool, E> {
        Ok(false)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<bool, A::Error> {
        let mut filled = false;
        while items.next_element_seed(Self)?.is_some() {
            filled = true;
        }
        Ok(filled)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<bool, A::Error> {
        let mut filled = false;
        while entries.next_entry_seed(Self, Self)?.is_some() {
            filled = true;
        }
        Ok(filled)
    }
}
