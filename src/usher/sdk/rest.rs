//! The SDK's REST routes, which the Unity and Unreal plug-ins use.

use std::collections::BTreeMap;

use http::{Request, Response, Uri};
use percent_encoding::percent_decode_str;
use prost::Name;
use prost_types::FieldMask;
use serde::{Deserialize, de::IgnoredAny};
use tonic::{Request as Call, Status};

use super::{grpc::Service, ports::MAX_MESSAGE, streams};
use crate::{
    net::{Body, Incoming, read_body},
    wire::{
        json,
        pb::sdk::{
            self as pb,
            alpha::{self, sdk_server::Sdk as _},
            beta::{self, sdk_server::Sdk as _},
            sdk_server::Sdk as _,
        },
        rest,
    },
};

type Answer = Result<Response<Body>, Status>;

pub async fn answer(service: &Service, request: Request<Incoming>) -> Response<Body> {
    route(service, request).await.unwrap_or_else(|status| rest::error(&status))
}

async fn route(service: &Service, request: Request<Incoming>) -> Answer {
    match (request.method().as_str(), request.uri().path()) {
        ("POST", "/health") => return streams::health(service, request.into_body()).await,
        ("GET", "/watch/gameserver") => return streams::watch(service, request),
        _ => {}
    }
    let (head, body) = request.into_parts();
    unary(service, head.method.as_str(), &head.uri, &read_body(body, MAX_MESSAGE).await?).await
}

pub(super) async fn unary(service: &Service, method: &str, uri: &Uri, body: &[u8]) -> Answer {
    let path = uri.path();
    match path.split('/').skip(1).collect::<Vec<_>>()[..] {
        ["alpha", "player", ref rest @ ..] => players(service, method, rest, body).await,
        // Counters and lists were alpha until Agones 1.41, and games built then still say so.
        ["v1beta1" | "v1alpha1", "counters", name] => counter(service, method, unescaped(name)?, body).await,
        ["v1beta1" | "v1alpha1", "lists", name] => list(service, method, name, uri.query(), body).await,
        _ => life_cycle(service, method, path, body).await,
    }
}

async fn life_cycle(service: &Service, method: &str, path: &str, body: &[u8]) -> Answer {
    match (method, path) {
        ("POST", "/ready") => reply(service.ready(call(body)?).await),
        ("POST", "/allocate") => reply(service.allocate(call(body)?).await),
        ("POST", "/shutdown") => reply(service.shutdown(call(body)?).await),
        ("POST", "/reserve") => reply(service.reserve(call(body)?).await),
        ("GET", "/gameserver") => reply(service.get_game_server(Call::new(pb::Empty {})).await),
        ("PUT", "/metadata/label") => reply(service.set_label(call(body)?).await),
        ("PUT", "/metadata/annotation") => reply(service.set_annotation(call(body)?).await),
        (_, "/ready" | "/allocate" | "/shutdown" | "/reserve" | "/health")
        | (_, "/gameserver" | "/watch/gameserver" | "/metadata/label" | "/metadata/annotation") => {
            Err(rest::method_not_allowed())
        }
        _ => Err(rest::not_found()),
    }
}

async fn players(service: &Service, method: &str, path: &[&str], body: &[u8]) -> Answer {
    let empty = Call::new(alpha::Empty {});
    match (method, path) {
        ("POST", ["connect"]) => reply(service.player_connect(call(body)?).await),
        ("POST", ["disconnect"]) => reply(service.player_disconnect(call(body)?).await),
        ("PUT", ["capacity"]) => reply(service.set_player_capacity(call(body)?).await),
        ("GET", ["capacity"]) => reply(service.get_player_capacity(empty).await),
        ("GET", ["count"]) => reply(service.get_player_count(empty).await),
        ("GET", ["connected"]) => reply(service.get_connected_players(empty).await),
        ("GET", ["connected", id]) => {
            reply(service.is_player_connected(Call::new(alpha::PlayerId { player_id: unescaped(id)? })).await)
        }
        (_, ["connect" | "disconnect" | "capacity" | "count" | "connected"] | ["connected", _]) => {
            Err(rest::method_not_allowed())
        }
        _ => Err(rest::not_found()),
    }
}

async fn counter(service: &Service, method: &str, name: String, body: &[u8]) -> Answer {
    match method {
        "GET" => reply(service.get_counter(Call::new(beta::GetCounterRequest { name })).await),
        "PATCH" => {
            let counter_update_request = Some(beta::CounterUpdateRequest { name, ..json::decode(body)? });
            reply(
                service
                    .update_counter(Call::new(beta::UpdateCounterRequest { counter_update_request }))
                    .await,
            )
        }
        _ => Err(rest::method_not_allowed()),
    }
}

async fn list(service: &Service, method: &str, target: &str, query: Option<&str>, body: &[u8]) -> Answer {
    // Some HTTP clients escape the colon too.
    let target = unescaped(target)?;
    match (method, target.rsplit_once(':')) {
        ("POST", Some((name, "addValue"))) => {
            let request = beta::AddListValueRequest { name: name.into(), ..json::decode(body)? };
            reply(service.add_list_value(Call::new(request)).await)
        }
        ("POST", Some((name, "removeValue"))) => {
            let request = beta::RemoveListValueRequest { name: name.into(), ..json::decode(body)? };
            reply(service.remove_list_value(Call::new(request)).await)
        }
        ("GET", _) => reply(service.get_list(Call::new(beta::GetListRequest { name: target })).await),
        ("PATCH", _) => {
            let list = Some(beta::List { name: target, ..json::decode(body)? });
            let update_mask = Some(FieldMask { paths: mask_in(query).unwrap_or_else(|| keys_of(body)) });
            reply(service.update_list(Call::new(beta::UpdateListRequest { list, update_mask })).await)
        }
        _ => Err(rest::method_not_allowed()),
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

fn unescaped(segment: &str) -> Result<String, Status> {
    let text = percent_decode_str(segment).decode_utf8();
    text.map(Into::into).map_err(|_| Status::invalid_argument("the name in the path is not UTF-8"))
}

fn call<M: Name + Default>(body: &[u8]) -> Result<Call<M>, Status> {
    Ok(Call::new(json::decode(body)?))
}

fn reply<M: Name>(outcome: Result<tonic::Response<M>, Status>) -> Answer {
    outcome.map(|response| rest::reply(response.get_ref()))
}
