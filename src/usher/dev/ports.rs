//! Loopback ports for the gateways and the games.

use std::{
    io,
    net::{self, Ipv4Addr, SocketAddr},
    ops::RangeInclusive,
};

use anyhow::Context;
use tokio::net::TcpListener;

use super::topology::Name;

pub const ANY: SocketAddr = SocketAddr::new(net::IpAddr::V4(Ipv4Addr::LOCALHOST), 0);
const USUAL_GATEWAY_PORT: u16 = 8443;
const GAME_PORTS: RangeInclusive<u16> = 7000..=14_900;
const BLOCK: u16 = 100;

/// One listener for each region, on consecutive ports from `first`.
pub async fn for_gateways(first: Option<u16>) -> anyhow::Result<Vec<TcpListener>> {
    match (first, consecutive(first.unwrap_or(USUAL_GATEWAY_PORT)).await) {
        (None, Err(_)) => consecutive(0).await,
        (_, listeners) => listeners,
    }
}

async fn consecutive(first: u16) -> anyhow::Result<Vec<TcpListener>> {
    let mut listeners = Vec::new();
    for (offset, region) in (0..).zip(Name::ALL) {
        let port = if first == 0 { 0 } else { first.saturating_add(offset) };
        let bound = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await;
        listeners
            .push(bound.with_context(|| format!("cannot use port {port} for {region}; try another --port"))?);
    }
    Ok(listeners)
}

/// Host ports that were all free when it was reserved.
pub struct Block {
    pub ports: RangeInclusive<u16>,
    /// Holds the port below the range, which keeps other regions and other runs out of it.
    _marker: net::TcpListener,
}

impl Block {
    pub fn reserve() -> anyhow::Result<Self> {
        let mut blocks = GAME_PORTS.step_by(BLOCK.into());
        blocks.find_map(|start| Self::at(start).ok()).context("found no run of free ports for the games")
    }

    fn at(start: u16) -> io::Result<Self> {
        let block = Self {
            _marker: net::TcpListener::bind((Ipv4Addr::LOCALHOST, start))?,
            ports: start + 1..=start + BLOCK - 1,
        };
        for port in block.ports.clone() {
            net::TcpListener::bind((Ipv4Addr::LOCALHOST, port))?;
            net::UdpSocket::bind((Ipv4Addr::LOCALHOST, port))?;
        }
        Ok(block)
    }
}
