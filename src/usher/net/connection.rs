//! One connection, from its handshake to a close that loses no request.

use std::{
    fmt::Display,
    io,
    net::SocketAddr,
    pin::pin,
    sync::{Arc, OnceLock, atomic::Ordering::Relaxed},
    time::Duration,
};

use http::{HeaderValue, Method, Request, Response, StatusCode, Version, header::CONNECTION};
use http_body::Body as _;
use hyper::service::service_fn;
use hyper_util::{
    rt::{TokioExecutor, TokioIo, TokioTimer},
    server::conn::auto,
};
use socket2::{SockRef, TcpKeepalive};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpStream,
    time::{sleep, timeout},
};
use tokio_util::{either::Either, sync::CancellationToken};
use usher_kube::Throttle;

use super::{
    Body, Peer,
    call::{Activity, Call, Incoming, Protocol},
    handshake::Metered,
};
use crate::tls::{Admission, ServerTls, Withdrawal};

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// Also the time allowed for a request's head. Above the 90 s after which Go's and hyper's clients drop an idle
/// connection themselves, so that they never send into one that is closing.
const HTTP1_IDLE_TIMEOUT: Duration = Duration::from_secs(120);
const MAX_HEADER_BYTES: u32 = 64 << 10;
/// A matchmaker may send a whole burst down one connection.
const MAX_STREAMS: u32 = 4096;
/// How long a closing connection waits for a request that is already on the wire.
const LINGER: Duration = Duration::from_secs(1);
/// How long a client that has lost our trust has to collect the answers that it is owed.
const WITHDRAWN_TIMEOUT: Duration = Duration::from_secs(30);

/// What the connections of one listener have in common.
pub struct Shared {
    tls: Option<ServerTls>,
    http: auto::Builder<TokioExecutor>,
    stop: CancellationToken,
    log_throttle: Throttle,
}

impl Shared {
    pub fn new(tls: Option<ServerTls>, stop: CancellationToken) -> Self {
        let mut http = auto::Builder::new(TokioExecutor::new());
        http.http1()
            .timer(TokioTimer::new())
            .header_read_timeout(HTTP1_IDLE_TIMEOUT)
            .max_buf_size(MAX_HEADER_BYTES as usize);
        http.http2()
            .timer(TokioTimer::new())
            .max_header_list_size(MAX_HEADER_BYTES)
            .max_concurrent_streams(MAX_STREAMS)
            // A burst of expired deadlines resets many streams at once, and must not cost the connection.
            .max_pending_accept_reset_streams(MAX_STREAMS as usize);
        Self { tls, http, stop, log_throttle: Throttle::default() }
    }

    /// Warns at most once a second, since any unauthenticated peer can cause it.
    pub fn warn_throttled(&self, address: SocketAddr, what: &str, error: &dyn Display) {
        if self.log_throttle.allows() {
            tracing::warn!(%address, %error, "{what}");
        }
    }
}

/// Resolves if the peer sits idle without ever speaking HTTP/2, whose clients keep connections open on purpose.
async fn idle_timeout(activity: &Activity) {
    activity.idle_for(HTTP1_IDLE_TIMEOUT).await;
    if activity.is_http2.load(Relaxed) {
        std::future::pending::<()>().await;
    }
}

