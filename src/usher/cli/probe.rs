//! One health check of a remote gateway, made with the code and the credentials that a gateway would use.

use std::time::Duration;

use tokio::time::timeout;

use crate::routing::{Credentials, EndpointAddress, Network, Tls, health_check};

const PATIENCE: Duration = Duration::from_secs(10);
/// How rustls words its two kinds of refusal. A gateway passes on only their text.
const THEIR_CERTIFICATE: &str = "invalid peer certificate";
const WRONG_NAME: &str = "not valid for name";
/// With TLS 1.3 a server refuses a client after the handshake, by an alert that a reset may overtake.
const HUNG_UP: [&str; 3] = ["fatal alert", "Broken pipe", "Connection reset"];

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Trouble {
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
    Unwell(String),
}

/// Returns what answered: `usher`, or `Agones`.
pub async fn probe(endpoint: &EndpointAddress, credentials: &Credentials) -> Result<&'static str, Trouble> {
    let dial = Tls.prepare(endpoint, credentials).map_err(Trouble::Credentials)?;
    let origin = format!("https://{}", endpoint.authority()).parse();
    let origin = origin.map_err(|error: http::uri::InvalidUri| Trouble::Unreachable(error.to_string()))?;
    let exchange = async {
        let connection = dial.dial().await.map_err(sort)?;
        let answer = health_check(connection, origin).await.map_err(Trouble::Refused)?;
        answer.verdict.map_err(Trouble::Unwell)?;
        Ok(if answer.is_usher { "usher" } else { "Agones" })
    };
    let silent = |_| Err(Trouble::Unreachable(format!("no answer in {PATIENCE:?}")));
    timeout(PATIENCE, exchange).await.unwrap_or_else(silent)
}

fn sort(failure: String) -> Trouble {
    if failure.contains(WRONG_NAME) {
        Trouble::WrongName(failure)
    } else if failure.contains(THEIR_CERTIFICATE) {
        Trouble::Untrusted(failure)
    } else if HUNG_UP.iter().any(|sign| failure.contains(sign)) {
        Trouble::Refused(failure)
    } else {
        Trouble::Unreachable(failure)
    }
}

/// How to put `host` into a gateway's certificate.
pub fn how_to_add_name(host: &str) -> String {
    format!(
        "reissue the remote gateway's certificate with {host} among its names (certificates.hosts in usher's \
         chart, agones.allocator.service.loadBalancerIP in Agones'), or use a name that it has"
    )
}
