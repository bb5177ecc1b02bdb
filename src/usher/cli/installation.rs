//! What is installed in a cluster, by usher's chart or by Agones', as `usher join` and `usher doctor` find it.

mod permission;
mod workload;

use serde::de::DeserializeOwned;
use serde_json::Value;
use usher_kube::{ApiError, Cluster, Collection, ObjectKey, ObjectPath};

pub use self::{
    permission::{Permission, SECRET_VERBS, can_follow},
    workload::{Role, Workload},
};
use crate::routing::MARK_LABEL;

/// The names that both charts give to the gateway's Service and Secrets.
pub const SERVICE: &str = "agones-allocator";
pub const SERVER_SECRET: &str = "allocator-tls";
pub const SERVER_CA_SECRET: &str = "allocator-tls-ca";
pub const CLIENT_CA_SECRET: &str = "allocator-client-ca";

/// The object of kind `K` at `key`, read as `T`, if there is one.
pub async fn find<K, T>(cluster: &Cluster, key: &ObjectKey) -> Result<Option<T>, ApiError>
where
    K: kube::Resource<DynamicType = ()>,
    T: DeserializeOwned,
{
    match cluster.get(&ObjectPath::of::<K>(key)).await {
        Err(ApiError::NotFound(_)) => Ok(None),
        found => found.map(Some),
    }
}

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
