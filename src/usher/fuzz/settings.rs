//! What operators write: values of flags, text, YAML and PEM.

use std::time::Duration;

use rustls::pki_types::{CertificateDer, UnixTime, pem::PemObject as _};
use usher_api::{Gates, parse_bool, parse_duration};

use super::{FLEETS, Target, as_text, seeds};
use crate::{
    config::{decode_text, manifest_documents, yaml_documents},
    ping::Rate,
    tls::{self, Authority, Expiry, Issued, Role, Trust},
};

pub const TARGETS: &[Target] = &[
    Target { name: "duration", run: duration, seeds: || seeds(["0", "1h30m", "+.25s", "1µs7ns"]) },
    Target { name: "gates", run: gates, seeds: || seeds(["PlayerTracking=true&CountsAndLists=0", "New=1"]) },
    Target { name: "flag", run: flag, seeds: || seeds(["True", "20.5", "1e300"]) },
    Target { name: "text", run: text, seeds: || seeds([&b"\xEF\xBB\xBFa\r\nb"[..], b"\xFF\xFEa\0\n\0"]) },
    Target {
        name: "yaml",
        run: yaml,
        seeds: || seeds([FLEETS, "a: &a {b: [1, 0x2, .5]}\nc: {<<: *a}\nd: |\n x"]),
    },
    Target { name: "pem", run: pem, seeds: || seeds(issued().map(|each| each.certificate + &each.key)) },
    Target { name: "certificate", run: certificate, seeds: || seeds(issued().iter().map(der)) },
];

fn duration(input: &[u8]) -> bool {
    as_text(input, |text| {
        let read = parse_duration(text);
        read.inspect(|read| {
            assert_eq!(parse_duration(&format!("{}s{}ns", read.as_secs(), read.subsec_nanos())), Ok(*read));
        })
        .is_ok()
    })
}

fn gates(input: &[u8]) -> bool {
    as_text(input, |text| {
        let read = text.parse::<Gates>();
        read.inspect(|gates| assert_eq!(gates.to_query().parse().ok(), Some(*gates))).is_ok()
    })
}

fn flag(input: &[u8]) -> bool {
    as_text(input, |text| parse_bool(text).is_ok() | text.parse::<Rate>().is_ok())
}

fn text(input: &[u8]) -> bool {
    let Ok(text) = decode_text(input) else { return false };
    // As PowerShell would save it.
    let saved: Vec<_> = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(decode_text(&saved).ok(), Some(text));
    true
}

fn yaml(input: &[u8]) -> bool {
    decode_text(input).is_ok_and(|text| yaml_documents(&text).is_ok() | manifest_documents(&text).is_ok())
}

/// Made afresh, so that no key is kept in the repository.
fn issued() -> [Issued; 3] {
    let lifetime = Duration::from_hours(24);
    let ca = Authority::new("ca", lifetime).expect("a CA");
    let server = ca.server(&["localhost", "127.0.0.1"], lifetime).expect("a server's");
    let own = Issued { certificate: ca.own().certificate.clone(), key: ca.own().key.clone() };
    [own, server, ca.client("matchmaker", lifetime).expect("a client's")]
}

fn der(issued: &Issued) -> CertificateDer<'static> {
    CertificateDer::from_pem_slice(issued.certificate.as_bytes()).expect("a certificate")
}

fn pem(input: &[u8]) -> bool {
    Expiry::in_pem(Role::Trusted, input);
    as_text(input, |text| Authority::from_pem(text, text).is_ok());
    !input.trim_ascii().is_empty() && tls::client_config(&[input], Some((input, input))).is_ok()
}

/// As a stranger's, and then as one that is pinned.
fn certificate(input: &[u8]) -> bool {
    use base64::{Engine as _, engine::general_purpose::STANDARD};

    let (leaf, mut trust) = (CertificateDer::from(input), Trust::default());
    tls::names(&leaf);
    Expiry::of(Role::Trusted, &leaf);
    assert!(trust.verify_client(&leaf, std::slice::from_ref(&leaf), UnixTime::now()).is_err());
    let pem = format!("-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----", STANDARD.encode(input));
    let is_read = trust.add_pem(pem.as_bytes()).is_ok();
    let _ = trust.verify_client(&leaf, &[], UnixTime::now());
    is_read
}
