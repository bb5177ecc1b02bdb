//! The REST mapping of a gRPC service, as grpc-gateway shows it: status codes, replies and error bodies.

use std::convert::Infallible;

use bytes::Bytes;
use futures::{Stream, StreamExt as _};
use http::{HeaderValue, Response, StatusCode};
use http_body::Frame;
use http_body_util::StreamBody;
use prost::Name;
use serde::Serialize;
use tonic::{Code, Status, body::Body};

use super::{json, through_first_error};
use crate::net::respond;

const JSON: &str = "application/json";

pub fn http_status(code: Code) -> StatusCode {
    match code {
        Code::Ok => StatusCode::OK,
        // nginx's "client closed request", which has no standard name.
        Code::Cancelled => StatusCode::from_u16(499).unwrap_or(StatusCode::BAD_REQUEST),
        Code::InvalidArgument | Code::FailedPrecondition | Code::OutOfRange => StatusCode::BAD_REQUEST,
        Code::DeadlineExceeded => StatusCode::GATEWAY_TIMEOUT,
        Code::NotFound => StatusCode::NOT_FOUND,
        Code::AlreadyExists | Code::Aborted => StatusCode::CONFLICT,
        Code::PermissionDenied => StatusCode::FORBIDDEN,
        Code::ResourceExhausted => StatusCode::TOO_MANY_REQUESTS,
        Code::Unimplemented => StatusCode::NOT_IMPLEMENTED,
        Code::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
        Code::Unauthenticated => StatusCode::UNAUTHORIZED,
        Code::Unknown | Code::Internal | Code::DataLoss => StatusCode::INTERNAL_SERVER_ERROR,
    }
}

pub fn reply<M: Name>(message: &M) -> Response<Body> {
    respond(StatusCode::OK, JSON, json::encode(message))
}

/// One line for each message, as `{"result": …}`. The first error is the last line, as `{"error": …}`.
pub fn stream<M: Name + 'static>(
    messages: impl Stream<Item = Result<M, Status>> + Send + 'static,
) -> Response<Body> {
    let lines = through_first_error(messages).map(|next| {
        let (field, json) =
            next.map_or_else(|status| ("error", error_body(&status)), |it| ("result", json::encode(&it)));
        Ok::<_, Infallible>(Frame::data(Bytes::from(
            [br#"{""#, field.as_bytes(), br#"":"#, &json, b"}\n"].concat(),
        )))
    });
    let mut response = respond(StatusCode::OK, JSON, "").map(|_| Body::new(StreamBody::new(lines)));
    // Or nginx would hold lines back until it has a buffer full.
    response.headers_mut().insert("x-accel-buffering", HeaderValue::from_static("no"));
    response
}

pub fn error(status: &Status) -> Response<Body> {
    respond(http_status(status.code()), JSON, error_body(status))
}

fn error_body(status: &Status) -> Vec<u8> {
    #[derive(Serialize)]
    struct ErrorBody<'a> {
        code: i32,
        message: &'a str,
        details: [(); 0],
    }
    serde_json::to_vec(&ErrorBody { code: status.code().into(), message: status.message(), details: [] })
        .unwrap_or_default()
}

/// The error for a path that is no route.
pub fn not_found() -> Status {
    Status::not_found("Not Found")
}

/// The error for a route asked with another method. grpc-gateway answers 501 here, not 405.
pub fn method_not_allowed() -> Status {
    Status::unimplemented("Method Not Allowed")
}