pub async fn serve_connection<H, F>(
    tcp: TcpStream,
    address: SocketAddr,
    activity: Arc<Activity>,
    handler: H,
    shared: Arc<Shared>,
) where
    H: Fn(Request<Incoming>) -> F + Send + Sync + 'static,
    F: Future<Output = Response<Body>> + Send + 'static,
{
    // These fail only on a socket that is already dead, which the first read reports.
    let _ = tcp.set_nodelay(true);
    let _ = SockRef::from(&tcp).set_tcp_keepalive(&TcpKeepalive::new().with_time(Duration::from_secs(60)));
    let address = SocketAddr::new(address.ip().to_canonical(), address.port());
    let mut peer = Peer { address, certificate: None, presented: vec![], names: OnceLock::new() };
    let (stream, admission) = match &shared.tls {
        None => (Either::Left(tcp), None),
        Some(tls) => {
            match timeout(HANDSHAKE_TIMEOUT, tls.accept(Metered::new(tcp, activity.budget.clone()))).await {
                Ok(Ok((mut stream, admission))) => {
                    stream.get_mut().0.end_handshake();
                    activity.is_verified.store(admission.verified().is_some(), Relaxed);
                    activity.is_http2.store(stream.get_ref().1.alpn_protocol() == Some(b"h2"), Relaxed);
                    (peer.certificate, peer.presented) =
                        (admission.verified().cloned(), admission.chain().to_vec());
                    (Either::Right(Box::new(stream)), Some(admission))
                }
                Ok(Err(error)) if error.kind() == io::ErrorKind::InvalidData => {
                    return shared.warn_throttled(address, "a TLS handshake failed", &error);
                }
                // Load balancers' TCP checks connect and leave.
                Ok(Err(_)) | Err(_) => return,
            }
        }
    };
    serve_http(stream, Arc::new(peer), admission, activity, handler, &shared).await;
}

async fn serve_http<H, F>(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    peer: Arc<Peer>,
    admission: Option<Admission>,
    activity: Arc<Activity>,
    handler: H,
    shared: &Arc<Shared>,
) where
    H: Fn(Request<Incoming>) -> F + Send + Sync + 'static,
    F: Future<Output = Response<Body>> + Send + 'static,
{
    let service = service_fn(|mut request: Request<hyper::body::Incoming>| {
        let (version, protocol) = (request.version(), Protocol::of(&request));
        let is_repeatable = request.method() == Method::GET;
        request.extensions_mut().insert(peer.clone());
        let begun = (!activity.is_withdrawn.load(Relaxed)).then(|| {
            let call = Call::begin(&activity, &request, protocol)?;
            // Boxed, or hyper would copy its several kilobytes ten times on the way into a task.
            Ok((Box::pin(handler(request.map(|body| call.read(body)))), call))
        });
        let shared = shared.clone();
        async move {
            let (mut response, call) = match begun.ok_or("the client is no longer trusted")? {
                Ok((answer, call)) => (answer.await, call),
                Err(limit) => return Ok(protocol.refuse(limit)),
            };
            call.skip_unread().await;
            // A small request can ask for a large page, and never read it.
            if is_repeatable && let Err(limit) = call.charge(response.size_hint().lower() as usize) {
                return Ok(protocol.refuse(limit));
            }
            let is_upgrade = response.status() == StatusCode::SWITCHING_PROTOCOLS;
            if version != Version::HTTP_2 && !is_upgrade && shared.stop.is_cancelled() {
                response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
            }
            Ok::<_, &str>(response.map(|body| call.end_with(body)))
        }
    });
    let mut connection = pin!(shared.http.serve_connection_with_upgrades(TokioIo::new(stream), service));

    let stopped = async {
        shared.stop.cancelled().await;
        // HTTP/2 agrees on the last request by GOAWAY. HTTP/1 can only say "close" on a response, so wait for one.
        if !activity.is_http2.load(Relaxed) {
            sleep(LINGER).await;
        }
    };
    let mut withdrawn = pin!(async {
        let Some(mut admission) = admission else { return std::future::pending().await };
        let error = admission.withdrawn().await;
        // A client that is only unlisted is refused by the handler, which can say why.
        let is_untrusted = matches!(error, Withdrawal::Untrusted(_));
        activity.is_withdrawn.store(is_untrusted, Relaxed);
        tracing::warn!(address = %peer.address, %error, "closing a connection whose client is no longer trusted");
        if is_untrusted { WITHDRAWN_TIMEOUT } else { LINGER }
    });
    let limit = tokio::select! {
        _ = connection.as_mut() => return,
        () = stopped => None,
        limit = &mut withdrawn => Some(limit),
        () = idle_timeout(&activity) => None,
    };

    connection.as_mut().graceful_shutdown();
    tokio::select! {
        _ = connection => {}
        // A peer that ignores GOAWAY would otherwise hold the drain open.
        () = activity.idle_for(2 * LINGER) => {}
        () = sleep(limit.unwrap_or_default()), if limit.is_some() => {}
    }
}
