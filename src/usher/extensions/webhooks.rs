//! `/mutate` and `/validate`: the AdmissionReview exchange around [`Rules`].

use base64::{Engine, engine::general_purpose::STANDARD};
use opentelemetry::{
    KeyValue,
    metrics::{Counter, Meter},
};
use serde::Deserialize;
use serde_json::{Value, json};
use usher_kube::clock;

use super::{
    admission::{Kind, Rules},
    bulk,
};

use crate::wire::status::Status;

/// The API server takes objects of 3 MiB, and a review of an update holds two.
pub const MAX_REVIEW_BYTES: usize = 7 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Mutate,
    Validate,
}

#[derive(Deserialize)]
struct Review {
    request: AdmissionRequest,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct AdmissionRequest {
    uid: String,
    kind: GroupKind,
    sub_resource: Option<String>,
    operation: String,
    object: Value,
    old_object: Option<Value>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct GroupKind {
    group: String,
    kind: String,
}

pub struct Webhooks {
    rules: Rules,
    reviews: Counter<u64>,
}

impl Webhooks {
    pub fn new(rules: Rules, meter: &Meter) -> Self {
        let reviews = meter.u64_counter("usher_admission_reviews_total");
        Self { rules, reviews: reviews.with_description("Objects reviewed, by kind and result").build() }
    }

    pub fn review(&self, phase: Phase, body: &[u8]) -> Result<Value, Status> {
        bulk::check(body)?;
        let Review { request } = serde_json::from_slice(body)
            .map_err(|error| Status::bad_request(format!("not an AdmissionReview: {error}")))?;
        let mut response = json!({"uid": request.uid, "allowed": true});
        let is_covered = ["CREATE", "UPDATE"].contains(&request.operation.as_str())
            && request.sub_resource.as_deref().is_none_or(str::is_empty);
        if let Some(kind) = Kind::find(&request.kind.group, &request.kind.kind).filter(|_| is_covered) {
            let result = match phase {
                Phase::Mutate => self.mutate(kind, &request, &mut response),
                Phase::Validate => self.validate(kind, &request, &mut response),
            };
            self.reviews.add(1, &[KeyValue::new("kind", request.kind.kind), KeyValue::new("result", result)]);
        }
        Ok(json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}))
    }

    fn mutate(&self, kind: Kind, request: &AdmissionRequest, response: &mut Value) -> &'static str {
        let mut mutated = request.object.clone();
        let warnings = self.rules.mutate(kind, &mut mutated, request.operation == "UPDATE");
        if !warnings.is_empty() {
            response["warnings"] = json!(warnings);
        }
        let patch = json_patch::diff(&request.object, &mutated);
        if patch.is_empty() {
            return "unchanged";
        }
        response["patchType"] = json!("JSONPatch");
        response["patch"] = json!(STANDARD.encode(json!(patch).to_string()));
        "patched"
    }

    fn validate(&self, kind: Kind, request: &AdmissionRequest, response: &mut Value) -> &'static str {
        let violations =
            self.rules.validate(kind, &request.object, request.old_object.as_ref(), clock::now());
        if violations.is_empty() {
            return "allowed";
        }
        let name = request.object["metadata"]["name"].as_str().unwrap_or_default();
        response["allowed"] = json!(false);
        response["status"] =
            Status::invalid(&request.kind.group, &request.kind.kind, name, &violations).to_json();
        "refused"
    }
}
