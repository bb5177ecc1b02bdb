//! What the API server calls: the admission webhooks, and the aggregated API that serves GameServerAllocation.

pub mod admission;
mod front_proxy;
mod status;
mod webhooks;

use http::{Method, Request, Response, StatusCode};
use hyper::body::Incoming;
use opentelemetry::metrics::Meter;

use self::{
    admission::Rules,
    status::Status,
    webhooks::{MAX_REVIEW_BYTES, Phase, Webhooks},
};
use crate::server::{Body, read_body, respond};

pub struct Extensions {
    webhooks: Webhooks,
}

impl Extensions {
    pub fn new(rules: Rules, meter: &Meter) -> Self {
        Self { webhooks: Webhooks::new(rules, meter) }
    }

    pub async fn answer(&self, request: Request<Incoming>) -> Response<Body> {
        let answer = match request.uri().path() {
            "/mutate" => self.review(Phase::Mutate, request).await,
            "/validate" => self.review(Phase::Validate, request).await,
            _ => Err(Status::new(StatusCode::NOT_FOUND, "not found")),
        };
        answer.unwrap_or_else(Status::into_response)
    }

    async fn review(&self, phase: Phase, request: Request<Incoming>) -> Result<Response<Body>, Status> {
        if request.method() != Method::POST {
            return Err(Status::new(StatusCode::METHOD_NOT_ALLOWED, "an AdmissionReview is sent with POST"));
        }
        let review = self.webhooks.review(phase, &read_body(request.into_body(), MAX_REVIEW_BYTES).await?)?;
        Ok(respond(StatusCode::OK, "application/json", review.to_string()))
    }
}
