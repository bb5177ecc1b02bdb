//! gRPC's framing, and access rules.

use bytes::Bytes;
use http_body_util::Full;
use prost::Message as _;

use super::{access::Rules, unary};
use crate::{
    fuzz::{REQUEST, Target, as_text, block_on, seeds},
    wire::{json, pb::allocation::AllocationRequest},
};

pub const TARGETS: &[Target] = &[
    Target { name: "grpc", run: grpc, seeds: || seeds([framed()]) },
    Target {
        name: "rules",
        run: |input| as_text(input, |text| Rules::parse(text).is_ok()),
        seeds: || seeds([include_str!("../../../config/access.yaml")]),
    },
];

fn framed() -> Vec<u8> {
    let message = json::decode::<AllocationRequest>(REQUEST.as_bytes()).expect("a sample").encode_to_vec();
    [&[0][..], &(message.len() as u32).to_be_bytes(), &message].concat()
}

fn grpc(input: &[u8]) -> bool {
    // An unknown field makes it long enough to have its entries counted, which must refuse nothing else.
    let message = input.get(5..).unwrap_or_default();
    let padded = [&[0xFA, 0x7F, 0x80, 0x80, 0x08][..], &vec![0; 1 << 17], message].concat();
    assert_eq!(json::decode_protobuf(&padded).ok(), AllocationRequest::decode(message).ok());
    block_on(unary::read::<AllocationRequest>(Full::new(Bytes::from(input.to_vec())))).is_ok()
}
