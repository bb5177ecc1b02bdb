//! Real load balancers in front of gateways.

use std::{net::SocketAddr, process::Command, time::Duration};

use tokio::net::TcpStream;

use crate::{Pki, Port, Process, Result, scratch_dir, scratch_file};

pub struct Balancer {
    port: Port,
    _process: Process,
}

impl Balancer {
    /// haproxy in TCP mode, which passes TLS through, and gives each connection to the next back end that accepts it.
    /// It cuts one that is quiet for `idle`.
    pub async fn haproxy(backends: &[SocketAddr], idle: Duration) -> Result<Self> {
        let (port, idle) = (Port::reserve()?, idle.as_millis());
        let servers =
            backends.iter().enumerate().map(|(index, address)| format!("server s{index} {address}\n"));
        let config = format!(
            "global
               maxconn 400
               nbthread 1
             listen gateways
               mode tcp
               bind {address}
               balance roundrobin
               option redispatch 1
               timeout connect 1s
               timeout client {idle}ms
               timeout server {idle}ms
               {servers}",
            address = port.address(),
            servers = servers.collect::<String>(),
        );
        Self::start(
            port,
            Command::new("haproxy").args(["-db", "-f"]).arg(scratch_file("haproxy.cfg", config)?),
        )
        .await
    }

    /// nginx, which ends TLS with the certificates of [`Pki::shared`], and gives each gRPC call to the next back end.
    /// It answers 403 for paths that begin with one of `denied`.
    pub async fn nginx(backends: &[SocketAddr], denied: &[&str]) -> Result<Self> {
        let (port, folder, Pki { server, client, .. }) =
            (Port::reserve()?, scratch_dir("nginx")?, Pki::shared());
        let folders = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
            .map(|kind| format!("{kind}_temp_path {kind};"));
        let config = format!(
            "daemon off;
             master_process off;
             pid nginx.pid;
             events {{ worker_connections 1000; }}
             http {{
               access_log off;
               {folders}
               upstream gateways {{ {servers} keepalive 32; }}
               server {{
                 listen {address} ssl http2;
                 ssl_certificate {certificate};
                 ssl_certificate_key {key};
                 grpc_ssl_certificate {client_certificate};
                 grpc_ssl_certificate_key {client_key};
                 {denied}
                 location / {{ grpc_pass grpcs://gateways; }}
               }}
             }}",
            folders = folders.concat(),
            servers = backends.iter().map(|address| format!("server {address};")).collect::<String>(),
            address = port.address(),
            certificate = server.certificate_file().display(),
            key = server.key_file().display(),
            client_certificate = client.certificate_file().display(),
            client_key = client.key_file().display(),
            denied = denied.iter().map(|path| format!("location {path} {{ deny all; }}")).collect::<String>(),
        );
        let file = scratch_file("nginx.conf", config)?;
        Self::start(port, Command::new("nginx").args(["-e", "stderr", "-p"]).arg(folder).arg("-c").arg(file))
            .await
    }

    async fn start(port: Port, command: &mut Command) -> Result<Self> {
        let process = Process::spawn(&command.get_program().display().to_string(), command)?;
        process.until("it listens", || async { Ok(TcpStream::connect(port.address()).await?) }).await?;
        Ok(Self { port, _process: process })
    }

    pub fn address(&self) -> SocketAddr {
        self.port.address()
    }
}
