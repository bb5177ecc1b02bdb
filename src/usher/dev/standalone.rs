//! A store or a node alone, so that the same tests can run on the store and on a real API server.

use std::{fs, net::Ipv4Addr, path::Path};

use anyhow::Context;
use futures::FutureExt;
use serde_json::json;
use tokio_util::sync::CancellationToken;
use tower::ServiceExt;
use usher_kube::random;

use super::{node, store::Store};
use crate::{connect, net::Listener, runtime::Signals};

/// Serves an empty store on loopback, and writes a kubeconfig for it to `path`.
pub async fn serve_store(path: &Path) -> anyhow::Result<()> {
    let listener = Listener::bind((Ipv4Addr::LOCALHOST, 0).into()).await?;
    let kubeconfig = json!({
        "apiVersion": "v1", "kind": "Config", "current-context": "store",
        "clusters": [{"name": "store", "cluster": {"server": format!("http://{}", listener.address())}}],
        "users": [{"name": "store", "user": {}}],
        "contexts": [{"name": "store", "context": {"cluster": "store", "user": "store"}}],
    });
    fs::write(path, kubeconfig.to_string()).with_context(|| format!("cannot write {}", path.display()))?;
    let store = Store::seeded(random::draw());
    let handler = move |request| store.clone().oneshot(request).map(|Ok(response)| response);
    listener.serve(None, handler, CancellationToken::new()).await;
    Ok(())
}

pub async fn run_node(kubeconfig: &Path, options: node::Options) -> anyhow::Result<()> {
    let mut signals = Signals::listen()?;
    let cluster = connect::cluster(Some(kubeconfig), None).await?;
    let stop = CancellationToken::new();
    let mut node = std::pin::pin!(node::run(cluster, options, stop.clone()));
    tokio::select! {
        outcome = &mut node => return Ok(outcome?),
        () = signals.next() => stop.cancel(),
    }
    Ok(node.await?)
}
