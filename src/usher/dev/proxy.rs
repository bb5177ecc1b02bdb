//! The network in front of a region: a TCP proxy that can be cut or silenced. TLS passes through untouched.

use std::{net::SocketAddr, pin::pin, time::Duration};

use tokio::{
    io::{self, copy_bidirectional},
    net::{TcpListener, TcpStream},
    sync::watch,
    task::JoinSet,
};
use tokio_util::task::AbortOnDropHandle;

const MAX_CONNECTIONS: usize = 4096;

/// Shown and parsed as the verb that leads to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum LinkState {
    #[strum(serialize = "heal")]
    Healthy,
    /// Every connection is closed, as by a load balancer with nothing behind it.
    Cut,
    /// Nothing passes either way, and what was sent meanwhile arrives late.
    #[strum(serialize = "silence")]
    Silent,
}

/// Sets and reads a link's state.
pub type LinkHandle = watch::Sender<LinkState>;

/// Starts a proxy to `gateway`. Dropping its task closes its port and its connections.
pub fn open(listener: TcpListener, gateway: SocketAddr) -> (LinkHandle, AbortOnDropHandle<()>) {
    let (link, state) = watch::channel(LinkState::Healthy);
    (link, AbortOnDropHandle::new(tokio::spawn(accept(listener, gateway, state))))
}

/// A cut link keeps its port, which another program could otherwise take before it heals.
async fn accept(listener: TcpListener, gateway: SocketAddr, state: watch::Receiver<LinkState>) {
    let mut connections = JoinSet::new();
    loop {
        tokio::select! {
            Some(_) = connections.join_next() => {}
            accepted = listener.accept(), if connections.len() < MAX_CONNECTIONS => match accepted {
                Ok((caller, _)) => drop(connections.spawn(forward(caller, gateway, state.clone()))),
                // Usually file descriptors have run out, and trying again at once would spin.
                Err(_) => tokio::time::sleep(Duration::from_millis(20)).await,
            },
        }
    }
}

async fn forward(
    mut caller: TcpStream,
    gateway: SocketAddr,
    mut state: watch::Receiver<LinkState>,
) -> io::Result<()> {
    let mut traffic = pin!(async {
        let mut gateway = TcpStream::connect(gateway).await?;
        caller.set_nodelay(true)?;
        gateway.set_nodelay(true)?;
        copy_bidirectional(&mut caller, &mut gateway).await.map(drop)
    });
    loop {
        let now = *state.borrow_and_update();
        if now == LinkState::Cut {
            return Ok(());
        }
        // Silence is simply not polling the copy, which leaves the bytes in the kernel's buffers.
        tokio::select! {
            biased;
            changed = state.changed() => changed.map_err(io::Error::other)?,
            ended = &mut traffic, if now == LinkState::Healthy => return ended,
        }
    }
}
