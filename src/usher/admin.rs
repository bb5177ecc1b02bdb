//! Probes, metrics and the status page, over plain HTTP. Only under `usher dev` can a request change anything.

mod access;
mod certificates;
mod controls;
mod fleets;
#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzz;
mod page;
mod problems;
mod search;
pub mod status;

use std::{
    collections::BTreeMap,
    sync::{Arc, OnceLock},
};

use futures::future::{Either, ready};
use http::{HeaderValue, Method, Request, Response, StatusCode, header};
use opentelemetry::KeyValue;
use parking_lot::RwLock;
use usher_kube::clock;

use self::{
    certificates::Certificates,
    search::Searcher,
    status::{Check, Status},
};
pub use self::{certificates::Expiries, controls::Controls};
use crate::{
    net::{Body, respond, respond_text},
    routing::Router,
    telemetry::{self, Metrics},
};

const JSON: &str = "application/json; charset=utf-8";
const LOCAL_ONLY: &str = "only /live, /ready and /metrics are open; for the rest, use kubectl port-forward and \
    http://localhost, or start usher serve with --expose-status\n";
const NOT_FOUND: &str = "not found; try /, /status.json, /live, /ready or /metrics\n";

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
    searcher: Arc<OnceLock<Searcher>>,
}

#[derive(Default)]
struct Checks(RwLock<Vec<(&'static str, Condition)>>);

impl Checks {
    fn run(&self) -> Vec<Check> {
        let conditions = self.0.read();
        conditions
            .iter()
            .map(|(name, holds)| Check { name: (*name).into(), failure: holds().err() })
            .collect()
    }
}

impl Admin {
    pub fn new(metrics: Metrics) -> Self {
        let (checks, meter) = (Arc::<Checks>::default(), metrics.meter());
        let series = |it: Check| (it.failure.is_some().into(), vec![KeyValue::new("check", it.name)]);
        let help = "Each readiness check: 0 while it passes, 1 while it fails";
        telemetry::gauge(&meter, "agones_healthcheck_status", help, &checks, move |checks| {
            checks.run().into_iter().map(series).collect()
        });
        let certificates = Certificates::observed_by(&meter);
        let (reporters, controls, searcher) = Default::default();
        Self { metrics, checks, reporters, certificates, controls, searcher }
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
        self.checks.run().iter().all(|check| check.failure.is_none())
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

    /// Gives the page its search for a match.
    pub fn search_with(&self, router: Router) {
        self.searcher.get_or_init(|| Searcher::new(router));
    }

    /// Probes and metrics answer anyone. The rest answers only localhost, unless `expose_status` is set.
    pub fn answer<B>(
        &self,
        request: &Request<B>,
        expose_status: bool,
    ) -> impl Future<Output = Response<Body>> + use<B> {
        let (uri, may_see_status) = (request.uri(), expose_status || access::is_local(request));
        let is_search = may_see_status && request.method() == Method::GET && uri.path() == "/search.json";
        match self.searcher.get().filter(|_| is_search) {
            Some(searcher) => {
                Either::Left(searcher.clone().answer(uri.query().unwrap_or_default().to_owned()))
            }
            None => Either::Right(ready(self.answer_at_once(request, may_see_status))),
        }
    }

    fn answer_at_once<B>(&self, request: &Request<B>, may_see_status: bool) -> Response<Body> {
        let path = request.uri().path();
        if !may_see_status && !matches!(path, "/live" | "/ready" | "/metrics") {
            return respond_text(StatusCode::FORBIDDEN, LOCAL_ONLY);
        }
        if request.method() == Method::POST
            && let Some((controls, command)) = self.controls.get().zip(path.strip_prefix("/dev/"))
        {
            let allowed = controls::check_sender(request.headers());
            return match allowed.map(|()| controls.execute(&command.replace('/', " "))) {
                Ok(Ok(())) => respond_text(StatusCode::OK, "done\n"),
                Ok(Err(mistake)) => respond_text(StatusCode::BAD_REQUEST, mistake + "\n"),
                Err(refusal) => respond_text(StatusCode::FORBIDDEN, format!("{refusal}\n")),
            };
        }
        if !matches!(*request.method(), Method::GET | Method::HEAD) {
            let mut response = respond_text(StatusCode::METHOD_NOT_ALLOWED, "method not allowed\n");
            response.headers_mut().insert(header::ALLOW, HeaderValue::from_static("GET, HEAD"));
            return response;
        }
        let full = request.uri().query().is_some_and(|query| query.split('&').any(|pair| pair == "full=1"));
        match path {
            // A task that dies ends the process, and a restart cures nothing else, so answering is the test.
            "/live" => probe(&[], full, may_see_status),
            "/ready" => probe(&self.checks.run(), full, may_see_status),
            "/metrics" => {
                respond(StatusCode::OK, "text/plain; version=0.0.4; charset=utf-8", self.metrics.render())
            }
            "/" => page::index(&self.status_json()),
            "/status.json" => page::guarded(JSON, self.status_json()),
            _ if let Some(file) = path.strip_prefix("/page/").and_then(page::file) => file,
            _ => respond_text(StatusCode::NOT_FOUND, NOT_FOUND),
        }
    }

    fn status_json(&self) -> String {
        let mut status = Status {
            version: env!("CARGO_PKG_VERSION").to_owned(),
            time: clock::now(),
            checks: self.checks.run(),
            certificates: self.certificates.list(),
            dev: self.controls.get().map(|controls| controls.state()),
            ..Status::default()
        };
        self.reporters.read().iter().for_each(|fill_in| fill_in(&mut status));
        fleets::complete(&mut status);
        status.problems = problems::of(&status);
        // Only a map with keys that are not text fails to encode, and there is none.
        serde_json::to_string(&status).unwrap_or_default()
    }
}

/// A check's reason can quote addresses and the API server's errors, so not everyone is shown it.
fn probe(checks: &[Check], full: bool, with_reasons: bool) -> Response<Body> {
    let verdicts = checks.iter().filter(|_| full).map(|check| match &check.failure {
        None => (&check.name, "OK"),
        Some(reason) => (&check.name, if with_reasons { reason } else { "failing" }),
    });
    let passes = checks.iter().all(|check| check.failure.is_none());
    let status = if passes { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
    respond(status, JSON, format!("{}\n", serde_json::json!(verdicts.collect::<BTreeMap<_, _>>())))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::net::read_body;

    async fn call(admin: &Admin, method: &str, path: &str) -> (u16, String) {
        let response =
            admin.answer(&Request::builder().method(method).uri(path).body(()).unwrap(), true).await;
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
        let response = admin.answer(&Request::get("/ready?full=1").body(()).unwrap(), false).await;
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
