//! The task that lists and watches one collection.

use std::{ops::RangeTo, sync::Arc, time::Duration};

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::BodyExt as _;
use kube::client::Body;
use serde::Deserialize;
use serde_json::value::RawValue;
use smol_str::SmolStr;
use tokio::time::{Instant, sleep, timeout};
use tracing::info;

use super::{Shared, event::Position, retries::Retries};
use crate::{ApiError, Feedback, client::Client, random, request::decode};

/// Small pages keep a list's peak memory near that of the slim records made from it.
const PAGE_SIZE: &str = "100";
const PAGE_TIMEOUT: Duration = Duration::from_secs(20);
const OPEN_TIMEOUT: Duration = Duration::from_secs(3);
/// kube-apiserver sends a bookmark each minute, so a longer silence means that the stream is stuck.
const IDLE_TIMEOUT: Duration = Duration::from_secs(90);

pub struct Reflector {
    client: Client,
    shared: Arc<Shared>,
    position: Position,
    /// The last watch did not end as planned, so storage may have gone back behind `position`.
    is_interrupted: bool,
    listing: Option<Listing>,
    retries: Retries,
}

/// A list that is under way.
struct Listing {
    /// The subscriptions that have had all of its pages.
    audience: RangeTo<u64>,
    next_page: String,
}

#[derive(Deserialize)]
struct Page<'a> {
    metadata: PageMetadata,
    #[serde(borrow)]
    items: Option<Vec<&'a RawValue>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PageMetadata {
    resource_version: SmolStr,
    r#continue: Option<String>,
}

impl Reflector {
    pub fn new(client: Client, shared: Arc<Shared>) -> Self {
        let retries = Retries::new(client.pace);
        Self { client, shared, position: Position::default(), is_interrupted: false, listing: None, retries }
    }

    pub async fn run(mut self) {
        loop {
            let pause = match self.list_and_watch().await {
                Ok(pause) => pause,
                Err(error) => self.note(error),
            };
            if !pause.is_zero() {
                tokio::select! {
                    biased;
                    () = self.shared.retry.notified() => {}
                    () = sleep(pause) => {}
                }
            }
        }
    }

    /// Returns the pause that `error` calls for.
    fn note(&mut self, error: ApiError) -> Duration {
        let next = self.retries.failed(&error, Instant::now());
        self.listing.take_if(|_| next.drops_pages);
        if let ApiError::Refused { code: 410, message } = &error {
            // The API server no longer has the changes since our version: no failure, but a new list.
            self.list_again(message);
            return next.pause;
        }
        if next.lists_again {
            self.position = Position::default();
        }
        if next.is_failing {
            self.shared.failed(error);
        }
        next.pause
    }

    fn list_again(&mut self, reason: &str) {
        info!(collection = %self.shared.collection, reason, "listing again");
        (self.position, self.listing) = Default::default();
    }

    /// Lists if need be, then passes on changes until the stream ends. Returns the pause before the next one.
    async fn list_and_watch(&mut self) -> Result<Duration, ApiError> {
        let version = match self.resumable_version().await? {
            Some(version) => version,
            None => self.list().await?,
        };
        (self.position, self.is_interrupted) = (Position::at(version.clone()), false);
        let (began, lifetime) =
            (Instant::now(), random::jitter(Duration::from_secs(300), 1.0..2.0).as_secs());
        let url = self.shared.collection.url(&[
            ("watch", "true"),
            ("allowWatchBookmarks", "true"),
            ("timeoutSeconds", &lifetime.to_string()),
            ("resourceVersion", &version),
        ]);
        let opening = within(OPEN_TIMEOUT, self.get(&url)).await;
        let (head, body) = opening.inspect_err(|_| self.is_interrupted = true)?.into_parts();
        let (shared, connection) = (self.shared.clone(), Feedback::of(&head.extensions));
        let (restart, reconnect) = (shared.restart.notified(), shared.reconnect.notified());
        self.retries.succeeded();
        shared.opened();
        if shared.subscribers.has_new() {
            return Ok(Duration::ZERO);
        }
        let opened = Instant::now();
        let outcome = tokio::select! {
            biased;
            () = reconnect => {
                connection.retire();
                self.is_interrupted = true;
                return Ok(Duration::ZERO);
            }
            () = restart => return Ok(Duration::ZERO),
            outcome = self.stream(body, &connection) => outcome,
        };
        shared.condition.lock().heard = None;
        self.is_interrupted = outcome.is_err() || began.elapsed().as_secs() < lifetime;
        let pause = self.retries.watch_ended(opened.elapsed());
        outcome.map(|()| pause)
    }

    /// None if a list is needed.
    async fn resumable_version(&mut self) -> Result<Option<SmolStr>, ApiError> {
        let Some(version) = self.position.version().filter(|_| !self.shared.subscribers.has_new()) else {
            return Ok(None);
        };
        if !self.is_interrupted {
            return Ok(Some(version));
        }
        // To list one object costs no more than to ask.
        if self.shared.collection.names_one() {
            return Ok(None);
        }
        // kube-apiserver accepts a watch from a version that it has not reached, and stays silent until it has.
        let mut body = Vec::new();
        within(OPEN_TIMEOUT, self.read(&self.shared.collection.version_url(), &mut body)).await?;
        let current = decode::<Page<'_>>(&body)?.metadata.resource_version;
        let numbers = current.parse::<u64>().ok().zip(version.parse::<u64>().ok());
        if numbers.is_some_and(|(current, ours)| current >= ours) {
            return Ok(Some(version));
        }
        self.list_again(&format!("storage has gone back from version {version} to {current}"));
        Ok(None)
    }

