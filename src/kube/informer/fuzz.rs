//! The lines of a watch, however the network splits them, and the replies that refuse a call.

use std::{
    convert::Infallible,
    future::{pending, ready},
    sync::Arc,
};

use bytes::Bytes;
use futures::{StreamExt as _, stream};
use http::{Request, Response, StatusCode};
use http_body::Frame;
use http_body_util::StreamBody;
use kube::client::Body;
use parking_lot::Mutex;
use serde_json::Value;
use tower::service_fn;

use super::{Reflector, Shared, Subscriber, event::Event};
use crate::{ApiError, Collection, Feedback, ObjectKey, Pace, client::Client};

/// The input is both the body and the pause that is asked for.
pub fn refusal(input: &[u8]) -> bool {
    let headers = input.try_into().into_iter().map(|pause| (http::header::RETRY_AFTER, pause)).collect();
    [StatusCode::UNPROCESSABLE_ENTITY, StatusCode::TOO_MANY_REQUESTS]
        .into_iter()
        .all(|status| !ApiError::from_reply(status, &headers, input).for_log().is_empty())
}

#[derive(Clone, Default)]
struct Record(Arc<Mutex<Vec<String>>>);

impl Subscriber for Record {
    fn begin_list(&mut self) {}

    fn stage(&mut self, _: &str) -> serde_json::Result<()> {
        Ok(())
    }

    fn end_list(&mut self) {}

    fn apply(&mut self, event: &str) -> serde_json::Result<()> {
        serde_json::from_str(event).map(|event: Event<Value>| self.0.lock().push(event.object.to_string()))
    }

    fn delete(&mut self, key: ObjectKey) {
        self.0.lock().push(key.to_string());
    }
}

async fn body_in_chunks(input: &[u8], size: usize) -> Body {
    let chunks: Vec<_> = input.chunks(size).map(Bytes::copy_from_slice).collect();
    let server = service_fn(move |_| {
        let frames = stream::iter(chunks.clone()).map(|data| Ok::<_, Infallible>(Frame::data(data)));
        ready(Ok::<_, Infallible>(Response::new(StreamBody::new(frames))))
    });
    kube::Client::new(server, "").send(Request::new(Body::empty())).await.expect("a reply").into_body()
}

pub async fn watch(input: &[u8]) -> bool {
    let observe = async |size: usize| {
        let silent = service_fn(|_| pending::<Result<Response<Body>, Infallible>>());
        let client = Client { inner: kube::Client::new(silent, ""), pace: Pace::Eager };
        let shared = Shared::new(Collection::of::<k8s_openapi::api::core::v1::Node>());
        let record = Record::default();
        shared.subscribers.add(Box::new(record.clone()));
        shared.subscribers.end_list(shared.subscribers.begin_list());
        let mut reflector = Reflector::new(client, shared);
        let outcome = reflector.stream(body_in_chunks(input, size).await, &Feedback::default()).await;
        (outcome, reflector.version(), record.0.lock().clone())
    };
    let (whole, split) = (observe(usize::MAX).await, observe(7).await);
    assert_eq!(whole, split);
    !whole.2.is_empty()
}
