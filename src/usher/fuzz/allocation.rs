//! The cache's record of a stored GameServer.

use super::{GAME_SERVER, REQUEST, Target, seeds};
use crate::wire::{allocation::read_request, json};

pub const TARGETS: &[Target] =
    &[Target { name: "index-record", run: record, seeds: || seeds([GAME_SERVER]) }];

fn record(input: &[u8]) -> bool {
    let envelope = read_request(json::decode(REQUEST.as_bytes()).expect("a sample")).expect("a sample");
    usher_allocation::fuzz::record(input, &envelope.request)
}
