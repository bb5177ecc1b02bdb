//! The extensions role: its flags, and its wiring.

use std::{collections::BTreeSet, net::SocketAddr, path::PathBuf, sync::Arc};

use anyhow::Context as _;

use super::context::Context;
use crate::{
    extensions::{Extensions, Registration, admission::Rules},
    net::parse_address,
    routing::Router,
    tls::{Clients, ServerTls},
};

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

pub struct Role {
    address: SocketAddr,
    tls: ServerTls,
    port_ranges: Option<BTreeSet<String>>,
}

impl Args {
    pub fn check(&self, port_ranges: Option<BTreeSet<String>>) -> anyhow::Result<Role> {
        // The API server shows its certificate only on aggregated calls, so each call is checked for itself.
        let tls = ServerTls::load(&self.extensions_tls_dir, Clients::Identified);
        let tls = tls.context("--extensions-tls-dir (or leave extensions out of --roles)")?;
        Ok(Role { address: self.extensions_listen, tls, port_ranges })
    }
}

impl Role {
    pub async fn start(self, context: &Context, router: Router) -> anyhow::Result<()> {
        let rules = Rules { gates: context.gates, port_ranges: self.port_ranges };
        let extensions = Arc::new(Extensions::start(&context.cluster, router, rules, &context.meter));
        let (probed, shown) = (extensions.clone(), extensions.clone());
        context.admin.certificates("kubernetes", move || vec![("front-proxy".to_owned(), shown.expiries())]);
        let registration = Registration::follow(&context.cluster);
        context.admin.certificates("webhook", move || registration.expiries());
        context.admin.ready_when("extensions", move || probed.readiness());
        let handler = move |request| {
            let extensions = extensions.clone();
            async move { extensions.answer(request).await }
        };
        context
            .listen("extensions", self.address, Some(self.tls), handler)
            .await
            .context("--extensions-listen")?;
        Ok(())
    }
}
