//! One health check of a remote gateway, made with the code and the credentials that a gateway would use.

use std::{error::Error, io, iter, time::Duration};

use rustls::{
    CertificateError::{NotValidForName, NotValidForNameContext},
    Error::{AlertReceived, InvalidCertificate},
};
use tokio::time::timeout;

use crate::routing::{
    Channel, Credentials, DialError, EndpointAddress, Network, Responder, Tls, first_check,
};

const TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum ProbeError {
    #[error("the credentials cannot be used: {0}")]
    Credentials(String),
    #[error("it cannot be reached from here: {0}")]
    Unreachable(String),
    #[error("its certificate is not trusted: {0}")]
    Untrusted(String),
    #[error("its certificate is for other names: {0}")]
    WrongName(String),
    #[error("it does not accept the client certificate: {0}")]
    Refused(String),
    #[error("it answers, but {0}")]
    Unhealthy(String),
}

/// Returns what answered, as the subject of a sentence.
pub async fn probe(
    endpoint: &EndpointAddress,
    credentials: &Credentials,
) -> Result<&'static str, ProbeError> {
    let dial = Tls.prepare(endpoint, credentials).map_err(ProbeError::Credentials)?;
    let origin = format!("https://{}", endpoint.authority()).parse();
    let origin = origin.map_err(|error: http::uri::InvalidUri| ProbeError::Unreachable(error.to_string()))?;
    let exchange = async {
        let channel = Channel::new(dial.dial().await.map_err(|error| classify(&error))?, origin);
        let answer = first_check(&channel).await.map_err(|error| ProbeError::Refused(error.to_string()))?;
        answer.verdict.map_err(ProbeError::Unhealthy)?;
        Ok(match answer.responder {
            Responder::Usher(_) => "usher",
            Responder::Agones => "Agones",
            Responder::Unknown => "Agones before 1.42, or a proxy that denies all that usher needs,",
        })
    };
    let silent = |_| Err(ProbeError::Unreachable(format!("no answer in {TIMEOUT:?}")));
    timeout(TIMEOUT, exchange).await.unwrap_or_else(silent)
}

fn classify(error: &DialError) -> ProbeError {
    let first: &(dyn Error + 'static) = &*error.0;
    let io = iter::successors(Some(first), |&cause| cause.source())
        .find_map(|cause| cause.downcast_ref::<io::Error>());
    let tls = io.and_then(|io| io.get_ref()?.downcast_ref::<rustls::Error>());
    let variant = match (tls, io.map(io::Error::kind)) {
        (Some(InvalidCertificate(NotValidForName | NotValidForNameContext { .. })), _) => {
            ProbeError::WrongName
        }
        (Some(InvalidCertificate(_)), _) => ProbeError::Untrusted,
        // With TLS 1.3 a server refuses a client after the handshake, by an alert that a reset may overtake.
        (Some(AlertReceived(_)), _)
        | (_, Some(io::ErrorKind::BrokenPipe | io::ErrorKind::ConnectionReset)) => ProbeError::Refused,
        _ => ProbeError::Unreachable,
    };
    variant(error.to_string())
}

/// How to put `host` into a gateway's certificate.
pub fn how_to_add_name(host: &str) -> String {
    format!(
        "reissue the remote gateway's certificate with {host} among its names (certificates.hosts in usher's \
         chart, agones.allocator.service.loadBalancerIP in Agones'), or use a name that it has"
    )
}
