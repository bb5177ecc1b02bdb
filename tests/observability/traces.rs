//! Traces and metrics over OTLP.

use std::collections::BTreeSet;

use futures::future::try_join_all;
use opentelemetry_proto::tonic::{metrics::v1::metric::Data, trace::v1::status::StatusCode};
use rig::{
    Context, Launch, Namespace, Pki, Port, Request, Result, Usher, ensure, eventually, fixtures, have, json,
};

use crate::collector::{Collector, Sink, attribute};

const TRACE: &str = "4bf92f3577b34da6a3ce929d0e0e4736";
const MATCHMAKER: &str = "00f067aa0ba902b7";

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

fn exporting(ns: &Namespace, url: &str) -> Launch {
    let launch = Usher::gateway(ns.plane()).env("OTEL_EXPORTER_OTLP_ENDPOINT", url);
    launch.env("OTEL_BSP_SCHEDULE_DELAY", "100").env("OTEL_METRIC_EXPORT_INTERVAL", "500")
}

/// The spans of [`TRACE`] that descend from `parent`, each on a line that is indented by its depth.
fn tree(collector: &Collector, parent: &str, depth: usize) -> Result<Vec<String>> {
    let mut children = Vec::new();
    for batch in collector.spans()? {
        let resource = batch.resource.unwrap_or_default();
        let spans = batch.scope_spans.into_iter().flat_map(|scope| scope.spans);
        for span in spans.filter(|span| hex(&span.trace_id) == TRACE && hex(&span.parent_span_id) == parent) {
            let (service, outcome) =
                (attribute(&resource.attributes, "service.name"), attribute(&span.attributes, "outcome"));
            let has_failed = span.status.is_some_and(|status| status.code() == StatusCode::Error);
            let line = format!(
                "{}{service} {} {outcome}{}",
                "  ".repeat(depth),
                span.name,
                if has_failed { "!" } else { "" }
            );
            children.push((
                span.start_time_unix_nano,
                line,
                tree(collector, &hex(&span.span_id), depth + 1)?,
            ));
        }
    }
    children.sort();
    Ok(children.into_iter().flat_map(|(_, line, under)| [line].into_iter().chain(under)).collect())
}

async fn one_trace_runs_from_the_matchmaker_through_both_gateways_to_the_write(ns: Namespace) -> Result {
    if !have(&["rotel-agent"]) {
        return Ok(());
    }
    let collector = Collector::start().await?;
    let start = async |name| {
        let launch = exporting(&ns, &collector.url).env("OTEL_SERVICE_NAME", name);
        launch.flag("--log-level", "debug").start().await
    };
    let region = start("region").await?;
    let broken = json!({"spec": {"connectionInfo": {"secretName": "missing"}}});
    ns.create(&fixtures::merged(
        fixtures::remote_policy("us", 1, 100, ns.name(), &[region.address()]),
        &broken,
    ))
    .await?;
    ns.create(&fixtures::remote_policy("eu", 2, 100, ns.name(), &[region.address()])).await?;
    ns.create(&fixtures::client_secret(Pki::shared())).await?;
    ns.create_all(fixtures::fleet_servers("arena", 50)).await?;
    let door = start("door").await?;
    eventually("the region serves", || async {
        Ok(door.grpc().allocate(&Request::routed(ns.name(), "arena")).await?)
    })
    .await?;

    let request =
        Request::routed(ns.name(), "arena").header("traceparent", &format!("00-{TRACE}-{MATCHMAKER}-01"));
    door.rest().allocate(&request.key("match-1")).await?;

    let expected = [
        "door allocate allocated",
        "  door cluster not_written!",
        "  door cluster allocated",
        "    region allocate allocated",
        "      region write stored",
    ];
    eventually("the collector has the trace", || async {
        let tree = tree(&collector, MATCHMAKER, 0)?;
        ensure!(tree == expected, "it has {tree:#?}");
        Ok(())
    })
    .await?;
    for gateway in [&door, &region] {
        ensure!(gateway.log_records().iter().any(|line| line["trace_id"] == TRACE), "{}", gateway.log());
    }
    assert_eq!(door.admin("/status.json").await?.json()?["allocation"]["recent"][0]["traceId"], TRACE);
    Ok(())
}

