//! Probes, metrics and the status page, over plain HTTP. Only under `usher dev` can a request change anything.

mod access;
mod certificates;
mod controls;
#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzz;
mod page;
mod problems;
pub mod status;

use std::{
    collections::BTreeMap,
    sync::{Arc, OnceLock},
};

use http::{HeaderValue, Method, Request, Response, StatusCode, header};
use opentelemetry::KeyValue;
use parking_lot::RwLock;
use usher_kube::clock;

use self::{
    certificates::Certificates,
    status::{Check, Status},
};
pub use self::{certificates::Expiries, controls::Controls};
use crate::{
    net::{Body, respond},
    telemetry::Metrics,
};

const JSON: &str = "application/json; charset=utf-8";
const TEXT: &str = "text/plain; charset=utf-8";
const LOCAL_ONLY: &str = "only /live, /ready and /metrics are open; for the rest, use kubectl port-forward and \
    http://localhost, or start usher serve with --expose-status\n";

type Condition = Box<dyn Fn() -> Result<(), String> + Send + Sync>;
type Reporter = Box<dyn Fn(&mut Status) + Send + Sync>;

/// What the roles of one process report about themselves.
#[derive(Clone)]
pub struct Admin {
    metrics: Metrics,
    checks: Arc<Checks>,
    reporters: Arc<RwLock<Vec<Reporter>>>,
    certificates: Arc<Certificates>,
    controls: Arc<OnceLock<Box<dyn Controls>>>,
}

#[derive(Default)]
struct Checks(RwLock<Vec<(&'static str, Condition)>>);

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
        let certificates = Certificates::observed_by(&metrics.meter());
        Self { metrics, checks, certificates, reporters: Arc::default(), controls: Arc::default() }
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

    /// Adds a role's part of the status. It runs whenever someone looks, so it must not block.
    pub fn report(&self, fill_in: impl Fn(&mut Status) + Send + Sync + 'static) {
        self.reporters.write().push(Box::new(fill_in));
    }

    /// Adds certificates whose expiry is to be shown and exported. `kind` says what sort of thing uses them.
    pub fn certificates(&self, kind: &'static str, list: impl Fn() -> Expiries + Send + Sync + 'static) {
        self.certificates.add(kind, Box::new(list));
    }

    /// Gives the page buttons. Only `usher dev` does.
    pub fn add_controls(&self, controls: impl Controls + 'static) {
        self.controls.get_or_init(|| Box::new(controls));
    }

    /// Probes and metrics answer anyone. The rest answers only localhost, unless `expose_status` is set.
    pub fn answer<B>(&self, request: &Request<B>, expose_status: bool) -> Response<Body> {
        let path = request.uri().path();
        let may_see_status = expose_status || access::is_local(request);
        if !may_see_status && !matches!(path, "/live" | "/ready" | "/metrics") {
            return respond(StatusCode::FORBIDDEN, TEXT, LOCAL_ONLY);
        }
        if request.method() == Method::POST
            && let Some((controls, order)) = self.controls.get().zip(path.strip_prefix("/dev/"))
        {
            let allowed = controls::check_sender(request.headers());
            return match allowed.map(|()| controls.execute(&order.replace('/', " "))) {
                Ok(Ok(())) => respond(StatusCode::OK, TEXT, "done\n"),
                Ok(Err(mistake)) => respond(StatusCode::BAD_REQUEST, TEXT, mistake + "\n"),
                Err(refusal) => respond(StatusCode::FORBIDDEN, TEXT, format!("{refusal}\n")),
            };
        }
        if !matches!(*request.method(), Method::GET | Method::HEAD) {
            let mut response = respond(StatusCode::METHOD_NOT_ALLOWED, TEXT, "method not allowed\n");
            response.headers_mut().insert(header::ALLOW, HeaderValue::from_static("GET, HEAD"));
            return response;
        }
        let full = request.uri().query().is_some_and(|query| query.split('&').any(|pair| pair == "full=1"));
        match path {
            // A task that dies ends the process, and a restart cures nothing else, so answering is the test.
            "/live" => probe(vec![], full),
            "/ready" if may_see_status => probe(self.checks.run(), full),
            // A check's reason can quote addresses and the API server's errors.
            "/ready" => {
                let checks = self.checks.run().into_iter();
                probe(
                    checks.map(|(name, result)| (name, result.map_err(|_| "failing".to_owned()))).collect(),
                    full,
                )
            }
            "/metrics" => {
                respond(StatusCode::OK, "text/plain; version=0.0.4; charset=utf-8", self.metrics.render())
            }
            "/" => page::index(&self.status_json()),
            "/status.json" => page::guarded(JSON, self.status_json()),
            _ => path.strip_prefix("/page/").and_then(page::file).unwrap_or_else(|| {
                respond(
                    StatusCode::NOT_FOUND,
                    TEXT,
                    "not found; try /, /status.json, /live, /ready or /metrics\n",
                )
            }),
        }
    }

    fn status_json(&self) -> String {
        let check = |(name, result): (&str, Result<(), String>)| Check {
            name: name.to_owned(),
            failure: result.err(),
        };
        let mut status = Status {
            version: env!("CARGO_PKG_VERSION").to_owned(),
            time: clock::now(),
            checks: self.checks.run().into_iter().map(check).collect(),
            certificates: self.certificates.list(),
            dev: self.controls.get().map(|controls| controls.state()),
            ..Status::default()
        };
        self.reporters.read().iter().for_each(|fill_in| fill_in(&mut status));
        status.problems = problems::of(&status);
        // Only a map with keys that are not text fails to encode, and there is none.
        serde_json::to_string(&status).unwrap_or_default()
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
    respond(status, JSON, format!("{}\n", serde_json::json!(shown)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::net::read_body;

    async fn call(admin: &Admin, method: &str, path: &str) -> (u16, String) {
        let response = admin.answer(&Request::builder().method(method).uri(path).body(()).unwrap(), true);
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
    async fn a_stranger_learns_which_check_fails_but_not_why() {
        let admin = Admin::new(Metrics::new().unwrap());
        admin.ready_when("index", || Err("cannot reach 10.0.0.1".into()));
        let response = admin.answer(&Request::get("/ready?full=1").body(()).unwrap(), false);
        assert_eq!(response.status(), 503);
        assert_eq!(read_body(response.into_body(), 1 << 20).await.unwrap(), "{\"index\":\"failing\"}\n");
    }

    #[tokio::test]
    async fn users_text_cannot_end_the_element_that_holds_the_status() {
        let admin = Admin::new(Metrics::new().unwrap());
        admin.ready_when("policies", || Err("</script><!--".into()));
        let (_, page) = call(&admin, "GET", "/").await;
        assert!(page.contains(r"\u003c/script>\u003c!--") && !page.contains("</script><!--"), "{page}");
    }
}
