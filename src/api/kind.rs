//! What makes a plain struct a Kubernetes kind.

/// Implements [`kube::Resource`] for a struct with `metadata` and the listed fields, and a `Serialize` that
/// adds `apiVersion` and `kind`. kube's derive would make `status` optional, and write its own schema.
macro_rules! kind {
    ($kind:ident, $group:literal, $plural:literal, [$($field:ident),+]) => {
        impl kube::Resource for $kind {
            type DynamicType = ();
            type Scope = kube::core::NamespaceResourceScope;

            fn kind(_: &()) -> std::borrow::Cow<'_, str> {
                stringify!($kind).into()
            }

            fn group(_: &()) -> std::borrow::Cow<'_, str> {
                $group.into()
            }

            fn version(_: &()) -> std::borrow::Cow<'_, str> {
                "v1".into()
            }

            fn plural(_: &()) -> std::borrow::Cow<'_, str> {
                $plural.into()
            }

            fn meta(&self) -> &kube::core::ObjectMeta {
                &self.metadata
            }

            fn meta_mut(&mut self) -> &mut kube::core::ObjectMeta {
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
