//! Names for objects and for sets of them, and the URLs that they stand for.

use std::fmt;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use smol_str::SmolStr;

/// Everything that could take a name out of its path segment.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

/// An object's namespace and name. The namespace is empty for kinds that have none.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
#[serde(default)]
pub struct ObjectKey {
    pub namespace: SmolStr,
    pub name: SmolStr,
}

impl ObjectKey {
    pub fn new(namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.into(), name: name.into() }
    }

    pub fn of(object: &impl kube::Resource) -> Self {
        let metadata = object.meta();
        Self::new(metadata.namespace.as_deref().unwrap_or(""), metadata.name.as_deref().unwrap_or(""))
    }
}

impl fmt::Display for ObjectKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.namespace.as_str() {
            "" => f.write_str(&self.name),
            namespace => write!(f, "{namespace}/{}", self.name),
        }
    }
}

/// The objects of one kind, perhaps narrowed by namespace, labels or fields.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Collection {
    api: String,
    plural: String,
    namespace: String,
    labels: Option<String>,
    fields: Option<String>,
}

impl Collection {
    /// Every object of kind `K`, in all namespaces.
    pub fn of<K: kube::Resource<DynamicType = ()>>() -> Self {
        let root = if K::group(&()).is_empty() { "api" } else { "apis" };
        Self {
            api: format!("/{root}/{}", K::api_version(&())),
            plural: K::plural(&()).into_owned(),
            namespace: String::new(),
            labels: None,
            fields: None,
        }
    }

    pub fn in_namespace(self, namespace: &str) -> Self {
        Self { namespace: namespace.to_owned(), ..self }
    }

    /// Only the objects that match a label selector, such as `agones.dev/role=gameserver`.
    pub fn labelled(self, selector: &str) -> Self {
        Self { labels: Some(selector.to_owned()), ..self }
    }

    /// Only the objects that match a field selector, such as `reason=Allocated`.
    pub fn with_fields(self, selector: &str) -> Self {
        Self { fields: Some(selector.to_owned()), ..self }
    }

    /// Only the object of this name.
    pub fn named(self, name: &str) -> Self {
        let literal = name.replace('\\', r"\\").replace(',', r"\,").replace('=', r"\=");
        self.with_fields(&format!("metadata.name={literal}"))
    }

    pub(super) fn names_one(&self) -> bool {
        !self.namespace.is_empty() && self.fields.as_ref().is_some_and(|it| it.starts_with("metadata.name="))
    }

    /// The URL of the cheapest list that tells the version of storage. With labels it might read every object.
    pub(super) fn version_url(&self) -> String {
        Self { labels: None, ..self.clone() }.url(&[("limit", "1")])
    }

    pub(super) fn path(&self) -> String {
        let Self { api, plural, namespace, .. } = self;
        match namespace.as_str() {
            "" => format!("{api}/{plural}"),
            namespace => format!("{api}/namespaces/{}/{plural}", utf8_percent_encode(namespace, ESCAPED)),
        }
    }

    /// The URL that lists the collection, with further `parameters`. Empty ones are left out.
    pub(super) fn url(&self, parameters: &[(&str, &str)]) -> String {
        let selectors = [("labelSelector", &self.labels), ("fieldSelector", &self.fields)];
        let query = form_urlencoded::Serializer::new(String::new())
            .extend_pairs(selectors.iter().filter_map(|(name, value)| Some((name, value.as_ref()?))))
            .extend_pairs(parameters.iter().filter(|(_, value)| !value.is_empty()))
            .finish();
        format!("{}?{query}", self.path())
    }
}

impl fmt::Display for Collection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.plural)?;
        if !self.namespace.is_empty() {
            write!(f, " in {}", self.namespace)?;
        }
        self.labels.iter().chain(&self.fields).try_for_each(|selector| write!(f, " with {selector}"))
    }
}

/// Where one object, or one of its subresources, is found on the API server.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ObjectPath(String);

impl ObjectPath {
    pub fn of<K: kube::Resource<DynamicType = ()>>(key: &ObjectKey) -> Self {
        let collection = Collection::of::<K>().in_namespace(&key.namespace).path();
        Self(format!("{collection}/{}", utf8_percent_encode(&key.name, ESCAPED)))
    }

    /// A subresource, such as `status`.
    pub fn subresource(self, name: &str) -> Self {
        Self(format!("{}/{name}", self.0))
    }

    pub(super) fn as_str(&self) -> &str {
        &self.0
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::{coordination::v1::Lease, core::v1::Secret};

    use super::*;

    #[test]
    fn names_cannot_leave_their_place_in_a_url() {
        let path = ObjectPath::of::<Lease>(&ObjectKey::new("a/b", "c?d"));
        assert_eq!(path.as_str(), "/apis/coordination.k8s.io/v1/namespaces/a%2Fb/leases/c%3Fd");

        let url = Collection::of::<Secret>().in_namespace("eu").named("a,b").url(&[("continue", "")]);
        assert_eq!(url, "/api/v1/namespaces/eu/secrets?fieldSelector=metadata.name%3Da%5C%2Cb");
    }
}
