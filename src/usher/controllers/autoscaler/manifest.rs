//! Tells a `replicas` that came with a manifest from one that was set by hand, by the Fleet's `managedFields`.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ManagedFieldsEntry;
use usher_api::Fleet;

/// False if nothing says who set it.
pub fn has_set_replicas(fleet: &Fleet) -> bool {
    let owns_replicas = |entry: &&ManagedFieldsEntry| {
        entry.fields_v1.as_ref().is_some_and(|fields| fields.0.pointer("/f:spec/f:replicas").is_some())
    };
    let is_by_hand = |entry: &ManagedFieldsEntry| {
        entry.subresource.as_deref() == Some("scale")
            || matches!(entry.manager.as_deref(), Some("kubectl-edit" | "kubectl-patch"))
    };
    let owners = || fleet.metadata.managed_fields.iter().flatten().filter(owns_replicas);
    owners().next().is_some() && !owners().any(is_by_hand)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn replicas_is_a_manifests_unless_it_was_scaled_edited_or_patched() {
        for (managers, expected) in [
            (vec![("helm", "", "f:replicas")], true),
            (vec![("kubectl-client-side-apply", "", "f:replicas"), ("kubectl-edit", "", "f:template")], true),
            (vec![("helm", "", "f:template"), ("kubectl", "scale", "f:replicas")], false),
            (vec![("kubectl-edit", "", "f:replicas")], false),
            (vec![("kubectl-patch", "", "f:replicas")], false),
            (vec![], false),
        ] {
            let entries = Vec::from_iter(managers.iter().map(|&(manager, subresource, field)| {
                json!({"manager": manager, "subresource": subresource, "fieldsV1": {"f:spec": {field: {}}}})
            }));
            let fleet = serde_json::from_value(json!({"metadata": {"managedFields": entries}})).unwrap();
            assert_eq!(has_set_replicas(&fleet), expected, "{managers:?}");
        }
    }
}
