//! Whole bodies in and out.

use std::{pin::pin, time::Duration};

use bytes::{Buf, BufMut, Bytes, BytesMut};
use http::{HeaderValue, Response, StatusCode, header::CONTENT_TYPE};
use http_body_util::{BodyExt, Full};
use tower::BoxError;

use super::{Body, budget::Limit};

pub const READ_LIMIT: Duration = Duration::from_secs(15);
const DISCARD_FACTOR: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BodyError {
    #[error("the body is too large: the limit is {} MiB", .0 >> 20)]
    TooLarge(usize),
    #[error("the listener is overloaded: {}", Limit::Memory)]
    Busy,
    #[error("the body did not arrive within {READ_LIMIT:?}")]
    TimedOut,
    #[error("the body was cut short")]
    Broken,
}

impl From<BodyError> for tonic::Status {
    fn from(error: BodyError) -> Self {
        match error {
            BodyError::Busy => Self::unavailable(error.to_string()),
            _ => Self::invalid_argument(error.to_string()),
        }
    }
}

/// Reads at most `limit` bytes.
///
/// Most HTTP/1.1 clients send all of a body before they read, and would see a broken pipe in place of the refusal.
/// So a body that is too large is thrown away first, unless it is larger by far.
pub async fn read_body<B>(body: B, limit: usize) -> Result<Bytes, BodyError>
where
    B: http_body::Body<Error: Into<BoxError>>,
{
    let (declared, tolerated) = (body.size_hint().lower(), limit.saturating_mul(DISCARD_FACTOR));
    if declared > tolerated as u64 {
        return Err(BodyError::TooLarge(limit));
    }
    let read = async {
        let (mut body, mut seen) = (pin!(body), 0_usize);
        let mut kept =
            if declared > limit as u64 { Err(BodyError::TooLarge(limit)) } else { Ok(BytesMut::new()) };
        let is_busy = |error: B::Error| error.into().is::<BodyError>();
        while seen <= tolerated {
            let Some(frame) = body.frame().await.map(|frame| frame.map_err(is_busy)) else { break };
            let data = match frame.map(http_body::Frame::into_data) {
                Ok(Ok(data)) => data,
                Ok(Err(_trailers)) => continue,
                Err(false) => return Err(BodyError::Broken),
                Err(true) => {
                    let error = kept.err().unwrap_or(BodyError::Busy);
                    // Asked once more, the listener throws the rest away.
                    body.frame().await;
                    return Err(error);
                }
            };
            seen = seen.saturating_add(data.remaining());
            match &mut kept {
                Ok(kept) if seen <= limit => kept.put(data),
                _ => kept = Err(BodyError::TooLarge(limit)),
            }
        }
        kept.map(BytesMut::freeze)
    };
    tokio::time::timeout(READ_LIMIT, read).await.unwrap_or(Err(BodyError::TimedOut))
}

/// [`read_body`] behind axum, whose wrapping of errors would hide [`BodyError::Busy`].
pub async fn read_routed(body: axum::body::Body, limit: usize) -> Result<Bytes, BodyError> {
    read_body(body.map_err(axum::Error::into_inner), limit).await
}

pub fn respond(status: StatusCode, content_type: &'static str, body: impl Into<Bytes>) -> Response<Body> {
    let mut response = Response::new(Body::new(Full::new(body.into())));
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

pub fn respond_text(status: StatusCode, text: impl Into<Bytes>) -> Response<Body> {
    respond(status, "text/plain; charset=utf-8", text)
}
