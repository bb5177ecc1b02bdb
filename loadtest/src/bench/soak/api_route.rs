//! One replica's way to its cluster's two API servers.

use std::{
    net::SocketAddr,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use base64::{Engine, prelude::BASE64_STANDARD};
use rig::{ControlPlane, HttpProxy, Pki, TcpProxy, Value, scratch_file};

/// A TCP balancer that leads to the first API server through `proxy`, or straight to the second.
pub struct ApiRoute {
    pub proxy: HttpProxy,
    balancer: TcpProxy,
    kubeconfig: PathBuf,
}

impl ApiRoute {
    pub async fn start(plane: &ControlPlane, roles: &str) -> Result<Self> {
        let proxy = HttpProxy::api_server(plane, roles).await?;
        let balancer = TcpProxy::start(&[proxy.address()])?;
        let via_balancer = std::fs::read(plane.kubeconfig_via(balancer.address(), roles).await?)?;
        let mut config: Value = serde_json::from_slice(&via_balancer)?;
        // The proxy has a certificate of its own.
        let trusted = &mut config["clusters"][0]["cluster"]["certificate-authority-data"];
        let of_plane = BASE64_STANDARD.decode(trusted.as_str().context("the kubeconfig names no CA")?)?;
        *trusted = BASE64_STANDARD.encode([&of_plane, Pki::shared().ca.pem.as_bytes()].concat()).into();
        Ok(Self { proxy, balancer, kubeconfig: scratch_file("kubeconfig", config.to_string())? })
    }

    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    /// Closes every connection, so that all are made again to `api_server`.
    pub async fn move_to(&self, api_server: SocketAddr) -> Result<()> {
        self.balancer.set_backends(&[api_server]);
        self.balancer.refuse().await;
        self.balancer.heal()
    }

    /// New connections go to the first API server again. Those that are open stay where they are.
    pub fn move_on(&self) {
        self.balancer.set_backends(&[self.proxy.address()]);
    }
}
