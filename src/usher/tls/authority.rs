//! A small certificate authority, for `usher certs` and `usher dev`.

use std::{
    fs::{self, Permissions},
    io::{self, Write},
    os::unix::fs::PermissionsExt,
    path::Path,
    time::Duration,
};

use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer,
    KeyPair, KeyUsagePurpose,
};
use rustls::pki_types::ServerName;
use time::OffsetDateTime;

use super::{Error, identity, trust};

/// Certificates start this far in the past, for peers whose clocks run late.
const CLOCK_SKEW: Duration = Duration::from_secs(3600);
const MAX_LIFETIME: Duration = Duration::from_secs(100 * 365 * 86_400);

/// A certificate and its ECDSA P-256 key, as PEM.
#[derive(Clone)]
pub struct Issued {
    pub certificate: String,
    pub key: String,
}

impl Issued {
    /// Writes `<stem>.crt` and `<stem>.key`, making the directory if need be. Only its owner can read the key.
    pub fn write(&self, directory: &Path, stem: &str) -> io::Result<()> {
        fs::create_dir_all(directory)?;
        for (extension, pem, mode) in [("key", &self.key, 0o600), ("crt", &self.certificate, 0o644)] {
            // A new file, renamed into place, never shows half a key or inherits an old file's wider mode.
            let permissions = Permissions::from_mode(mode);
            let mut staged = tempfile::Builder::new().permissions(permissions).tempfile_in(directory)?;
            staged.write_all(pem.as_bytes())?;
            staged.persist(directory.join(format!("{stem}.{extension}")))?;
        }
        Ok(())
    }
}

pub struct Authority {
    issuer: Issuer<'static, KeyPair>,
    own: Issued,
}

impl Authority {
    pub fn new(name: &str, lifetime: Duration) -> Result<Self, Error> {
        let mut params = params(name, vec![], lifetime)?;
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        let key = new_key()?;
        let own = Issued { certificate: params.self_signed(&key)?.pem(), key: key.serialize_pem() };
        Ok(Self { issuer: Issuer::new(params, key), own })
    }

    pub fn from_pem(certificate: &str, key: &str) -> Result<Self, Error> {
        identity::Identity::from_pem(certificate.as_bytes(), key.as_bytes())?;
        let chain = identity::certificates(certificate.as_bytes())?;
        let der = chain.first().ok_or(Error::NoCertificate)?;
        if !trust::can_issue(&identity::parse(der)?) {
            return Err(Error::NotAuthority);
        }
        let issuer =
            Issuer::from_ca_cert_der(der, KeyPair::try_from(&identity::private_key(key.as_bytes())?)?)?;
        Ok(Self { issuer, own: Issued { certificate: certificate.to_owned(), key: key.to_owned() } })
    }

    /// The CA's own certificate and key.
    pub fn own(&self) -> &Issued {
        &self.own
    }

    /// Issues a server certificate for DNS names, which may start with `*.`, and IP addresses.
    pub fn server(&self, hosts: &[impl AsRef<str>], lifetime: Duration) -> Result<Issued, Error> {
        let hosts: Vec<_> = hosts.iter().map(|host| host.as_ref().trim().to_ascii_lowercase()).collect();
        let is_valid = |host: &str| ServerName::try_from(host.strip_prefix("*.").unwrap_or(host)).is_ok();
        if let Some(host) = hosts.iter().find(|host| !is_valid(host)) {
            return Err(Error::BadName(host.clone()));
        }
        self.issue(params("usher server", hosts, lifetime)?, ExtendedKeyUsagePurpose::ServerAuth)
    }

    pub fn client(&self, name: &str, lifetime: Duration) -> Result<Issued, Error> {
        self.issue(params(name, vec![], lifetime)?, ExtendedKeyUsagePurpose::ClientAuth)
    }

    fn issue(
        &self,
        mut params: CertificateParams,
        purpose: ExtendedKeyUsagePurpose,
    ) -> Result<Issued, Error> {
        params.is_ca = IsCa::ExplicitNoCa;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![purpose];
        // Python's default TLS context refuses a certificate without it.
        params.use_authority_key_identifier_extension = true;
        let key = new_key()?;
        Ok(Issued { certificate: params.signed_by(&key, &self.issuer)?.pem(), key: key.serialize_pem() })
    }
}

/// rcgen's own default is P-384, which is several times slower in every handshake.
fn new_key() -> Result<KeyPair, Error> {
    Ok(KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?)
}

fn params(name: &str, hosts: Vec<String>, lifetime: Duration) -> Result<CertificateParams, Error> {
    let mut params = CertificateParams::new(hosts)?;
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, name);
    let now = OffsetDateTime::now_utc();
    (params.not_before, params.not_after) = (now - CLOCK_SKEW, now + lifetime.min(MAX_LIFETIME));
    Ok(params)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_are_p256() {
        let authority = Authority::new("ca", CLOCK_SKEW).unwrap();
        for issued in [authority.own().clone(), authority.client("client", CLOCK_SKEW).unwrap()] {
            assert_eq!(KeyPair::from_pem(&issued.key).unwrap().algorithm(), &rcgen::PKCS_ECDSA_P256_SHA256);
        }
    }
}
