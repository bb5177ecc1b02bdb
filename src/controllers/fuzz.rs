//! The controllers' records of stored objects, and what autoscaler webhooks reply.

use super::{
    autoscaler::review,
    records::{Node, Pod, Server},
};
use crate::fuzz::{GAME_SERVER, Target, as_text, documents, seeds};

const OBJECTS: &str = include_str!("../../fuzz/seeds/objects.yaml");

pub const TARGETS: &[Target] = &[
    Target {
        name: "controller-records",
        run: records,
        seeds: || {
            let objects = documents(OBJECTS).into_iter().filter(|object| object["apiVersion"] == "v1");
            seeds(objects.map(|object| object.to_string()).chain([GAME_SERVER.to_owned()]))
        },
    },
    Target {
        name: "webhook-reply",
        run: |input| review::answer(input).is_ok(),
        seeds: || seeds([r#"{"Response": {"uid": "a", "scale": true, "replicas": 7}}"#]),
    },
];

fn records(input: &[u8]) -> bool {
    as_text(input, |json| {
        let node = serde_json::from_str(json).map(|node: Node| node.best_address().is_some());
        Server::read(json).is_ok() | serde_json::from_str::<Pod>(json).is_ok() | node.is_ok()
    })
}
