use std::{convert::Infallible, sync::Arc};

use bytes::Bytes;
use http_body_util::{BodyExt, Empty};
use hyper::{body::Incoming, server::conn::http2, service::service_fn};
use hyper_util::rt::{TokioExecutor, TokioIo};
use parking_lot::Mutex;
use rig::{ControlPlane, Request, Result, Signal, Store, TcpProxy, Usher, ensure, eventually, fixtures};
use tokio::net::TcpListener;

use crate::USHER;

#[tokio::test]
async fn probes_answer_while_the_caches_cannot_fill() -> Result {
    let plane = ControlPlane::start(Store::Embedded, USHER).await?;
    let proxy = TcpProxy::start(&[plane.address().await?])?;
    proxy.silence();
    let launch = Usher::serve(&plane, "gateway,controllers,extensions");
    let usher = launch
        .flag("--kubeconfig", plane.kubeconfig_via(proxy.address(), "gateway,controllers,extensions").await?)
        .spawn()?;

    usher.listener("extensions").await?;
    assert_eq!(usher.admin("/live").await?.status, 200);
    assert_eq!(usher.admin("/ready").await?.status, 503);
    assert!(usher.metrics().await?.sum("agones_healthcheck_status", &[]) >= 1.0);

    proxy.refuse().await;
    proxy.heal()?;
    usher.ready().await?;
    assert!(usher.terminate().await?.success());
    Ok(())
}

#[tokio::test]
async fn sigterm_fails_readiness_first_and_a_second_signal_ends_the_wait() -> Result {
    let plane = ControlPlane::start(Store::Embedded, USHER).await?;
    let ns = plane.namespace().await?;
    ns.create_all(fixtures::fleet_servers("arena", 1)).await?;
    let usher = Usher::gateway(&plane).flag("--readiness-shutdown-duration", "1h").start().await?;

    usher.signal(Signal::SIGTERM)?;
    usher.logged("draining").await?;
    let ready = usher.admin("/ready?full=1").await?;
    assert_eq!((ready.status.as_u16(), ready.json()?["serving"].as_str()), (503, Some("shutting down")));
    assert_eq!(usher.admin("/live").await?.status, 200);
    usher.rest().allocate(&Request::fleet(ns.name(), "arena")).await?;

    assert_eq!(usher.terminate().await?.code(), Some(1));
    usher.logged("a second signal cut the drain short").await.map(drop)
}

#[tokio::test]
async fn a_collector_gets_metrics_and_the_callers_trace_by_the_time_of_exit() -> Result {
    let collector = TcpListener::bind("127.0.0.1:0").await?;
    let endpoint = format!("http://{}", collector.local_addr()?);
    let received = Arc::<Mutex<Vec<Bytes>>>::default();
    let sink = received.clone();
    let export = service_fn(move |request: http::Request<Incoming>| {
        let sink = sink.clone();
        async move {
            let message = request.into_body().collect().await.unwrap_or_default().to_bytes();
            sink.lock().push(message);
            let reply = http::Response::builder()
                .header("content-type", "application/grpc")
                .header("grpc-status", "0");
            Ok::<_, Infallible>(reply.body(Empty::<Bytes>::new()).unwrap())
        }
    });
    tokio::spawn(async move {
        while let Ok((tcp, _)) = collector.accept().await {
            tokio::spawn(
                http2::Builder::new(TokioExecutor::new()).serve_connection(TokioIo::new(tcp), export.clone()),
            );
        }
    });

    let plane = ControlPlane::start(Store::Embedded, USHER).await?;
    let ns = plane.namespace().await?;
    ns.create_all(fixtures::fleet_servers("arena", 1)).await?;
    let usher = Usher::gateway(&plane).env("OTEL_EXPORTER_OTLP_ENDPOINT", endpoint).start().await?;
    let traceparent = format!("00-{}-{}-01", "ab".repeat(16), "cd".repeat(8));
    usher.grpc().allocate(&Request::fleet(ns.name(), "arena").header("traceparent", &traceparent)).await?;
    assert!(usher.terminate().await?.success());

    eventually("the collector has both", || async {
        let all = received.lock().concat();
        for wanted in [&b"agones_gameserver_allocations_duration_seconds"[..], &[0xab; 16]] {
            ensure!(all.windows(wanted.len()).any(|bytes| bytes == wanted), "{wanted:?} is missing");
        }
        Ok(())
    })
    .await
}
