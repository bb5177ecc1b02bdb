//! The schemas of the Kubernetes types that ours embed.
//!
//! They lose their descriptions, without which a CRD fits in the annotation that `kubectl apply` keeps it in.

use k8s_openapi::api::core::v1::PodTemplateSpec;
use kube::core::ObjectMeta;
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::{Value, json};

use super::UnknownPodFields;
use super::field::{Field, string_map};

/// Fields that `k8s-openapi` calls required and that a Pod may leave out, each after the end of its parents' paths.
const OPTIONAL: [(&str, &str); 11] = [
    (".configMap", "name"),
    (".configMapKeyRef", "name"),
    (".configMapRef", "name"),
    (".imagePullSecrets", "name"),
    (".nodePublishSecretRef", "name"),
    (".secret", "name"),
    (".secretKeyRef", "name"),
    (".secretRef", "name"),
    (".httpHeaders", "value"),
    (".sysctls", "value"),
    (".preferredDuringSchedulingIgnoredDuringExecution", "preference"),
];

pub fn pod_template(unknown: UnknownPodFields) -> Field {
    Field::from_schema(
        structural::<PodTemplateSpec>(unknown),
        "The Pod that runs the game. The controller adds the SDK sidecar, the ports and a liveness probe. \
         `kubectl explain podtemplate.template` describes its fields.",
    )
}

pub fn template_metadata() -> Field {
    let description =
        "The labels and annotations of each GameServer. Changing one in a Fleet starts a rollout.";
    Field::from_schema(structural::<ObjectMeta>(UnknownPodFields::Prune), description)
        .and("labels", string_map("Labels for each GameServer, which allocations can select by."))
        .and("annotations", string_map("Annotations for each GameServer, such as usher.dev/claim-window."))
}

fn structural<T: JsonSchema>(unknown: UnknownPodFields) -> Value {
    let settings = SchemaSettings::openapi3().with(|settings| {
        settings.inline_subschemas = true;
        settings.meta_schema = None;
    });
    let mut schema = settings.into_generator().into_root_schema_for::<T>().to_value();
    adapt(&mut schema, "template", &newer_fields(), unknown);
    schema
}

/// What Pods have gained since the version of the `k8s-openapi` types, each with the end of its parents' paths.
/// Newer types would not do, since they lack `workloadRef`, which only 1.35 has.
fn newer_fields() -> Vec<(&'static str, Value)> {
    let string = json!({"type": "string"});
    let [int32, int64] = ["int32", "int64"].map(|format| json!({"type": "integer", "format": format}));
    let workload = json!({"type": "object", "required": ["name", "podGroup"], "properties": {
        "name": string, "podGroup": string, "podGroupReplicaKey": string,
    }});
    let responder = json!({"type": "object", "required": ["name", "priority"], "properties": {
        "name": string, "priority": int32,
    }});
    let group = json!({"type": "object", "properties": {"podGroupName": string}});
    vec![
        // 1.35
        ("template.spec", json!({"workloadRef": workload})),
        (".podCertificate", json!({"userAnnotations": {"type": "object", "additionalProperties": string}})),
        // 1.36
        ("template.spec", json!({"schedulingGroup": group})),
        // 1.37
        ("template.spec", json!({"evictionResponders": {"type": "array", "items": responder}})),
        (".volumeMounts", json!({"bindMountOptions": {"type": "array", "items": string}})),
        (".grpc", json!({"mode": string})),
        (".httpGet", json!({"protocol": string})),
        (".emptyDir", json!({"mode": int32})),
        (".volumes.configMap", json!({"defaultUser": int64})),
        (".volumes.downwardAPI", json!({"defaultUser": int64})),
        (".volumes.projected", json!({"defaultUser": int64})),
        (".volumes.secret", json!({"defaultUser": int64})),
        (".items", json!({"user": int64})),
        (".clusterTrustBundle", json!({"user": int64})),
        (".podCertificate", json!({"user": int64})),
        (".serviceAccountToken", json!({"user": int64})),
    ]
}

/// Makes a generated schema fit for a CRD. `path` has the names of fields alone, and nothing for a list or map.
fn adapt(schema: &mut Value, path: &str, newer: &[(&str, Value)], unknown: UnknownPodFields) {
    let Some(keywords) = schema.as_object_mut() else { return };
    keywords.remove("description");
    keywords.remove("title");
    if let Some(Value::Array(required)) = keywords.get_mut("required") {
        let is_optional =
            |name: &Value| OPTIONAL.iter().any(|(end, field)| path.ends_with(end) && name == field);
        required.retain(|name| !is_optional(name));
        if required.is_empty() {
            keywords.remove("required");
        }
    }
    if let Some(properties) = keywords.get_mut("properties") {
        for (_, fields) in newer.iter().filter(|(end, _)| path.ends_with(end)) {
            json_patch::merge(properties, fields);
        }
        if unknown == UnknownPodFields::Preserve {
            keywords.insert("x-kubernetes-preserve-unknown-fields".into(), true.into());
        }
    }
    for (keyword, value) in keywords {
        match (keyword.as_str(), value) {
            ("properties", Value::Object(fields)) => {
                for (name, field) in fields {
                    adapt(field, &format!("{path}.{name}"), newer, unknown);
                }
            }
            ("items" | "additionalProperties", inner) => adapt(inner, path, newer, unknown),
            _ => {}
        }
    }
}
