//! A transport as tonic's clients take it.

use std::{
    error::Error as _,
    sync::Arc,
    task::{Context, Poll},
};

use futures::{FutureExt as _, TryFutureExt as _, future::BoxFuture};
use http::{Request, Response, Uri};
use tonic::{Status, body::Body};

use super::{SendError, Transport};

/// The constructor `with_origin` of a generated client.
pub type NewClient<C> = fn(Channel, Uri) -> C;

#[derive(Clone)]
pub struct Channel {
    transport: Arc<dyn Transport>,
    origin: Uri,
}

impl Channel {
    pub fn new(transport: Arc<dyn Transport>, origin: Uri) -> Self {
        Self { transport, origin }
    }

    pub fn client<C>(&self, new: NewClient<C>) -> C {
        new(self.clone(), self.origin.clone())
    }

    pub fn is_closed(&self) -> bool {
        self.transport.is_closed()
    }
}

impl tower::Service<Request<Body>> for Channel {
    type Response = Response<Body>;
    type Error = SendError;
    type Future = BoxFuture<'static, Result<Response<Body>, SendError>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), SendError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<Body>) -> Self::Future {
        self.transport.send(request).map_ok(without_error_page).boxed()
    }
}

/// tonic would read a proxy's page as a message, and report that in place of the status.
fn without_error_page(response: Response<Body>) -> Response<Body> {
    if response.status().is_success() { response } else { response.map(|_| Body::empty()) }
}

/// How a call failed in transit, if it did not end in an answer from the other side.
pub fn send_error(status: &Status) -> Option<&SendError> {
    status.source()?.downcast_ref()
}
