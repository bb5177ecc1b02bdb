use std::{convert::Infallible, fs, future::ready};

use bytes::Bytes;
use http::{StatusCode, header::CONNECTION};
use http_body_util::{Empty, StreamBody};
use hyper::client::conn::{http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tempfile::TempDir;
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    sync::Semaphore,
    task::JoinHandle,
};
use tokio_rustls::TlsConnector;

use super::*;
use crate::tls::{self, Authority, Clients, Issued};

const DAY: Duration = Duration::from_secs(86_400);

/// Answers with the client's name. A call to `/held` first adds a permit to `entered` and takes one from `release`.
struct Running {
    address: SocketAddr,
    entered: Arc<Semaphore>,
    release: Arc<Semaphore>,
    stop: CancellationToken,
    task: JoinHandle<()>,
}

async fn start(tls: Option<ServerTls>) -> Running {
    let listener = Listener::bind(parse_address("127.0.0.1:0").unwrap()).await.unwrap();
    let (entered, release) = (Arc::new(Semaphore::new(0)), Arc::new(Semaphore::new(0)));
    let gates = (entered.clone(), release.clone());
    let handler = move |request: Request<Incoming>| {
        let (entered, release) = gates.clone();
        async move {
            if request.uri().path() == "/held" {
                entered.add_permits(1);
                release.acquire().await.unwrap().forget();
            }
            let peer = request.extensions().get::<Arc<Peer>>().unwrap();
            respond(
                StatusCode::OK,
                "text/plain",
                peer.certificate.as_ref().and_then(tls::common_name).unwrap_or_default(),
            )
        }
    };
    let stop = CancellationToken::new();
    Running {
        address: listener.address(),
        entered,
        release,
        task: tokio::spawn(listener.serve(tls, handler, stop.clone())),
        stop,
    }
}

fn get(path: &str) -> Request<Empty<Bytes>> {
    Request::get(format!("http://localhost{path}")).body(Empty::new()).unwrap()
}

async fn over_http2(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
) -> hyper::Result<http2::SendRequest<Empty<Bytes>>> {
    let (sender, connection) = http2::handshake(TokioExecutor::new(), TokioIo::new(stream)).await?;
    tokio::spawn(connection);
    Ok(sender)
}

async fn until(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    let wait = async {
        while !holds().await {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), wait).await.expect(what);
}

#[tokio::test]
async fn a_drain_answers_every_call_in_flight_on_one_busy_connection() {
    let server = start(None).await;
    let mut sender = over_http2(TcpStream::connect(server.address).await.unwrap()).await.unwrap();
    // More than hyper's default limit of 200 streams.
    let calls: Vec<_> = (0..500).map(|_| sender.send_request(get("/held"))).collect();
    server.entered.acquire_many(500).await.unwrap().forget();

    server.stop.cancel();
    until("the port closes", async || TcpStream::connect(server.address).await.is_err()).await;
    assert!(!server.task.is_finished());
    server.release.add_permits(500);
    for call in calls {
        assert_eq!(call.await.unwrap().status(), 200);
    }
    server.task.await.unwrap();
}

#[tokio::test]
async fn a_connection_that_a_balancer_has_kept_for_ten_minutes_still_works() {
    let server = start(None).await;
    let tcp = TcpStream::connect(server.address).await.unwrap();
    let (mut sender, connection) = http1::handshake(TokioIo::new(tcp)).await.unwrap();
    tokio::spawn(connection);
    sender.send_request(get("/")).await.unwrap();

    tokio::time::pause();
    tokio::time::sleep(Duration::from_secs(605)).await;
    tokio::time::resume();

    sender.ready().await.unwrap();
    assert_eq!(sender.send_request(get("/")).await.unwrap().status(), 200);
}

#[tokio::test]
async fn a_request_that_races_the_stop_on_a_kept_connection_is_answered_and_told_to_close() {
    let server = start(None).await;
    let tcp = TcpStream::connect(server.address).await.unwrap();
    let (mut sender, connection) = http1::handshake(TokioIo::new(tcp)).await.unwrap();
    tokio::spawn(connection);
    assert_eq!(sender.send_request(get("/")).await.unwrap().headers().get(CONNECTION), None);
    sender.ready().await.unwrap();

    server.stop.cancel();
    let response = sender.send_request(get("/")).await.unwrap();
    assert_eq!(
        (response.status().as_u16(), response.headers()[CONNECTION].to_str().unwrap()),
        (200, "close")
    );
    server.task.await.unwrap();
}

#[tokio::test]
async fn a_connection_still_in_the_backlog_at_the_stop_is_served() {
    let listener = Listener::bind(parse_address("127.0.0.1:0").unwrap()).await.unwrap();
    let mut tcp = TcpStream::connect(listener.address()).await.unwrap();
    tcp.write_all(b"GET / HTTP/1.1\r\nhost: x\r\n\r\n").await.unwrap();
    let stop = CancellationToken::new();
    stop.cancel();
    listener.serve(None, |_| ready(respond(StatusCode::OK, "text/plain", "served")), stop).await;

    let mut reply = String::new();
    tcp.read_to_string(&mut reply).await.unwrap();
    assert!(reply.ends_with("\r\n\r\nserved"), "{reply}");
}

#[tokio::test]
async fn peers_that_stall_cannot_hold_a_drain_open() {
    let server = start(None).await;
    let mut stalled = vec![];
    for sent in ["", "GET / HT", "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0"] {
        stalled.push(TcpStream::connect(server.address).await.unwrap());
        stalled.last_mut().unwrap().write_all(sent.as_bytes()).await.unwrap();
    }
    server.stop.cancel();
    until("the drain ends", async || server.task.is_finished()).await;
}

