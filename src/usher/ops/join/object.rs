//! An object as `usher join` wants it, beside what is stored.

use kube::Resource;
use serde_json::{Value, json};
use usher_kube::{Collection, ObjectKey, ObjectPath};

use crate::ops::installation::key_of;

const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
const MANAGER: &str = "usher-join";

pub fn is_managed(object: &Value) -> bool {
    object["metadata"]["labels"][MANAGED_BY] == MANAGER
}

/// Whether two manifests are of one object.
pub fn is_same(a: &Value, b: &Value) -> bool {
    a["kind"] == b["kind"] && key_of(a) == key_of(b)
}

#[derive(derive_more::Display)]
#[display("{} {key}", wanted["kind"].as_str().unwrap_or_default())]
pub struct Object {
    key: ObjectKey,
    pub collection: Collection,
    pub path: ObjectPath,
    /// A merge patch, so that what others have added to the object stays.
    pub wanted: Value,
    pub stored: Option<Value>,
}

impl Object {
    /// One that is join's own.
    pub fn managed<K: Resource<DynamicType = ()>>(
        key: ObjectKey,
        body: Value,
        stored: Option<Value>,
    ) -> Self {
        let mut object = Self::shared::<K>(key, body, stored);
        object.wanted["metadata"]["labels"] = json!({MANAGED_BY: MANAGER});
        object
    }

    /// One that join only adds to.
    pub fn shared<K: Resource<DynamicType = ()>>(
        key: ObjectKey,
        mut body: Value,
        stored: Option<Value>,
    ) -> Self {
        let metadata = json!({"namespace": key.namespace, "name": key.name});
        let head = json!({"apiVersion": K::api_version(&()), "kind": K::kind(&()), "metadata": metadata});
        json_patch::merge(&mut body, &head);
        let collection = Collection::of::<K>().in_namespace(&key.namespace);
        Self { collection, path: ObjectPath::of::<K>(&key), key, wanted: body, stored }
    }

    pub fn manifest(&self) -> Value {
        self.applied_to(Value::Null)
    }

    pub fn is_current(&self) -> bool {
        self.stored.as_ref().is_some_and(|stored| self.applied_to(stored.clone()) == *stored)
    }

    fn applied_to(&self, mut object: Value) -> Value {
        json_patch::merge(&mut object, &self.wanted);
        object
    }
}
