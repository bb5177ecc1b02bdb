//! The connections to the API server.
//!
//! kube's stock client opens a TLS connection for each concurrent call, retries writes by itself, and keeps a
//! connection for as long as TCP does. Here calls and watches share one HTTP/2 connection, so that whichever finds
//! its API server at fault moves them all.

mod connection;
mod dialer;
mod health_check;
mod pool;

use http::Request;
use kube::{Config, client::Body};
use tower::service_fn;
use usher_kube::Pace;

use self::{dialer::Dialer, pool::Pool};
use super::token::Token;
use crate::telemetry;

pub fn client(config: Config, token: Option<Token>, pace: Pace) -> anyhow::Result<kube::Client> {
    let namespace = config.default_namespace.clone();
    let pool = Pool::new(Dialer::new(config, token, pace)?, pace);
    let service = service_fn(move |mut request: Request<Body>| {
        request.headers_mut().extend(telemetry::trace_headers());
        pool.clone().send(request)
    });
    Ok(kube::Client::new(service, namespace))
}
