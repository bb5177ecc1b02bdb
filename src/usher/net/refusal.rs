//! Telling a client which of its HTTP/2 requests are safe to send again.

use std::{error::Error, iter};

/// HTTP/2 guarantees that a refused stream, or one beyond a graceful GOAWAY's last, was not processed.
pub fn was_refused(error: &hyper::Error) -> bool {
    let causes = iter::successors(error.source(), |&cause| cause.source());
    causes.filter_map(<dyn Error>::downcast_ref::<h2::Error>).any(|cause| {
        let is_graceful = cause.is_go_away() && cause.reason() == Some(h2::Reason::NO_ERROR);
        cause.is_remote() && (is_graceful || cause.reason() == Some(h2::Reason::REFUSED_STREAM))
    })
}
