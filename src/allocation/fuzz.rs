//! The index's record of a stored GameServer, and what a request then does with it.

use super::{cache::Watched, request::actions};
use crate::{
    fuzz::{GAME_SERVER, REQUEST, Target, seeds},
    wire::{allocation::read_request, json},
};

pub const TARGETS: &[Target] =
    &[Target { name: "index-record", run: record, seeds: || seeds([GAME_SERVER]) }];

fn record(input: &[u8]) -> bool {
    let Ok(Watched(server)) = serde_json::from_slice(input) else { return false };
    let request =
        read_request(json::decode(REQUEST.as_bytes()).expect("a sample")).expect("a sample").request;
    let mut server = std::sync::Arc::unwrap_or_clone(server);
    server.ledger();
    request.selectors.iter().for_each(|selector| _ = selector.matches(&server));
    let applied = actions::apply(&request, &mut server);
    actions::reverse(&applied.effect, &mut server);
    true
}
