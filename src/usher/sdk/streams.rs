//! The two REST calls that stream: health pings in, and the watch out, as lines or over a WebSocket.

use std::{collections::BTreeMap, convert::Infallible, pin::pin, sync::Arc};

use axum::{
    body::Body,
    extract::Request,
    response::{IntoResponse, Response},
};
use futures::{FutureExt, SinkExt, Stream, StreamExt};
use http::{
    StatusCode,
    header::{CONNECTION, CONTENT_TYPE, SEC_WEBSOCKET_ACCEPT, SEC_WEBSOCKET_KEY, UPGRADE},
};
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use serde::de::IgnoredAny;
use tokio_tungstenite::{
    WebSocketStream,
    tungstenite::{
        Message,
        handshake::derive_accept_key,
        protocol::{Role, WebSocketConfig},
    },
};
use tonic::Status;

use super::grpc::Service;
use crate::wire::{json, pb::sdk as pb, rest};

/// For one ping, and for one message from a WebSocket's client. Neither has anything to say.
const MAX_UNREAD: usize = 64 << 10;

/// Each JSON object in the body is a ping from the moment that it arrives.
pub async fn health(service: &Service, body: Body) -> Result<Response, Status> {
    let refuse = |cause: &dyn std::fmt::Display| {
        Status::invalid_argument(format!("each health ping must be a JSON object such as {{}}: {cause}"))
    };
    let mut chunks = pin!(body.into_data_stream().take_until(service.stop.cancelled()));
    let (mut unread, mut pinged) = (Vec::new(), false);
    while let Some(chunk) = chunks.next().await {
        let chunk = chunk.map_err(|error| refuse(&error))?;
        // What a ping holds is ignored, so a character that is split between chunks may be replaced.
        unread.extend_from_slice(encoding_rs::UTF_8.decode_with_bom_removal(&chunk).0.as_bytes());
        let mut pings =
            serde_json::Deserializer::from_slice(&unread).into_iter::<BTreeMap<String, IgnoredAny>>();
        for ping in pings.by_ref() {
            match ping {
                Ok(_) => service.ping(),
                Err(error) if error.is_eof() => break,
                Err(error) => return Err(refuse(&error)),
            }
            pinged = true;
        }
        let read = pings.byte_offset();
        unread.drain(..read);
        if unread.len() > MAX_UNREAD {
            return Err(refuse(&"this one is too large"));
        }
    }
    match (pinged, unread.trim_ascii()) {
        (true, []) => Ok(rest::reply(&pb::Empty {}).into_response()),
        (false, []) => Err(refuse(&"the body is empty")),
        _ => Err(refuse(&"the body ends inside one")),
    }
}

pub fn watch(service: &Service, mut request: Request) -> Result<Response, Status> {
    let headers = request.headers();
    if !headers.get(UPGRADE).is_some_and(|protocol| protocol.as_bytes().eq_ignore_ascii_case(b"websocket")) {
        let lines = service.versions().map(|server| Ok::<_, Infallible>(wrapped(&server) + "\n"));
        return Ok(([(CONTENT_TYPE, "application/json")], Body::from_stream(lines)).into_response());
    }
    let accept = headers
        .get(SEC_WEBSOCKET_KEY)
        .map(|key| derive_accept_key(key.as_bytes()))
        .ok_or_else(|| Status::invalid_argument("a WebSocket needs the header Sec-WebSocket-Key"))?;
    let permit = service.websockets.clone().try_acquire_owned();
    let permit = permit.map_err(|_| Status::unavailable("too many WebSockets are open"))?;
    // An upgraded connection leaves its listener, so this task owns it until the client or the sidecar stops.
    let sending =
        send_to_websocket(hyper::upgrade::on(&mut request), service.versions()).map(|_| drop(permit));
    tokio::spawn(service.stop.clone().run_until_cancelled_owned(sending));

    let headers = [(CONNECTION, "Upgrade"), (UPGRADE, "websocket"), (SEC_WEBSOCKET_ACCEPT, &accept)];
    Ok((StatusCode::SWITCHING_PROTOCOLS, headers).into_response())
}

fn wrapped(server: &pb::GameServer) -> String {
    format!(r#"{{"result":{}}}"#, String::from_utf8_lossy(&json::encode(server)))
}

async fn send_to_websocket(
    upgrade: OnUpgrade,
    versions: impl Stream<Item = Arc<pb::GameServer>>,
) -> Option<()> {
    let config = WebSocketConfig::default()
        .read_buffer_size(1024)
        .max_frame_size(Some(MAX_UNREAD))
        .max_message_size(Some(MAX_UNREAD));
    let connection = TokioIo::new(upgrade.await.ok()?);
    let mut socket = WebSocketStream::from_raw_socket(connection, Role::Server, Some(config)).await;
    let mut versions = pin!(versions);
    loop {
        tokio::select! {
            server = versions.next() => socket.send(Message::text(wrapped(&*server?))).await.ok()?,
            // Reading answers the client's pings and its close.
            message = socket.next() => drop(message?.ok()?),
        }
    }
}
