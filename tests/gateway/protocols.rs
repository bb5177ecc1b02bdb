//! gRPC, REST, health and metrics on the wire.

use http::{HeaderMap, Method, Version};
use rig::{Client, Code, Namespace, Pki, Protocol, Reply, Result, Usher, client_tls, http_client, json};

use crate::support::*;

rig::on_both!(
    one_port_serves_grpc_and_rest_over_both_http_versions,
    plaintext_serves_every_protocol_too,
    rest_has_one_route_and_one_method,
    a_malformed_deadline_is_refused,
    health_knows_only_its_own_services,
    the_code_for_no_server_can_be_changed_on_rest_alone,
    allocations_are_counted_and_logged_as_json,
);

const PROTOCOLS: [Protocol; 3] = [Protocol::Grpc, Protocol::Rest, Protocol::RestHttp2];

async fn one_port_serves_grpc_and_rest_over_both_http_versions(ns: Namespace) -> Result {
    ns.create_all(servers(3)).await?;
    let gateway = Usher::gateway(ns.plane()).flag("--cluster-name", "eu").start().await?;

    for protocol in PROTOCOLS {
        let server = Client::local(protocol, gateway.address()).allocate(&any(&ns)).await?;
        assert_eq!(server.cluster(), Some("eu"), "{protocol:?}");
    }
    assert_eq!(allocated_count(&ns).await?, 3);
    Ok(())
}

async fn plaintext_serves_every_protocol_too(ns: Namespace) -> Result {
    ns.create_all(servers(3)).await?;
    let launch = Usher::gateway(ns.plane()).without("--tls-dir").without("--client-ca-dir");
    let gateway = launch.args(["--disable-tls"]).start().await?;

    for protocol in PROTOCOLS {
        let origin = format!("http://{}", gateway.address()).parse()?;
        Client::new(protocol, origin, client_tls("", None)?).allocate(&any(&ns)).await?;
    }
    assert_eq!(allocated_count(&ns).await?, 3);
    Ok(())
}

async fn rest_has_one_route_and_one_method(ns: Namespace) -> Result {
    let gateway = gateway_over(&ns, servers(1)).await?;
    let http = http_client(Pki::shared().client_tls()?, Version::HTTP_11);
    let send = async |method: Method, path: &str| {
        let request =
            http::Request::builder().method(method).uri(format!("https://{}{path}", gateway.address()));
        let body = json!({"namespace": ns.name()}).to_string();
        Reply::to(&http, request.header("content-type", "text/plain").body(body)?).await
    };

    for (method, path, status, code, message) in [
        (Method::POST, "/gameserverallocation/", 404, 5, "Not Found"),
        (Method::GET, "/metrics", 404, 5, "Not Found"),
        (Method::PUT, "/gameserverallocation", 501, 12, "Method Not Allowed"),
    ] {
        let reply = send(method, path).await?;
        assert_eq!(
            (reply.status.as_u16(), reply.json()?),
            (status, json!({"code": code, "message": message, "details": []}))
        );
    }
    let reply = send(Method::POST, "/gameserverallocation?ignored=1").await?;
    assert_eq!(reply.headers["content-type"], "application/json");
    assert_eq!(reply.json()?["gameServerName"], FIRST);
    Ok(())
}

async fn a_malformed_deadline_is_refused(ns: Namespace) -> Result {
    let gateway = gateway_over(&ns, servers(1)).await?;
    let body = json!({"namespace": ns.name()}).to_string();

    for (timeout, status) in [("soon", 400), ("5", 400), ("-1S", 400), ("99999999H", 200)] {
        let headers = HeaderMap::from_iter([("grpc-timeout".parse()?, timeout.parse()?)]);
        let reply = gateway.rest().post("/gameserverallocation", headers, body.clone()).await?;
        assert_eq!(reply.status, status, "{timeout}: {}", reply.text());
    }
    Ok(())
}

async fn health_knows_only_its_own_services(ns: Namespace) -> Result {
    let gateway = gateway_over(&ns, vec![]).await?;

    assert!(gateway.grpc().is_serving("").await?);
    assert_eq!(gateway.grpc().is_serving("unknown.Service").await.unwrap_err().code, Code::NotFound);
    assert!(gateway.admin("/live").await?.status.is_success());
    Ok(())
}

async fn the_code_for_no_server_can_be_changed_on_rest_alone(ns: Namespace) -> Result {
    let gateway = Usher::gateway(ns.plane()).flag("--http-unallocated-status-code", "503").start().await?;

    assert_eq!(gateway.rest().allocate(&any(&ns)).await.unwrap_err().http, Some(503));
    assert_refused(gateway.grpc().allocate(&any(&ns)).await, Code::ResourceExhausted, "");
    Ok(())
}

async fn allocations_are_counted_and_logged_as_json(ns: Namespace) -> Result {
    let gateway = gateway_over(&ns, servers(2)).await?;
    for client in both_protocols(&gateway) {
        client.allocate(&any(&ns)).await?;
    }
    gateway.grpc().allocate(&any(&ns)).await.unwrap_err();

    let metrics = gateway.metrics().await?;
    assert!(
        metrics.sum("agones_k8s_client_http_request_total", &[("verb", "PATCH"), ("status_code", "200")])
            >= 1.0
    );
    assert!(
        metrics.sum("agones_k8s_client_http_request_duration_seconds_count", &[("endpoint", "gameservers")])
            >= 1.0
    );
    let count = |labels| metrics.sum("agones_gameserver_allocations_duration_seconds_count", labels);
    assert_eq!(
        count(&[("status", "Allocated"), ("fleet_name", FLEET), ("scheduling_strategy", "Packed")]),
        2.0
    );
    assert_eq!(count(&[("status", "UnAllocated"), ("is_multicluster", "false")]), 1.0);
    assert_eq!(gateway.log_records().len(), gateway.log().lines().count(), "{}", gateway.log());
    Ok(())
}
