//! Front-proxy authentication: checks that a call comes from the API server, which has already authenticated and
//! authorised its user.
//!
//! Without this, any Pod that can reach the port could allocate, whatever RBAC says.

use std::{collections::BTreeMap, sync::Arc};

use arc_swap::ArcSwap;
use http::{HeaderMap, StatusCode};
use k8s_openapi::api::core::v1::ConfigMap;
use rustls::pki_types::{CertificateDer, UnixTime};
use usher_kube::{Change, Cluster, Collection, Watch};

use crate::{
    tls::{Expiry, Trust, common_name},
    wire::status::Status,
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
            let read = change
                .into_only()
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

    pub fn readiness(&self) -> Result<(), String> {
        let has_tried = self.watch.is_synced() || self.watch.condition().failure.is_some();
        has_tried.then_some(()).ok_or_else(|| format!("reading ConfigMap {NAMESPACE}/{NAME}"))
    }

    pub fn expiries(&self) -> Vec<Expiry> {
        self.settings.load().iter().flat_map(|settings| settings.trust.expiries()).collect()
    }

    /// The user on whose behalf the API server is calling.
    pub fn authenticate(&self, chain: &[CertificateDer<'_>], headers: &HeaderMap) -> Result<String, Status> {
        match &**self.settings.load() {
            Ok(settings) => settings.user(chain, headers).map_err(|why| {
                Status::new(StatusCode::UNAUTHORIZED, format!("only the API server may allocate here: {why}"))
            }),
            Err(reason) => {
                let reason =
                    self.watch.condition().failure.map_or_else(|| reason.clone(), |error| error.to_string());
                let message =
                    format!("cannot authenticate the caller without ConfigMap {NAMESPACE}/{NAME}: {reason}");
                Err(Status::new(StatusCode::SERVICE_UNAVAILABLE, message))
            }
        }
    }
}

impl Settings {
    fn user(&self, chain: &[CertificateDer<'_>], headers: &HeaderMap) -> Result<String, String> {
        let (leaf, intermediates) = chain.split_first().ok_or("no client certificate")?;
        self.trust.verify_client(leaf, intermediates, UnixTime::now()).map_err(|error| error.to_string())?;
        if !self.names.is_empty() && !common_name(leaf).is_some_and(|name| self.names.contains(&name)) {
            return Err("the certificate's name is not in requestheader-allowed-names".to_owned());
        }
        let mut users = self.user_headers.iter().filter_map(|header| headers.get(header.as_str()));
        let user = users.find(|user| !user.is_empty()).ok_or("no user is named")?;
        Ok(String::from_utf8_lossy(user.as_bytes()).into_owned())
    }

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

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use rustls::pki_types::pem::PemObject;

    use super::*;
    use crate::tls::Authority;

    #[test]
    fn a_certificate_from_the_right_ca_must_also_have_an_allowed_name() {
        let lifetime = Duration::from_secs(3600);
        let ca = Authority::new("ca", lifetime).unwrap();
        let user = |allowed: &str, name: &str| {
            let data = [
                ("requestheader-client-ca-file", ca.own().certificate.as_str()),
                ("requestheader-allowed-names", allowed),
                ("requestheader-username-headers", r#"["X-Remote-User"]"#),
            ];
            let leaf =
                CertificateDer::from_pem_slice(ca.client(name, lifetime).unwrap().certificate.as_bytes());
            let headers =
                [("x-remote-user".parse().unwrap(), "admin".parse().unwrap())].into_iter().collect();
            Settings::read(&data.map(|(key, value)| (key.into(), value.into())).into())?
                .user(&[leaf.unwrap()], &headers)
        };
        assert_eq!(user(r#"["aggregator"]"#, "aggregator").as_deref(), Ok("admin"));
        assert_eq!(user("[]", "kubelet").as_deref(), Ok("admin"));
        assert!(user(r#"["aggregator"]"#, "kubelet").unwrap_err().contains("requestheader-allowed-names"));
        assert!(
            user("aggregator", "aggregator").is_err(),
            "a list that cannot be read must not allow everyone"
        );
    }
}
