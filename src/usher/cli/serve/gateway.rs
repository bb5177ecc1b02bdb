//! The gateway's flags.

use std::{net::SocketAddr, path::PathBuf};

use anyhow::{bail, ensure};
use http::StatusCode;

use crate::{
    cli::modes::GivenFlags,
    gateway::Protocols,
    net::{every_interface, parse_address},
    serve::config::GatewayConfig,
};

const DEFAULT_PORT: u16 = 8443;

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// Where to serve both gRPC and REST [default: :8443, unless one of the next two is set]
    #[arg(long, value_name = "ADDR", value_parser = parse_address)]
    listen: Option<SocketAddr>,

    /// In place of --listen: a port for REST, on every interface. -1 is off
    #[arg(long, env = "HTTP_PORT", value_name = "PORT", value_parser = -1..=65535)]
    http_port: Option<i64>,

    /// In place of --listen: a port for gRPC, which may be the same one
    #[arg(long, env = "GRPC_PORT", value_name = "PORT", value_parser = -1..=65535)]
    grpc_port: Option<i64>,

    /// Holds the gateway's tls.crt and tls.key. Changes apply without a restart
    #[arg(long, value_name = "DIR", default_value = "/home/allocator/tls")]
    tls_dir: PathBuf,

    /// Holds the *.crt and *.pem files that pin or vouch for callers. Changes apply without a restart
    #[arg(long, value_name = "DIR", default_value = "/home/allocator/client-ca")]
    client_ca_dir: PathBuf,

    /// Who may do what, by the name in a caller's certificate. Changes apply without a restart
    #[arg(long, value_name = "FILE")]
    access_rules: Option<PathBuf>,

    /// Serve TLS, but ask callers for no certificate
    #[arg(long, env = "DISABLE_MTLS")]
    disable_mtls: bool,

    /// Serve plaintext, to anyone
    #[arg(long, env = "DISABLE_TLS")]
    disable_tls: bool,

    /// The REST status for "no server". gRPC always answers RESOURCE_EXHAUSTED
    #[arg(long, env = "HTTP_UNALLOCATED_STATUS_CODE", value_name = "STATUS", default_value = "429")]
    http_unallocated_status_code: StatusCode,
}

impl Args {
    pub fn refuse_unused(&self, given: &GivenFlags) -> anyhow::Result<()> {
        self.listen.map_or(Ok(()), |_| given.refuse(&["http-port", "grpc-port"], "with --listen"))
    }

    pub fn config(&self) -> anyhow::Result<GatewayConfig> {
        let status = self.http_unallocated_status_code;
        ensure!(
            status == StatusCode::OK || status.is_client_error() || status.is_server_error(),
            "--http-unallocated-status-code must be 200, or from 400 to 599"
        );
        ensure!(
            self.access_rules.is_none() || !(self.disable_mtls || self.disable_tls),
            "--access-rules knows callers by their certificates, so it cannot go with --disable-mtls or --disable-tls"
        );
        Ok(GatewayConfig {
            listeners: self.listeners()?,
            tls_dir: (!self.disable_tls).then(|| self.tls_dir.clone()),
            client_ca_dir: (!self.disable_mtls).then(|| self.client_ca_dir.clone()),
            access_rules: self.access_rules.clone(),
            unallocated_status: status,
        })
    }

    fn listeners(&self) -> anyhow::Result<Vec<(&'static str, SocketAddr, Protocols)>> {
        let both = |address| vec![("gateway", address, Protocols::Both)];
        let address = |port: Option<i64>| Some(every_interface(port?.try_into().ok()?));
        Ok(match (self.listen, address(self.grpc_port), address(self.http_port)) {
            (Some(address), ..) => both(address),
            (None, None, None) if self.grpc_port.or(self.http_port).is_none() => {
                both(every_interface(DEFAULT_PORT))
            }
            (None, None, None) => bail!("--grpc-port and --http-port are both off"),
            (None, Some(grpc), Some(rest)) if grpc == rest => both(grpc),
            (None, Some(grpc), Some(rest)) => {
                vec![("gateway", grpc, Protocols::Grpc), ("gateway-rest", rest, Protocols::Rest)]
            }
            (None, Some(grpc), None) => vec![("gateway", grpc, Protocols::Grpc)],
            (None, None, Some(rest)) => vec![("gateway", rest, Protocols::Rest)],
        })
    }
}
