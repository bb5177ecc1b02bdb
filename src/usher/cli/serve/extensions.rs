//! The extensions' flags.

use std::{collections::BTreeSet, net::SocketAddr, path::PathBuf};

use crate::{net::parse_address, serve::config::ExtensionsConfig};

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// Where to serve /mutate, /validate and the aggregated allocation API, over TLS
    #[arg(long, value_name = "ADDR", default_value = ":8081", value_parser = parse_address)]
    extensions_listen: SocketAddr,

    /// Holds tls.crt and tls.key for that listener. Changes apply without a restart
    #[arg(long, value_name = "DIR", default_value = "/certs")]
    extensions_tls_dir: PathBuf,
}

impl Args {
    pub fn config(&self, port_ranges: Option<BTreeSet<String>>) -> ExtensionsConfig {
        ExtensionsConfig {
            address: self.extensions_listen,
            tls_dir: self.extensions_tls_dir.clone(),
            port_ranges,
        }
    }
}
