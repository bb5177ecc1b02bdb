//! The certificates by which the API server is reached.

use std::fs;

use base64::{Engine as _, engine::general_purpose::STANDARD};
use kube::Config;

use crate::tls::{Expiry, Role};

pub fn named_by(config: &Config) -> Vec<Expiry> {
    let user = &config.auth_info;
    let own = match (&user.client_certificate_data, &user.client_certificate) {
        (Some(data), _) => STANDARD.decode(data).ok(),
        (None, Some(file)) => fs::read(file).ok(),
        (None, None) => None,
    };
    let roots = config.root_cert.iter().flatten();
    let trusted = roots.filter_map(|root| Expiry::of(Role::Trusted, &root.as_slice().into()));
    trusted.chain(Expiry::in_pem(Role::Own, &own.unwrap_or_default())).collect()
}
