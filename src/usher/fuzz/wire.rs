//! Proto3 JSON, and the request that it leads to.

use std::fmt::Debug;

use prost::{Message as _, Name};

use super::{REQUEST, Target, seeds};
use crate::wire::{
    allocation::{read_request, read_response, write_forward},
    json,
    pb::{
        allocation::{AllocationRequest, AllocationResponse},
        sdk::{self, beta},
    },
};

const REPLY: &str = r#"{"gameServerName": "a", "ports": [{"name": "p", "port": 7e3}], "metadata": {"labels": {"a": "b"}},
    "counters": {"rooms": {"count": "1", "capacity": 2}}, "lists": {"players": {"values": ["\u00e9"]}}}"#;

pub const TARGETS: &[Target] = &[
    Target {
        name: "json-request",
        run: request,
        seeds: || seeds([REQUEST, r#"{"required": {}, "x": [{}]}"#]),
    },
    Target {
        name: "json-sdk",
        run: |input| read::<sdk::Duration>(input).is_some() | read::<beta::List>(input).is_some(),
        seeds: || seeds([r#"{"seconds": "10"}"#, r#"{"name": "players", "capacity": 5, "values": ["a"]}"#]),
    },
    Target {
        name: "remote-reply",
        run: reply,
        seeds: || {
            seeds([json::decode::<AllocationResponse>(REPLY.as_bytes()).expect("a sample").encode_to_vec()])
        },
    },
];

fn read<M: Name + Default + PartialEq + Debug>(input: &[u8]) -> Option<M> {
    let message = json::decode::<M>(input).ok()?;
    assert_eq!(json::decode(&json::encode(&message)).as_ref(), Ok(&message));
    Some(message)
}

fn request(input: &[u8]) -> bool {
    let envelope = read::<AllocationRequest>(input).and_then(|message| read_request(message).ok());
    let Some(request) = envelope.and_then(|envelope| envelope.request.validate().ok()) else { return false };
    // A key replays only if the forward is the same request.
    let label = "fuzz.usher.dev/extra";
    let mut forward =
        read_request(write_forward("a", &request, (label, String::new()))).expect("a forward").request;
    forward.metadata.labels.remove(label);
    if !request.metadata.labels.contains_key(label) {
        assert_eq!(forward.validate().map(|forward| forward.digest()).ok(), Some(request.digest()));
    }
    true
}

fn reply(input: &[u8]) -> bool {
    let Ok(message) = AllocationResponse::decode(input) else { return false };
    assert_eq!(json::decode(&json::encode(&message)).as_ref(), Ok(&message));
    !read_response(message).name.is_empty()
}
