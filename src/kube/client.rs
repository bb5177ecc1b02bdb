//! Sends one request, and sends it again while the API servers that it meets are leaving or starting.

use std::time::Duration;

use bytes::Bytes;
use http::{HeaderValue, Request, Response, StatusCode, header::USER_AGENT, request::Builder};
use kube::client::Body;
use tokio::time::sleep;

use crate::{ApiError, Backoff, Feedback, Pace};

/// The API server takes the name of the field manager from it.
const AGENT: HeaderValue = HeaderValue::from_static(concat!("usher/", env!("CARGO_PKG_VERSION")));
const BEFORE_RESEND: Backoff = Backoff::new(Duration::from_millis(1), Duration::from_millis(50));
/// In place of the five seconds that a leaving API server asks for, since the next try may not meet it.
const AFTER_LAST_RESEND: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Client {
    pub inner: kube::Client,
    pub pace: Pace,
}

impl Client {
    /// Returns the reply, body unread, if it is a success.
    pub async fn send(&self, head: impl Fn() -> Builder, body: Bytes) -> Result<Response<Body>, ApiError> {
        let mut resends = 0;
        loop {
            let request = head().header(USER_AGENT, AGENT).body(body.clone().into());
            let reply = self.send_once(request).await?;
            if reply.status().is_success() {
                return Ok(reply);
            }
            let (head, body) = reply.into_parts();
            let body = body.collect_bytes().await.unwrap_or_default();
            let Some(limit) = Unready::of(head.status, &body).and_then(|why| why.resends(self.pace)) else {
                return Err(ApiError::from_reply(head.status, &head.headers, &body));
            };
            Feedback::of(&head.extensions).retire();
            if resends == limit {
                return Err(ApiError::Throttled { retry_after: AFTER_LAST_RESEND });
            }
            sleep(BEFORE_RESEND.jittered(resends)).await;
            resends += 1;
        }
    }

    async fn send_once(&self, request: http::Result<Request<Body>>) -> Result<Response<Body>, ApiError> {
        let request = request.map_err(|error| ApiError::NotSent(error.to_string()))?;
        self.inner.send(request).await.map_err(|error| ApiError::from_transport(&error))
    }
}

/// Why one API server has turned away a request that another could serve. It has not acted on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Unready {
    Leaving,
    Starting,
}

impl Unready {
    /// An overloaded API server answers 429 too, and only the message tells them apart.
    fn of(status: StatusCode, body: &[u8]) -> Option<Self> {
        let says = |text: &str| memchr::memmem::find(body, text.as_bytes()).is_some();
        match status.as_u16() {
            429 | 503 if says("apiserver is shutting down") => Some(Self::Leaving),
            429 if says("storage is (re)initializing") => Some(Self::Starting),
            _ => None,
        }
    }

    /// How many new connections to try. A balancer may pick the same server many times in a row.
    fn resends(self, pace: Pace) -> Option<u32> {
        match (pace, self) {
            (Pace::Eager, _) => Some(12),
            (Pace::Sparing, Self::Leaving) => Some(3),
            // The handshakes of all sidecars would slow its start.
            (Pace::Sparing, Self::Starting) => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_server_that_is_leaving_or_starting_is_passed_over() {
        for (status, body, expected) in [
            (429, "The apiserver is shutting down, please try again later.", Some(Unready::Leaving)),
            (503, r#"{"message":"apiserver is shutting down"}"#, Some(Unready::Leaving)),
            (429, r#"{"message":"storage is (re)initializing"}"#, Some(Unready::Starting)),
            (429, "Too many requests, please try again later.", None),
            (500, r#"{"message":"apiserver is shutting down"}"#, None),
            (503, "no healthy upstream", None),
        ] {
            assert_eq!(Unready::of(status.try_into().unwrap(), body.as_bytes()), expected, "{body}");
        }
    }
}