#[tokio::test]
async fn oversized_headers_and_bodies_are_refused() {
    let server = start(None).await;
    let mut tcp = TcpStream::connect(server.address).await.unwrap();
    tcp.write_all(format!("GET / HTTP/1.1\r\nbig: {}", "x".repeat(64 << 10)).as_bytes()).await.unwrap();
    let mut status = [0; 12];
    tcp.read_exact(&mut status).await.unwrap();
    assert_eq!(&status, b"HTTP/1.1 431");

    let frame = || Ok::<_, Infallible>(http_body::Frame::data(Bytes::from("endless")));
    assert_eq!(
        read_body(StreamBody::new(futures::stream::repeat_with(frame)), 100).await,
        Err(BodyError::TooLarge(100))
    );
    assert_eq!(read_body("1234".to_owned(), 4).await, Ok("1234".into()));
}

#[tokio::test]
async fn an_answer_that_needs_no_body_does_not_reset_a_request_that_is_still_being_sent() {
    let server = start(None).await;
    let (mut sender, connection) =
        h2::client::handshake(TcpStream::connect(server.address).await.unwrap()).await.unwrap();
    tokio::spawn(connection);
    let post = Request::post("http://localhost/held").body(()).unwrap();
    let (reply, mut body) = sender.send_request(post, false).unwrap();
    server.entered.acquire().await.unwrap().forget();
    // More than a flow-control window, so it is all sent only if it is read. Time stands still meanwhile.
    tokio::time::pause();
    let (hold, held) = std::sync::mpsc::channel::<()>();
    tokio::task::spawn_blocking(move || held.recv());
    body.send_data(vec![0; 2 << 20].into(), true).unwrap();
    server.release.add_permits(1);

    assert_eq!(reply.await.unwrap().status(), 200);
    assert!(futures::poll!(std::future::poll_fn(|cx| body.poll_reset(cx))).is_pending());
    drop(hold);
}

/// A server with mutual TLS, whose files a test changes.
struct Mutual {
    ca: Authority,
    files: TempDir,
    server: Running,
}

impl Mutual {
    async fn start(pinned: &[&Issued]) -> Self {
        let (ca, files) = (Authority::new("ca", DAY).unwrap(), tempfile::tempdir().unwrap());
        ca.server(&["localhost"], DAY).unwrap().write(files.path(), "tls").unwrap();
        let pool = files.path().join("pool");
        for (index, client) in pinned.iter().enumerate() {
            client.write(&pool, &index.to_string()).unwrap();
        }
        let server = start(Some(ServerTls::load(files.path(), Clients::TrustedBy(&pool)).unwrap())).await;
        Self { ca, files, server }
    }

    fn connector(ca: &Authority, client: &Issued) -> TlsConnector {
        let identity = Some((client.certificate.as_bytes(), client.key.as_bytes()));
        Arc::new(tls::client_config(&[ca.own().certificate.as_bytes()], identity).unwrap()).into()
    }

    /// Connects, and proves the connection with a call.
    async fn connect(&self, connector: &TlsConnector) -> anyhow::Result<http2::SendRequest<Empty<Bytes>>> {
        let stream = connector
            .connect("localhost".try_into()?, TcpStream::connect(self.server.address).await?)
            .await?;
        let mut sender = over_http2(stream).await?;
        sender.send_request(get("/")).await?;
        Ok(sender)
    }
}

#[tokio::test]
async fn a_removed_client_loses_its_open_connection_and_its_session_even_while_the_pair_is_broken() {
    let issuer = Authority::new("elsewhere", DAY).unwrap();
    let clients = ["leaving", "staying"].map(|name| issuer.client(name, DAY).unwrap());
    let mutual = Mutual::start(&clients.each_ref()).await;
    let [leaving, staying] = clients.each_ref().map(|client| Mutual::connector(&mutual.ca, client));
    let (mut open, mut kept) =
        (mutual.connect(&leaving).await.unwrap(), mutual.connect(&staying).await.unwrap());
    let owed = open.send_request(get("/held"));
    mutual.server.entered.acquire().await.unwrap().forget();

    fs::write(mutual.files.path().join("tls.key"), "half a key").unwrap();
    fs::remove_file(mutual.files.path().join("pool/0.crt")).unwrap();
    until("calls are refused", async || open.send_request(get("/")).await.is_err()).await;
    assert!(mutual.connect(&leaving).await.is_err());

    mutual.server.release.add_permits(1);
    assert_eq!(read_body(owed.await.unwrap().into_body(), 99).await.unwrap(), "leaving");
    assert_eq!(
        read_body(kept.send_request(get("/")).await.unwrap().into_body(), 99).await.unwrap(),
        "staying"
    );
    mutual.connect(&Mutual::connector(&mutual.ca, &clients[1])).await.unwrap();
}

#[tokio::test]
async fn a_new_pair_and_a_new_client_work_without_a_restart() {
    let next = Authority::new("next", DAY).unwrap();
    let mutual = Mutual::start(&[&next.client("first", DAY).unwrap()]).await;
    let connector = Mutual::connector(&next, &next.client("second", DAY).unwrap());
    assert!(mutual.connect(&connector).await.is_err());

    next.server(&["localhost"], DAY).unwrap().write(mutual.files.path(), "tls").unwrap();
    fs::write(mutual.files.path().join("pool/next.pem"), &next.own().certificate).unwrap();
    until("both are loaded", async || mutual.connect(&connector).await.is_ok()).await;
}
