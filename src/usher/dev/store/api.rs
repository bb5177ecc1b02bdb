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
use super::{StatusError, Store};
use crate::net::{Body, respond};

/// The API server's own limit.
const MAX_BODY_BYTES: usize = 3 * 1024 * 1024;

type Reply = Result<Response<Body>, StatusError>;

impl Store {
    /// Answers a request whose body has been read. Any write has happened by the time this returns.
    pub fn respond(&self, request: &Request<Bytes>) -> Response<Body> {
        route(self, request).unwrap_or_else(|error| refuse(&error))
    }

    pub async fn answer<B: http_body::Body<Error: Into<BoxError>>>(
        self,
        request: Request<B>,
    ) -> Response<Body> {
        let (head, body) = request.into_parts();
        match Limited::new(body, MAX_BODY_BYTES).collect().await {
            Ok(body) => self.respond(&Request::from_parts(head, body.to_bytes())),
            Err(error) if error.is::<LengthLimitError>() => {
                let message = format!("the limit is {MAX_BODY_BYTES} bytes");
                refuse(&StatusError::new(StatusCode::PAYLOAD_TOO_LARGE, "RequestEntityTooLarge", message))
            }
            Err(error) => refuse(&StatusError::bad_request(error)),
        }
    }
}

fn route(store: &Store, request: &Request<Bytes>) -> Reply {
    let path = request.uri().path();
    let Some(call) = Call::parse(request) else {
        let message = format!("the embedded store does not serve {path}");
        let document = discovery::document(path).map(|document| json(StatusCode::OK, &document));
        return document.ok_or_else(|| StatusError::new(StatusCode::NOT_FOUND, "NotFound", message));
    };
    // Ignoring these would do something other than what was asked.
    if let Some(option) = ["dryRun", "sendInitialEvents"].iter().find(|name| !call.option(name).is_empty()) {
        return Err(StatusError::bad_request(format_args!("the embedded store does not support {option}")));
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

fn not_allowed(request: &Request<Bytes>) -> StatusError {
    let message = format!("{} is not allowed on {}", request.method(), request.uri().path());
    StatusError::new(StatusCode::METHOD_NOT_ALLOWED, "MethodNotAllowed", message)
}

fn refuse(error: &StatusError) -> Response<Body> {
    json(error.code, &error.status())
}

fn json(code: StatusCode, document: &Value) -> Response<Body> {
    respond(code, "application/json", serde_json::to_vec(document).expect("JSON values always serialise"))
}
