//! Reading PEM: certificates, and a certificate chain with its private key.

use std::sync::Arc;

use rustls::{
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    sign::{CertifiedKey, SingleCertAndKey},
};
use x509_parser::prelude::{FromDer, X509Certificate};

use super::{Error, Expiry, PROVIDER, Role};

/// One marker to a line, with no margins: the parser would silently skip a block that has either fault.
fn tidy(pem: &[u8]) -> Option<String> {
    // Text around the blocks is ignored, so it may be malformed.
    let (text, ..) = encoding_rs::UTF_8.decode(pem);
    // Joining two files when the first lacks a final line feed puts two markers on one line.
    let text = text.replace("----------", "-----\n-----");
    let is_margin = |c: char| !c.is_ascii_graphic();
    text.contains("-----BEGIN").then(|| {
        text.split(['\r', '\n'])
            .filter(|line| !line.is_empty())
            .flat_map(|line| [line.trim_matches(is_margin), "\n"])
            .collect()
    })
}

pub fn parse<'a>(certificate: &'a CertificateDer<'_>) -> Result<X509Certificate<'a>, Error> {
    let parsed = X509Certificate::from_der(certificate);
    parsed.map(|(_, certificate)| certificate).map_err(|error| Error::BadCertificate(error.to_string()))
}

/// At least one certificate, each of which decodes.
pub fn certificates(pem: &[u8]) -> Result<Vec<CertificateDer<'static>>, Error> {
    let certificates: Vec<_> = CertificateDer::pem_slice_iter(tidy(pem).unwrap_or_default().as_bytes())
        .collect::<Result<_, _>>()
        .map_err(|error| Error::BadCertificate(error.to_string()))?;
    certificates.iter().try_for_each(|certificate| parse(certificate).map(drop))?;
    if certificates.is_empty() { Err(Error::NoCertificate) } else { Ok(certificates) }
}

pub fn private_key(pem: &[u8]) -> Result<PrivateKeyDer<'static>, Error> {
    let pem = tidy(pem).ok_or(Error::NoKey)?;
    if pem.contains("ENCRYPTED PRIVATE KEY") || pem.contains("4,ENCRYPTED") {
        return Err(Error::EncryptedKey);
    }
    PrivateKeyDer::from_pem_slice(pem.as_bytes()).map_err(|_| Error::NoKey)
}

/// What one side of a connection presents.
#[derive(Clone)]
pub struct Identity(Arc<CertifiedKey>);

impl Identity {
    pub fn from_pem(chain: &[u8], key: &[u8]) -> Result<Self, Error> {
        let chain = certificates(chain)?;
        let key =
            PROVIDER.key_provider.load_private_key(private_key(key)?).map_err(|_| Error::UnsupportedKey)?;
        // rustls would compare the two itself, but it cannot read an X.509 v1 certificate.
        let leaf = parse(chain.first().ok_or(Error::NoCertificate)?)?;
        if key.public_key().is_some_and(|public| public.as_ref() != leaf.public_key().raw) {
            return Err(Error::KeyMismatch);
        }
        Ok(Self(Arc::new(CertifiedKey::new(chain, key))))
    }

    pub fn expiries(&self) -> Vec<Expiry> {
        Expiry::in_chain(Role::Own, &self.0.cert)
    }

    pub fn resolver(&self) -> Arc<SingleCertAndKey> {
        Arc::new(self.0.clone().into())
    }
}
