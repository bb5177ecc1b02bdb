//! Knowing that a call comes from the API server, which has already authenticated and authorised its user.
//!
//! Without this, any Pod that can reach the port could allocate, whatever RBAC says.

use std::{collections::BTreeMap, sync::Arc};

use arc_swap::ArcSwap;
use http::{HeaderMap, StatusCode};
use k8s_openapi::api::core::v1::ConfigMap;
use rustls::pki_types::{CertificateDer, UnixTime};

use super::status::Status;
use crate::{
    cluster::{Change, Cluster, Collection, Watch},
    tls::{Trust, common_name},
};

const NAMESPACE: &str = "kube-system";
const NAME: &str = "extension-apiserver-authentication";

/// Follows the ConfigMap in which the API server says how to recognise it.
pub struct FrontProxy {
    settings: Arc<ArcSwap<Result<Settings, String>>>,
    watch: Watch,
}

struct Settings {
    trust: Trust,
    /// Empty allows any.
    names: Vec<String>,
    user_headers: Vec<String>,
}

impl FrontProxy {
    pub fn start(cluster: &Cluster) -> Self {
        let settings = Arc::new(ArcSwap::from_pointee(Err("it has not been read yet".to_owned())));
        let latest = settings.clone();
        let collection = Collection::of::<ConfigMap>().in_namespace(NAMESPACE).named(NAME);
        let watch = cluster.watch(collection, move |change: Change<ConfigMap>| {
            let found = match change {
                Change::Listed(mut all) => all.pop(),
                Change::Applied(one) => Some(one),
                Change::Deleted(_) => None,
            };
            let read = found
                .ok_or("it does not exist".to_owned())
                .and_then(|map| Settings::read(&map.data.unwrap_or_default()));
            if let Err(reason) = &read {
                tracing::warn!(
                    reason,
                    "GameServerAllocations are refused until ConfigMap {NAMESPACE}/{NAME} is usable"
                );
            }
            latest.store(Arc::new(read));
        });
        Self { settings, watch }
    }

    /// The user on whose behalf the API server is calling.
    pub fn authenticate(&self, chain: &[CertificateDer<'_>], headers: &HeaderMap) -> Result<String, Status> {
        let refuse = |why: &str| {
            Status::new(StatusCode::UNAUTHORIZED, format!("only the API server may allocate here: {why}"))
        };
        let (leaf, intermediates) = chain.split_first().ok_or_else(|| refuse("no client certificate"))?;
        let settings = self.settings.load();
        let settings = settings.as_ref().as_ref().map_err(|reason| {
            let reason =
                self.watch.condition().failure.map_or_else(|| reason.clone(), |error| error.to_string());
            let message =
                format!("cannot authenticate the caller without ConfigMap {NAMESPACE}/{NAME}: {reason}");
            Status::new(StatusCode::SERVICE_UNAVAILABLE, message)
        })?;
        settings
            .trust
            .verify_client(leaf, intermediates, UnixTime::now())
            .map_err(|error| refuse(&error.to_string()))?;
        if !settings.names.is_empty() && !common_name(leaf).is_some_and(|name| settings.names.contains(&name))
        {
            return Err(refuse("the certificate's name is not in requestheader-allowed-names"));
        }
        let mut users = settings.user_headers.iter().filter_map(|header| headers.get(header.as_str()));
        let user = users.find(|user| !user.is_empty()).ok_or_else(|| refuse("no user is named"))?;
        Ok(String::from_utf8_lossy(user.as_bytes()).into_owned())
    }
}

impl Settings {
    fn read(data: &BTreeMap<String, String>) -> Result<Self, String> {
        const CA: &str = "requestheader-client-ca-file";
        let list = |key: &str| match data.get(key).filter(|text| !text.trim().is_empty()) {
            Some(text) => serde_json::from_str::<Option<_>>(text).map_err(|error| format!("{key}: {error}")),
            None => Ok(None),
        };
        let pem =
            data.get(CA).ok_or(format!("it has no {CA}, so the API server's aggregation layer is off"))?;
        let mut trust = Trust::default();
        trust.add_pem(pem.as_bytes()).map_err(|error| format!("{CA}: {error}"))?;
        Ok(Self {
            trust,
            names: list("requestheader-allowed-names")?.unwrap_or_default(),
            user_headers: list("requestheader-username-headers")?.unwrap_or_default(),
        })
    }
}
