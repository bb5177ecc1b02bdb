//! The store as an HTTP service: one request in, one reply or watch out.

mod call;
mod discovery;
mod read;
mod view;
mod watch;
mod write;

use bytes::Bytes;
use http::{Method, Request, Response, StatusCode};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use serde_json::Value;
use tower::BoxError;

use self::call::{Call, Subresource};
use super::{Status, Store};
use crate::net::{Body, respond};

/// The API server's own limit.
const MAX_BODY_BYTES: usize = 3 * 1024 * 1024;

type Reply = Result<Response<Body>, Status>;

/// Answers a request whose body has been read. Any write has happened by the time this returns.
pub fn answer_buffered(store: &Store, request: &Request<Bytes>) -> Response<Body> {
    route(store, request).unwrap_or_else(|error| refuse(&error))
}

pub async fn answer<B: http_body::Body<Error: Into<BoxError>>>(
    store: Store,
    request: Request<B>,
) -> Response<Body> {
    let (head, body) = request.into_parts();
    match Limited::new(body, MAX_BODY_BYTES).collect().await {
        Ok(body) => answer_buffered(&store, &Request::from_parts(head, body.to_bytes())),
        Err(error) if error.is::<LengthLimitError>() => {
            let message = format!("the limit is {MAX_BODY_BYTES} bytes");
            refuse(&Status::new(StatusCode::PAYLOAD_TOO_LARGE, message))
        }
        Err(error) => refuse(&Status::bad_request(error)),
    }
}

fn route(store: &Store, request: &Request<Bytes>) -> Reply {
    let path = request.uri().path();
    let Some(call) = Call::parse(request) else {
        let message = format!("the embedded store does not serve {path}");
        let document = discovery::document(path).map(|document| json(StatusCode::OK, &document));
        return document.ok_or_else(|| Status::new(StatusCode::NOT_FOUND, message));
    };
    // Ignoring these would do something other than what was asked.
    if let Some(option) = ["dryRun", "sendInitialEvents"].iter().find(|name| !call.option(name).is_empty()) {
        return Err(Status::bad_request(format_args!("the embedded store does not support {option}")));
    }
    let (_, name) = &call.key;
    match (request.method(), !name.is_empty(), call.subresource) {
        (&Method::POST, true, Some(Subresource::Binding)) => write::bind(store, &call),
        (_, _, Some(Subresource::Binding)) => Err(not_allowed(request)),
        (&Method::GET, true, _) => read::get(store, &call),
        (&Method::GET, false, _) if call.flag("watch") => watch::open(store, &call),
        (&Method::GET, false, _) => read::list(store, &call),
        (&Method::POST, false, _) => write::create(store, &call),
        (&Method::PUT, true, _) => write::replace(store, &call),
        (&Method::PATCH, true, _) => write::patch(store, &call),
        (&Method::DELETE, true, None) => write::delete(store, &call),
        (&Method::DELETE, false, _) => write::delete_all(store, &call),
        _ => Err(not_allowed(request)),
    }
}

fn not_allowed(request: &Request<Bytes>) -> Status {
    let message = format!("{} is not allowed on {}", request.method(), request.uri().path());
    Status::new(StatusCode::METHOD_NOT_ALLOWED, message)
}

fn refuse(error: &Status) -> Response<Body> {
    json(error.code, &error.to_json())
}

fn json(code: StatusCode, document: &Value) -> Response<Body> {
    respond(code, "application/json", serde_json::to_vec(document).expect("JSON values always serialise"))
}
