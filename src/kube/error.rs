//! How a call to the API server can fail, sorted by what the caller may do next.

use std::{error::Error, fmt, iter, sync::Arc, time::Duration};

use http::{HeaderMap, StatusCode, header::RETRY_AFTER};
use serde::Deserialize;

/// The cap on a server's `Retry-After`.
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(30);

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ApiError {
    /// The object changed since it was read, or its name is taken.
    #[error("{0}")]
    Conflict(String),
    #[error("{0}")]
    NotFound(String),
    /// The request was understood and turned down, and would be again.
    #[error("the API server refused the request ({code}): {message}")]
    Refused { code: u16, message: String },
    #[error("the API server is overloaded and asks for a pause of {retry_after:?}")]
    Throttled { retry_after: Duration },
    /// Nothing left this process.
    #[error("could not reach the API server: {0}")]
    NotSent(String),
    /// A write may have been stored, or may yet be.
    #[error("the API server did not answer in time")]
    TimedOut,
    /// A write may have been stored, or may yet be.
    #[error("the call to the API server failed: {0}")]
    Unknown(String),
}

/// How a transport says that the API server cannot have acted on a request.
#[derive(Clone, Debug)]
pub struct Unsent(pub Arc<dyn Error + Send + Sync>);

impl fmt::Display for Unsent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the request was not sent")
    }
}

impl Error for Unsent {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        Some(&*self.0)
    }
}

impl ApiError {
    /// Whether a write that failed this way may have been stored all the same.
    pub fn is_ambiguous(&self) -> bool {
        matches!(self, Self::TimedOut | Self::Unknown(_))
    }

    /// Whether it is what was sent that was refused. Admission webhooks and policies may deny with 403, which RBAC
    /// uses too, and only the message tells them apart.
    pub fn is_about_content(&self) -> bool {
        match self {
            Self::Refused { code: 403, message } => {
                message.contains("denied the request") || message.contains("denied request")
            }
            Self::Refused { code, .. } => matches!(code, 400 | 413 | 422),
            _ => false,
        }
    }

    /// Without any message that may quote the annotations that were sent.
    pub fn for_log(&self) -> String {
        match self {
            Self::Refused { code, .. } if self.is_about_content() => {
                format!("the API server refused its content ({code})")
            }
            _ => self.to_string(),
        }
    }

    pub(super) fn from_reply(status: StatusCode, headers: &HeaderMap, body: &[u8]) -> Self {
        #[derive(Deserialize)]
        struct Status {
            message: String,
        }
        let message = serde_json::from_slice(body).map_or_else(|_| status.to_string(), |s: Status| s.message);
        match status.as_u16() {
            404 => Self::NotFound(message),
            409 => Self::Conflict(message),
            429 => {
                let seconds = headers.get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
                let retry_after = Duration::from_secs(seconds.unwrap_or(1).max(1)).min(LONGEST_RETRY_AFTER);
                Self::Throttled { retry_after }
            }
            code if status.is_client_error() && code != 408 => Self::Refused { code, message },
            _ => Self::Unknown(message),
        }
    }

    pub(super) fn from_transport(error: &kube::Error) -> Self {
        let causes = || iter::successors(Some::<&dyn Error>(error), |&error| error.source());
        let message = causes().last().unwrap_or(error).to_string();
        let is_unsent = |cause: &(dyn Error + 'static)| {
            cause.is::<Unsent>()
                || cause.is::<kube::client::AuthError>()
                || cause.downcast_ref().is_some_and(hyper_util::client::legacy::Error::is_connect)
        };
        if causes().any(is_unsent) { Self::NotSent(message) } else { Self::Unknown(message) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_is_logged_in_full_only_if_it_cannot_quote_what_was_sent() {
        for (code, message, is_logged) in [
            (422, "Invalid value: token", false),
            (403, "admission webhook denied the request: token", false),
            (403, "cannot patch resource gameservers", true),
        ] {
            let logged = ApiError::Refused { code, message: message.into() }.for_log();
            assert_eq!(logged.contains(message), is_logged, "{logged}");
        }
    }
}
