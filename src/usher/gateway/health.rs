//! gRPC's standard services: health and reflection.

use std::{convert::Infallible, sync::OnceLock, time::Duration};

use futures::{StreamExt as _, stream::BoxStream};
use http_body_util::Limited;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tonic::{Request, Response, Status, body::Body, metadata::AsciiMetadataValue};
use tonic_health::pb::{
    HealthCheckRequest, HealthCheckResponse,
    health_check_response::ServingStatus,
    health_server::{self, HealthServer},
};
use tower::{ServiceExt as _, service_fn, util::BoxCloneSyncService};

use crate::{
    net::{BodyError, READ_LIMIT},
    routing::Router,
    wire::{self, headers},
};

const ALLOCATION_SERVICE: &str = "allocation.AllocationService";
/// Of all the messages of one call. They hold only names.
const MAX_REQUEST_BYTES: usize = 256 << 10;
const WATCH_INTERVAL: Duration = Duration::from_millis(250);

type Service = BoxCloneSyncService<http::Request<Body>, http::Response<Body>, Infallible>;

pub struct Services {
    health: Service,
    /// Built on first use, since the descriptors take memory that most gateways never need.
    reflection: OnceLock<Option<Service>>,
    reflection_v1alpha: OnceLock<Option<Service>>,
}

impl Services {
    pub fn new(router: Router, draining: CancellationToken) -> Self {
        let health = bounded(Service::new(HealthServer::new(Health { router, draining })));
        Self { health, reflection: OnceLock::new(), reflection_v1alpha: OnceLock::new() }
    }

    pub fn route(&self, path: &str) -> Option<Service> {
        let reflection = || {
            tonic_reflection::server::Builder::configure()
                .register_encoded_file_descriptor_set(wire::DESCRIPTORS)
                .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
                .with_service_name(ALLOCATION_SERVICE)
                .with_service_name("grpc.health.v1.Health")
                .with_service_name("usher.v1.Capacity")
                .with_service_name("usher.v1.Matchmaking")
                .with_service_name("usher.v1.Receipts")
        };
        match path.split('/').nth(1)? {
            "grpc.health.v1.Health" => Some(self.health.clone()),
            "grpc.reflection.v1.ServerReflection" => self
                .reflection
                .get_or_init(|| reflection().build_v1().ok().map(Service::new).map(bounded))
                .clone(),
            "grpc.reflection.v1alpha.ServerReflection" => self
                .reflection_v1alpha
                .get_or_init(|| reflection().build_v1alpha().ok().map(Service::new).map(bounded))
                .clone(),
            _ => None,
        }
    }
}

/// tonic would wait for a request for ever.
fn bounded(service: Service) -> Service {
    Service::new(service_fn(move |request: http::Request<Body>| {
        let request = request.map(|body| Body::new(Limited::new(body, MAX_REQUEST_BYTES)));
        let answer = timeout(READ_LIMIT, service.clone().oneshot(request));
        async { answer.await.unwrap_or_else(|_| Ok(Status::from(BodyError::TimedOut).into_http())) }
    }))
}

#[derive(Clone)]
struct Health {
    router: Router,
    draining: CancellationToken,
}

impl Health {
    fn status(&self, service: &str) -> ServingStatus {
        let is_serving = match service {
            "" | ALLOCATION_SERVICE => !self.draining.is_cancelled() && self.router.readiness().is_ok(),
            // A draining replica still finishes its calls, so other gateways must keep waiting for them.
            headers::CLUSTER_HEALTH => self.router.allocator().health().responsive().is_ok(),
            _ => return ServingStatus::ServiceUnknown,
        };
        if is_serving { ServingStatus::Serving } else { ServingStatus::NotServing }
    }

    async fn next_status(&self, service: &str, last: Option<ServingStatus>) -> ServingStatus {
        loop {
            let status = self.status(service);
            if Some(status) != last {
                return status;
            }
            if self.draining.is_cancelled() {
                sleep(WATCH_INTERVAL).await;
            } else {
                let _ = timeout(WATCH_INTERVAL, self.draining.cancelled()).await;
            }
        }
    }
}

#[tonic::async_trait]
impl health_server::Health for Health {
    type WatchStream = BoxStream<'static, Result<HealthCheckResponse, Status>>;

    async fn check(
        &self,
        request: Request<HealthCheckRequest>,
    ) -> Result<Response<HealthCheckResponse>, Status> {
        match self.status(&request.get_ref().service) {
            ServingStatus::ServiceUnknown => Err(Status::not_found("unknown service")),
            status => {
                let mut response = Response::new(HealthCheckResponse { status: status.into() });
                if let Some(drains) = self
                    .router
                    .drains()
                    .to_string()
                    .parse()
                    .ok()
                    .filter(|d: &AsciiMetadataValue| !d.is_empty())
                {
                    response.metadata_mut().insert(headers::DRAINS, drains);
                }
                Ok(response)
            }
        }
    }

    async fn watch(
        &self,
        request: Request<HealthCheckRequest>,
    ) -> Result<Response<Self::WatchStream>, Status> {
        let start = (self.clone(), request.into_inner().service, None);
        let changes = futures::stream::unfold(start, |(health, service, last)| async move {
            let status = health.next_status(&service, last).await;
            Some((Ok(HealthCheckResponse { status: status.into() }), (health, service, Some(status))))
        });
        Ok(Response::new(changes.boxed()))
    }
}
