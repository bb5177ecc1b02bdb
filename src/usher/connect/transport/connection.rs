//! One connection to one API server, for as long as the pool or any request holds it.

use std::{error::Error, iter, sync::Arc, time::Duration};

use futures::future::BoxFuture;
use http::{Request, Response};
use http_body_util::BodyExt as _;
use hyper::{body::Incoming, rt::Executor};
use kube::client::Body;
use tokio::time::{sleep, timeout};
use tokio_util::sync::{CancellationToken, DropGuard};
use tonic::body::Body as ReplyBody;
use tower::{BoxError, ServiceExt as _, util::BoxCloneSyncService};
use usher_kube::{Feedback, Unsent};

use crate::net::was_refused;

/// While a request has no answer, the API server's health is questioned this often.
const SLOW_ANSWER: Duration = Duration::from_millis(500);
/// The API server gives its own check of etcd two seconds.
const CHECK_TIMEOUT: Duration = Duration::from_secs(3);

pub type Sender = BoxCloneSyncService<Request<Body>, Response<Incoming>, BoxError>;

/// Runs a connection's tasks, so that they can be ended together.
#[derive(Clone, Default)]
pub struct TaskGroup(CancellationToken);

impl<F: Future<Output: Send> + Send + 'static> Executor<F> for TaskGroup {
    fn execute(&self, task: F) {
        tokio::spawn(self.0.clone().run_until_cancelled_owned(task));
    }
}

pub struct Connection {
    sender: Sender,
    /// None if `sender` is itself a pool of HTTP/1.1 connections, whose API servers cannot be told apart.
    tasks: Option<(TaskGroup, DropGuard)>,
    feedback: Feedback,
}

impl Connection {
    pub fn http2(sender: Sender, tasks: TaskGroup, feedback: Feedback) -> Self {
        let end_on_drop = tasks.0.clone().drop_guard();
        Self { sender, tasks: Some((tasks, end_on_drop)), feedback }
    }

    pub fn http1(sender: Sender) -> Self {
        Self { sender, tasks: None, feedback: Feedback::default() }
    }

    pub fn feedback(&self) -> &Feedback {
        &self.feedback
    }

    /// The tasks of a connection to one API server.
    pub fn tasks(&self) -> Option<&TaskGroup> {
        self.tasks.as_ref().map(|(tasks, _)| tasks)
    }

    /// Each unfinished request holds one reference, and the pool another.
    pub fn has_room(self: &Arc<Self>) -> bool {
        /// kube-apiserver allows 100 streams by default.
        const MAX_REQUESTS: usize = 90;
        self.tasks.is_none() || Arc::strong_count(self) <= MAX_REQUESTS
    }

    /// Fails every call and watch on it.
    pub fn close(&self) {
        self.feedback.retire();
        self.tasks().inspect(|tasks| tasks.0.cancel());
    }

    pub async fn send(self: Arc<Self>, request: Request<Body>) -> Result<Response<ReplyBody>, BoxError> {
        let question_health = async {
            loop {
                sleep(SLOW_ANSWER).await;
                self.feedback.suspect();
            }
        };
        let mut reply = tokio::select! {
            biased;
            reply = self.call(request) => reply?,
            never = question_health => never,
        };
        if reply.status().is_server_error() {
            self.feedback.suspect();
        }
        reply.extensions_mut().insert(self.feedback.clone());
        let holding_self = move |frame| {
            let _ = &self;
            frame
        };
        Ok(reply.map(|body| ReplyBody::new(body.map_frame(holding_self))))
    }

    /// Asks what a balancer asks. A refusal to say counts as ready.
    pub async fn is_ready(&self) -> bool {
        let mut request = Request::new(Body::empty());
        *request.uri_mut() = http::Uri::from_static("/readyz");
        let reply = timeout(CHECK_TIMEOUT, self.call(request)).await;
        matches!(reply, Ok(Ok(reply)) if !reply.status().is_server_error())
    }

    fn call(&self, request: Request<Body>) -> BoxFuture<'static, Result<Response<Incoming>, BoxError>> {
        Box::pin(self.sender.clone().oneshot(request))
    }
}

/// The request met a connection that was closing, and HTTP/2 guarantees that the server did not act on it.
#[derive(Debug, thiserror::Error)]
#[error("the connection was closing")]
pub struct Closing;

impl Closing {
    /// Sorts the error of an HTTP/2 request, and retires its connection.
    pub fn classify(error: hyper::Error, feedback: &Feedback) -> BoxError {
        feedback.retire();
        if error.is_canceled() || was_refused(&error) { Unsent(Arc::new(Self)).into() } else { error.into() }
    }

    pub fn caused(error: &(dyn Error + 'static)) -> bool {
        iter::successors(Some(error), |&cause| cause.source()).any(<dyn Error>::is::<Self>)
    }
}
