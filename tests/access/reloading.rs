//! Rules that change under open connections.

use rig::{Code, Namespace, PATIENCE, Pki, Protocol, Request, Result, client_tls, fixtures, json};
use tokio::{io::AsyncReadExt as _, net::TcpStream, time::timeout};
use tokio_rustls::TlsConnector;
use tonic_health::pb::{HealthCheckRequest, health_client::HealthClient};

use crate::world::{Guarded, entry};

rig::on_real!(a_broken_file_keeps_the_last_good_rules, a_removed_client_loses_connections_streams_and_waits);

async fn a_broken_file_keeps_the_last_good_rules(ns: Namespace) -> Result {
    let only = |name| json!({"clients": [entry(name, &ns, &["allocate"])]});
    let (gateway, request) =
        (Guarded::start(&ns, 3, &only("old")).await?, Request::fleet(ns.name(), "arena"));
    let (old, new) = (gateway.client(Protocol::Grpc, "old")?, gateway.client(Protocol::Grpc, "new")?);

    gateway.mount.swap("clients: [")?;
    gateway.await_metric("usher_access_rules_broken", 1.0).await?;
    gateway.usher.logged("keeping the previous access rules").await?;
    old.allocate(&request).await?;
    assert_eq!(new.allocate(&request).await.unwrap_err().code, Code::PermissionDenied);

    gateway.mount.swap(&only("new").to_string())?;
    gateway.await_metric("usher_access_rules_broken", 0.0).await?;
    new.allocate(&request).await?;
    Ok(())
}

async fn a_removed_client_loses_connections_streams_and_waits(ns: Namespace) -> Result {
    let rule = |name| entry(name, &ns, &["allocate"]);
    let gateway =
        Guarded::start(&ns, 0, &json!({"clients": [rule("gone"), rule("demoted"), rule("kept")]})).await?;
    let tls = client_tls(&Pki::shared().ca.pem, Some(&Pki::shared().ca.client("gone")?))?;
    let tcp = TcpStream::connect(gateway.usher.address()).await?;
    let mut idle = TlsConnector::from(std::sync::Arc::new(tls)).connect("localhost".try_into()?, tcp).await?;
    let (http, origin) = gateway.client(Protocol::Grpc, "gone")?.transport();
    let mut stream =
        HealthClient::with_origin(http, origin).watch(HealthCheckRequest::default()).await?.into_inner();
    stream.message().await?;
    let wait = |name, protocol, key| {
        let client = gateway.client(protocol, name)?;
        let request = Request::fleet(ns.name(), "arena").header("usher-wait", "2m").key(key);
        rig::Result::<_>::Ok(tokio::spawn(async move { client.allocate(&request).await }))
    };
    let refused = [
        wait("gone", Protocol::Grpc, "a")?,
        wait("gone", Protocol::Rest, "b")?,
        wait("demoted", Protocol::Grpc, "c")?,
    ];
    let kept = wait("kept", Protocol::Grpc, "d")?;
    gateway.await_metric("usher_requests_waiting", 4.0).await?;

    gateway.change(&json!({"clients": [entry("demoted", &ns, &["explain"]), rule("kept")]})).await?;
    for call in refused {
        assert_eq!(call.await?.unwrap_err().code, Code::PermissionDenied);
    }
    assert!(timeout(PATIENCE, stream.message()).await?.is_err());
    assert_eq!(timeout(PATIENCE, idle.read(&mut [0])).await?.unwrap_or(0), 0);

    ns.create_all(fixtures::fleet_servers("arena", 4)).await?;
    let server = kept.await??;
    gateway.await_metric("usher_requests_waiting", 0.0).await?;
    assert_eq!(ns.servers_in("Allocated").await?, [server.name]);
    Ok(())
}
