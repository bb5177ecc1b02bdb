//! A real OpenTelemetry collector, Rotel, which passes what it accepts on to the test.

use std::{convert::Infallible, io::Read as _, process::Command, sync::Arc};

use bytes::Bytes;
use flate2::read::GzDecoder;
use http::{Request, Response};
use http_body_util::{BodyExt as _, Empty};
use hyper::{body::Incoming, service::service_fn};
use hyper_util::{
    rt::{TokioExecutor, TokioIo},
    server::conn::auto,
};
use opentelemetry_proto::tonic::{
    collector::{metrics::v1::ExportMetricsServiceRequest, trace::v1::ExportTraceServiceRequest},
    common::v1::{KeyValue, any_value::Value},
    metrics::v1::ResourceMetrics,
    trace::v1::ResourceSpans,
};
use parking_lot::Mutex;
use rig::{Port, Process, Result};
use rustls::ServerConfig;
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;
use tokio_util::{either::Either, task::AbortOnDropHandle};

/// An HTTP server that keeps each request.
pub struct Sink {
    pub url: String,
    pub requests: Arc<Mutex<Vec<Request<Bytes>>>>,
    _task: AbortOnDropHandle<()>,
}

impl Sink {
    pub async fn start() -> Result<Self> {
        Self::start_with(None).await
    }

    pub async fn start_with(tls: Option<ServerConfig>) -> Result<Self> {
        let tls = tls.map(|tls| TlsAcceptor::from(Arc::new(tls)));
        let (listener, requests) = (TcpListener::bind("127.0.0.1:0").await?, Arc::<Mutex<Vec<_>>>::default());
        let (url, kept) = (format!("http://{}", listener.local_addr()?), requests.clone());
        let keep = move |request: Request<Incoming>| {
            let kept = kept.clone();
            async move {
                let (head, body) = request.into_parts();
                let body = body.collect().await.unwrap_or_default().to_bytes();
                kept.lock().push(Request::from_parts(head, body));
                Ok::<_, Infallible>(Response::new(Empty::<Bytes>::new()))
            }
        };
        let task = tokio::spawn(async move {
            while let Ok((tcp, _)) = listener.accept().await {
                let (server, service) = (auto::Builder::new(TokioExecutor::new()), service_fn(keep.clone()));
                let tls = tls.clone();
                tokio::spawn(async move {
                    let stream = match tls {
                        Some(tls) => Either::Left(tls.accept(tcp).await?),
                        None => Either::Right(tcp),
                    };
                    server.serve_connection(TokioIo::new(stream), service).await
                });
            }
        });
        Ok(Self { url, requests, _task: AbortOnDropHandle::new(task) })
    }
}

pub struct Collector {
    pub url: String,
    pub http_url: String,
    sink: Sink,
    _running: (Process, [Port; 2]),
}

impl Collector {
    pub async fn start() -> Result<Self> {
        let (sink, grpc, http) = (Sink::start().await?, Port::reserve()?, Port::reserve()?);
        let mut command = Command::new("rotel-agent");
        command.args(["start", "--otlp-grpc-endpoint", &grpc.address().to_string()]);
        command.args(["--otlp-http-endpoint", &http.address().to_string(), "--exporter", "otlp"]);
        command.args(["--otlp-exporter-endpoint", &sink.url, "--otlp-exporter-protocol", "http"]);
        let process = Process::spawn("rotel", &mut command)?;
        process.until("it listens", || async { Ok(TcpStream::connect(grpc.address()).await?) }).await?;
        let [url, http_url] = [&grpc, &http].map(|port| format!("http://{}", port.address()));
        Ok(Self { url, http_url, sink, _running: (process, [grpc, http]) })
    }

    fn received<T: prost::Message + Default>(&self, path: &str) -> Result<Vec<T>> {
        let requests = self.sink.requests.lock();
        let bodies = requests.iter().filter(|request| request.uri().path() == path).map(Request::body);
        let decode = |body: &Bytes| {
            let mut message = Vec::new();
            GzDecoder::new(&body[..]).read_to_end(&mut message)?;
            Ok(T::decode(&message[..])?)
        };
        bodies.map(decode).collect()
    }

    pub fn spans(&self) -> Result<Vec<ResourceSpans>> {
        let batches = self.received::<ExportTraceServiceRequest>("/v1/traces")?;
        Ok(batches.into_iter().flat_map(|batch| batch.resource_spans).collect())
    }

    pub fn metrics(&self) -> Result<Vec<ResourceMetrics>> {
        let batches = self.received::<ExportMetricsServiceRequest>("/v1/metrics")?;
        Ok(batches.into_iter().flat_map(|batch| batch.resource_metrics).collect())
    }
}

/// Empty unless there is one of this name, and it is text.
pub fn attribute<'a>(attributes: &'a [KeyValue], name: &str) -> &'a str {
    match attributes.iter().find(|each| each.key == name).and_then(|each| each.value.as_ref()?.value.as_ref())
    {
        Some(Value::StringValue(text)) => text,
        _ => "",
    }
}
