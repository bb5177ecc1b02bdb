//! Reaching the cluster that a kubeconfig names.

mod certificates;
mod kubeconfig;
mod transport;

use std::path::Path;

use usher_kube::{Cluster, RateLimit};

pub use self::kubeconfig::ConnectError;
use crate::tls::Expiry;

pub struct Connected {
    pub cluster: Cluster,
    /// Those of the certificates by which the API server is reached.
    pub expiries: Vec<Expiry>,
}

/// Prepares to use `context`, or else the current one, of `kubeconfig`, or else of `KUBECONFIG` or `~/.kube/config`;
/// or else the Pod's service account. Nothing is sent yet.
pub async fn connect(
    kubeconfig: Option<&Path>,
    context: Option<&str>,
    rate: Option<RateLimit>,
) -> Result<Connected, ConnectError> {
    let (calls, streams, expiries) =
        kubeconfig::with_settings(kubeconfig, context, transport::clients).await?;
    Ok(Connected { cluster: Cluster::with_clients(calls, streams, rate), expiries })
}

/// The same, for a command that needs no limit on its rate.
pub async fn cluster(kubeconfig: Option<&Path>, context: Option<&str>) -> Result<Cluster, ConnectError> {
    Ok(connect(kubeconfig, context, None).await?.cluster)
}
