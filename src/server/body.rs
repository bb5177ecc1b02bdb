//! Whole bodies in and out.

use std::{pin::pin, time::Duration};

use bytes::{Buf, BufMut, Bytes, BytesMut};
use http::{HeaderValue, Response, StatusCode, header::CONTENT_TYPE};
use http_body_util::{BodyExt, Full};

use super::Body;

const READ_LIMIT: Duration = Duration::from_secs(15);
const DISCARD_FACTOR: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BodyError {
    #[error("the body is too large")]
    TooLarge,
    #[error("the body did not arrive within {READ_LIMIT:?}")]
    TimedOut,
    #[error("the body was cut short")]
    Broken,
}

/// Reads at most `limit` bytes.
///
/// Most HTTP/1.1 clients send all of a body before they read, and would see a broken pipe in place of the refusal.
/// So a body that is too large is thrown away first, unless it is larger by far.
pub async fn read_body<B: http_body::Body>(body: B, limit: usize) -> Result<Bytes, BodyError> {
    let tolerated = limit.saturating_mul(DISCARD_FACTOR);
    if body.size_hint().lower() > tolerated as u64 {
        return Err(BodyError::TooLarge);
    }
    let read = async {
        let (mut body, mut kept, mut seen) = (pin!(body), BytesMut::new(), 0_usize);
        while seen <= tolerated {
            let Some(frame) = body.frame().await else { break };
            let Ok(data) = frame.map_err(|_| BodyError::Broken)?.into_data() else { continue };
            seen = seen.saturating_add(data.remaining());
            if seen <= limit {
                kept.put(data);
            }
        }
        if seen <= limit { Ok(kept.freeze()) } else { Err(BodyError::TooLarge) }
    };
    tokio::time::timeout(READ_LIMIT, read).await.unwrap_or(Err(BodyError::TimedOut))
}

pub fn respond(status: StatusCode, content_type: &'static str, body: impl Into<Bytes>) -> Response<Body> {
    let mut response = Response::new(Body::new(Full::new(body.into())));
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}
