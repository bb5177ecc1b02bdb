//! The client side: calls to remote gateways, autoscaler webhooks and collectors.

use std::sync::{Arc, LazyLock};

use rustls::{
    ClientConfig, SignatureScheme,
    client::danger::{ServerCertVerified, ServerCertVerifier},
    pki_types::{CertificateDer, ServerName, UnixTime},
};

use super::{
    Error, InUse, PROVIDER, Trust,
    identity::Identity,
    trust::{self, Signed, Verified},
};

static SYSTEM_ROOTS: LazyLock<Arc<Trust>> = LazyLock::new(|| {
    let mut trust = Trust::default();
    for root in rustls_native_certs::load_native_certs().certs {
        // One odd root in the system's store must not disable the rest.
        let _ = trust.add(root);
    }
    Arc::new(trust)
});

/// Trusts the certificates in `roots_pem`, or the system's if there are none, and presents `identity`: a PEM
/// chain and its key. ALPN is left for the caller to set.
pub fn client_config(roots_pem: &[&[u8]], identity: Option<(&[u8], &[u8])>) -> Result<ClientConfig, Error> {
    observed_client_config(roots_pem, identity).map(|(config, _)| config)
}

/// As [`client_config`], with the means to follow the expiry of its certificates and its server's.
pub fn observed_client_config(
    roots_pem: &[&[u8]],
    identity: Option<(&[u8], &[u8])>,
) -> Result<(ClientConfig, InUse), Error> {
    let mut given = Trust::default();
    roots_pem.iter().filter(|pem| !pem.trim_ascii().is_empty()).try_for_each(|pem| given.add_pem(pem))?;
    let trust = if given.is_empty() { SYSTEM_ROOTS.clone() } else { Arc::new(given) };
    if trust.is_empty() {
        return Err(Error::NoSystemRoots);
    }
    let in_use = InUse::new(roots_pem, identity.unwrap_or_default().0);
    Ok((config(Verifier(trust, in_use.clone()), identity)?, in_use))
}

/// Makes settings that were built elsewhere trust `roots`, which are DER, by [`Trust`]'s rule.
pub fn replace_trust(config: &mut ClientConfig, roots: &[Vec<u8>]) -> Result<(), Error> {
    let mut trust = Trust::default();
    roots.iter().try_for_each(|root| trust.add(root.clone().into()))?;
    config.dangerous().set_certificate_verifier(Arc::new(Verifier(Arc::new(trust), InUse::default())));
    Ok(())
}

/// Trusts no server, for a client that needs TLS settings but is meant for plain HTTP.
pub fn distrustful_client_config() -> Result<ClientConfig, Error> {
    config(Verifier::default(), None)
}

fn config(verifier: Verifier, identity: Option<(&[u8], &[u8])>) -> Result<ClientConfig, Error> {
    let builder = ClientConfig::builder_with_provider(PROVIDER.clone())
        .with_safe_default_protocol_versions()?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier));
    Ok(match identity {
        Some((chain, key)) => builder.with_client_cert_resolver(Identity::from_pem(chain, key)?.resolver()),
        None => builder.with_no_client_auth(),
    })
}

#[derive(Debug, Default)]
struct Verifier(Arc<Trust>, InUse);

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        self.0.verify_server(leaf, intermediates, name, now)?;
        self.1.note_server(leaf);
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(&self, message: &[u8], peer: &CertificateDer<'_>, signed: &Signed) -> Verified {
        trust::verify_tls12_signature(message, peer, signed)
    }

    fn verify_tls13_signature(&self, message: &[u8], peer: &CertificateDer<'_>, signed: &Signed) -> Verified {
        trust::verify_tls13_signature(message, peer, signed)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        PROVIDER.signature_verification_algorithms.supported_schemes()
    }
}
