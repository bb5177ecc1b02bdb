//! Get and list.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use http::{Response, StatusCode};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tonic::body::Body;

use super::{Call, Reply, Subresource, json, view};
use crate::dev::store::{
    StatusError, Store,
    objects::{Key, key_of},
};

/// Where the next page of a list starts.
#[derive(Deserialize, Serialize)]
struct Continue {
    version: u64,
    after: Key,
}

impl Continue {
    fn decode(token: &str) -> Option<Self> {
        serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(token).ok()?).ok()
    }

    fn encode(&self) -> String {
        BASE64_URL_SAFE_NO_PAD.encode(json!(self).to_string())
    }
}

/// Answers with one object, in the form that the call asked for.
pub fn show(call: &Call<'_>, code: StatusCode, object: &Value) -> Response<Body> {
    match call.kind.scale_field().filter(|_| call.subresource == Some(Subresource::Scale)) {
        Some(field) => json(code, &view::scale_of(object, field)),
        None => json(code, &call.view.one(call.kind, object)),
    }
}

pub fn get(store: &Store, call: &Call<'_>) -> Reply {
    let object = store.read(|objects| objects.get(call.kind, &call.key()))?;
    Ok(show(call, StatusCode::OK, &object))
}

pub fn list(store: &Store, call: &Call<'_>) -> Reply {
    let selector = call.selector()?;
    let (version, mut items) = match call.option("continue") {
        "" => store.read(|objects| (objects.version(), objects.list(call.kind, &selector))),
        token => {
            let page =
                Continue::decode(token).ok_or_else(|| StatusError::bad_request("invalid continue token"))?;
            let mut items = store.read(|objects| objects.list_at(call.kind, &selector, page.version))?;
            items.drain(..items.partition_point(|item| key_of(item) <= page.after));
            (page.version, items)
        }
    };
    let mut metadata = json!({"resourceVersion": version.to_string()});
    let limit = call.number("limit")?.and_then(|limit| usize::try_from(limit).ok());
    if let Some(limit) = limit.filter(|limit| *limit < items.len()) {
        items.truncate(limit);
        metadata["continue"] =
            items.last().map(|last| Continue { version, after: key_of(last) }.encode()).into();
    }
    Ok(json(StatusCode::OK, &call.view.many(call.kind, &metadata, &items)))
}
