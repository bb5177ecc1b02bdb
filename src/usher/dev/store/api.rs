//! The store as an HTTP service: one request in, one reply or watch out.

mod call;
mod discovery;
mod read;
mod view;
mod watch;
mod write;

use std::{
    convert::Infallible,
    task::{Context, Poll},
};

use bytes::Bytes;
use futures::future::BoxFuture;
use http::{HeaderValue, Method, Request, Response, StatusCode, header::CONTENT_TYPE};
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use serde::Serialize;
use tonic::body::Body;
use tower::{BoxError, Service};

use self::call::{Call, Subresource};
use super::{StatusError, Store};

/// The API server's own limit.
const MAX_BODY_BYTES: usize = 3 * 1024 * 1024;

type Reply = Result<Response<Body>, StatusError>;

impl Store {
    /// Answers a request whose body has been read. Any write has happened by the time this returns.
    pub fn respond(&self, request: &Request<Bytes>) -> Response<Body> {
        route(self, request).unwrap_or_else(|refusal| refuse(&refusal))
    }
}

impl<B> Service<Request<B>> for Store
where
    B: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    type Response = Response<Body>;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Self::Response, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        let store = self.clone();
        Box::pin(async move {
            let (head, body) = request.into_parts();
            Ok(match Limited::new(body, MAX_BODY_BYTES).collect().await {
                Ok(body) => store.respond(&Request::from_parts(head, body.to_bytes())),
                Err(error) if error.is::<LengthLimitError>() => {
                    let message = format!("the limit is {MAX_BODY_BYTES} bytes");
                    refuse(&StatusError::new(StatusCode::PAYLOAD_TOO_LARGE, "RequestEntityTooLarge", message))
                }
                Err(error) => refuse(&StatusError::bad_request(error)),
            })
        })
    }
}

fn route(store: &Store, request: &Request<Bytes>) -> Reply {
    let path = request.uri().path();
    let Some(call) = Call::parse(request)? else {
        let document = discovery::document(path).ok_or_else(|| {
            StatusError::new(
                StatusCode::NOT_FOUND,
                "NotFound",
                format_args!("the embedded store does not serve {path}"),
            )
        })?;
        return Ok(json(StatusCode::OK, &document));
    };
    match (request.method(), call.name.is_some(), call.subresource) {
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

fn refuse(refusal: &StatusError) -> Response<Body> {
    json(refusal.code, &refusal.status())
}

fn json(code: StatusCode, document: &impl Serialize) -> Response<Body> {
    let bytes = serde_json::to_vec(document).expect("JSON values always serialise");
    with_body(code, Body::new(Full::from(bytes)))
}

fn with_body(code: StatusCode, body: Body) -> Response<Body> {
    let mut response = Response::new(body);
    *response.status_mut() = code;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response
}
