//! Reaching the cluster that a kubeconfig names.

mod certificates;
mod kubeconfig;
mod transport;

use std::path::Path;

use usher_kube::{Cluster, RateLimit};

use self::transport::{Purpose, client};
use crate::tls::Expiry;

/// Prepares to use `context`, or else the current one, of `kubeconfig`, or else of `KUBECONFIG` or `~/.kube/config`;
/// or else the Pod's service account. Nothing is sent yet. The expiries are those of the certificates in use.
pub async fn connect(
    kubeconfig: Option<&Path>,
    context: Option<&str>,
    rate: Option<RateLimit>,
) -> anyhow::Result<(Cluster, Vec<Expiry>)> {
    let build = |config: &kube::Config| {
        let (calls, streams) = (client(config, Purpose::Calls)?, client(config, Purpose::Streams)?);
        Ok((Cluster::with_clients(calls, streams, rate), certificates::named_by(config)))
    };
    kubeconfig::with_settings(kubeconfig, context, build).await
}

/// The same, for a command that needs no limit on its rate.
pub async fn cluster(kubeconfig: Option<&Path>, context: Option<&str>) -> anyhow::Result<Cluster> {
    connect(kubeconfig, context, None).await.map(|(cluster, _)| cluster)
}
