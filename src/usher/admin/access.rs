//! Who may see more than probes and metrics. The port has no authentication, and every Pod can reach it.

use std::{
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
    sync::Arc,
};

use http::{Request, header, uri::Authority};

use crate::net::Peer;

/// Whether a request comes from this Pod or machine, as through `kubectl port-forward`, and was meant for it.
pub fn is_local<B>(request: &Request<B>) -> bool {
    let peer = request.extensions().get::<Arc<Peer>>();
    // HTTP/2 has the host in the URI.
    let host = request.headers().get(header::HOST).and_then(|host| host.to_str().ok());
    let host = request.uri().authority().map(Authority::as_str).or(host);
    peer.is_some_and(|peer| is_localhost(peer.address.ip())) && host.is_some_and(cannot_be_rebound)
}

/// Not all of 127.0.0.0/8: Istio's proxy hands over other Pods' connections from 127.0.0.6.
fn is_localhost(address: IpAddr) -> bool {
    let address = address.to_canonical();
    address == Ipv4Addr::LOCALHOST || address == Ipv6Addr::LOCALHOST
}

/// A web site can point a name of its own at loopback (DNS rebinding), and a browser then lets it read the reply.
pub(super) fn cannot_be_rebound(host: &str) -> bool {
    host.parse::<Authority>().is_ok_and(|authority| {
        let name = authority.host();
        name.eq_ignore_ascii_case("localhost") || name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_two_addresses_of_localhost_are_local() {
        for address in ["127.0.0.1", "::1", "::ffff:127.0.0.1"] {
            assert!(is_localhost(address.parse().unwrap()), "{address}");
        }
        for address in ["10.0.0.7", "::ffff:10.0.0.7", "127.0.0.6", "::6", "::127.0.0.1"] {
            assert!(!is_localhost(address.parse().unwrap()), "{address}");
        }
    }

    #[test]
    fn a_host_must_be_localhost_or_an_address() {
        for host in ["localhost", "LocalHost:9090", "127.0.0.1:8080", "[::1]:8080", "[::]:8080"] {
            assert!(cannot_be_rebound(host), "{host}");
        }
        for host in
            ["", "example.com", "localhost.example.com", "127.0.0.1.example.com", "localhost@example.com"]
        {
            assert!(!cannot_be_rebound(host), "{host}");
        }
    }
}
