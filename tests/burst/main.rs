//! The gateway under bursts.
//!
//! It is a binary of its own because it saturates the API server, whose watches then lag for any test beside it.

mod parties;

use std::collections::BTreeSet;

use futures::{StreamExt, TryStreamExt, future::try_join_all, stream};
use rig::{Code, Namespace, Request, Result, Usher, fixtures};

rig::on_both!(three_replicas_give_a_thousand_requests_a_thousand_servers);

/// Each test takes all that the machine has, so they take turns.
static MACHINE: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());

const SERVERS: usize = 1000;
const CALLERS: usize = 40;

async fn three_replicas_give_a_thousand_requests_a_thousand_servers(ns: Namespace) -> Result {
    let _alone = MACHINE.lock().await;
    ns.create_all(fixtures::fleet_servers("arena", SERVERS)).await?;
    let launch = Usher::gateway(ns.plane());
    let replicas = try_join_all((0..3).map(|_| launch.start())).await?;
    let clients: Vec<_> = replicas.iter().flat_map(|replica| [replica.grpc(), replica.rest()]).collect();
    let request = Request::fleet(ns.name(), "arena");

    let calls = stream::iter(clients.iter().cycle().take(SERVERS)).map(|client| client.allocate(&request));
    let names: BTreeSet<_> =
        calls.buffer_unordered(CALLERS).map_ok(|server| server.name).try_collect().await?;

    assert_eq!(names.len(), SERVERS);
    assert_eq!(ns.servers_in("Allocated").await?, Vec::from_iter(names));
    for client in &clients {
        assert_eq!(client.allocate(&request).await.unwrap_err().code, Code::ResourceExhausted);
    }
    Ok(())
}
