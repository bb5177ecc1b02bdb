//! What is installed in a cluster, by usher's chart or by Agones', as `usher join` and `usher doctor` find it.

mod permission;
mod workload;

use serde_json::Value;
use usher_kube::{Collection, ObjectKey};

pub use self::{
    permission::{Permission, SECRET_VERBS},
    workload::Workload,
};
use crate::routing::MARK_LABEL;
pub use crate::serve::config::Role;

/// The names that both charts give to the gateway's Service and Secrets.
pub const SERVICE: &str = "agones-allocator";
pub const SERVER_SECRET: &str = "allocator-tls";
pub const SERVER_CA_SECRET: &str = "allocator-tls-ca";
pub const CLIENT_CA_SECRET: &str = "allocator-client-ca";

pub fn routes() -> Collection {
    Collection::of::<usher_api::GameServerAllocationPolicy>().labelled(&format!("!{MARK_LABEL}"))
}

/// The string at `pointer`, or an empty one.
pub fn text<'a>(object: &'a Value, pointer: &str) -> &'a str {
    object.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
}

/// The list at `pointer`, or an empty one.
pub fn items<'a>(object: &'a Value, pointer: &str) -> &'a [Value] {
    object.pointer(pointer).and_then(Value::as_array).map_or(&[], Vec::as_slice)
}

pub fn key_of(object: &Value) -> ObjectKey {
    ObjectKey::new(text(object, "/metadata/namespace"), text(object, "/metadata/name"))
}
