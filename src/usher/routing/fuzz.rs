//! What comes with a request beside its selectors, policies, and the reports and reasons that remotes give.

use std::collections::BTreeSet;

use http::{HeaderMap, HeaderName};
use usher_allocation::{Message, Request};
use usher_api::GameServerAllocationPolicy;

use super::{
    EndpointAddress, Options, ReleaseToken, report,
    servers::PageToken,
    table::{Policy, drain::Drains},
};
use crate::{
    fuzz::{Target, as_text, documents, seeds},
    wire::json,
};

const HEADERS: &str =
    "idempotency-key: match 7\ngrpc-timeout: 500m\nusher-wait: 1m30s\nusher-retry: 2\nusher-fit: on
usher-attempt: 0123456789abcdef0123456789abcdef\nusher-regions: eu, us\nusher-acknowledge: 2s";
const OPTIONS: [&str; 2] = [
    r#"{"waitMs": 500, "acknowledgeMs": 100, "fit": true, "regions": ["eu", "us"]}"#,
    r#"{"players": [{"id": "a", "latencyMs": {"eu": 20, "us": 90}}, {"latencyMs": {"eu": 0}}], "maxLatencyMs": 80}"#,
];

pub const TARGETS: &[Target] = &[
    Target { name: "headers", run: headers, seeds: || seeds([HEADERS]) },
    Target { name: "options", run: options, seeds: || seeds(OPTIONS) },
    Target { name: "token", run: token, seeds: || seeds(["r1.games.2a.0123456789abcdef0123456789abcdef"]) },
    Target {
        name: "page-token",
        run: |input| as_text(input, |text| PageToken::read(text, 0).is_ok()),
        seeds: || {
            seeds([
                PageToken { cluster: "eu".into(), after: "arena-1".into(), ..PageToken::default() }.write()
            ])
        },
    },
    Target {
        name: "endpoint",
        run: endpoint,
        seeds: || seeds(["eu.example.com", "[::1]:8443", "10.0.0.1:443"]),
    },
    Target {
        name: "policy",
        run: |input| serde_json::from_slice::<GameServerAllocationPolicy>(input).map(Policy::from).is_ok(),
        seeds: || {
            seeds(documents(include_str!("../../../config/policies.yaml")).iter().map(ToString::to_string))
        },
    },
    Target { name: "report", run: report::fuzz::apply, seeds: || seeds([report::fuzz::snapshot()]) },
    Target {
        name: "remote-reason",
        run: |input| as_text(input, reason),
        seeds: || seeds([r#"eu: the API server refused the request (422): "s3cr3té" is invalid"#]),
    },
];

/// A request whose annotation is the reason itself has every word of the quotation hidden.
fn reason(text: &str) -> bool {
    let mut request = Request::default();
    request.metadata.annotations.insert("token".into(), text.into());
    let message = Message::with_own_bytes(text.to_owned(), text.len() / 2);
    assert_eq!(message.redacted(None), text);
    message.redacted(Some(&request)) != text
}

fn is_routable(options: &Options) -> bool {
    options.regions.rate(&BTreeSet::from(["eu", "us"])).is_ok()
}

fn headers(input: &[u8]) -> bool {
    as_text(input, |text| Drains::parse(text).cover("games"));
    let header = |line: &[u8]| {
        let (name, value) = line.split_at(line.iter().position(|byte| *byte == b':')?);
        Some((HeaderName::from_bytes(name).ok()?, value[1..].try_into().ok()?))
    };
    let headers: HeaderMap = input.split(|byte| *byte == b'\n').filter_map(header).collect();
    Options::from_headers(&headers).is_ok_and(|options| is_routable(&options))
}

fn options(input: &[u8]) -> bool {
    json::decode(input).is_ok_and(|options| {
        Options::default().with_message(options).is_ok_and(|options| is_routable(&options))
    })
}

fn token(input: &[u8]) -> bool {
    as_text(input, |text| {
        let token = text.parse::<ReleaseToken>();
        token.inspect(|token| assert_eq!(token.to_string().parse().as_ref(), Ok(token))).is_ok()
    })
}

fn endpoint(input: &[u8]) -> bool {
    let authority = |text: &str| text.parse().map(|endpoint: EndpointAddress| endpoint.authority());
    as_text(input, |text| {
        authority(text).inspect(|read| assert_eq!(authority(read).as_ref(), Ok(read))).is_ok()
    })
}
