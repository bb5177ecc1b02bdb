//! The expiring Leases in which demand reaches a cluster's autoscalers.

use k8s_openapi::api::coordination::v1::Lease;
use serde::de::IgnoredAny;
use serde_json::json;
use usher_api::{
    demand::{self, Announcement},
    receipt::Digest,
};
use usher_kube::{ApiError, Cluster, Collection, ObjectKey, ObjectPath, Preconditions, clock};

/// Stores one gateway's demand in this cluster, in place of what it last said.
pub async fn store_demand(
    cluster: &Cluster,
    namespace: &str,
    source: &str,
    announcement: &Announcement,
) -> Result<(), ApiError> {
    let key = ObjectKey::new(namespace, &format!("usher-demand-{}", Digest::of(&[source.as_bytes()])));
    let path = ObjectPath::of::<Lease>(&key);
    if announcement.is_empty() {
        return match cluster.delete(&path, Preconditions::default()).await {
            Err(ApiError::NotFound(_)) => Ok(()),
            outcome => outcome,
        };
    }
    let lease = json!({
        "apiVersion": "coordination.k8s.io/v1",
        "kind": "Lease",
        "metadata": {
            "name": key.name,
            "labels": { demand::LABEL: "true" },
            "annotations": {
                demand::WAITING: json!(announcement.waiting).to_string(),
                demand::ARRIVALS: json!(announcement.arrivals).to_string(),
            },
        },
        "spec": { "leaseDurationSeconds": demand::LIFETIME.as_secs(), "renewTime": format!("{:.6}", clock::now()) },
    });
    match cluster.merge_patch::<IgnoredAny>(&path, &lease).await {
        Err(ApiError::NotFound(_)) => {
            let leases = Collection::of::<Lease>().in_namespace(namespace);
            cluster.create::<IgnoredAny>(&leases, &lease).await?;
            sweep(cluster, &leases.labelled(demand::LABEL)).await;
            Ok(())
        }
        outcome => outcome.map(drop),
    }
}

/// Deletes the Leases of gateways that died. They count for nothing by now.
async fn sweep(cluster: &Cluster, leases: &Collection) {
    for lease in cluster.list::<Lease>(leases).await.unwrap_or_default() {
        if demand::is_long_expired(&lease, clock::now()) {
            let only_if =
                Preconditions { uid: None, resource_version: lease.metadata.resource_version.as_deref() };
            let _ = cluster.delete(&ObjectPath::of::<Lease>(&ObjectKey::of(&lease)), only_if).await;
        }
    }
}
