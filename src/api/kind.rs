//! What the Kubernetes kinds have in common.

/// Declares a namespaced kind of version `v1`: a struct with `metadata` and the listed fields, which is written with
/// its `apiVersion` and `kind`. kube's derive would make `status` optional, and write its own schema.
macro_rules! kind {
    (
        $(#[$doc:meta])*
        pub struct $kind:ident { $($field:ident: $type:ty),+ }
        group = $group:literal, plural = $plural:literal
    ) => {
        $(#[$doc])*
        #[derive(Clone, Debug, Default, PartialEq, serde::Deserialize)]
        #[serde(default)]
        pub struct $kind {
            pub metadata: kube::core::ObjectMeta,
            $(#[serde(deserialize_with = "crate::json::or_empty")] pub $field: $type,)+
        }

        impl k8s_openapi::Resource for $kind {
            const API_VERSION: &str = concat!($group, "/v1");
            const GROUP: &str = $group;
            const VERSION: &str = "v1";
            const KIND: &str = stringify!($kind);
            const URL_PATH_SEGMENT: &str = $plural;
            type Scope = k8s_openapi::NamespaceResourceScope;
        }

        impl k8s_openapi::Metadata for $kind {
            type Ty = kube::core::ObjectMeta;

            fn metadata(&self) -> &Self::Ty {
                &self.metadata
            }

            fn metadata_mut(&mut self) -> &mut Self::Ty {
                &mut self.metadata
            }
        }

        impl serde::Serialize for $kind {
            fn serialize<S: serde::Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
                use serde::ser::SerializeMap;
                let mut object = output.serialize_map(None)?;
                object.serialize_entry("apiVersion", concat!($group, "/v1"))?;
                object.serialize_entry("kind", stringify!($kind))?;
                object.serialize_entry("metadata", &self.metadata)?;
                $(object.serialize_entry(stringify!($field), &self.$field)?;)+
                object.end()
            }
        }
    };
}

pub(super) use kind;
