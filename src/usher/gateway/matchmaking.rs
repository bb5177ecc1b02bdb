//! `usher.v1.Matchmaking`, over gRPC and REST.

use http::{Method, Request, Response, StatusCode, request::Parts};
use tonic::Status;
use usher_allocation::{Cause, Violation};

use super::{
    RequestBody,
    access::{Client, Operation},
    allocation::{admit, read_envelope, route, served_by},
    codec::Codec,
};
use crate::{
    net::{Body, respond},
    routing::{Options, ReleaseToken, Routed, Router},
    wire::{
        OPENAPI,
        allocation::{Envelope, write_response},
        failure::write_failure,
        pb::usher::{
            AllocateRequest, AllocateResponse, ListRegionsRequest, ListRegionsResponse, ReleaseRequest,
            ReleaseResponse,
        },
        rest,
    },
};

#[derive(Clone, Copy)]
pub enum Route {
    Allocate,
    Release,
    Explain,
    Regions,
    OpenApi,
}

impl Route {
    pub fn of_grpc(path: &str) -> Option<Self> {
        match path.strip_prefix("/usher.v1.Matchmaking/")? {
            "Allocate" => Some(Self::Allocate),
            "Release" => Some(Self::Release),
            "Explain" => Some(Self::Explain),
            "ListRegions" => Some(Self::Regions),
            _ => None,
        }
    }

    pub fn of_rest(method: &Method, path: &str) -> Result<Self, Status> {
        let (route, wanted) = match path {
            "/v1/allocate" => (Self::Allocate, Method::POST),
            "/v1/release" => (Self::Release, Method::POST),
            "/v1/explain" => (Self::Explain, Method::POST),
            "/v1/regions" => (Self::Regions, Method::GET),
            "/v1/openapi.json" => (Self::OpenApi, Method::GET),
            _ => return Err(rest::not_found()),
        };
        if method == wanted { Ok(route) } else { Err(rest::method_not_allowed()) }
    }
}

type Answer = Result<Response<Body>, Status>;

/// The service, for one call.
#[derive(Clone, Copy)]
pub struct Matchmaking<'a> {
    pub router: &'a Router,
    pub codec: Codec,
    pub client: &'a Client,
}

impl Matchmaking<'_> {
    pub async fn answer(self, route: Route, request: Request<impl RequestBody>) -> Response<Body> {
        let (head, body) = request.into_parts();
        // Each is boxed, so that no call holds memory for the others.
        let answer = match route {
            Route::Allocate => Box::pin(self.allocate(head, body)).await,
            Route::Release => Box::pin(self.release(head, body)).await,
            Route::Explain => Box::pin(self.explain(head, body)).await,
            Route::Regions => Box::pin(self.regions(head, body)).await,
            Route::OpenApi => Ok(self.served_here(respond(StatusCode::OK, "application/json", OPENAPI))),
        };
        answer.unwrap_or_else(|status| self.codec.error(status))
    }

    async fn allocate(self, head: Parts, body: impl RequestBody) -> Answer {
        let Self { router, codec, client } = self;
        let (permit, options) = admit(router, client, &head)?;
        let (envelope, options) = read_options(codec.read(body).await?, options).map_err(write_failure)?;
        let Routed { allocation, source, cluster, region, token, .. } =
            route(router, client, head, envelope, options, permit)?.await.map_err(write_failure)?;
        let reply = AllocateResponse {
            server: Some(write_response(allocation, source)),
            cluster: cluster.to_string(),
            region: region.as_deref().unwrap_or_default().to_owned(),
            release_token: token.as_ref().map(ReleaseToken::to_string).unwrap_or_default(),
        };
        Ok(served_by(&cluster, codec.reply(&reply)))
    }

    async fn release(self, head: Parts, body: impl RequestBody) -> Answer {
        let Self { router, codec, client } = self;
        let (_permit, options) = admit(router, client, &head)?;
        let ReleaseRequest { release_token } = codec.read(body).await?;
        let token: ReleaseToken = release_token.parse().map_err(write_failure)?;
        client.authorize(Operation::Release, &token.namespace, [])?;
        let at = router.release(&token, options.deadline).await?;
        if !at.released.was_over {
            client.audit(&at.cluster, &at.namespace, &at.released.server);
        }
        let reply =
            ReleaseResponse { game_server_name: at.released.server, already_over: at.released.was_over };
        Ok(served_by(&at.cluster, codec.reply(&reply)))
    }

    async fn explain(self, head: Parts, body: impl RequestBody) -> Answer {
        let Self { router, codec, client } = self;
        let (_permit, options) = admit(router, client, &head)?;
        let (envelope, options) = read_options(codec.read(body).await?, options).map_err(write_failure)?;
        client.authorize(Operation::Explain, &envelope.namespace, [])?;
        Ok(self.served_here(codec.reply(&router.explain(envelope, &options).await.map_err(write_failure)?)))
    }

    async fn regions(self, head: Parts, body: impl RequestBody) -> Answer {
        let Self { router, codec, client } = self;
        let _permit = admit(router, client, &head)?;
        let namespace = match codec {
            Codec::Grpc => codec.read::<ListRegionsRequest>(body).await?.namespace,
            Codec::Json => {
                let mut query = form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes());
                query
                    .find(|(name, _)| name.eq_ignore_ascii_case("namespace"))
                    .unwrap_or_default()
                    .1
                    .into_owned()
            }
        };
        client.authorize(Operation::Regions, namespace.trim(), [])?;
        let regions = router.regions(namespace.trim()).await.map_err(write_failure)?;
        Ok(self.served_here(codec.reply(&ListRegionsResponse { regions })))
    }

    fn served_here(self, response: Response<Body>) -> Response<Body> {
        served_by(self.router.cluster_name(), response)
    }
}

fn read_options(mut message: AllocateRequest, options: Options) -> Result<(Envelope, Options), Violation> {
    let missing = || Violation::new("request", Cause::Required, "must say what to allocate");
    let envelope = read_envelope(message.request.take().ok_or_else(missing)?)?;
    Ok((envelope, options.with_message(message)?))
}
