//! Where an endpoint points, and whom it trusts.

use base64::{Engine, engine::general_purpose::STANDARD};
use http::Uri;

use super::Endpoint;

const DEFAULT_PORT: i32 = 8000;

impl Endpoint {
    pub fn uri(&self) -> Result<Uri, &'static str> {
        let text = match (&self.url, &self.service) {
            (Some(url), None) => url.trim().to_owned(),
            (None, Some(service)) => {
                let scheme = if self.ca_bundle.is_empty() { "http" } else { "https" };
                let namespace = if service.namespace.is_empty() { "default" } else { &service.namespace };
                let (port, path) = (service.port.unwrap_or(DEFAULT_PORT), &service.path);
                format!("{scheme}://{}.{namespace}.svc:{port}/{}", service.name, path.trim_start_matches('/'))
            }
            _ => return Err("needs either url or service"),
        };
        text.parse()
            .ok()
            .filter(is_callable)
            .ok_or("must give an http or https URL, with a host and a valid port")
    }

    /// The PEM in `caBundle`. It is empty when the system's roots apply.
    pub fn ca_pem(&self) -> Result<Vec<u8>, &'static str> {
        let compact: String = self.ca_bundle.split_whitespace().collect();
        STANDARD.decode(compact).map_err(|_| "must be base64")
    }
}

fn is_callable(uri: &Uri) -> bool {
    let Some((authority, host)) = uri.authority().zip(uri.host().filter(|host| !host.is_empty())) else {
        return false;
    };
    // `Uri` reads a port that is out of range as none, which would send the call to port 80.
    let has_sound_port = authority.as_str().ends_with(host) || uri.port_u16().is_some_and(|port| port > 0);
    matches!(uri.scheme_str(), Some("http" | "https")) && has_sound_port
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_service_or_url_becomes_one_address() {
        for (endpoint, expected) in [
            (json!({"service": {"name": "s"}}), Some("http://s.default.svc:8000/")),
            (
                json!({"service": {"name": "s", "namespace": "n", "path": "scale", "port": 1}, "caBundle": "eA=="}),
                Some("https://s.n.svc:1/scale"),
            ),
            (json!({"url": " http://[::1]:80/a?b "}), Some("http://[::1]:80/a?b")),
            (json!({"url": "http://host:65536/"}), None),
            (json!({"url": "host/scale"}), None),
            (json!({"url": "file:///etc/passwd"}), None),
        ] {
            let uri = serde_json::from_value::<Endpoint>(endpoint).unwrap().uri();
            assert_eq!(uri.ok().map(|uri| uri.to_string()).as_deref(), expected);
        }
    }
}