async fn metrics_reach_the_collector_by_the_same_names_and_replicas_stay_apart(ns: Namespace) -> Result {
    if !have(&["rotel-agent"]) {
        return Ok(());
    }
    let collector = Collector::start().await?;
    ns.create_all(fixtures::fleet_servers("arena", 1)).await?;
    // Too seldom to matter here, so what arrives is what shutdown sent.
    let launch = exporting(&ns, &collector.url).env("OTEL_METRIC_EXPORT_INTERVAL", "3600000");
    let (leaving, _staying) = (launch.start().await?, exporting(&ns, &collector.url).start().await?);
    leaving.grpc().allocate(&Request::fleet(ns.name(), "arena")).await?;
    let scraped = leaving.metrics().await?.text;
    ensure!(leaving.terminate().await?.success(), "{}", leaving.log());

    eventually("the collector has the metrics", || async {
        let batches = collector.metrics()?;
        let resources = batches.iter().filter_map(|batch| batch.resource.as_ref());
        let replicas: BTreeSet<_> =
            resources.map(|each| attribute(&each.attributes, "service.instance.id")).collect();
        ensure!(replicas.len() == 2, "the replicas are {replicas:?}");

        let metrics: Vec<_> =
            batches.iter().flat_map(|batch| &batch.scope_metrics).flat_map(|scope| &scope.metrics).collect();
        let named = |name: &str| {
            metrics.iter().find(|metric| metric.name == name).with_context(|| format!("no {name}"))
        };
        let names = scraped.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next());
        names.filter(|name| *name != "target_info").try_for_each(|name| named(name).map(drop))?;
        let requests = &named("agones_gameserver_allocations_duration_seconds")?.data;
        ensure!(
            matches!(requests, Some(Data::Histogram(all)) if all.data_points[0].count == 1),
            "{requests:?}"
        );
        Ok(())
    })
    .await
}

async fn a_collector_is_sent_the_headers_that_it_needs(ns: Namespace) -> Result {
    let sink = Sink::start().await?;
    let _gateway =
        exporting(&ns, &sink.url).env("OTEL_EXPORTER_OTLP_HEADERS", "x-api-key=k3y").start().await?;
    let sent =
        eventually("it exports", || async { sink.requests.lock().pop().context("it has not") }).await?;
    assert_eq!(sent.headers()["x-api-key"], "k3y");
    Ok(())
}

/// The silent one never answers, so a request that waited for it would never end.
async fn a_dead_collector_holds_up_neither_requests_nor_shutdown(ns: Namespace) -> Result {
    let (closed, silent) = (Port::reserve()?, std::net::TcpListener::bind("127.0.0.1:0")?);
    ns.create_all(fixtures::fleet_servers("arena", 20)).await?;
    for address in [closed.address(), silent.local_addr()?] {
        let launch = exporting(&ns, &format!("http://{address}")).env("OTEL_BSP_MAX_QUEUE_SIZE", "2");
        let gateway = launch.start().await?;
        let (client, request) = (gateway.grpc(), Request::fleet(ns.name(), "arena"));
        try_join_all((0..10).map(|_| client.allocate(&request))).await?;
        ensure!(gateway.terminate().await?.success(), "{}", gateway.log());
        ensure!(gateway.log().contains("did not reach the collector"), "{}", gateway.log());
    }
    Ok(())
}

rig::on_real!(
    one_trace_runs_from_the_matchmaker_through_both_gateways_to_the_write,
    metrics_reach_the_collector_by_the_same_names_and_replicas_stay_apart,
    a_collector_is_sent_the_headers_that_it_needs,
    a_dead_collector_holds_up_neither_requests_nor_shutdown,
);
