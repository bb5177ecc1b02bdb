//! How the API server has been told to call the extensions, and which CAs it then trusts.

use std::{sync::Arc, time::Duration};

use arc_swap::ArcSwap;
use k8s_openapi::{
    api::admissionregistration::v1::{MutatingWebhookConfiguration, ValidatingWebhookConfiguration},
    kube_aggregator::pkg::apis::apiregistration::v1::APIService,
};
use serde::Deserialize;
use tokio_util::task::AbortOnDropHandle;
use tracing::info;
use usher_kube::{ApiError, Cluster, Collection, Metadata, ObjectKey};

use crate::tls::{Expiry, Role};

const ALLOCATION_API: &str = "v1.allocation.agones.dev";
/// An expiry is announced weeks ahead, which is no reason for three more watches.
const READ_EVERY: Duration = Duration::from_mins(5);

/// Where the API server calls out for Agones' resources: a webhook, or the allocation API.
pub struct Hook {
    /// As kubectl names it.
    pub object: String,
    pub service: Option<ObjectKey>,
    /// In PEM.
    pub ca_bundle: Vec<u8>,
}

#[derive(Deserialize)]
struct Configuration {
    metadata: Metadata,
    webhooks: Option<Vec<Webhook>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Webhook {
    name: String,
    client_config: ClientConfig,
}

#[derive(Deserialize)]
struct Api {
    spec: ClientConfig,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ClientConfig {
    service: Option<ObjectKey>,
    ca_bundle: Option<k8s_openapi::ByteString>,
}

impl Hook {
    fn new(object: String, ClientConfig { service, ca_bundle }: ClientConfig) -> Self {
        Self { object, service, ca_bundle: ca_bundle.unwrap_or_default().0 }
    }

    pub async fn all(cluster: &Cluster) -> Result<Vec<Self>, ApiError> {
        let mut hooks = Vec::new();
        for (kind, collection) in [
            ("mutatingwebhookconfiguration", Collection::of::<MutatingWebhookConfiguration>()),
            ("validatingwebhookconfiguration", Collection::of::<ValidatingWebhookConfiguration>()),
        ] {
            for Configuration { metadata, webhooks } in cluster.list(&collection).await? {
                let ours =
                    webhooks.into_iter().flatten().filter(|webhook| webhook.name.ends_with(".agones.dev"));
                hooks.extend(ours.map(|it| Self::new(format!("{kind}/{}", metadata.name), it.client_config)));
            }
        }
        let api = cluster.find::<APIService, Api>(&ObjectKey::new("", ALLOCATION_API)).await?;
        hooks.extend(api.map(|api| Self::new(format!("apiservice/{ALLOCATION_API}"), api.spec)));
        Ok(hooks)
    }
}

/// The hooks, read again from time to time until this is dropped.
pub struct Registration {
    hooks: Arc<ArcSwap<Vec<Hook>>>,
    _reading: AbortOnDropHandle<()>,
}

impl Registration {
    pub fn follow(cluster: &Cluster) -> Self {
        let hooks = Arc::<ArcSwap<Vec<Hook>>>::default();
        let tasks = cluster.tasks();
        let (cluster, latest) = (cluster.clone(), hooks.clone());
        let reading = async move {
            loop {
                match Hook::all(&cluster).await {
                    Ok(hooks) => latest.store(Arc::new(hooks)),
                    Err(error) => info!(%error, "cannot read the webhooks' caBundle, to report its expiry"),
                }
                tokio::time::sleep(READ_EVERY).await;
            }
        };
        Self { hooks, _reading: tasks.spawn("webhook registration", reading) }
    }

    /// By hook.
    pub fn expiries(&self) -> Vec<(String, Vec<Expiry>)> {
        let of = |hook: &Hook| (hook.object.clone(), Expiry::in_pem(Role::Trusted, &hook.ca_bundle));
        self.hooks.load().iter().map(of).collect()
    }
}
