//! `usher certs`: a CA, and server and client certificates from it, laid out as `usher serve` reads them.

use std::{
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, bail};
use usher_api::syntax;

use crate::{
    config::read_text,
    terminal::print,
    tls::{self, Authority, Issued},
};

const DAY: Duration = Duration::from_secs(86_400);
const CA_DAYS: u32 = 3650;

const EXAMPLES: &str = "Examples:
  usher certs
  usher certs --server gateway.example.com,203.0.113.7 --client matchmaker
  usher certs --force --client matchmaker --days 90";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Options {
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

/// A certificate and key that are about to be written.
struct Pair {
    issued: Issued,
    directory: PathBuf,
    stem: &'static str,
}

impl Pair {
    fn path(&self, extension: &str) -> PathBuf {
        self.directory.join(self.stem).with_extension(extension)
    }
}

pub fn run(mut options: Options) -> anyhow::Result<()> {
    if options.server.is_empty() && options.client.is_empty() {
        options.server = ["localhost", "127.0.0.1", "::1"].map(String::from).into();
        options.client = vec!["matchmaker".to_owned()];
    }
    let ca_directory = options.dir.join("ca");
    let existing = load_authority(&ca_directory)?;
    let is_new = existing.is_none();
    // Distinct names keep two CAs apart in a pool, for tools that look an issuer up by name alone.
    let name = format!("usher CA {:08x}", rand::random::<u32>());
    let authority = existing.map_or_else(|| Authority::new(&name, DAY * CA_DAYS), Ok)?;

    // Everything is made and checked first, so that a refusal leaves nothing behind.
    let mut pairs = issue(&options, &authority)?;
    if !options.force
        && let Some(taken) = pairs.iter().flat_map(|p| [p.path("crt"), p.path("key")]).find(|p| p.exists())
    {
        bail!("{} exists; pass --force to replace it", taken.display());
    }
    if is_new {
        pairs.insert(0, Pair { issued: authority.own().clone(), directory: ca_directory, stem: "ca" });
    }
    for Pair { issued, directory, stem } in &pairs {
        issued.write(directory, stem).with_context(|| format!("cannot write in {}", directory.display()))?;
    }
    let trusted = options.dir.join("client-ca");
    if is_new {
        // Named for the CA, so that an earlier one's clients stay trusted while they move over.
        let file = trusted.join(name.to_lowercase().replace(' ', "-")).with_extension("crt");
        fs::create_dir_all(&trusted)
            .and_then(|()| fs::write(&file, &authority.own().certificate))
            .with_context(|| format!("cannot write {}", file.display()))?;
        print(format_args!("wrote {}", file.display()))?;
    }
    for pair in &pairs {
        print(format_args!("wrote {} and {}", pair.path("crt").display(), pair.path("key").display()))?;
    }
    Ok(())
}

fn load_authority(directory: &Path) -> anyhow::Result<Option<Authority>> {
    let (certificate, key) = (directory.join("ca.crt"), directory.join("ca.key"));
    if !certificate.exists() && !key.exists() {
        return Ok(None);
    }
    let loaded = Authority::from_pem(&read_text(&certificate)?, &read_text(&key)?);
    let at_fault = if loaded.as_ref().is_err_and(tls::Error::is_about_key) { key } else { certificate };
    Ok(Some(loaded.map_err(|error| error.in_file(at_fault))?))
}

fn issue(options: &Options, authority: &Authority) -> anyhow::Result<Vec<Pair>> {
    let lifetime = DAY * options.days;
    let mut pairs = Vec::new();
    if !options.server.is_empty() {
        let issued = authority.server(&options.server, lifetime).context("--server")?;
        pairs.push(Pair { issued, directory: options.dir.join("server"), stem: "tls" });
    }
    for name in options.client.iter().map(|name| name.trim()) {
        // The name becomes a directory, and often a Secret.
        if let Err(problem) = syntax::dns_subdomain(&name.to_lowercase().replace('_', "-")) {
            bail!("--client {name:?}: {problem}");
        }
        let issued = authority.client(name, lifetime)?;
        pairs.push(Pair { issued, directory: options.dir.join("clients").join(name), stem: "tls" });
    }
    Ok(pairs)
}
