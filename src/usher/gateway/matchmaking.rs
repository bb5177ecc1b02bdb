//! `usher.v1.Matchmaking`, over gRPC and REST.

use http::{Method, Request, Response, StatusCode, request::Parts};
use tonic::Status;
use usher_allocation::{Cause, Violation};

use super::{
    Gateway, RequestBody,
    access::{Client, Operation},
    allocation::{read_envelope, served_by},
    codec::Codec,
};
use crate::{
    net::{Body, respond},
    routing::{Options, ReleaseToken, Routed},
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

impl Gateway {
    pub(super) async fn matchmaking(
        &self,
        route: Route,
        codec: Codec,
        client: &Client,
        request: Request<impl RequestBody>,
    ) -> Response<Body> {
        let (head, body) = request.into_parts();
        // Each is boxed, so that no call holds memory for the others.
        let answer = match route {
            Route::Allocate => Box::pin(self.allocate_with_options(codec, client, head, body)).await,
            Route::Release => Box::pin(self.release(codec, client, head, body)).await,
            Route::Explain => Box::pin(self.explain(codec, client, head, body)).await,
            Route::Regions => Box::pin(self.regions(codec, client, head, body)).await,
            Route::OpenApi => Ok(self.served_here(respond(StatusCode::OK, "application/json", OPENAPI))),
        };
        answer.unwrap_or_else(|status| codec.error(status))
    }

    async fn allocate_with_options(
        &self,
        codec: Codec,
        client: &Client,
        head: Parts,
        body: impl RequestBody,
    ) -> Answer {
        let (permit, options) = self.admit(client, &head)?;
        let (envelope, options) = read_options(codec.read(body).await?, options).map_err(write_failure)?;
        let Routed { allocation, source, cluster, region, token, .. } =
            self.route(client, head, envelope, options, permit)?.await.map_err(write_failure)?;
        let reply = AllocateResponse {
            server: Some(write_response(allocation, source)),
            cluster: cluster.to_string(),
            region: region.as_deref().unwrap_or_default().to_owned(),
            release_token: token.as_ref().map(ReleaseToken::to_string).unwrap_or_default(),
        };
        Ok(served_by(&cluster, codec.reply(&reply)))
    }

    async fn release(&self, codec: Codec, client: &Client, head: Parts, body: impl RequestBody) -> Answer {
        let (_permit, options) = self.admit(client, &head)?;
        let ReleaseRequest { release_token } = codec.read(body).await?;
        let token: ReleaseToken = release_token.parse().map_err(write_failure)?;
        client.may(Operation::Release, &token.namespace, [])?;
        let at = self.0.router.release(&token, options.deadline).await?;
        if !at.released.was_over {
            client.audit(&at.cluster, &at.namespace, &at.released.server);
        }
        let reply =
            ReleaseResponse { game_server_name: at.released.server, already_over: at.released.was_over };
        Ok(served_by(&at.cluster, codec.reply(&reply)))
    }

    async fn explain(&self, codec: Codec, client: &Client, head: Parts, body: impl RequestBody) -> Answer {
        let (_permit, options) = self.admit(client, &head)?;
        let (envelope, options) = read_options(codec.read(body).await?, options).map_err(write_failure)?;
        client.may(Operation::Explain, &envelope.namespace, [])?;
        Ok(self.served_here(
            codec.reply(&self.0.router.explain(envelope, &options).await.map_err(write_failure)?),
        ))
    }

    async fn regions(&self, codec: Codec, client: &Client, head: Parts, body: impl RequestBody) -> Answer {
        let _permit = self.admit(client, &head)?;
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
        client.may(Operation::Regions, namespace.trim(), [])?;
        let regions = self.0.router.regions(namespace.trim()).await.map_err(write_failure)?;
        Ok(self.served_here(codec.reply(&ListRegionsResponse { regions })))
    }

    fn served_here(&self, response: Response<Body>) -> Response<Body> {
        served_by(self.0.router.cluster_name(), response)
    }
}

fn read_options(mut message: AllocateRequest, options: Options) -> Result<(Envelope, Options), Violation> {
    let missing = || Violation::new("request", Cause::Required, "must say what to allocate");
    let envelope = read_envelope(message.request.take().ok_or_else(missing)?)?;
    Ok((envelope, options.with_message(message)?))
}
