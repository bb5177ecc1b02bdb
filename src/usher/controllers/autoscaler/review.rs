//! The FleetAutoscaleReview, which webhooks and Wasm modules are sent and answer with.

use anyhow::{Context as _, anyhow};
use serde_json::{Value, json};
use usher_api::{Fleet, FleetStatus};

/// `entropy` becomes the request's UUID.
pub fn request(fleet: &Fleet, with_metadata: bool, entropy: u128) -> Vec<u8> {
    let metadata = &fleet.metadata;
    let status = FleetStatus { label_selector: String::new(), ..fleet.status.clone() };
    let mut request = json!({"uid": uuid(entropy), "name": metadata.name, "namespace": metadata.namespace, "status": status});
    for (key, map) in [("labels", &metadata.labels), ("annotations", &metadata.annotations)] {
        if let Some(map) = map.as_ref().filter(|map| with_metadata && !map.is_empty()) {
            request[key] = json!(map);
        }
    }
    json!({"request": request, "response": null}).to_string().into_bytes()
}

fn uuid(entropy: u128) -> String {
    let hex = format!("{entropy:032x}");
    format!("{}-{}-4{}-8{}-{}", &hex[..8], &hex[8..12], &hex[13..16], &hex[17..20], &hex[20..])
}

/// The size asked for, or `None` for "do not scale". As in Go, keys match in any case and a missing one is zero.
pub fn answer(reply: &[u8]) -> anyhow::Result<Option<i32>> {
    let parse = || anyhow::Ok(serde_json::from_str::<Value>(&crate::config::decode(reply)?)?);
    let review = parse().map_err(|error| anyhow!("the reply is not JSON: {error}"))?;
    let response = field(&review, "response").filter(|value| value.is_object());
    let response = response.context("the reply has no `response` object")?;
    let scale = field(response, "scale").map_or(Some(false), Value::as_bool);
    if !scale.context("the reply's `response.scale` is not true or false")? {
        return Ok(None);
    }
    let replicas = field(response, "replicas").map_or(Some(0), |value| value.as_u64()?.try_into().ok());
    replicas.map(Some).context("the reply's `response.replicas` is not a whole number from 0 to 2147483647")
}

fn field<'a>(object: &'a Value, name: &str) -> Option<&'a Value> {
    let mut fields = object.as_object()?.iter();
    fields.find(|(key, value)| key.eq_ignore_ascii_case(name) && !value.is_null()).map(|(_, value)| value)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn replies_are_read_by_gos_rules() {
        let bad_replicas = "the reply's `response.replicas` is not a whole number from 0 to 2147483647";
        for (reply, expected) in [
            (r#"{"response": {"scale": true, "replicas": 7, "extra": 1}}"#, Ok(Some(7))),
            ("\u{feff}{\"Response\": {\"Scale\": true, \"REPLICAS\": 7}}\r\n", Ok(Some(7))),
            (r#"{"response": {"scale": true}}"#, Ok(Some(0))),
            (r#"{"response": {"replicas": 7}}"#, Ok(None)),
            (r#"{"response": null}"#, Err("the reply has no `response` object")),
            (r#"{"response": {"scale": "true"}}"#, Err("the reply's `response.scale` is not true or false")),
            (r#"{"response": {"scale": true, "replicas": -1}}"#, Err(bad_replicas)),
            (r#"{"response": {"scale": true, "replicas": 2147483648}}"#, Err(bad_replicas)),
        ] {
            let answer = answer(reply.as_bytes()).map_err(|error| error.to_string());
            assert_eq!(answer, expected.map_err(String::from), "{reply}");
        }
    }

    #[test]
    fn labels_travel_only_with_their_gate() {
        let fleet = serde_json::from_value(json!({"metadata": {"name": "f", "labels": {"a": "b"}}})).unwrap();
        let sent = |gate| serde_json::from_slice::<Value>(&request(&fleet, gate, u128::MAX)).unwrap();
        assert_eq!(sent(true)["request"]["labels"], json!({"a": "b"}));
        assert_eq!(sent(false)["request"].get("labels"), None);
        assert_eq!(sent(false)["request"]["uid"], "ffffffff-ffff-4fff-8fff-ffffffffffff");
    }
}