    /// After an error, the next call goes on from the page that failed.
    async fn list(&mut self) -> Result<SmolStr, ApiError> {
        let shared = self.shared.clone();
        self.position = Position::default();
        // All pages go through one buffer, so that they leave no holes among the records that are made from them.
        let mut body = Vec::new();
        loop {
            let begin = || Listing { audience: shared.subscribers.begin_list(), next_page: String::new() };
            let Listing { audience, next_page } = self.listing.get_or_insert_with(begin);
            let (audience, url) =
                (*audience, shared.collection.url(&[("limit", PAGE_SIZE), ("continue", next_page)]));
            within(PAGE_TIMEOUT, self.read(&url, &mut body)).await?;
            let page: Page<'_> = decode(&body)?;
            self.listing = None;
            page.items
                .iter()
                .flatten()
                .try_for_each(|object| shared.subscribers.stage(audience, object.get()))?;
            self.retries.succeeded();
            let next_page = page.metadata.r#continue.unwrap_or_default();
            if next_page.is_empty() {
                shared.subscribers.end_list(audience);
                shared.paged();
                return Ok(page.metadata.resource_version);
            }
            shared.paged();
            self.listing = Some(Listing { audience, next_page });
        }
    }

    /// Returns when the stream ends, however it does: only a failure to open the next one counts as failing.
    pub(super) async fn stream(&mut self, mut body: Body, connection: &Feedback) -> Result<(), ApiError> {
        let mut partial = Vec::new();
        loop {
            let frame = match timeout(IDLE_TIMEOUT, body.frame()).await {
                Ok(Some(Ok(frame))) => frame,
                Ok(_) => return Ok(()),
                Err(_) => {
                    connection.retire();
                    return Ok(());
                }
            };
            let Some(mut data) = frame.data_ref().map(|data| &data[..]) else { continue };
            while let Some(end) = memchr::memchr(b'\n', data) {
                let (line, rest) = data.split_at(end + 1);
                if partial.is_empty() {
                    self.deliver(line, connection)?;
                } else {
                    partial.extend_from_slice(line);
                    self.deliver(&partial, connection)?;
                    partial.clear();
                }
                data = rest;
            }
            partial.extend_from_slice(data);
            self.shared.condition.lock().heard = Some(Instant::now());
        }
    }

    fn deliver(&mut self, line: &[u8], connection: &Feedback) -> Result<(), ApiError> {
        let bookmark = self.shared.subscribers.deliver(line)?;
        // An API server that has lost etcd goes on sending bookmarks, all of one version.
        if bookmark.is_some() && bookmark == self.position.version() {
            connection.suspect();
        }
        self.position.pass(line);
        Ok(())
    }

    #[cfg(feature = "testing")]
    pub(super) fn version(&self) -> Option<SmolStr> {
        self.position.version()
    }

    async fn read(&self, url: &str, buffer: &mut Vec<u8>) -> Result<(), ApiError> {
        let mut body = self.get(url).await?.into_body();
        buffer.clear();
        while let Some(frame) = body.frame().await {
            let frame = frame.map_err(|error| ApiError::from_transport(&error))?;
            buffer.extend_from_slice(frame.data_ref().map_or(&[], |data| data));
        }
        Ok(())
    }

    async fn get(&self, url: &str) -> Result<Response<Body>, ApiError> {
        self.client.send(|| Request::get(url), Bytes::new()).await
    }
}

async fn within<T>(limit: Duration, call: impl Future<Output = Result<T, ApiError>>) -> Result<T, ApiError> {
    timeout(limit, call).await.unwrap_or(Err(ApiError::TimedOut))
}

#[cfg(test)]
mod tests {
    use std::{convert::Infallible, future::pending, pin::pin};

    use futures::FutureExt as _;

    use super::*;
    use crate::{Collection, Pace};

    #[tokio::test]
    async fn a_bookmark_that_has_not_advanced_casts_doubt_on_the_connection() {
        for (versions, is_suspected) in [([4, 5], false), ([4, 4], true)] {
            let silent = tower::service_fn(|_| pending::<Result<Response<Body>, Infallible>>());
            let client = Client { inner: kube::Client::new(silent, ""), pace: Pace::Sparing };
            let shared = Shared::new(Collection::of::<k8s_openapi::api::core::v1::Node>());
            let (mut reflector, connection) = (Reflector::new(client, shared), Feedback::default());
            let mut suspected = pin!(connection.suspected());
            assert!((&mut suspected).now_or_never().is_none());
            for version in versions {
                let line = format!(
                    r#"{{"type":"BOOKMARK","object":{{"metadata":{{"resourceVersion":"{version}"}}}}}}"#
                );
                reflector.deliver(line.as_bytes(), &connection).unwrap();
            }
            assert_eq!(suspected.now_or_never().is_some(), is_suspected, "{versions:?}");
        }
    }
}
