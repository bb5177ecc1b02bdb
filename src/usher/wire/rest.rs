//! The REST mapping of a gRPC service, as grpc-gateway shows it: status codes, replies and error bodies.

use http::{HeaderValue, Response, StatusCode, header::CONTENT_TYPE};
use http_body_util::Full;
use prost::Name;
use serde::Serialize;
use tonic::{Code, Status, body::Body};

use super::json;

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
    json_response(StatusCode::OK, json::encode(message))
}

pub fn error(status: &Status) -> Response<Body> {
    #[derive(Serialize)]
    struct ErrorBody<'a> {
        code: i32,
        message: &'a str,
        details: [(); 0],
    }
    let body = ErrorBody { code: status.code().into(), message: status.message(), details: [] };
    json_response(http_status(status.code()), serde_json::to_vec(&body).unwrap_or_default())
}

/// The error for a path that is no route.
pub fn not_found() -> Status {
    Status::not_found("Not Found")
}

/// The error for a route asked with another method. grpc-gateway answers 501 here, not 405.
pub fn method_not_allowed() -> Status {
    Status::unimplemented("Method Not Allowed")
}

fn json_response(status: StatusCode, body: Vec<u8>) -> Response<Body> {
    let mut response = Response::new(Body::new(Full::new(bytes::Bytes::from(body))));
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response
}
