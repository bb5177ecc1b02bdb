//! The proxy in front of an API server: which one kubectl would use, and the way through it.

use std::{net::IpAddr, time::Duration};

use anyhow::{Context as _, bail};
use http::Uri;
use hyper_rustls::{HttpsConnectorBuilder, MaybeHttpsStream};
use hyper_util::{
    client::{
        legacy::connect::{
            HttpConnector,
            proxy::{SocksV5, Tunnel},
        },
        proxy::matcher::Matcher,
    },
    rt::TokioIo,
};
use tokio::net::TcpStream;
use tower::{BoxError, ServiceExt as _, util::BoxCloneSyncService};

use crate::tls::client_config;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
/// For HTTP/1.1, which has no pings.
const TCP_KEEP_ALIVE: Duration = Duration::from_secs(15);

/// Opens a stream to an API server, before any TLS with that.
pub type Connector = BoxCloneSyncService<Uri, MaybeHttpsStream<TokioIo<TcpStream>>, BoxError>;

/// The proxy that the environment names for `server`.
pub fn from_environment(server: &Uri, variable: impl Fn(&str) -> Option<String>) -> Option<String> {
    let read = |name: &str| {
        [name.to_owned(), name.to_lowercase()]
            .iter()
            .filter_map(|name| variable(name))
            .find(|it| !it.is_empty())
    };
    let (name, usual_port) =
        if server.scheme_str() == Some("http") { ("HTTP_PROXY", 80) } else { ("HTTPS_PROXY", 443) };
    let (host, port) = (server.host()?.trim_matches(['[', ']']), server.port_u16().unwrap_or(usual_port));
    let is_loopback =
        host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.to_canonical().is_loopback());
    let exemptions = read("NO_PROXY").unwrap_or_default();
    let is_exempt = exemptions.split(',').any(|entry| exempts(entry.trim(), server, host, port));
    read(name).filter(|_| !is_loopback && !is_exempt)
}

/// hyper-util matches addresses, ranges and domains. Go also has ports, a `*` that covers addresses, and a leading dot
/// or `*.` that leaves out the domain itself.
fn exempts(entry: &str, server: &Uri, host: &str, port: u16) -> bool {
    let pattern = match entry.rsplit_once(':') {
        Some((pattern, wanted)) if pattern.ends_with(']') || !pattern.contains(':') => {
            if wanted.parse() != Ok(port) {
                return false;
            }
            pattern.trim_matches(['[', ']'])
        }
        _ => entry,
    };
    let pattern = pattern.strip_prefix('*').unwrap_or(pattern);
    let is_parent_only = pattern.strip_prefix('.').is_some_and(|parent| parent.eq_ignore_ascii_case(host));
    let matcher = Matcher::builder().all("proxy.invalid").no(pattern).build();
    entry == "*" || (!is_parent_only && matcher.intercept(server).is_none())
}

pub fn connector(proxy: Option<&Uri>) -> anyhow::Result<Connector> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
    tcp.set_keepalive(Some(TCP_KEEP_ALIVE));
    tcp.set_keepalive_interval(Some(TCP_KEEP_ALIVE / 3));
    tcp.set_keepalive_retries(Some(3));
    let plain = Connector::new(tcp.clone().map_response(MaybeHttpsStream::Http).map_err(Into::into));
    let Some(proxy) = proxy else { return Ok(plain) };

    // Messages leave out the URL, which may hold a password.
    const UNKNOWN: &str = "the proxy's URL must begin with http://, https:// or socks5://";
    let matcher = Matcher::builder().all(proxy.to_string()).build();
    let proxy = matcher.intercept(&Uri::from_static("https://any")).context(UNKNOWN)?;
    let (address, authority) = (proxy.uri().clone(), proxy.uri().authority().context(UNKNOWN)?);
    let failed = {
        let proxy = authority.clone();
        move |error: BoxError| {
            BoxError::from(format!("through the proxy {proxy}: {:#}", anyhow::Error::from_boxed(error)))
        }
    };
    let to_proxy = match address.scheme_str() {
        Some("http") => plain,
        Some("https") => {
            let trust = client_config(&[], None).context("cannot check the proxy's certificate")?;
            let tls = HttpsConnectorBuilder::new().with_tls_config(trust);
            Connector::new(tls.https_only().enable_http1().wrap_connector(tcp))
        }
        Some("socks5" | "socks5h") => {
            let address = format!("socks5://{}:{}", authority.host(), authority.port_u16().unwrap_or(1080));
            let mut socks = SocksV5::new(address.parse()?, plain);
            if let Some((user, password)) = proxy.raw_auth() {
                socks = socks.with_auth(user.to_owned(), password.to_owned());
            }
            return Ok(Connector::new(socks.map_err(move |error| failed(error.to_string().into()))));
        }
        _ => bail!(UNKNOWN),
    };
    let mut tunnel = Tunnel::new(address, to_proxy);
    if let Some(credentials) = proxy.basic_auth() {
        tunnel = tunnel.with_auth(credentials.clone());
    }
    Ok(Connector::new(tunnel.map_err(move |error| failed(error.into()))))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn proxy_for(server: &str, environment: &[(&str, &str)]) -> Option<String> {
        let variable = |name: &str| Some(environment.iter().find(|(it, _)| *it == name)?.1.to_owned());
        from_environment(&server.parse().unwrap(), variable)
    }

    #[test]
    fn the_variable_follows_the_scheme_and_upper_case_comes_first() {
        let all =
            [("HTTPS_PROXY", "upper"), ("https_proxy", "lower"), ("http_proxy", "plain"), ("HTTP_PROXY", "")];
        assert_eq!(proxy_for("https://k8s.example", &all).unwrap(), "upper");
        assert_eq!(proxy_for("https://k8s.example", &all[1..]).unwrap(), "lower");
        assert_eq!(proxy_for("http://k8s.example", &all).unwrap(), "plain");
        assert_eq!(proxy_for("https://k8s.example", &[("ALL_PROXY", "any"), ("HTTP_PROXY", "plain")]), None);
    }

    #[test]
    fn loopback_and_what_no_proxy_names_are_reached_directly() {
        for (server, exemptions, is_direct) in [
            ("localhost:6443", "", true),
            ("127.0.0.2", "", true),
            ("[::1]:6443", "", true),
            ("10.1.2.3", "", false),
            ("10.1.2.3", "*", true),
            ("10.1.2.3", "other, 10.0.0.0/8", true),
            ("10.1.2.3:6443", "10.1.2.3:6443", true),
            ("10.1.2.3:6443", "10.1.2.3:443", false),
            ("[fd00::1]", "fd00::1", true),
            ("[fd00::1]", "[fd00::1]:443", true),
            ("[fd00::1]", "fd00::/8", true),
            ("api.example.com", "EXAMPLE.com", true),
            ("api.example.com", ".example.com", true),
            ("api.example.com", "*.example.com:443", true),
            ("example.com", ".example.com", false),
            ("notexample.com", "example.com", false),
            ("example.com", ":, ,:443,é", false),
        ] {
            let proxy =
                proxy_for(&format!("https://{server}"), &[("HTTPS_PROXY", "p"), ("no_proxy", exemptions)]);
            assert_eq!(proxy.is_none(), is_direct, "{server} with {exemptions:?}");
        }
    }
}
