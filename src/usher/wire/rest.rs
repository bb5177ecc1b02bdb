//! The REST mapping of a gRPC service, as grpc-gateway shows it: status codes, replies and error bodies.

use http::{Response, StatusCode};
use prost::Name;
use serde::Serialize;
use tonic::{Code, Status, body::Body};

use super::json;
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

pub fn error(status: &Status) -> Response<Body> {
    #[derive(Serialize)]
    struct ErrorBody<'a> {
        code: i32,
        message: &'a str,
        details: [(); 0],
    }
    let body = ErrorBody { code: status.code().into(), message: status.message(), details: [] };
    respond(http_status(status.code()), JSON, serde_json::to_vec(&body).unwrap_or_default())
}

/// The error for a path that is no route.
pub fn not_found() -> Status {
    Status::not_found("Not Found")
}

/// The error for a route asked with another method. grpc-gateway answers 501 here, not 405.
pub fn method_not_allowed() -> Status {
    Status::unimplemented("Method Not Allowed")
}
