//! The controllers' records of stored objects, and what autoscalers' webhooks and modules say.

use super::{
    autoscaler::{remote, review, wasm},
    records::{Node, Pod, Server},
};
use crate::fuzz::{GAME_SERVER, Target, as_text, documents, seeds};

const OBJECTS: &str = include_str!("../../../tests/fuzz/seeds/objects.yaml");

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
    Target {
        name: "redirect",
        run: |input| as_text(input, redirect),
        seeds: || seeds(["/scale?a=b", "//user:p%40ss@[::1]:8443/", "https://scaler.example/"]),
    },
    Target {
        name: "wasm-host",
        run: |input| as_text(input, wasm::fuzz::calls),
        seeds: || seeds(wasm::fuzz::CALLS),
    },
];

fn redirect(location: &str) -> bool {
    let Some(next) = remote::follow(&http::Uri::from_static("https://scaler.example/a"), location) else {
        return false;
    };
    assert_eq!(next.scheme_str(), Some("https"));
    assert!(!remote::split_credentials(&next).1.contains('@'));
    true
}

fn records(input: &[u8]) -> bool {
    as_text(input, |json| {
        let node = serde_json::from_str(json).map(|node: Node| node.best_address().is_some());
        Server::read(json).is_ok() | serde_json::from_str::<Pod>(json).is_ok() | node.is_ok()
    })
}
