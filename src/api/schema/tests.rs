use serde::Serialize;
use serde::de::DeserializeOwned;

use super::*;

fn schema(crd: &Value) -> &Value {
    &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
}

/// The fields under `schema`, looking through lists and maps.
fn fields(schema: &Value) -> impl Iterator<Item = (&String, &Value)> {
    let holder =
        [&schema["items"], &schema["additionalProperties"]].into_iter().find(|inner| inner.is_object());
    holder.unwrap_or(schema)["properties"].as_object().into_iter().flatten()
}

/// Whether the fields under this one are Kubernetes' and not ours.
fn is_embedded(name: &str, schema: &Value) -> bool {
    name == "metadata" || schema["properties"]["spec"]["properties"]["containers"].is_object()
}

fn count_described(path: &str, schema: &Value) -> usize {
    let description = schema["description"].as_str().unwrap_or_default();
    assert!(
        description.split_whitespace().count() >= 4 && description.ends_with('.'),
        "{path}: {description:?}"
    );
    let name = path.rsplit('.').next().unwrap();
    let ours = fields(schema).filter(|_| !is_embedded(name, schema));
    1 + ours.map(|(name, field)| count_described(&format!("{path}.{name}"), field)).sum::<usize>()
}

#[test]
fn every_kind_and_every_field_of_ours_is_described_in_a_sentence() {
    let described: usize = crds()
        .iter()
        .map(|crd| count_described(&crd["spec"]["names"]["kind"].to_string(), schema(crd)))
        .sum();
    assert!(described > 300, "the walk reached only {described} fields");
}

#[test]
fn each_crd_fits_the_annotation_that_kubectl_apply_writes() {
    for crd in crds_with(UnknownPodFields::Preserve) {
        assert!(crd.to_string().len() < crate::syntax::MAX_ANNOTATIONS_SIZE / 2);
    }
}

/// An object with every field of ours set to something that is not empty.
fn sample(name: &str, schema: &Value) -> Value {
    let object =
        || fields(schema).map(|(name, field)| (name.clone(), sample(name, field))).collect::<Value>();
    let inner = |inner: &Value| if inner["type"] == "object" { object() } else { json!("text") };
    match schema["type"].as_str() {
        _ if name == "metadata" => json!({"labels": {"a": "b"}}),
        _ if is_embedded(name, schema) => json!({"spec": {}}),
        _ if schema["enum"].is_array() => schema["enum"][0].clone(),
        _ if schema["format"] == "date-time" => json!("2030-01-01T00:00:00Z"),
        Some("array") => json!([inner(&schema["items"])]),
        Some("object") if schema["properties"].is_null() => {
            json!({"key": inner(&schema["additionalProperties"])})
        }
        Some("object") => object(),
        Some("string") => json!("text"),
        Some("boolean") => json!(true),
        _ => json!(1),
    }
}

fn assert_round_trip<K: Resource<DynamicType = ()> + Serialize + DeserializeOwned>() {
    let crd = crds().into_iter().find(|crd| crd["spec"]["names"]["kind"] == *K::kind(&())).unwrap();
    let mut full = sample("", schema(&crd));
    let written = serde_json::to_value(serde_json::from_value::<K>(full.clone()).unwrap()).unwrap();
    let only_in_the_schema =
        json!({"spec": {"immutableReplicas": null}, "status": {"immutableReplicas": null}});
    json_patch::merge(&mut full, &only_in_the_schema);
    assert_eq!(written["spec"], full["spec"]);
    assert_eq!(written.get("status").unwrap_or(&json!({})), &full["status"]);
}

#[test]
fn the_types_and_the_schemas_have_the_same_fields() {
    assert_round_trip::<GameServer>();
    assert_round_trip::<GameServerSet>();
    assert_round_trip::<Fleet>();
    assert_round_trip::<FleetAutoscaler>();
    assert_round_trip::<GameServerAllocationPolicy>();
}
