//! The FleetAutoscaleReview, which webhooks and Wasm modules are sent and answer with.

use serde_json::{Value, json};
use usher_api::{Fleet, FleetStatus};

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum ReplyError {
    #[error("the reply is not JSON: {0}")]
    NotJson(String),
    #[error("the reply has no `response` object")]
    NoResponse,
    #[error("the reply's `response.scale` is not true or false")]
    BadScale,
    #[error("the reply's `response.replicas` is not a whole number from 0 to {}", i32::MAX)]
    BadReplicas,
}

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
pub fn answer(reply: &[u8]) -> Result<Option<i32>, ReplyError> {
    let reply = crate::config::decode(reply).map_err(|error| ReplyError::NotJson(error.to_string()))?;
    let review: Value =
        serde_json::from_str(&reply).map_err(|error| ReplyError::NotJson(error.to_string()))?;
    let response =
        field(&review, "response").filter(|value| value.is_object()).ok_or(ReplyError::NoResponse)?;
    if !field(response, "scale").map_or(Some(false), Value::as_bool).ok_or(ReplyError::BadScale)? {
        return Ok(None);
    }
    let replicas = field(response, "replicas").map_or(Some(0), Value::as_u64);
    replicas.and_then(|replicas| i32::try_from(replicas).ok()).map(Some).ok_or(ReplyError::BadReplicas)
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
        for (reply, expected) in [
            (r#"{"response": {"scale": true, "replicas": 7, "extra": 1}}"#, Ok(Some(7))),
            ("\u{feff}{\"Response\": {\"Scale\": true, \"REPLICAS\": 7}}\r\n", Ok(Some(7))),
            (r#"{"response": {"scale": true}}"#, Ok(Some(0))),
            (r#"{"response": {"replicas": 7}}"#, Ok(None)),
            (r#"{"response": null}"#, Err(ReplyError::NoResponse)),
            (r#"{"response": {"scale": "true"}}"#, Err(ReplyError::BadScale)),
            (r#"{"response": {"scale": true, "replicas": -1}}"#, Err(ReplyError::BadReplicas)),
            (r#"{"response": {"scale": true, "replicas": 2147483648}}"#, Err(ReplyError::BadReplicas)),
        ] {
            assert_eq!(answer(reply.as_bytes()), expected, "{reply}");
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
