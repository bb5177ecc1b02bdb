//! A CA, and server and client certificates from it, laid out as `usher serve` reads them.

use std::{
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, bail};
use usher_api::syntax;

use crate::{
    config::read_text,
    tls::{Authority, Issued},
};

const DAY: Duration = Duration::from_secs(86_400);
pub const CA_DAYS: u32 = 3650;

pub struct Options {
    pub dir: PathBuf,
    /// The names in the server certificate. With none, no server certificate is made.
    pub hosts: Vec<String>,
    pub clients: Vec<String>,
    pub days: u32,
    pub force: bool,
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

/// Returns what was written: each file, or pair of files.
pub fn write(options: &Options) -> anyhow::Result<Vec<String>> {
    let ca_directory = options.dir.join("ca");
    let existing = load_authority(&ca_directory)?;
    let is_new = existing.is_none();
    // Distinct names keep two CAs apart in a pool, for tools that look an issuer up by name alone.
    let name = format!("usher CA {:08x}", rand::random::<u32>());
    let authority = existing.map_or_else(|| Authority::new(&name, DAY * CA_DAYS), Ok)?;

    // Everything is made and checked first, so that a refusal leaves nothing behind.
    let mut pairs = issue(options, &authority)?;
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
    let mut written = Vec::new();
    let trusted = options.dir.join("client-ca");
    if is_new {
        // Named for the CA, so that an earlier one's clients stay trusted while they move over.
        let file = trusted.join(name.to_lowercase().replace(' ', "-")).with_extension("crt");
        fs::create_dir_all(&trusted)
            .and_then(|()| fs::write(&file, &authority.own().certificate))
            .with_context(|| format!("cannot write {}", file.display()))?;
        written.push(file.display().to_string());
    }
    for pair in &pairs {
        written.push(format!("{} and {}", pair.path("crt").display(), pair.path("key").display()));
    }
    Ok(written)
}

fn load_authority(directory: &Path) -> anyhow::Result<Option<Authority>> {
    let (certificate, key) = (directory.join("ca.crt"), directory.join("ca.key"));
    if !certificate.exists() && !key.exists() {
        return Ok(None);
    }
    let loaded = Authority::from_pem(&read_text(&certificate)?, &read_text(&key)?);
    Ok(Some(loaded.map_err(|error| {
        if error.is_about_key() { error.in_file(key) } else { error.in_file(certificate) }
    })?))
}

fn issue(options: &Options, authority: &Authority) -> anyhow::Result<Vec<Pair>> {
    let lifetime = DAY * options.days;
    let mut pairs = Vec::new();
    if !options.hosts.is_empty() {
        let issued = authority.server(&options.hosts, lifetime).context("--server")?;
        pairs.push(Pair { issued, directory: options.dir.join("server"), stem: "tls" });
    }
    for name in options.clients.iter().map(|name| name.trim()) {
        // The name becomes a directory, and often a Secret.
        if let Err(problem) = syntax::dns_subdomain(&name.to_lowercase().replace('_', "-")) {
            bail!("--client {name:?}: {problem}");
        }
        let issued = authority.client(name, lifetime)?;
        pairs.push(Pair { issued, directory: options.dir.join("clients").join(name), stem: "tls" });
    }
    Ok(pairs)
}
