//! The SDK's REST routes, which the Unity and Unreal plug-ins use.

use std::collections::BTreeMap;

use axum::{
    Router,
    body::Bytes,
    extract::{FromRequest, FromRequestParts, Path, RawQuery, Request, State},
    response::{IntoResponse, Response},
    routing::{get, post, put},
};
use http::request::Parts;
use prost::Name;
use prost_types::FieldMask;
use serde::{Deserialize, de::IgnoredAny};
use tonic::{Request as Call, Status};

use super::{grpc::Service, ports::MAX_MESSAGE, streams};
use crate::{
    net::read_routed,
    wire::{
        json,
        pb::sdk::{
            alpha::{self, sdk_server::Sdk as _},
            beta::{self, sdk_server::Sdk as _},
            sdk_server::Sdk as _,
        },
        rest,
    },
};

type Answer = Result<Response, Error>;

/// A handler that calls one of the gRPC methods. Its message is the body, or is made from the path's parameter, or
/// is `empty`.
macro_rules! rpc {
    ($method:ident) => {
        async |State(service): State<Service>, Payload(body)| {
            reply(service.$method(Call::new(decode(&body)?)).await)
        }
    };
    ($method:ident, |$param:ident| $message:expr) => {
        async |State(service): State<Service>, Param($param)| {
            reply(service.$method(Call::new($message)).await)
        }
    };
    ($method:ident, empty) => {
        async |State(service): State<Service>, _: Payload| {
            reply(service.$method(Call::new(Default::default())).await)
        }
    };
}

pub fn routes(service: Service) -> Router {
    let is_connected = rpc!(is_player_connected, |player_id| alpha::PlayerId { player_id });
    let get_counter = rpc!(get_counter, |name| beta::GetCounterRequest { name });
    let get_list = rpc!(get_list, |name| beta::GetListRequest { name });
    let mut router = Router::new()
        .route("/ready", post(rpc!(ready)))
        .route("/allocate", post(rpc!(allocate)))
        .route("/shutdown", post(rpc!(shutdown)))
        .route("/reserve", post(rpc!(reserve)))
        .route("/health", post(health))
        .route("/gameserver", get(rpc!(get_game_server, empty)))
        .route("/watch/gameserver", get(watch))
        .route("/metadata/label", put(rpc!(set_label)))
        .route("/metadata/annotation", put(rpc!(set_annotation)))
        .route("/alpha/player/connect", post(rpc!(player_connect)))
        .route("/alpha/player/disconnect", post(rpc!(player_disconnect)))
        .route("/alpha/player/capacity", get(rpc!(get_player_capacity, empty)).put(rpc!(set_player_capacity)))
        .route("/alpha/player/count", get(rpc!(get_player_count, empty)))
        .route("/alpha/player/connected", get(rpc!(get_connected_players, empty)))
        .route("/alpha/player/connected/", get(is_connected))
        .route("/alpha/player/connected/{id}", get(is_connected));
    // Counters and lists were alpha until Agones 1.41, and games built then still say so.
    for version in ["v1beta1", "v1alpha1"] {
        router = router
            .route(&format!("/{version}/counters/{{name}}"), get(get_counter).patch(update_counter))
            .route(&format!("/{version}/lists/{{name}}"), get(get_list).patch(update_list).post(edit_list));
    }
    router
        .method_not_allowed_fallback(async |_: Payload| Error(rest::method_not_allowed()))
        .fallback(async |_: Payload| Error(rest::not_found()))
        .with_state(service)
}

async fn health(State(service): State<Service>, body: axum::body::Body) -> Answer {
    Ok(streams::health(&service, body).await?)
}

async fn watch(State(service): State<Service>, request: Request) -> Answer {
    Ok(streams::watch(&service, request)?)
}

async fn update_counter(
    State(service): State<Service>,
    Param(name): Param,
    Payload(body): Payload,
) -> Answer {
    let counter_update_request = Some(beta::CounterUpdateRequest { name, ..decode(&body)? });
    reply(service.update_counter(Call::new(beta::UpdateCounterRequest { counter_update_request })).await)
}

async fn update_list(
    State(service): State<Service>,
    Param(name): Param,
    RawQuery(query): RawQuery,
    Payload(body): Payload,
) -> Answer {
    let list = Some(beta::List { name, ..decode(&body)? });
    let update_mask = Some(FieldMask { paths: mask_in(query.as_deref()).unwrap_or_else(|| keys_of(&body)) });
    reply(service.update_list(Call::new(beta::UpdateListRequest { list, update_mask })).await)
}

/// The verb is split off after percent-decoding, because some HTTP clients escape its colon.
async fn edit_list(State(service): State<Service>, Param(target): Param, Payload(body): Payload) -> Answer {
    match target.rsplit_once(':') {
        Some((name, "addValue")) => {
            let request = beta::AddListValueRequest { name: name.into(), ..decode(&body)? };
            reply(service.add_list_value(Call::new(request)).await)
        }
        Some((name, "removeValue")) => {
            let request = beta::RemoveListValueRequest { name: name.into(), ..decode(&body)? };
            reply(service.remove_list_value(Call::new(request)).await)
        }
        _ => Err(Error(rest::method_not_allowed())),
    }
}

fn mask_in(query: Option<&str>) -> Option<Vec<String>> {
    let (_, paths) =
        form_urlencoded::parse(query?.as_bytes()).find(|(key, _)| json::same_name(key, "update_mask"))?;
    (!paths.is_empty()).then(|| paths.split(',').map(|path| path.trim().to_owned()).collect())
}

/// The keys of a body that has been decoded already, and so can be read.
fn keys_of(body: &[u8]) -> Vec<String> {
    let text = crate::config::decode(body).unwrap_or_default();
    let mut parser = serde_json::Deserializer::from_str(&text);
    BTreeMap::<String, IgnoredAny>::deserialize(&mut parser).unwrap_or_default().into_keys().collect()
}

fn decode<M: Name + Default>(body: &[u8]) -> Result<M, Status> {
    Ok(json::decode(body)?)
}

fn reply<M: Name>(outcome: Result<tonic::Response<M>, Status>) -> Answer {
    Ok(rest::reply(outcome?.get_ref()).into_response())
}

#[derive(Debug, thiserror::Error)]
#[error(transparent)]
struct Error(#[from] Status);

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        rest::error(&self.0).into_response()
    }
}

/// The whole body, within the limits on size and time.
struct Payload(Bytes);

impl FromRequest<Service> for Payload {
    type Rejection = Error;

    async fn from_request(request: Request, _: &Service) -> Result<Self, Error> {
        read_routed(request.into_body(), MAX_MESSAGE).await.map(Self).map_err(|error| Error(error.into()))
    }
}

/// The route's path parameter, or empty if it has none.
struct Param(String);

impl FromRequestParts<Service> for Param {
    type Rejection = Error;

    async fn from_request_parts(head: &mut Parts, service: &Service) -> Result<Self, Error> {
        let path = Path::<Vec<String>>::from_request_parts(head, service).await;
        let Path(mut all) =
            path.map_err(|_| Status::invalid_argument("the name in the path is not UTF-8"))?;
        Ok(Self(all.pop().unwrap_or_default()))
    }
}
