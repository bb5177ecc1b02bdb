//! Get and list.

use http::{Response, StatusCode};
use serde_json::{Value, json};

use super::{Body, Call, Reply, Subresource, json, view};
use crate::dev::store::{
    Status, Store,
    objects::{Key, key_of},
};

/// Answers with one object, in the form that the call asked for.
pub fn show(call: &Call<'_>, code: StatusCode, object: &Value) -> Response<Body> {
    match call.kind.scale_field().filter(|_| call.subresource == Some(Subresource::Scale)) {
        Some(field) => json(code, &view::scale_of(object, field)),
        None => json(code, &call.view.one(call.kind, object)),
    }
}

pub fn get(store: &Store, call: &Call<'_>) -> Reply {
    let object = store.read(|objects| objects.get(call.kind, &call.key))?;
    Ok(show(call, StatusCode::OK, &object))
}

pub fn list(store: &Store, call: &Call<'_>) -> Reply {
    let selector = call.selector()?;
    let (version, mut items) = match call.option("continue") {
        "" => store.read(|objects| (objects.version(), objects.list(call.kind, &selector))),
        token => {
            let invalid = || Status::bad_request("invalid continue token");
            let (version, after) = read_token(token).ok_or_else(invalid)?;
            let mut items = store.read(|objects| objects.list_at(call.kind, &selector, version))?;
            items.drain(..items.partition_point(|item| key_of(item) <= after));
            (version, items)
        }
    };
    let mut metadata = json!({"resourceVersion": version.to_string()});
    let limit = call.number("limit")?.and_then(|limit| usize::try_from(limit).ok());
    if let Some(limit) = limit.filter(|limit| *limit < items.len()) {
        items.truncate(limit);
        let token = |(namespace, name)| format!("{version}/{namespace}/{name}");
        metadata["continue"] = items.last().map(|last| token(key_of(last))).into();
    }
    Ok(json(StatusCode::OK, &call.view.many(call.kind, &metadata, &items)))
}

/// A continue token holds the list's version, and the key after which its next page starts.
fn read_token(token: &str) -> Option<(u64, Key)> {
    let [version, namespace, name] = token.split('/').collect::<Vec<_>>()[..] else { return None };
    Some((version.parse().ok()?, (namespace.to_owned(), name.to_owned())))
}
