//! Whether two templates describe the same server, however each was serialised.
//!
//! Agones writes a set's template through Go types, which add empty objects, drop zeros and respell quantities.
//! Calling that a change would replace every server of a Fleet that usher takes over.

use serde_json::{Map, Value};

use super::{GameServerTemplate, Quantity, Verbatim};

/// Maps whose keys are the user's own, where an empty value is still a value.
const USER_MAPS: [&str; 8] = [
    "annotations",
    "labels",
    "matchLabels",
    "nodeSelector",
    "options",
    "parameters",
    "userAnnotations",
    "volumeAttributes",
];
const QUANTITY_MAPS: [&str; 3] = ["limits", "overhead", "requests"];
const QUANTITIES: [&str; 2] = ["divisor", "sizeLimit"];
/// An empty selector matches everything, and a missing one nothing.
const SELECTORS: [&str; 2] = ["labelSelector", "namespaceSelector"];
/// An empty class is none, and a missing one is the cluster's default.
const STORAGE_CLASS: &str = "storageClassName";
/// Fields that Go holds by value, so that zero or false is the same as leaving them out. For any other, such
/// as `runAsUser` or `automountServiceAccountToken`, it is a choice.
const ZERO_IS_ABSENT: [&str; 28] = [
    "chapAuthDiscovery",
    "chapAuthSession",
    "containerPort",
    "disabled",
    "failureThreshold",
    "generation",
    "grpcPort",
    "hostIPC",
    "hostNetwork",
    "hostPID",
    "hostPort",
    "httpPort",
    "initialCapacity",
    "initialDelaySeconds",
    "lun",
    "maxSkew",
    "partition",
    "periodSeconds",
    "port",
    "readOnly",
    "seconds",
    "sslEnabled",
    "stdin",
    "stdinOnce",
    "successThreshold",
    "timeoutSeconds",
    "tty",
    "weight",
];

impl Verbatim<GameServerTemplate> {
    pub fn is_equivalent(&self, other: &Self) -> bool {
        self.json() == other.json() || self.canonical() == other.canonical()
    }

    fn canonical(&self) -> Option<Value> {
        let mut json = self.json().clone();
        if let Some(spec) = json.get_mut("spec").and_then(Value::as_object_mut) {
            // The schema fills these in, or not, depending on who stored the template.
            spec.remove("immutableReplicas");
            spec.insert("counters".into(), serde_json::to_value(&self.spec.counters).ok()?);
            spec.insert("lists".into(), serde_json::to_value(&self.spec.lists).ok()?);
        }
        canonical("", json)
    }
}

/// Whether `field`, in an object or map called `parent`, holds a quantity.
pub(super) fn is_quantity(parent: &str, field: &str) -> bool {
    QUANTITY_MAPS.contains(&parent) || QUANTITIES.contains(&field)
}

/// `None` when the field says no more than its absence would.
pub(super) fn canonical(field: &str, value: Value) -> Option<Value> {
    if QUANTITIES.contains(&field) {
        return (!value.is_null() && Quantity::from_json(&value) != Ok(Quantity::ZERO))
            .then(|| by_value(value));
    }
    match value {
        Value::Null => None,
        Value::Object(entries) => {
            let entries: Map<_, _> = if USER_MAPS.contains(&field) {
                entries
            } else if QUANTITY_MAPS.contains(&field) {
                entries.into_iter().map(|(name, amount)| (name, by_value(amount))).collect()
            } else {
                entries
                    .into_iter()
                    .filter_map(|(key, value)| canonical(&key, value).map(|v| (key, v)))
                    .collect()
            };
            (!entries.is_empty() || SELECTORS.contains(&field)).then_some(Value::Object(entries))
        }
        Value::Array(items) if items.is_empty() => None,
        Value::Array(items) => {
            Some(items.into_iter().map(|item| canonical("", item).unwrap_or_default()).collect())
        }
        Value::String(text) if text.is_empty() && field != STORAGE_CLASS => None,
        zero if (zero == 0 || zero == false) && ZERO_IS_ABSENT.contains(&field) => None,
        other => Some(other),
    }
}

fn by_value(amount: Value) -> Value {
    Quantity::from_json(&amount).map_or(amount, |quantity| format!("{}n", quantity.billionths()).into())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn template(change: &Value) -> Verbatim<GameServerTemplate> {
        let mut pod = json!({"containers": [{"name": "game", "image": "game:1"}]});
        json_patch::merge(&mut pod, change);
        Verbatim::parse(json!({"spec": {"template": {"spec": pod}}})).unwrap()
    }

    #[test]
    fn a_round_trip_through_go_types_is_no_change() {
        let written = json!({"spec": {
            "health": {"disabled": false},
            "ports": [{"name": "default", "containerPort": 7654}],
            "counters": {"rooms": {"capacity": 10}},
            "lists": {"players": {}},
            "template": {"spec": {"hostNetwork": false, "tolerations": [], "containers": [
                {"name": "game", "env": [{"name": "A", "value": ""}], "resources": {"limits": {"cpu": "0.5", "memory": "1024Mi", "gpu": 1}}},
                {"name": "logs", "env": [{"name": "B", "valueFrom": {"resourceFieldRef": {"resource": "limits.cpu"}}}]},
            ]}},
        }});
        let by_go = json!({"metadata": {"creationTimestamp": null}, "spec": {
            "health": {},
            "sdkServer": {},
            "immutableReplicas": 1,
            "ports": [{"name": "default", "containerPort": 7654}],
            "counters": {"rooms": {"count": 0, "capacity": 10}},
            "lists": {"players": {"capacity": 1000, "values": []}},
            "template": {"metadata": {"creationTimestamp": null}, "spec": {"containers": [
                {"name": "game", "env": [{"name": "A"}], "resources": {"limits": {"cpu": "500m", "memory": "1Gi", "gpu": "1"}}},
                {"name": "logs", "resources": {}, "env": [{"name": "B", "valueFrom": {"resourceFieldRef": {"resource": "limits.cpu", "divisor": "0"}}}]},
            ]}},
        }});
        let [written, by_go] =
            [written, by_go].map(|json| Verbatim::<GameServerTemplate>::parse(json).unwrap());
        assert!(written.is_equivalent(&by_go));
    }

    #[test]
    fn a_zero_or_an_empty_value_that_means_something_is_a_change() {
        for change in [
            json!({"automountServiceAccountToken": false}),
            json!({"securityContext": {"runAsUser": 0}}),
            json!({"terminationGracePeriodSeconds": 0}),
            json!({"nodeSelector": {"games": ""}}),
            json!({"topologySpreadConstraints": [{"labelSelector": {}}]}),
            json!({"containers": [{"name": "game", "image": "game:1", "args": [""]}]}),
            json!({"containers": [{"name": "game", "image": "game:1", "resources": {"requests": {"cpu": "0"}}}]}),
            json!({"containers": [{"name": "game", "image": "game:2"}]}),
            json!({"future": true}),
        ] {
            assert!(!template(&json!({})).is_equivalent(&template(&change)), "{change}");
        }
    }

    #[test]
    fn an_empty_storage_class_is_not_the_default_one() {
        let claiming =
            |spec| template(&json!({"volumes": [{"ephemeral": {"volumeClaimTemplate": {"spec": spec}}}]}));
        assert!(!claiming(json!({})).is_equivalent(&claiming(json!({"storageClassName": ""}))));
    }
}
