//! Pointing a real API server at an extensions process on loopback. Both calls affect the whole cluster.

use std::net::SocketAddr;

use base64::{Engine, prelude::BASE64_STANDARD};

use crate::{ControlPlane, Kind, Pki, Result, Value, ensure, eventually, fixtures, json};

impl ControlPlane {
    /// Registers `/mutate` and `/validate` at `address`, which serves [`Pki::shared`], and waits until they act.
    pub async fn register_webhooks(&self, address: SocketAddr) -> Result {
        let rule = |group: &str, resources: &[&str], operations: &[&str]| json!({"apiGroups": [group], "apiVersions": ["v1"], "resources": resources, "operations": operations});
        let autoscalers = rule("autoscaling.agones.dev", &["fleetautoscalers"], &["CREATE", "UPDATE"]);
        let servers = rule("agones.dev", &["gameservers"], &["CREATE"]);
        let with =
            |resources| json!([servers, rule("agones.dev", resources, &["CREATE", "UPDATE"]), autoscalers]);
        let (validated, mutated) = (with(&["fleets", "gameserversets"]), with(&["fleets"]));
        self.api().create(&webhook("Validating", address, "validate", &validated)).await?;
        self.api().create(&webhook("Mutating", address, "mutate", &mutated)).await?;

        let path = format!("{}?dryRun=All", Kind::GAME_SERVER.collection(Some("default")));
        let probe = json!({
            "apiVersion": "agones.dev/v1", "kind": "GameServer", "metadata": {"name": "probe"},
            "spec": fixtures::fleet("probe", 0)["spec"]["template"]["spec"],
        });
        eventually("the webhooks apply defaults", || async {
            ensure!(self.api().post(&path, &probe).await?["status"]["state"].is_string(), "not yet");
            Ok(())
        })
        .await
    }

    /// Registers the aggregated allocation API at `address`, which serves [`Pki::shared`], and waits for it.
    pub async fn register_allocation_api(&self, address: SocketAddr) -> Result {
        // Endpoints may not be loopback addresses, but an external name may resolve to one.
        let service = json!({
            "apiVersion": "v1", "kind": "Service", "metadata": {"name": "usher", "namespace": "default"},
            "spec": {"type": "ExternalName", "externalName": "localhost"},
        });
        let api_service = json!({
            "apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService",
            "metadata": {"name": "v1.allocation.agones.dev"},
            "spec": {
                "group": "allocation.agones.dev", "version": "v1", "groupPriorityMinimum": 1000, "versionPriority": 15,
                "service": {"name": "usher", "namespace": "default", "port": address.port()},
                "caBundle": ca_bundle(),
            },
        });
        self.api().create(&service).await?;
        self.api().create(&api_service).await?;
        eventually("the allocation API is served", || self.api().get("/apis/allocation.agones.dev/v1"))
            .await
            .map(drop)
    }
}

fn webhook(kind: &str, address: SocketAddr, route: &str, rules: &Value) -> Value {
    json!({
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": format!("{kind}WebhookConfiguration"),
        "metadata": {"name": "usher"},
        "webhooks": [{
            "name": format!("{route}.agones.dev"),
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "timeoutSeconds": 30,
            "clientConfig": {"url": format!("https://{address}/{route}"), "caBundle": ca_bundle()},
            "rules": rules,
        }],
    })
}

fn ca_bundle() -> String {
    BASE64_STANDARD.encode(&Pki::shared().ca.pem)
}
