//! Reads a request's path, query and headers.

use std::{borrow::Cow, collections::BTreeMap};

use bytes::Bytes;
use http::{
    Request, StatusCode,
    header::{ACCEPT, CONTENT_TYPE},
};
use percent_encoding::percent_decode_str;
use serde::de::DeserializeOwned;
use strum::IntoEnumIterator as _;

use super::view::View;
use crate::dev::store::{Kind, Status, kind::VERSION, objects::Key, selector::Selector};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subresource {
    Status,
    Scale,
    Binding,
}

/// A request about one object, or a collection.
pub struct Call<'a> {
    pub kind: Kind,
    /// Each part is empty if the path leaves it out.
    pub key: Key,
    pub subresource: Option<Subresource>,
    pub view: View,
    pub content_type: &'a str,
    pub body: &'a [u8],
    query: BTreeMap<Cow<'a, str>, Cow<'a, str>>,
}

impl<'a> Call<'a> {
    /// `None` if the path names no resource that the store holds.
    pub fn parse(request: &'a Request<Bytes>) -> Option<Self> {
        let segments: Vec<_> =
            request.uri().path().split('/').filter(|segment| !segment.is_empty()).collect();
        let (group, rest) = match segments[..] {
            ["api", VERSION, ref rest @ ..] => ("", rest),
            ["apis", group, VERSION, ref rest @ ..] => (group, rest),
            _ => return None,
        };
        let (namespace, plural, rest) = match *rest {
            ["namespaces", namespace, plural, ref rest @ ..] if plural != "status" => {
                (namespace, plural, rest)
            }
            [plural, ref rest @ ..] => ("", plural, rest),
            [] => return None,
        };
        let kind = Kind::iter().find(|kind| kind.group() == group && kind.plural() == plural)?;
        let subresource = match *rest {
            _ if !namespace.is_empty() && !kind.is_namespaced() => return None,
            [] | [_] => None,
            [_, "status"] if kind.has_status_subresource() => Some(Subresource::Status),
            [_, "scale"] if kind.scale_field().is_some() => Some(Subresource::Scale),
            [_, "binding"] if kind == Kind::Pod => Some(Subresource::Binding),
            _ => return None,
        };
        let header = |name| request.headers().get(name).and_then(|value| value.to_str().ok()).unwrap_or("");
        let decode = |segment| percent_decode_str(segment).decode_utf8_lossy().into_owned();
        Some(Self {
            kind,
            key: (decode(namespace), decode(rest.first().unwrap_or(&""))),
            subresource,
            view: View::accepted(header(ACCEPT)),
            content_type: header(CONTENT_TYPE).split(';').next().unwrap_or_default().trim(),
            body: request.body(),
            query: form_urlencoded::parse(request.uri().query().unwrap_or_default().as_bytes()).collect(),
        })
    }

    pub fn selector(&self) -> Result<Selector, Status> {
        Selector::parse(self.kind, &self.key.0, self.option("labelSelector"), self.option("fieldSelector"))
    }

    /// A query parameter; empty if unset.
    pub fn option(&self, name: &str) -> &str {
        self.query.get(name).map_or("", AsRef::as_ref)
    }

    pub fn flag(&self, name: &str) -> bool {
        matches!(self.option(name), "true" | "1")
    }

    /// A numeric query parameter. Kubernetes reads 0 as unset.
    pub fn number(&self, name: &str) -> Result<Option<u64>, Status> {
        let text = self.option(name);
        let invalid = |_| Status::bad_request(format_args!("invalid {name} {text:?}"));
        (!matches!(text, "" | "0")).then(|| text.parse().map_err(invalid)).transpose()
    }

    pub fn json<T: DeserializeOwned>(&self) -> Result<T, Status> {
        if !self.content_type.is_empty() && !self.content_type.ends_with("json") {
            return Err(self.unsupported_type());
        }
        serde_json::from_slice(self.body).map_err(Status::bad_request)
    }

    pub fn unsupported_type(&self) -> Status {
        let message = format!("the embedded store does not support this {:?} body", self.content_type);
        Status::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, message)
    }
}
