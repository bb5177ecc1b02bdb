//! A TCP proxy that stands for the network between two programs, or for a load balancer.

use std::{
    io,
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{
        TcpListener, TcpStream,
        tcp::{ReadHalf, WriteHalf},
    },
    sync::{mpsc, watch},
    task::JoinSet,
    time::{Instant, sleep, sleep_until},
};
use tokio_util::task::AbortOnDropHandle;

use crate::{Port, Result};

/// Linux waits a round trip and at least this long before it sends a lost segment again.
const MIN_RETRANSMISSION_WAIT: Duration = Duration::from_millis(200);

#[derive(Clone, Copy, Default)]
struct Link {
    silent: bool,
    drops_replies: bool,
    round_trip: Duration,
    loss: f64,
}

impl Link {
    fn transit_time(&self) -> Duration {
        let mut time = self.round_trip / 2;
        let mut retransmission = self.round_trip + MIN_RETRANSMISSION_WAIT;
        while rand::random_bool(self.loss) {
            time += retransmission;
            retransmission *= 2;
        }
        time
    }
}

struct Shared {
    link: watch::Sender<Link>,
    backends: Mutex<Vec<SocketAddr>>,
    accepted: AtomicUsize,
}

/// Passes each connection to the next back end that accepts it. TLS goes through untouched.
pub struct TcpProxy {
    port: Port,
    shared: Arc<Shared>,
    /// Owns the listener and every connection.
    serving: Mutex<Option<AbortOnDropHandle<()>>>,
}

impl TcpProxy {
    pub fn start(backends: &[SocketAddr]) -> Result<Self> {
        let shared = Shared {
            link: watch::Sender::default(),
            backends: Mutex::new(backends.to_vec()),
            accepted: 0.into(),
        };
        let proxy = Self { port: Port::reserve()?, shared: Arc::new(shared), serving: Mutex::new(None) };
        proxy.heal()?;
        Ok(proxy)
    }

    pub fn address(&self) -> SocketAddr {
        self.port.address()
    }

    /// How many connections it has accepted in all.
    pub fn connections(&self) -> usize {
        self.shared.accepted.load(Relaxed)
    }

    /// Changes where new connections go.
    pub fn set_backends(&self, backends: &[SocketAddr]) {
        *self.shared.backends.lock() = backends.to_vec();
    }

    /// Closes every connection, and the port.
    pub async fn refuse(&self) {
        let serving = self.serving.lock().take();
        if let Some(serving) = serving {
            serving.abort();
            let _ = serving.await;
        }
    }

    /// Passes nothing either way. What was sent meanwhile arrives late, after [`TcpProxy::heal`].
    pub fn silence(&self) {
        self.shared.link.send_modify(|link| link.silent = true);
    }

    /// Passes requests but never their replies. A connection that lost a reply is closed on healing.
    pub fn drop_replies(&self) {
        self.shared.link.send_modify(|link| link.drops_replies = true);
    }

    /// Adds half of `round_trip` each way.
    pub fn delay(&self, round_trip: Duration) {
        self.shared.link.send_modify(|link| link.round_trip = round_trip);
    }

    /// Loses this share of segments, up to a half. Each holds up its direction until it is sent again.
    pub fn lose(&self, share: f64) {
        self.shared.link.send_modify(|link| link.loss = share.clamp(0.0, 0.5));
    }

    /// Ends every fault.
    pub fn heal(&self) -> Result {
        self.shared.link.send_replace(Link::default());
        let mut serving = self.serving.lock();
        if serving.is_none() {
            let listener = std::net::TcpListener::bind(self.address())?;
            listener.set_nonblocking(true)?;
            let task = tokio::spawn(serve(TcpListener::from_std(listener)?, self.shared.clone()));
            *serving = Some(AbortOnDropHandle::new(task));
        }
        Ok(())
    }
}

async fn serve(listener: TcpListener, shared: Arc<Shared>) {
    let mut connections = JoinSet::new();
    loop {
        if let Ok((client, _)) = listener.accept().await {
            while connections.try_join_next().is_some() {}
            connections.spawn(relay(client, shared.accepted.fetch_add(1, Relaxed), shared.clone()));
        }
    }
}

async fn relay(mut client: TcpStream, turn: usize, shared: Arc<Shared>) -> io::Result<()> {
    let mut backends = shared.backends.lock().clone();
    let first = turn.checked_rem(backends.len()).unwrap_or(0);
    backends.rotate_left(first);
    // The client's own handshake was instant; a distant one takes a round trip.
    let round_trip = shared.link.borrow().round_trip;
    if !round_trip.is_zero() {
        sleep(round_trip).await;
    }
    let mut server = TcpStream::connect(backends.as_slice()).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;

    let ((from_client, to_client), (from_server, to_server)) = (client.split(), server.split());
    tokio::try_join!(
        pipe(from_client, to_server, &shared, false),
        pipe(from_server, to_client, &shared, true)
    )?;
    Ok(())
}

/// Carries one direction, in order.
async fn pipe(
    mut from: ReadHalf<'_>,
    mut to: WriteHalf<'_>,
    shared: &Shared,
    replies: bool,
) -> io::Result<()> {
    let (send, mut in_transit) = mpsc::channel(1024);
    let read = async move {
        let mut buffer = vec![0; 16 * 1024];
        // A reset ends the stream like a close, so that what was read before it still arrives.
        while let Ok(length @ 1..) = from.read(&mut buffer).await {
            let transit = shared.link.borrow().transit_time();
            let due = (!transit.is_zero()).then(|| Instant::now() + transit);
            let _ = send.send((due, buffer[..length].to_vec())).await;
        }
        Ok(())
    };
    let write = async {
        let mut link = shared.link.subscribe();
        loop {
            let next = in_transit.recv().await;
            if let Some((Some(due), _)) = next {
                sleep_until(due).await;
            }
            let lost =
                link.wait_for(|link| !link.silent).await.is_ok_and(|link| replies && link.drops_replies);
            if lost {
                let _ = link.wait_for(|link| !link.drops_replies).await;
                return Err(io::ErrorKind::ConnectionReset.into());
            }
            match next {
                Some((_, bytes)) => to.write_all(&bytes).await?,
                None => return to.shutdown().await,
            }
        }
    };
    tokio::try_join!(read, write).map(drop)
}
