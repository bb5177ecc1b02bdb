//! `usher dev store`: one embedded store on loopback, so that the same tests can run on it and on a real
//! API server.

use std::{fs, net::Ipv4Addr, path::PathBuf};

use anyhow::Context;
use futures::FutureExt;
use serde_json::json;
use tokio_util::sync::CancellationToken;
use tower::ServiceExt;
use usher_kube::random;

use crate::{cli::runtime, embedded::Store, net::Listener};

#[derive(clap::Args)]
pub struct Args {
    /// Where to write a kubeconfig for the store, once it is listening.
    #[arg(long, value_name = "FILE")]
    kubeconfig: PathBuf,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    runtime::single_threaded(async {
        let listener = Listener::bind((Ipv4Addr::LOCALHOST, 0).into()).await?;
        let kubeconfig = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "store",
            "clusters": [{"name": "store", "cluster": {"server": format!("http://{}", listener.address())}}],
            "users": [{"name": "store", "user": {}}],
            "contexts": [{"name": "store", "context": {"cluster": "store", "user": "store"}}],
        });
        fs::write(&args.kubeconfig, kubeconfig.to_string())
            .with_context(|| format!("cannot write {}", args.kubeconfig.display()))?;
        let store = Store::seeded(random::draw());
        let handler = move |request| store.clone().oneshot(request).map(|Ok(response)| response);
        listener.serve(None, handler, CancellationToken::new()).await;
        Ok(())
    })
}
