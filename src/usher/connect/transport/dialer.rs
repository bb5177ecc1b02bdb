//! Opens connections to the API server, with the kubeconfig's trust, proxy and credentials.

use std::{sync::Arc, time::Duration};

use futures::{FutureExt as _, StreamExt as _, stream::FuturesUnordered};
use http::{Request, Uri, uri::Scheme};
use hyper::{client::conn::http2, rt::Executor as _};
use hyper_rustls::{FixedServerNameResolver, HttpsConnector, HttpsConnectorBuilder};
use hyper_util::{
    client::legacy::{Client, connect::Connection as _},
    rt::{TokioExecutor, TokioTimer},
};
use kube::{
    client::{
        Body, ConfigExt as _,
        middleware::{AuthLayer, BaseUriLayer, ExtraHeadersLayer},
    },
    config::Config,
};
use rustls::pki_types::ServerName;
use tokio::time::{sleep, timeout};
use tower::{BoxError, ServiceBuilder, ServiceExt as _, service_fn};
use usher_kube::{Feedback, Pace, Unsent};

use super::connection::{Closing, Connection, Sender, TaskGroup};
use crate::{
    connect::{
        proxy::{self, Connector},
        token::Token,
    },
    tls::replace_trust,
};

/// As long as kubectl allows for a TLS handshake.
const DIAL_TIMEOUT: Duration = Duration::from_secs(10);
/// A balancer may have passed the dial to an API server that is frozen, so another starts beside it after this long.
const SLOW_DIAL: Duration = Duration::from_secs(1);
/// A frozen process still answers TCP's keep-alives, but not HTTP/2's pings.
const PING_AFTER: Duration = Duration::from_secs(8);
const PING_TIMEOUT: Duration = Duration::from_secs(4);
/// Bounds how much of a list can lie unread, ahead of the answer to a write.
const STREAM_WINDOW: u32 = 256 << 10;

pub struct Dialer {
    server: Uri,
    connector: HttpsConnector<Connector>,
    http1: Client<HttpsConnector<Connector>, Body>,
    base_uri: BaseUriLayer,
    auth: Option<AuthLayer>,
    token: Option<Arc<Token>>,
    headers: ExtraHeadersLayer,
    pace: Pace,
}

impl Dialer {
    pub fn new(config: Config, token: Option<Token>, pace: Pace) -> anyhow::Result<Self> {
        let (tls, tcp) = (tls_settings(&config)?, proxy::connector(config.proxy_url.as_ref())?);
        let name = config.tls_server_name.clone().map(ServerName::try_from).transpose()?;
        let builder = || {
            let builder = HttpsConnectorBuilder::new().with_tls_config(tls.clone()).https_or_http();
            match name.clone() {
                Some(name) => builder.with_server_name_resolver(FixedServerNameResolver::new(name)),
                None => builder,
            }
        };
        let mut http1 = Client::builder(TokioExecutor::new());
        http1.timer(TokioTimer::new()).pool_timer(TokioTimer::new());
        Ok(Self {
            connector: builder().enable_all_versions().wrap_connector(tcp.clone()),
            http1: http1.build(builder().enable_http1().wrap_connector(tcp)),
            base_uri: config.base_uri_layer(),
            auth: config.auth_layer()?,
            token: token.map(Arc::new),
            headers: config.extra_headers_layer()?,
            server: config.cluster_url,
            pace,
        })
    }

    pub async fn dial(&self) -> Result<Connection, Unsent> {
        let race = async {
            let mut dials = FuturesUnordered::from_iter([self.dial_once()]);
            // How many more may start. A balancer may also pass one to an API server that has just died.
            let (mut after_failure, mut after_delay) = match self.pace {
                Pace::Eager => (2, 4),
                Pace::Sparing => (0, 2),
            };
            loop {
                tokio::select! {
                    biased;
                    Some(outcome) = dials.next() => match outcome {
                        Err(_) if after_failure > 0 => after_failure -= 1,
                        Err(_) if !dials.is_empty() => continue,
                        outcome => return outcome,
                    },
                    () = sleep(SLOW_DIAL), if after_delay > 0 => after_delay -= 1,
                }
                dials.push(self.dial_once());
            }
        };
        let late = |_| Err(format!("no connection within {DIAL_TIMEOUT:?}").into());
        timeout(DIAL_TIMEOUT, race).await.unwrap_or_else(late).map_err(|error| Unsent(error.into()))
    }

    /// A server without TLS, such as `kubectl proxy`, and some proxies with it, speak only HTTP/1.1.
    async fn dial_once(&self) -> Result<Connection, BoxError> {
        let http1 =
            || Connection::http1(self.authorized(Sender::new(self.http1.clone().map_err(Into::into))));
        if self.server.scheme() != Some(&Scheme::HTTPS) {
            return Ok(http1());
        }
        let stream = self.connector.clone().oneshot(self.server.clone()).boxed().await?;
        if !stream.connected().is_negotiated_h2() {
            return Ok(http1());
        }
        let (tasks, feedback) = (TaskGroup::default(), Feedback::default());
        let (sender, driver) = http2::Builder::new(tasks.clone())
            .timer(TokioTimer::new())
            .keep_alive_interval(PING_AFTER)
            .keep_alive_timeout(PING_TIMEOUT)
            .keep_alive_while_idle(true)
            .initial_stream_window_size(STREAM_WINDOW)
            .handshake(stream)
            .await?;
        let (of_driver, of_sender) = (feedback.clone(), feedback.clone());
        tasks.execute(async move {
            let _ = driver.await;
            of_driver.retire();
        });
        let send = service_fn(move |request| {
            let (reply, feedback) = (sender.clone().send_request(request), of_sender.clone());
            async move { reply.await.map_err(|error| Closing::classify(error, &feedback)) }
        });
        Ok(Connection::http2(self.authorized(Sender::new(send)), tasks, feedback))
    }

    fn authorized(&self, sender: Sender) -> Sender {
        let layers =
            ServiceBuilder::new().layer(&self.base_uri).option_layer(self.auth.as_ref()).layer(&self.headers);
        let sender = Sender::new(layers.service(sender));
        let Some(token) = self.token.clone() else { return sender };
        Sender::new(service_fn(move |request: Request<Body>| token.clone().send(request, sender.clone())))
    }
}

/// kubectl accepts a server whose certificate is a self-signed CA, and kube's verifier does not. In a Pod that
/// verifier stays, because it follows the rotation of the CA's file.
fn tls_settings(config: &Config) -> anyhow::Result<rustls::ClientConfig> {
    let mut settings = config.rustls_client_config()?;
    if let (Some(roots), None, false) =
        (&config.root_cert, &config.root_cert_file, config.accept_invalid_certs)
    {
        replace_trust(&mut settings, roots)?;
    }
    Ok(settings)
}
