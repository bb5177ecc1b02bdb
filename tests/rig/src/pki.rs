//! Throw-away certificates, and TLS settings made from PEM.

use std::{fs, path::PathBuf, sync::Arc};

use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa, KeyPair,
    KeyUsagePurpose,
};
use rustls::{
    ClientConfig, RootCertStore, ServerConfig,
    crypto::{CryptoProvider, aws_lc_rs},
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};

use crate::{Context, Result, scratch_dir, scratch_file};

/// A certificate and its key, as PEM and as `tls.crt` and `tls.key` in a folder.
#[derive(Clone, Debug)]
pub struct Identity {
    pub certificate: String,
    pub key: String,
    pub dir: PathBuf,
}

impl Identity {
    pub fn from_pem(certificate: String, key: String) -> Result<Self> {
        let identity = Self { certificate, key, dir: scratch_dir("tls")? };
        fs::write(identity.certificate_file(), &identity.certificate)?;
        fs::write(identity.key_file(), &identity.key)?;
        Ok(identity)
    }

    pub fn certificate_file(&self) -> PathBuf {
        self.dir.join("tls.crt")
    }

    pub fn key_file(&self) -> PathBuf {
        self.dir.join("tls.key")
    }

    fn parse(&self) -> Result<(Vec<CertificateDer<'static>>, PrivateKeyDer<'static>)> {
        let chain = CertificateDer::pem_slice_iter(self.certificate.as_bytes()).collect::<Result<_, _>>()?;
        Ok((chain, PrivateKeyDer::from_pem_slice(self.key.as_bytes()).context("no private key")?))
    }
}

/// A certificate authority, whose certificate is `ca.crt` in a folder of its own.
pub struct Authority {
    issuer: CertifiedIssuer<'static, KeyPair>,
    pub pem: String,
    pub file: PathBuf,
}

impl Authority {
    pub fn new(name: &str) -> Result<Self> {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, name);
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let issuer = CertifiedIssuer::self_signed(params, new_key()?)?;
        let pem = issuer.pem();
        Ok(Self { file: scratch_file("ca.crt", &pem)?, issuer, pem })
    }

    /// The folder that holds only `ca.crt`.
    pub fn dir(&self) -> PathBuf {
        self.file.with_file_name("")
    }

    /// A server certificate for DNS names and IP addresses.
    pub fn server(&self, names: &[&str]) -> Result<Identity> {
        let names: Vec<_> = names.iter().map(ToString::to_string).collect();
        self.issue(CertificateParams::new(names)?, "server", ExtendedKeyUsagePurpose::ServerAuth)
    }

    pub fn client(&self, common_name: &str) -> Result<Identity> {
        self.issue(CertificateParams::default(), common_name, ExtendedKeyUsagePurpose::ClientAuth)
    }

    /// A client certificate that ran out long ago.
    pub fn expired_client(&self, common_name: &str) -> Result<Identity> {
        let mut params = CertificateParams::default();
        params.not_after = rcgen::date_time_ymd(2001, 1, 1);
        self.issue(params, common_name, ExtendedKeyUsagePurpose::ClientAuth)
    }

    fn issue(
        &self,
        mut params: CertificateParams,
        name: &str,
        usage: ExtendedKeyUsagePurpose,
    ) -> Result<Identity> {
        params.distinguished_name.push(DnType::CommonName, name);
        params.extended_key_usages = vec![usage];
        params.use_authority_key_identifier_extension = true;
        let key = new_key()?;
        Identity::from_pem(params.signed_by(&key, &self.issuer)?.pem(), key.serialize_pem())
    }
}

/// An authority with one server and one client certificate: all that mTLS on loopback needs.
pub struct Pki {
    pub ca: Authority,
    /// Valid for `localhost`, `127.0.0.1` and `usher.default.svc`.
    pub server: Identity,
    pub client: Identity,
}

impl Pki {
    pub fn new() -> Result<Self> {
        let ca = Authority::new("rig")?;
        let server = ca.server(&["localhost", "127.0.0.1", "usher.default.svc"])?;
        Ok(Self { server, client: ca.client("matchmaker")?, ca })
    }

    /// The one that everything in this process uses unless told otherwise.
    pub fn shared() -> &'static Self {
        static SHARED: std::sync::LazyLock<Pki> =
            std::sync::LazyLock::new(|| Pki::new().expect("certificates in a scratch folder"));
        &SHARED
    }

    /// Trusts this authority and presents its client certificate.
    pub fn client_tls(&self) -> Result<ClientConfig> {
        client_tls(&self.ca.pem, Some(&self.client))
    }
}

/// P-256, as usher's own are. rcgen's default is P-384, whose handshakes starve a debug build.
pub(crate) fn new_key() -> Result<KeyPair> {
    Ok(KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?)
}

pub(crate) fn provider() -> Arc<CryptoProvider> {
    Arc::new(aws_lc_rs::default_provider())
}

/// Trusts the certificates in `roots`, and presents `identity` if there is one.
pub fn client_tls(roots: &str, identity: Option<&Identity>) -> Result<ClientConfig> {
    let mut store = RootCertStore::empty();
    for root in CertificateDer::pem_slice_iter(roots.as_bytes()) {
        store.add(root?)?;
    }
    let builder = ClientConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()?
        .with_root_certificates(store);
    Ok(match identity.map(Identity::parse).transpose()? {
        Some((chain, key)) => builder.with_client_auth_cert(chain, key)?,
        None => builder.with_no_client_auth(),
    })
}

/// Serves `identity` over HTTP/2 and HTTP/1.1, and asks for no client certificate.
pub fn server_tls(identity: &Identity) -> Result<ServerConfig> {
    let (chain, key) = identity.parse()?;
    let mut config = ServerConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(chain, key)?;
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    Ok(config)
}
