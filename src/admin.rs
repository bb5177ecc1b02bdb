//! Probes, metrics and the status page, over plain HTTP. Nothing here changes anything.

mod page;

use std::{collections::BTreeMap, sync::Arc};

use http::{HeaderValue, Method, Request, Response, StatusCode, header};
use opentelemetry::KeyValue;
pub use page::Table;
use parking_lot::RwLock;

use crate::{
    server::{Body, respond},
    telemetry::Metrics,
};

const TEXT: &str = "text/plain; charset=utf-8";

type Check = Box<dyn Fn() -> Result<(), String> + Send + Sync>;
type Section = Box<dyn Fn() -> Table + Send + Sync>;

/// What the roles of one process report about themselves.
#[derive(Clone)]
pub struct Admin {
    metrics: Metrics,
    checks: Arc<Checks>,
    sections: Arc<RwLock<Vec<(String, Section)>>>,
}

#[derive(Default)]
struct Checks(RwLock<Vec<(&'static str, Check)>>);

impl Checks {
    fn run(&self) -> Vec<(&'static str, Result<(), String>)> {
        self.0.read().iter().map(|(name, check)| (*name, check())).collect()
    }
}

impl Admin {
    pub fn new(metrics: Metrics) -> Self {
        let checks = Arc::<Checks>::default();
        let observed = Arc::downgrade(&checks);
        metrics
            .meter()
            .u64_observable_gauge("agones_healthcheck_status")
            .with_description("Each readiness check: 0 while it passes, 1 while it fails")
            .with_callback(move |gauge| {
                for (name, result) in observed.upgrade().map(|checks| checks.run()).unwrap_or_default() {
                    gauge.observe(result.is_err().into(), &[KeyValue::new("check", name)]);
                }
            })
            .build();
        Self { metrics, checks, sections: Arc::default() }
    }

    /// Adds a condition for readiness. It runs on every probe, so it must not block; its error says what is wrong.
    pub fn ready_when(
        &self,
        name: &'static str,
        check: impl Fn() -> Result<(), String> + Send + Sync + 'static,
    ) {
        self.checks.0.write().push((name, Box::new(check)));
    }

    pub fn is_ready(&self) -> bool {
        self.checks.run().iter().all(|(_, result)| result.is_ok())
    }

    /// Adds a table to the status page. The page escapes its text.
    pub fn section(&self, title: impl Into<String>, table: impl Fn() -> Table + Send + Sync + 'static) {
        self.sections.write().push((title.into(), Box::new(table)));
    }

    pub fn answer<B>(&self, request: &Request<B>) -> Response<Body> {
        if !matches!(*request.method(), Method::GET | Method::HEAD) {
            let mut response = respond(StatusCode::METHOD_NOT_ALLOWED, TEXT, "method not allowed\n");
            response.headers_mut().insert(header::ALLOW, HeaderValue::from_static("GET, HEAD"));
            return response;
        }
        let full = request.uri().query().is_some_and(|query| query.split('&').any(|pair| pair == "full=1"));
        match request.uri().path() {
            // A task that dies ends the process, and a restart cures nothing else, so answering is the test.
            "/live" => probe(vec![], full),
            "/ready" => probe(self.checks.run(), full),
            "/metrics" => {
                respond(StatusCode::OK, "text/plain; version=0.0.4; charset=utf-8", self.metrics.render())
            }
            "/" => self.status_page(),
            _ => respond(StatusCode::NOT_FOUND, TEXT, "not found; try /, /live, /ready or /metrics\n"),
        }
    }

    fn status_page(&self) -> Response<Body> {
        let checks = self.checks.run().into_iter().map(|(name, result)| [name.to_owned(), verdict(result)]);
        let mut tables = vec![("Readiness".to_owned(), Table::new(["Check", "Result"], checks))];
        tables.extend(self.sections.read().iter().map(|(title, table)| (title.clone(), table())));
        let mut response = respond(StatusCode::OK, "text/html; charset=utf-8", page::render(&tables));
        let policy = HeaderValue::from_static("default-src 'none'; style-src 'unsafe-inline'");
        response.headers_mut().insert(header::CONTENT_SECURITY_POLICY, policy);
        response
    }
}

fn verdict(result: Result<(), String>) -> String {
    result.err().unwrap_or_else(|| "OK".to_owned())
}

fn probe(results: Vec<(&str, Result<(), String>)>, full: bool) -> Response<Body> {
    let passes = results.iter().all(|(_, result)| result.is_ok());
    let shown: BTreeMap<_, _> =
        results.into_iter().filter(|_| full).map(|(name, r)| (name, verdict(r))).collect();
    let status = if passes { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
    respond(status, "application/json; charset=utf-8", format!("{}\n", serde_json::json!(shown)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::server::read_body;

    async fn call(admin: &Admin, method: &str, path: &str) -> (u16, String) {
        let response = admin.answer(&Request::builder().method(method).uri(path).body(()).unwrap());
        let status = response.status().as_u16();
        (status, String::from_utf8(read_body(response.into_body(), 1 << 20).await.unwrap().into()).unwrap())
    }

    #[tokio::test]
    async fn one_failing_check_fails_readiness_by_name_and_leaves_liveness_alone() {
        let admin = Admin::new(Metrics::new().unwrap());
        admin.ready_when("policies", || Ok(()));
        assert_eq!(call(&admin, "GET", "/ready").await, (200, "{}\n".into()));
        admin.ready_when("index", || Err("filling".into()));
        assert_eq!(call(&admin, "GET", "/ready").await, (503, "{}\n".into()));
        assert_eq!(
            call(&admin, "GET", "/ready?full=1").await.1.trim(),
            r#"{"index":"filling","policies":"OK"}"#
        );
        assert_eq!(call(&admin, "GET", "/live").await.0, 200);
        assert_eq!(call(&admin, "POST", "/live").await.0, 405);
        assert!(
            call(&admin, "GET", "/metrics").await.1.contains("agones_healthcheck_status{check=\"index\"} 1")
        );
    }

    #[tokio::test]
    async fn the_status_page_shows_users_text_as_text() {
        let admin = Admin::new(Metrics::new().unwrap());
        admin.section("<i>", || Table::new(["Fleet"], [["<script>&".to_owned()]]));
        let (_, page) = call(&admin, "GET", "/").await;
        assert!(
            page.contains("<h2>&lt;i&gt;</h2>") && page.contains("<td>&lt;script&gt;&amp;</td>"),
            "{page}"
        );
    }
}
