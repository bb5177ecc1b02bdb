//! What the API server calls: the admission webhooks, and the aggregated API that serves GameServerAllocation.

pub mod admission;
mod allocations;
mod bulk;
mod document;
mod front_proxy;
#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzz;
mod media;
mod registration;
mod status;
mod webhooks;

use http::{Method, Request, Response, StatusCode};
use opentelemetry::metrics::Meter;
use serde_json::{Value, json};
use usher_api::syntax;
use usher_kube::Cluster;

pub use self::registration::{Hook, Registration};
use self::{
    admission::Rules,
    allocations::Allocations,
    document::{API_VERSION, GROUP, KIND},
    front_proxy::FrontProxy,
    media::Media,
    status::Status,
    webhooks::{MAX_REVIEW_BYTES, Phase, Webhooks},
};
use crate::{
    net::{Body, Incoming, read_body, respond},
    routing::Router,
    tls::Expiry,
};

const PLURAL: &str = "gameserverallocations";

pub struct Extensions {
    webhooks: Webhooks,
    allocations: Allocations,
}

impl Extensions {
    pub fn start(cluster: &Cluster, router: Router, rules: Rules, meter: &Meter) -> Self {
        let allocations = Allocations { router, front_proxy: FrontProxy::start(cluster), gates: rules.gates };
        Self { webhooks: Webhooks::new(rules, meter), allocations }
    }

    /// Holds readiness only until the first try to read the front proxy's settings has ended, however it ends:
    /// the webhooks must work without them.
    pub fn readiness(&self) -> Result<(), String> {
        self.allocations.front_proxy.readiness()
    }

    /// Those of the CAs by which the API server is recognised.
    pub fn expiries(&self) -> Vec<Expiry> {
        self.allocations.front_proxy.expiries()
    }

    pub async fn answer(&self, request: Request<Incoming>) -> Response<Body> {
        let (uri, media) = (request.uri().clone(), Media::accepted(request.headers()));
        let (is_get, is_post) = (request.method() == Method::GET, request.method() == Method::POST);
        let found = |object: Value| Ok(media.respond(StatusCode::OK, &object));
        let not_allowed = || Err(Status::new(StatusCode::METHOD_NOT_ALLOWED, "only POST is supported here"));
        let segments: Vec<_> = uri.path().split('/').skip(1).collect();
        let answer = match segments[..] {
            ["mutate"] if is_post => self.review(Phase::Mutate, request).await,
            ["validate"] if is_post => self.review(Phase::Validate, request).await,
            ["mutate" | "validate"] => not_allowed(),
            ["apis", GROUP, "v1", "namespaces", namespace, PLURAL]
                if syntax::dns_label(namespace).is_ok() =>
            {
                if is_post {
                    self.allocations.create(namespace, request).await
                } else {
                    not_allowed()
                }
            }
            ["apis", GROUP, "v1"] if is_get => found(resource_list()),
            // This makes the API server fall back from aggregated discovery to the list above.
            ["apis"] => Ok(respond(StatusCode::NOT_ACCEPTABLE, "text/plain", "")),
            ["openapi", "v2"] => {
                found(json!({"swagger": "2.0", "info": {"title": GROUP, "version": "v1"}, "paths": {}}))
            }
            ["openapi", "v3"] => found(json!({"paths": {}})),
            [""] => Ok(respond(StatusCode::OK, "text/plain", "")),
            _ => Err(Status::new(StatusCode::NOT_FOUND, "the server could not find the requested resource")),
        };
        answer.unwrap_or_else(|status| media.respond(status.code(), &status.to_json()))
    }

    async fn review(&self, phase: Phase, request: Request<Incoming>) -> Result<Response<Body>, Status> {
        let review = self.webhooks.review(phase, &read_body(request.into_body(), MAX_REVIEW_BYTES).await?)?;
        Ok(Media::Json.respond(StatusCode::OK, &review))
    }
}

fn resource_list() -> Value {
    let resource = json!({
        "name": PLURAL,
        "singularName": "gameserverallocation",
        "shortNames": ["gsa"],
        "kind": KIND,
        "namespaced": true,
        "verbs": ["create"],
    });
    json!({"apiVersion": "v1", "kind": "APIResourceList", "groupVersion": API_VERSION, "resources": [resource]})
}
