//! The schemas of the Kubernetes types that ours embed.
//!
//! They lose their descriptions, without which a CRD fits in the annotation that `kubectl apply` keeps it in.

use k8s_openapi::api::core::v1::PodTemplateSpec;
use kube::core::ObjectMeta;
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::Value;

use super::UnknownPodFields;
use super::field::{Field, string_map};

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
    strip(&mut schema, unknown);
    schema
}

fn strip(schema: &mut Value, unknown: UnknownPodFields) {
    let Some(keywords) = schema.as_object_mut() else { return };
    keywords.remove("description");
    keywords.remove("title");
    if unknown == UnknownPodFields::Preserve && keywords.contains_key("properties") {
        keywords.insert("x-kubernetes-preserve-unknown-fields".into(), true.into());
    }
    for (keyword, value) in keywords {
        match (keyword.as_str(), value) {
            ("properties", Value::Object(fields)) => {
                fields.values_mut().for_each(|field| strip(field, unknown));
            }
            ("items" | "additionalProperties", inner) => strip(inner, unknown),
            _ => {}
        }
    }
}
