//! The defaults that the API server fills in on every write.
//!
//! Those of the custom kinds are listed here rather than read from the CRDs, because generating the schemas
//! costs more than a whole run of the simulation.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::Kind;

/// A dotted path, in which `*` stands for every member, and its default as JSON.
type Rule = (&'static str, &'static str);

const GAME_SERVER: &[Rule] = &[
    ("counters.*.count", "0"),
    ("counters.*.capacity", "1000"),
    ("lists.*.capacity", "1000"),
    ("lists.*.values", "[]"),
    ("immutableReplicas", "1"),
];
const TOTALS: &[Rule] = &[("counters.*.count", "0"), ("lists.*.count", "0")];
const POLICY: &[Rule] = &[("wasm.function", r#""scale""#), ("schedule.policy.wasm.function", r#""scale""#)];
const POD: &[Rule] = &[
    ("dnsPolicy", r#""ClusterFirst""#),
    ("restartPolicy", r#""Always""#),
    ("schedulerName", r#""default-scheduler""#),
    ("terminationGracePeriodSeconds", "30"),
    ("containers.*.ports.*.protocol", r#""TCP""#),
    ("initContainers.*.ports.*.protocol", r#""TCP""#),
];

/// Each kind's rules, by the path that they apply under.
fn rules(kind: Kind) -> &'static [(&'static str, &'static [Rule])] {
    match kind {
        Kind::GameServer => &[("spec", GAME_SERVER), ("status", GAME_SERVER)],
        Kind::GameServerSet | Kind::Fleet => &[
            ("spec.template.spec", GAME_SERVER),
            ("spec.priorities.*", &[("order", r#""Ascending""#)]),
            ("status", TOTALS),
        ],
        Kind::FleetAutoscaler => &[
            ("spec.policy", POLICY),
            ("spec.policy.chain.*", POLICY),
            ("status", &[("lastAppliedPolicy", r#""""#)]),
        ],
        Kind::Pod => &[("spec", POD)],
        _ => &[],
    }
}

/// `object` must be a JSON object.
pub fn apply(kind: Kind, object: &mut Value) {
    for (root, rules) in rules(kind) {
        for (path, default) in *rules {
            let steps: Vec<_> = root.split('.').chain(path.split('.')).collect();
            fill(object, &steps, default);
        }
    }
    if kind == Kind::Secret {
        fill(object, &["type"], r#""Opaque""#);
        encode_string_data(object);
    }
}

/// A default applies only where its parent exists.
fn fill(value: &mut Value, path: &[&str], default: &str) {
    match (path, value) {
        ([field], Value::Object(fields)) if fields.get(*field).is_none_or(Value::is_null) => {
            fields.insert((*field).to_owned(), default.parse().unwrap_or_default());
        }
        (["*", rest @ ..], Value::Object(members)) => {
            members.values_mut().for_each(|v| fill(v, rest, default));
        }
        (["*", rest @ ..], Value::Array(members)) => members.iter_mut().for_each(|v| fill(v, rest, default)),
        ([step, rest @ ..], Value::Object(fields)) => {
            if let Some(child) = fields.get_mut(*step) {
                fill(child, rest, default);
            }
        }
        _ => {}
    }
}

fn encode_string_data(secret: &mut Value) {
    let Some(Value::Object(plain)) = secret.as_object_mut().and_then(|fields| fields.remove("stringData"))
    else {
        return;
    };
    for (key, text) in plain {
        let encoded = BASE64_STANDARD.encode(text.as_str().unwrap_or_default());
        json_patch::merge(secret, &json!({"data": {key: encoded}}));
    }
}
