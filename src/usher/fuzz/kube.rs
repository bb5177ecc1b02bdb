//! The lines of a watch, and the replies that refuse a call.

use usher_kube::fuzz::{refusal, watch};

use super::{Target, block_on, seeds};

const LINES: &str = r#"{"type":"ADDED","object":{"metadata":{"namespace":"a","name":"b","resourceVersion":"2"}}}
{"object":{"metadata":{"name":"b","resourceVersion":"3"}},"type":"DELETED"}
{"type":"BOOKMARK","object":{"metadata":{"resourceVersion":"4"}}}
"#;
const EXPIRED: &str = "{\"type\":\"ERROR\",\"object\":{\"code\":410,\"message\":\"too old\"}}\n";

pub const TARGETS: &[Target] = &[
    Target {
        name: "watch",
        run: |input| block_on(watch(input)),
        seeds: || seeds([LINES, &[LINES, EXPIRED].concat()]),
    },
    Target {
        name: "api-refusal",
        run: refusal,
        seeds: || seeds([r#"{"code": 422, "message": "x is invalid"}"#, "30"]),
    },
];
