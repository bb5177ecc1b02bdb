//! Proto3 JSON, as grpc-gateway reads and writes it, for every message under `proto/`.
//!
//! Both directions translate between JSON text and protobuf bytes in one pass, guided by a table made from
//! the descriptors, so no tree is built in between. That is why this is not prost-reflect: on a 4 MiB body of small
//! selectors, its heap peaks at 208 MiB and this one's at 4 MiB. It also reads a misspelt enum value as unset, or else
//! refuses every unknown field, and neither is safe for a selector.
//!
//! Input is more forgiving than grpc-gateway's where that would silently drop what the caller meant: a name
//! that differs from a known one only in letter case or underscores is that name.

mod entry_count;
mod read;
mod schema;
#[cfg(test)]
mod tests;
mod write;

use prost::Name;
use prost_types::FieldDescriptorProto;

pub use self::entry_count::MAX_ENTRIES;
use self::schema::Message;
use crate::config;

/// Its messages refuse unknown fields, since a misspelt option would otherwise be dropped in silence.
const OUR_PACKAGE: &str = "usher.v1";

/// Why a body is not the message that was expected.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{place}: {cause}")]
pub struct JsonError {
    /// A path such as `gameServerSelectors[0].gameServerState`, or else the body as a whole.
    place: String,
    cause: String,
}

impl JsonError {
    fn of_body(cause: impl Into<String>) -> Self {
        Self { place: "invalid JSON body".to_owned(), cause: cause.into() }
    }
}

impl From<JsonError> for tonic::Status {
    fn from(error: JsonError) -> Self {
        Self::invalid_argument(error.to_string())
    }
}

/// Reads the first JSON value of `body`. Only a message that has no fields may be left out.
pub fn decode<M: Name + Default>(body: &[u8]) -> Result<M, JsonError> {
    let text = config::decode(body).map_err(|error| JsonError::of_body(error.to_string()))?;
    if text.trim_ascii().is_empty() {
        let says_nothing = Message::of::<M>().fields.is_empty();
        return says_nothing
            .then(M::default)
            .ok_or_else(|| JsonError::of_body("it is empty; send a JSON object"));
    }
    let bytes = read::to_protobuf(Message::of::<M>(), text.as_bytes())?;
    decode_protobuf(&bytes).map_err(JsonError::of_body)
}

/// Reads protobuf, within the bound on entries that JSON has too.
pub fn decode_protobuf<M: Name + Default>(bytes: &[u8]) -> Result<M, String> {
    check_entries::<M>(bytes)?;
    M::decode(bytes).map_err(|error| error.to_string())
}

/// That bound, for protobuf that something else will decode.
pub fn check_entries<M: Name>(bytes: &[u8]) -> Result<(), String> {
    // An entry takes at least two bytes, so most messages need no count.
    if bytes.len() > 2 * MAX_ENTRIES {
        let entries =
            entry_count::count_entries(Message::of::<M>(), bytes).ok_or("the message is malformed")?;
        if entries > MAX_ENTRIES {
            return Err(format!("the message has more than {MAX_ENTRIES} entries in its lists and maps"));
        }
    }
    Ok(())
}

/// Writes every field, zero or not, under its [name](name_of).
pub fn encode<M: Name>(message: &M) -> Vec<u8> {
    write::to_json(Message::of::<M>(), &message.encode_to_vec())
}

/// A field's name in JSON: for Agones' messages as the `.proto` file spells it, and for usher's in camel case.
pub fn name_of<'a>(package: &str, field: &'a FieldDescriptorProto) -> &'a str {
    if package == OUR_PACKAGE { field.json_name() } else { field.name() }
}

/// Whether two names differ at most in letter case and underscores.
pub fn same_name(left: &str, right: &str) -> bool {
    fn letters(name: &str) -> impl Iterator<Item = u8> {
        name.bytes().filter(|&byte| byte != b'_').map(|byte| byte.to_ascii_lowercase())
    }
    letters(left).eq(letters(right))
}
