use serde_json::json;
use usher_allocation::{Request, ValidRequest};

use super::*;
use crate::wire::json;

fn over_the_wire(body: &serde_json::Value) -> ValidRequest {
    read_request(json::decode(body.to_string().as_bytes()).unwrap()).unwrap().request.validate().unwrap()
}

fn everything() -> ValidRequest {
    over_the_wire(&json!({
        "scheduling": "Distributed",
        "preferredGameServerSelectors": [{
            "gameServerState": "ALLOCATED",
            "matchLabels": { "agones.dev/fleet": "lobby" },
            "matchExpressions": [{ "key": "mode", "operator": "NotIn", "values": ["ranked"] }],
            "players": { "minAvailable": 2 },
            "counters": { "rooms": { "minCount": 1, "maxCount": 2, "minAvailable": 3, "maxAvailable": 4 } },
            "lists": { "players": { "containsValue": "p1", "minAvailable": 1, "maxAvailable": 2 } },
        }],
        "priorities": [{ "type": "List", "key": "players", "order": "Descending" }],
        "metaPatch": { "labels": { "map": "dunes" }, "annotations": { "note": "é" } },
        "counters": { "rooms": { "action": " decrement", "amount": 2, "capacity": 9 } },
        "lists": { "players": { "addValues": ["p2"], "deleteValues": ["p1"], "capacity": 8 } },
    }))
}

#[test]
fn a_forward_is_the_same_request_in_both_its_old_and_its_new_fields() {
    let sent = everything();
    let forward = write_forward("eu", &sent, ("extra", "x".into()));
    let mut old_fields_only = forward.clone();
    (old_fields_only.game_server_selectors, old_fields_only.metadata) = Default::default();
    for message in [forward, old_fields_only] {
        let mut received = read_request(message).unwrap();
        assert!(!received.multi_cluster.unwrap().enabled);
        assert_eq!(received.request.metadata.labels.remove("extra").unwrap(), "x");
        assert_eq!(received.request.validate().unwrap(), sent);
    }
}

/// Stored receipts hold these. If one changes, a retry across an upgrade is refused as a different request.
#[test]
fn request_digests_are_the_same_in_every_release() {
    assert_eq!(Request::default().validate().unwrap().digest().to_string(), "84ac97724f67de9afb8c4ed9");
    assert_eq!(everything().digest().to_string(), "7f1d7bfd177df0fd9f76800f");
}

#[test]
fn metadata_hides_the_older_patch_even_when_it_is_empty() {
    let request = over_the_wire(&json!({ "metadata": {}, "metaPatch": { "labels": { "a": "b" } } }));
    assert!(request.metadata.labels.is_empty());
}
