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
mod webhooks;

use std::{future::ready, sync::Arc};

use axum::{
    extract::{Path, Request, State, rejection::PathRejection},
    routing::{any, get, post},
};
use http::{Response, StatusCode};
use opentelemetry::metrics::Meter;
use serde_json::{Value, json};
use tower::ServiceExt as _;
use usher_api::syntax;
use usher_kube::Cluster;

pub use self::registration::{Hook, Registration};
use self::{
    admission::Rules,
    allocations::Allocations,
    document::{API_VERSION, GROUP, KIND},
    front_proxy::FrontProxy,
    media::Media,
    webhooks::{MAX_REVIEW_BYTES, Phase, Webhooks},
};
use crate::{
    net::{Body, Incoming, read_routed, respond},
    routing::Router,
    tls::Expiry,
    wire::status::Status,
};

const PLURAL: &str = "gameserverallocations";

pub struct Extensions {
    routes: axum::Router,
    allocations: Arc<Allocations>,
}

impl Extensions {
    pub fn start(cluster: &Cluster, router: Router, rules: Rules, meter: &Meter) -> Self {
        let allocations =
            Arc::new(Allocations { router, front_proxy: FrontProxy::start(cluster), gates: rules.gates });
        Self { routes: routes(Arc::new(Webhooks::new(rules, meter)), allocations.clone()), allocations }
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
        let Ok(response) = self.routes.clone().oneshot(request).await;
        response.map(Body::new)
    }
}

fn routes(webhooks: Arc<Webhooks>, allocations: Arc<Allocations>) -> axum::Router {
    let document = |object: Value| move |media: Media| ready(media.respond(StatusCode::OK, &object));
    let empty = |status| any(move || ready(respond(status, "text/plain", "")));
    let swagger = json!({"swagger": "2.0", "info": {"title": GROUP, "version": "v1"}, "paths": {}});
    axum::Router::new()
        .route("/mutate", post(review).with_state((webhooks.clone(), Phase::Mutate)))
        .route("/validate", post(review).with_state((webhooks, Phase::Validate)))
        .route(
            &format!("/apis/{API_VERSION}/namespaces/{{namespace}}/{PLURAL}"),
            post(allocate).with_state(allocations),
        )
        .method_not_allowed_fallback(async |media: Media| {
            media.refuse(&Status::new(StatusCode::METHOD_NOT_ALLOWED, "only POST is supported here"))
        })
        .route(&format!("/apis/{API_VERSION}"), get(document(resource_list())).fallback(not_found))
        // This makes the API server fall back from aggregated discovery to the list above.
        .route("/apis", empty(StatusCode::NOT_ACCEPTABLE))
        .route("/openapi/v2", any(document(swagger)))
        .route("/openapi/v3", any(document(json!({"paths": {}}))))
        .route("/", empty(StatusCode::OK))
        .fallback(not_found)
}

async fn review(
    State((webhooks, phase)): State<(Arc<Webhooks>, Phase)>,
    media: Media,
    request: Request,
) -> Response<Body> {
    let body = read_routed(request.into_body(), MAX_REVIEW_BYTES).await.map_err(Status::from);
    match body.and_then(|body| webhooks.review(phase, &body)) {
        Ok(review) => Media::Json.respond(StatusCode::OK, &review),
        Err(status) => media.refuse(&status),
    }
}

async fn allocate(
    State(allocations): State<Arc<Allocations>>,
    namespace: Result<Path<String>, PathRejection>,
    media: Media,
    request: Request,
) -> Response<Body> {
    match namespace.ok().filter(|namespace| syntax::dns_label(namespace).is_ok()) {
        Some(namespace) => {
            allocations.create(&namespace, request).await.unwrap_or_else(|status| media.refuse(&status))
        }
        None => not_found(media).await,
    }
}

async fn not_found(media: Media) -> Response<Body> {
    media.refuse(&Status::new(StatusCode::NOT_FOUND, "the server could not find the requested resource"))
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
