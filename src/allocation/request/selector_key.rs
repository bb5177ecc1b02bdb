//! What a waiting request is waiting for.

use usher_api::{demand::Demand, keys, receipt::Digest, syntax};

use super::{Operator, Request, Selector, ValidRequest, WantedState};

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

/// The first Fleet from which `request` would take a Ready server, and how much of a server it needs.
pub fn demand_of(request: &ValidRequest) -> Option<(String, Demand)> {
    let ready = request.selectors.iter().filter(|selector| selector.game_server_state == WantedState::Ready);
    let fleet = ready.filter_map(fleet_of).next()?.clone();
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
    Some((fleet, demand))
}

fn fleet_of(selector: &Selector) -> Option<&String> {
    let mut tests = selector.match_expressions.iter();
    let listed = tests.find(|test| test.key == keys::FLEET && test.operator == Operator::In);
    selector.match_labels.get(keys::FLEET).or_else(|| listed?.values.first())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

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
    fn demand_goes_to_the_first_fleet_that_could_add_a_server() {
        let fleet = |name: &str| json!({"matchLabels": {keys::FLEET: name}});
        let joined = json!({"matchLabels": {keys::FLEET: "old"}, "gameServerState": "Allocated"});
        let listed =
            json!({"matchExpressions": [{"key": keys::FLEET, "operator": "In", "values": ["c", "d"]}]});
        let rooms = json!({"rooms": {"action": "Increment", "amount": 2}});
        for (spec, expected) in [
            (json!({"selectors": [{}, fleet("a"), fleet("b")]}), json!(["a", {"servers": 1}])),
            (json!({"selectors": [fleet("a")], "counters": rooms}), json!(["a", {"servers": 1}])),
            (
                json!({"selectors": [joined, fleet("b")], "counters": rooms}),
                json!(["b", {"counters": {"rooms": 2}}]),
            ),
            (
                json!({"selectors": [joined, fleet("b")], "counters": {"x".repeat(64): rooms["rooms"]}}),
                json!(["b", {"servers": 1}]),
            ),
            (json!({"selectors": [listed]}), json!(["c", {"servers": 1}])),
            (json!({"selectors": [joined]}), Value::Null),
            (json!({"selectors": [{"matchLabels": {"game": "a"}}]}), Value::Null),
        ] {
            assert_eq!(json!(demand_of(&request(&spec))), expected, "{spec}");
        }
    }
}
