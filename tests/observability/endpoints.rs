//! The ways in which OpenTelemetry's variables can name a collector.

use std::sync::Arc;

use rig::{Context, Launch, Namespace, Pki, Request, Result, Usher, ensure, eventually, have};
use rustls::{
    RootCertStore, ServerConfig,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject as _},
    server::WebPkiClientVerifier,
};

use crate::collector::{Collector, Sink};

rig::on_real!(
    a_real_collector_takes_both_signals_over_http_and_compressed_grpc,
    each_signal_goes_to_its_own_address_with_its_own_headers,
    a_collector_with_a_private_ca_is_shown_a_client_certificate,
    a_setting_that_cannot_work_stops_the_start_by_name,
);

/// `variables` lack the prefix that they share.
fn exporting(ns: &Namespace, variables: &[(&str, &str)]) -> Launch {
    let launch = Usher::gateway(ns.plane()).env("OTEL_BSP_SCHEDULE_DELAY", "100");
    variables.iter().fold(launch.env("OTEL_METRIC_EXPORT_INTERVAL", "300"), |launch, (name, value)| {
        launch.env(&format!("OTEL_EXPORTER_OTLP_{name}"), value)
    })
}

/// A gateway that has made a span.
async fn traced(ns: &Namespace, variables: &[(&str, &str)]) -> Result<Usher> {
    let gateway = exporting(ns, variables).start().await?;
    gateway.grpc().allocate(&Request::fleet(ns.name(), "arena")).await.expect_err("there is no server");
    Ok(gateway)
}

async fn headers_at(sink: &Sink, path: &str) -> Result<http::HeaderMap> {
    eventually(&format!("{path} is called"), || async {
        let requests = sink.requests.lock();
        let found = requests.iter().find(|request| request.uri().path() == path);
        Ok(found.with_context(|| format!("{} other calls came", requests.len()))?.headers().clone())
    })
    .await
}

async fn a_real_collector_takes_both_signals_over_http_and_compressed_grpc(ns: Namespace) -> Result {
    if !have(&["rotel-agent"]) {
        return Ok(());
    }
    for protocol in ["http/protobuf", "grpc"] {
        let collector = Collector::start().await?;
        let address = if protocol == "grpc" {
            collector.url.trim_start_matches("http://")
        } else {
            &collector.http_url
        };
        let variables =
            [("ENDPOINT", address), ("PROTOCOL", protocol), ("INSECURE", "true"), ("COMPRESSION", "gzip")];
        let _gateway = traced(&ns, &variables).await?;
        eventually(&format!("both arrive by {protocol}"), || async {
            ensure!(!collector.spans()?.is_empty() && !collector.metrics()?.is_empty(), "they have not");
            Ok(())
        })
        .await?;
    }
    Ok(())
}

async fn each_signal_goes_to_its_own_address_with_its_own_headers(ns: Namespace) -> Result {
    let (both, traces) = (Sink::start().await?, Sink::start().await?);
    let variables = [
        ("ENDPOINT", &*format!("{}/otlp/", both.url)),
        ("TRACES_ENDPOINT", &format!("{}/spans", traces.url)),
        ("HEADERS", "authorization=Basic%20a2V5,team=a"),
        ("TRACES_HEADERS", "team=b"),
    ];
    let _gateway = traced(&ns, &variables).await?;

    let metrics = headers_at(&both, "/otlp/v1/metrics").await?;
    assert_eq!(
        [&metrics["authorization"], &metrics["content-type"]],
        ["Basic a2V5", "application/x-protobuf"]
    );
    assert_eq!(headers_at(&traces, "/spans").await?["team"], "b");
    Ok(())
}

async fn a_collector_with_a_private_ca_is_shown_a_client_certificate(ns: Namespace) -> Result {
    let (pki, mut roots) = (Pki::shared(), RootCertStore::empty());
    roots.add(CertificateDer::from_pem_slice(pki.ca.pem.as_bytes())?)?;
    let chain = vec![CertificateDer::from_pem_slice(pki.server.certificate.as_bytes())?];
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let mut tls = ServerConfig::builder_with_provider(provider.clone())
        .with_safe_default_protocol_versions()?
        .with_client_cert_verifier(
            WebPkiClientVerifier::builder_with_provider(Arc::new(roots), provider).build()?,
        )
        .with_single_cert(chain, PrivateKeyDer::from_pem_slice(pki.server.key.as_bytes())?)?;
    tls.alpn_protocols = vec![b"h2".into()];
    let sink = Sink::start_with(Some(tls)).await?;
    let [ca, certificate, key] = [pki.ca.file.clone(), pki.client.certificate_file(), pki.client.key_file()]
        .map(|it| it.display().to_string());
    let variables = [
        ("ENDPOINT", sink.url.trim_start_matches("http://")),
        ("METRICS_PROTOCOL", "http/protobuf"),
        ("CERTIFICATE", &ca),
        ("CLIENT_CERTIFICATE", &certificate),
        ("CLIENT_KEY", &key),
    ];
    let _gateway = traced(&ns, &variables).await?;

    headers_at(&sink, "/v1/metrics").await?;
    headers_at(&sink, "/opentelemetry.proto.collector.trace.v1.TraceService/Export").await.map(drop)
}

async fn a_setting_that_cannot_work_stops_the_start_by_name(ns: Namespace) -> Result {
    exporting(&ns, &[("ENDPOINT", "")]).start().await.context("an empty variable is not set")?;
    for (setting, named) in
        [(("PROTOCOL", "thrift"), "OTLP_PROTOCOL"), (("CERTIFICATE", "no-ca.crt"), "no-ca.crt")]
    {
        let gateway = exporting(&ns, &[("ENDPOINT", "https://127.0.0.1:4317"), setting]).spawn()?;
        ensure!(!gateway.exited().await?.success() && gateway.log().contains(named), "{}", gateway.log());
    }
    Ok(())
}
