//! One generation of the certificates between matchmakers and gateways, and putting it in place.

use std::{fs, net::SocketAddr, path::Path};

use anyhow::Result;
use rig::{Authority, Client, Identity, Protocol, client_tls};

/// What a peer presents, and whom it trusts.
#[derive(Clone)]
pub struct Certificates {
    pub trusted: String,
    pub server: Identity,
    pub client: Identity,
}

impl Certificates {
    /// From a new CA.
    pub fn new() -> Result<Self> {
        let ca = Authority::new(&format!("soak {:08x}", rand::random::<u32>()))?;
        Ok(Self { server: ca.server(&["127.0.0.1"])?, client: ca.client("soak")?, trusted: ca.pem })
    }

    /// The three steps from these to `next`: trust both, reissue, drop the old.
    pub fn steps_to(&self, next: Self) -> [Self; 3] {
        let both = format!("{}{}", self.trusted, next.trusted);
        [Self { trusted: both.clone(), ..self.clone() }, Self { trusted: both, ..next.clone() }, next]
    }

    pub fn client(&self, protocol: Protocol, gateway: SocketAddr) -> Result<Client> {
        let tls = client_tls(&self.trusted, Some(&self.client))?;
        Ok(Client::new(protocol, format!("https://{gateway}").parse()?, tls))
    }
}

/// Replaces a file in one step, as a kubelet does in a mounted Secret.
pub fn replace(folder: &Path, name: &str, content: &str) -> Result<()> {
    let staged = folder.join(".staged");
    fs::write(&staged, content)?;
    Ok(fs::rename(staged, folder.join(name))?)
}

pub fn replace_pair(folder: &Path, identity: &Identity) -> Result<()> {
    replace(folder, "tls.key", &identity.key)?;
    replace(folder, "tls.crt", &identity.certificate)
}
