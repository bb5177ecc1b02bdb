//! Allocates a game server in this process, with no gateway.
//!
//! It uses the cluster of `KUBECONFIG`, which can be one of the files that `usher dev` prints:
//!
//! ```text
//! KUBECONFIG=FILE cargo run --example allocate -- [FLEET [NAMESPACE]]
//! ```

use usher_allocation::{Allocator, Error, Request, Selector};

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let mut arguments = std::env::args().skip(1);
    let fleet = arguments.next().unwrap_or_else(|| "arena".to_owned());
    let namespace = arguments.next().unwrap_or_else(|| "default".to_owned());

    let allocator = Allocator::new(kube::Client::try_default().await?).await?;
    let mut request = Request::new([Selector::fleet(&fleet)]);
    request.metadata.labels.insert("map".into(), "dunes".into());

    // The key names the match, so asking again, here or through any gateway, gives the same server.
    let key = format!("example-match-{}", rand::random::<u64>());
    for attempt in ["first call", "same key"] {
        match allocator.allocate_with_key(&namespace, &key, &request).await {
            Ok(server) => {
                let ports: Vec<_> = server.ports.iter().map(|port| port.port).collect();
                println!("{attempt}: {} at {}, ports {ports:?}", server.name, server.address);
            }
            Err(Error::Full) => anyhow::bail!("Fleet {fleet} in namespace {namespace} has no Ready server"),
            Err(error) => return Err(error.into()),
        }
    }
    Ok(())
}
