//! What access rules are told of a CA, to decide whether it may vouch for clients.

use std::str::FromStr;

use aws_lc_rs::digest::{SHA256, digest};
use rustls::pki_types::CertificateDer;

use super::{Name, identity, names, trust};

/// A certificate that X.509 allows to sign others.
#[derive(Clone, Debug)]
pub struct Issuer {
    pub subject: String,
    pub names: Vec<Name>,
    pub fingerprint: Fingerprint,
    /// `openssl req -x509` sets the CA flag on whatever it makes, but this key usage only when asked to.
    pub has_key_cert_sign: bool,
}

impl Issuer {
    pub(super) fn of(certificate: &CertificateDer<'_>) -> Option<Self> {
        let parsed = identity::parse(certificate).ok().filter(trust::can_issue)?;
        let usage = parsed.key_usage().ok().flatten();
        Some(Self {
            subject: parsed.subject().to_string(),
            names: names(certificate),
            fingerprint: Fingerprint(digest(&SHA256, certificate).as_ref().try_into().ok()?),
            has_key_cert_sign: usage.is_some_and(|usage| usage.value.key_cert_sign()),
        })
    }

    /// Those in `pem`, or none if it cannot be read.
    pub fn in_pem(pem: &[u8]) -> Vec<Self> {
        identity::certificates(pem).unwrap_or_default().iter().filter_map(Self::of).collect()
    }
}

/// Why an issuer may not vouch for clients.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum IssuerRefusal {
    #[error("the access rules name it as the client {0:?}, and a client cannot vouch for others")]
    IsClient(String),
    #[error("it lacks the key usage keyCertSign, and the access rules do not have \"{0}\" in issuers")]
    NoKeyCertSign(Fingerprint),
}

/// The SHA-256 of a certificate, written as `openssl x509 -fingerprint -sha256` does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, derive_more::Display)]
#[display("{}", _0.map(|byte| format!("{byte:02X}")).join(":"))]
pub struct Fingerprint([u8; 32]);

impl FromStr for Fingerprint {
    type Err = &'static str;

    /// In either case, with or without colons.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let digits = text.trim().chars().filter(|&c| c != ':').map(|c| c.to_digit(16));
        let digits = digits.collect::<Option<Vec<_>>>().filter(|digits| digits.len() == 64);
        let digits = digits.ok_or("is not a SHA-256 fingerprint of 64 hexadecimal digits")?;
        Ok(Self(std::array::from_fn(|at| (digits[2 * at] * 16 + digits[2 * at + 1]) as u8)))
    }
}
