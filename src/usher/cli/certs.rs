//! `usher certs`: a CA, and server and client certificates from it, laid out as `usher serve` reads them.

use std::path::PathBuf;

use crate::{
    ops::certs::{self, CA_DAYS, Options},
    terminal::print,
};

const EXAMPLES: &str = "Examples:
  usher certs
  usher certs --server gateway.example.com,203.0.113.7 --client matchmaker
  usher certs --force --client matchmaker --days 90";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Where to write. The CA in DIR/ca is used if there is one, and made if not
    #[arg(long, value_name = "DIR", default_value = "certs")]
    dir: PathBuf,

    /// Make a server certificate for these DNS names and IP addresses [default, with no --client:
    /// localhost,127.0.0.1,::1]
    #[arg(long, value_name = "HOST", value_delimiter = ',')]
    server: Vec<String>,

    /// Make a certificate for each of these clients [default, with no --server: matchmaker]
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    client: Vec<String>,

    /// How long server and client certificates last
    #[arg(long, default_value_t = 365, value_parser = clap::value_parser!(u32).range(1..=i64::from(CA_DAYS)))]
    days: u32,

    /// Replace server and client certificates that exist. The CA is never replaced
    #[arg(long)]
    force: bool,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let Args { dir, mut server, mut client, days, force } = args;
    if server.is_empty() && client.is_empty() {
        server = ["localhost", "127.0.0.1", "::1"].map(String::from).into();
        client = vec!["matchmaker".to_owned()];
    }
    let written = certs::write(&Options { dir, hosts: server, clients: client, days, force })?;
    written.iter().try_for_each(|files| print(format_args!("wrote {files}")))
}
