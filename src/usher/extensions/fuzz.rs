//! The aggregated API's documents, and objects under review.

use http::{HeaderMap, header::ACCEPT};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{
    admission::{Kind, Rules},
    allocations::is_dry_run,
    bulk,
    document::{Document, Outcome},
    media::Media,
    webhooks::{Phase, Webhooks},
};
use crate::fuzz::{FLEETS, GAME_SERVER, Target, as_text, documents, seeds};

const ALLOCATION: &str = include_str!("../../../config/allocation.yaml");
const OBJECTS: &str = include_str!("../../../tests/fuzz/seeds/objects.yaml");

pub const TARGETS: &[Target] = &[
    Target {
        name: "allocation-document",
        run: document,
        seeds: || seeds([ALLOCATION.to_owned(), documents(ALLOCATION)[0].to_string()]),
    },
    Target {
        name: "admission",
        run: admission,
        seeds: || {
            seeds(
                [FLEETS, OBJECTS, GAME_SERVER]
                    .into_iter()
                    .flat_map(documents)
                    .map(|object| object.to_string()),
            )
        },
    },
    Target {
        name: "review",
        run: review,
        seeds: || {
            let kind = json!({"group": "agones.dev", "kind": "Fleet"});
            let request =
                json!({"uid": "a", "kind": kind, "operation": "CREATE", "object": documents(FLEETS)[0]});
            seeds([json!({ "request": request }).to_string()])
        },
    },
    Target {
        name: "dry-run",
        run: |input| as_text(input, |query| is_dry_run(query).is_ok()),
        seeds: || seeds(["dryRun=All&timeout=5s"]),
    },
];

fn review(input: &[u8]) -> bool {
    fn values_in(value: &Value) -> usize {
        let items = value.as_array().into_iter().flatten();
        items
            .chain(value.as_object().into_iter().flat_map(|map| map.values()))
            .map(|it| 1 + values_in(it))
            .sum()
    }
    assert!(serde_json::from_slice(input).map_or(0, |tree| values_in(&tree)) <= bulk::count_values(input));
    let webhooks = Webhooks::new(Rules::default(), &opentelemetry::global::meter("fuzz"));
    [Phase::Mutate, Phase::Validate].into_iter().all(|phase| webhooks.review(phase, input).is_ok())
}

fn document(input: &[u8]) -> bool {
    Media::accepted(&input.try_into().into_iter().map(|value| (ACCEPT, value)).collect::<HeaderMap>());
    let object = Media::Json.decode(input).or_else(|_| Media::Yaml.decode(input));
    let Ok(document) = object.and_then(|object| Document::read("a", object)) else { return false };
    let is_valid = document.envelope.request.clone().validate().is_ok();
    let answer = document.answer(Outcome::DryRun, Timestamp::UNIX_EPOCH);
    Media::Yaml.respond(http::StatusCode::CREATED, &answer);
    assert!(Document::read("a", answer).is_ok());
    is_valid
}

/// Every object is tried as every kind, since a review names the kind apart from the object.
fn admission(input: &[u8]) -> bool {
    let (Ok(old), rules) = (serde_json::from_slice::<Value>(input), Rules::default()) else { return false };
    for kind in [Kind::GameServer, Kind::GameServerSet, Kind::Fleet, Kind::FleetAutoscaler, Kind::Pod] {
        let mut object = old.clone();
        rules.mutate(kind, &mut object, false);
        rules.validate(kind, &object, None, Timestamp::UNIX_EPOCH);
        rules.mutate(kind, &mut object, true);
        rules.validate(kind, &object, Some(&old), Timestamp::UNIX_EPOCH);
    }
    true
}
