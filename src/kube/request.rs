//! Single calls to the API server.

use std::time::Duration;

use bytes::Bytes;
use http::{
    HeaderValue, Method, Request, Response,
    header::{ACCEPT, CONTENT_TYPE, USER_AGENT},
};
use kube::client::Body;
use serde::{
    Deserialize, Serialize,
    de::{DeserializeOwned, IgnoredAny},
};
use serde_json::json;
use tokio::{
    sync::SemaphorePermit,
    time::{Instant, timeout},
};

use super::{ApiError, Collection, ObjectPath, Shared};

const TIMEOUT: Duration = Duration::from_secs(10);
const JSON: &str = "application/json";
const MERGE_PATCH: &str = "application/merge-patch+json";
const METADATA_ONLY: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";
/// The API server takes the name of the field manager from it.
const AGENT: HeaderValue = HeaderValue::from_static(concat!("usher/", env!("CARGO_PKG_VERSION")));

/// What must still hold for a deletion to go ahead.
#[derive(Clone, Copy, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Preconditions<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub uid: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resource_version: Option<&'a str>,
}

/// A permit from the limiter for one call. The methods of [`Cluster`](super::Cluster) say what each does.
pub struct Permit<'a> {
    cluster: &'a Shared,
    accept: &'static str,
    timeout: Duration,
    _permit: Option<SemaphorePermit<'a>>,
}

impl<'a> Permit<'a> {
    pub(super) fn new(cluster: &'a Shared, permit: Option<SemaphorePermit<'a>>) -> Self {
        Self { cluster, accept: JSON, timeout: TIMEOUT, _permit: permit }
    }

    /// Gives up after `timeout` instead of the usual ten seconds.
    pub fn within(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Asks for a reply that holds only the object's `metadata`.
    pub fn metadata_only(self) -> Self {
        Self { accept: METADATA_ONLY, ..self }
    }

    pub async fn get<T: DeserializeOwned>(self, object: &ObjectPath) -> Result<T, ApiError> {
        decode(&self.call(Method::GET, object.as_str(), Vec::new()).await?)
    }

    pub async fn list<T: DeserializeOwned>(self, collection: &Collection) -> Result<Vec<T>, ApiError> {
        #[derive(Deserialize)]
        struct List<T> {
            items: Option<Vec<T>>,
        }
        let list: List<T> = decode(&self.call(Method::GET, &collection.url(&[]), Vec::new()).await?)?;
        Ok(list.items.unwrap_or_default())
    }

    pub async fn create<T: DeserializeOwned>(
        self,
        collection: &Collection,
        object: &impl Serialize,
    ) -> Result<T, ApiError> {
        decode(&self.call(Method::POST, &collection.path(), encode(object)?).await?)
    }

    pub async fn merge_patch<T: DeserializeOwned>(
        self,
        object: &ObjectPath,
        patch: &impl Serialize,
    ) -> Result<T, ApiError> {
        decode(&self.call(Method::PATCH, object.as_str(), encode(patch)?).await?)
    }

    /// Replaces an object whole, which erases any field that `replacement` leaves out.
    pub async fn replace<T: DeserializeOwned>(
        self,
        object: &ObjectPath,
        replacement: &impl Serialize,
    ) -> Result<T, ApiError> {
        decode(&self.call(Method::PUT, object.as_str(), encode(replacement)?).await?)
    }

    pub async fn delete(self, object: &ObjectPath, only_if: Preconditions<'_>) -> Result<(), ApiError> {
        let options = json!({ "propagationPolicy": "Background", "preconditions": only_if });
        let reply = self.call(Method::DELETE, object.as_str(), encode(&options)?).await?;
        decode::<IgnoredAny>(&reply).map(drop)
    }

    /// Deletes with no grace period, as the kubelet does once a Pod's processes have ended.
    pub async fn delete_at_once(self, pod: &ObjectPath, only_if: Preconditions<'_>) -> Result<(), ApiError> {
        let options = json!({ "gracePeriodSeconds": 0, "preconditions": only_if });
        self.call(Method::DELETE, pod.as_str(), encode(&options)?).await.map(drop)
    }

    /// Posts to a subresource, such as a Pod's `binding`.
    pub async fn post(self, subresource: &ObjectPath, body: &impl Serialize) -> Result<(), ApiError> {
        self.call(Method::POST, subresource.as_str(), encode(body)?).await.map(drop)
    }

    async fn call(self, method: Method, url: &str, body: Vec<u8>) -> Result<Bytes, ApiError> {
        let kind = if method == Method::PATCH { MERGE_PATCH } else { JSON };
        let request = Request::builder().method(&method).uri(url);
        let request = request
            .header(ACCEPT, HeaderValue::from_static(self.accept))
            .header(CONTENT_TYPE, HeaderValue::from_static(kind));
        let exchange = async {
            let (head, body) = send(&self.cluster.calls, request, body.into()).await?.into_parts();
            let body = body.collect_bytes().await.map_err(|error| ApiError::from_transport(&error))?;
            Ok((head.status.as_u16(), body))
        };
        let began = Instant::now();
        let outcome = timeout(self.timeout, exchange).await.unwrap_or(Err(ApiError::TimedOut));
        if let Some(metrics) = self.cluster.metrics.get() {
            metrics.call(&method, url, outcome.as_ref().map(|(status, _)| *status), began.elapsed());
        }
        outcome.map(|(_, body)| body)
    }
}

/// Sends a request and returns its reply, body unread, if that is a success.
pub(super) async fn send(
    client: &kube::Client,
    request: http::request::Builder,
    body: Body,
) -> Result<Response<Body>, ApiError> {
    let request = request.header(USER_AGENT, AGENT);
    let request = request.body(body).map_err(|error| ApiError::NotSent(error.to_string()))?;
    let reply = client.send(request).await.map_err(|error| ApiError::from_transport(&error))?;
    if reply.status().is_success() {
        return Ok(reply);
    }
    let (head, body) = reply.into_parts();
    Err(ApiError::from_reply(head.status, &head.headers, &body.collect_bytes().await.unwrap_or_default()))
}

pub(super) fn decode<'a, T: Deserialize<'a>>(reply: &'a [u8]) -> Result<T, ApiError> {
    serde_json::from_slice(reply).map_err(|error| ApiError::Unknown(format!("unreadable reply: {error}")))
}

fn encode(body: &impl Serialize) -> Result<Vec<u8>, ApiError> {
    serde_json::to_vec(body).map_err(|error| ApiError::NotSent(error.to_string()))
}
