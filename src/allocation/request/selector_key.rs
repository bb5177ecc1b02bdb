//! What a waiting request is waiting for.

use usher_api::{demand::Demand, receipt::Digest, syntax};

use super::{Request, ValidRequest};

/// Of those that one cluster is asked about at once. They must fit in one message.
pub const MAX_BYTES_OF_SELECTOR_KEYS: usize = 2 << 20;
/// What keeping one takes beyond its own text.
const OVERHEAD: usize = 128;

/// The parts of a request that decide which servers match. Many waiting requests have the same.
#[derive(Clone, Debug)]
pub struct SelectorKey {
    pub id: Digest,
    pub request: ValidRequest,
    /// In bytes: as JSON, and a little more.
    pub size: usize,
}

impl SelectorKey {
    pub fn of(request: &ValidRequest) -> Self {
        let mut essence = Request::new(request.selectors.iter().cloned());
        if request.must_fit_new_capacity() {
            (essence.counters, essence.lists) = (request.counters.clone(), request.lists.clone());
        }
        let json = serde_json::to_vec(&essence).unwrap_or_default();
        let (id, size) = (Digest::of(&[b"want", &json]), json.len() + OVERHEAD);
        Self { id, request: request.reduced_to(essence), size }
    }
}

/// How much of a server `request` needs.
pub fn demand_of(request: &ValidRequest) -> Demand {
    let mut demand = Demand::default();
    if request.shares() {
        let steps = request.counters.iter().map(|(name, action)| (name.clone(), action.step()));
        let additions = request.lists.iter().map(|(name, action)| (name.clone(), action.additions()));
        // An announcement holds only short, plain names. Any other makes the request count for a whole server.
        let is_counted = |(name, room): &(String, i64)| *room > 0 && syntax::label_value(name).is_ok();
        demand.counters = steps.filter(is_counted).collect();
        demand.lists = additions.filter(is_counted).collect();
    }
    demand.servers = (demand == Demand::default()).into();
    demand
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};
    use usher_api::keys;

    use super::*;

    fn request(spec: &Value) -> ValidRequest {
        from_value::<Request>(spec.clone()).unwrap().validate().unwrap()
    }

    #[test]
    fn requests_that_differ_only_in_what_they_write_have_the_same_key() {
        let key = |fleet: &str, name: &str| {
            let lists = json!({"matches": {"addValues": [name]}});
            let selectors = json!([{"matchLabels": {keys::FLEET: fleet}}]);
            let spec =
                json!({"selectors": selectors, "metadata": {"labels": {"match": name}}, "lists": lists});
            SelectorKey::of(&request(&spec)).id
        };
        assert_eq!(key("arena", "a"), key("arena", "b"));
        assert_ne!(key("arena", "a"), key("lobby", "a"));
    }

    #[test]
    fn a_request_needs_a_whole_server_unless_it_shares_and_says_how_much() {
        let (alone, shared) = (json!([{}]), json!([{"gameServerState": "Allocated"}, {}]));
        let step = json!({"action": "Increment", "amount": 2});
        for (spec, expected) in [
            (json!({"selectors": alone, "counters": {"rooms": step}}), json!({"servers": 1})),
            (json!({"selectors": shared, "counters": {"rooms": step}}), json!({"counters": {"rooms": 2}})),
            (json!({"selectors": shared, "counters": {"x".repeat(64): step}}), json!({"servers": 1})),
            (json!({"selectors": shared}), json!({"servers": 1})),
        ] {
            assert_eq!(json!(demand_of(&request(&spec))), expected, "{spec}");
        }
    }
}
