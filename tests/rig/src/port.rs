//! Loopback ports for programs that cannot take port 0, or must come back on the same port.

use std::net::{Ipv4Addr, SocketAddr, TcpListener, UdpSocket};

use crate::{Context, Result};

/// A TCP port that no other rig will choose until this is dropped.
#[derive(Debug)]
pub struct Port {
    address: SocketAddr,
    /// The UDP port of the same number is the lock: it works across processes and cannot go stale.
    _lock: UdpSocket,
}

impl Port {
    /// Picks below the kernel's ephemeral range, so no outgoing connection takes the port meanwhile.
    pub fn reserve() -> Result<Self> {
        (0..1000)
            .find_map(|_| {
                let address = SocketAddr::from((Ipv4Addr::LOCALHOST, rand::random_range(15_000..30_000)));
                let lock = UdpSocket::bind(address).ok()?;
                TcpListener::bind(address).ok()?;
                Some(Self { address, _lock: lock })
            })
            .context("no free port on loopback")
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn number(&self) -> u16 {
        self.address.port()
    }
}
