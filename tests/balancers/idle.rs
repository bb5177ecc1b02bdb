//! A balancer that cuts quiet connections.

use std::time::Duration;

use futures::future::join_all;
use rig::{Balancer, Client, Code, Namespace, Protocol, Request, Result, Usher, have};

rig::on_real!(a_wait_outlasts_the_idle_limit_in_every_protocol);

/// Clouds allow 60 s. This is just over the interval at which a gateway breaks the silence.
const IDLE_LIMIT: Duration = Duration::from_secs(34);

async fn a_wait_outlasts_the_idle_limit_in_every_protocol(ns: Namespace) -> Result {
    if !have(&["haproxy"]) {
        return Ok(());
    }
    let gateway = Usher::gateway(ns.plane()).start().await?;
    let haproxy = Balancer::haproxy(&[gateway.address()], IDLE_LIMIT).await?;
    let request = &Request::fleet(ns.name(), "arena").header("usher-wait", "36s");

    let wait =
        async |protocol| Client::local(protocol, haproxy.address()).allocate(request).await.unwrap_err();
    let refusals = join_all([Protocol::Grpc, Protocol::Rest, Protocol::RestHttp2].map(wait)).await;

    assert!(refusals.iter().all(|refusal| refusal.code == Code::ResourceExhausted), "{refusals:#?}");
    Ok(())
}
