//! A Node's addresses.

use std::net::IpAddr;

use serde::Deserialize;
use smol_str::SmolStr;

use super::Metadata;
use crate::{cluster::ObjectKey, resources::Address};

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(from = "Stored")]
pub struct Node {
    pub key: ObjectKey,
    pub uid: SmolStr,
    pub version: SmolStr,
    pub deleting: bool,
    /// Tainted so that it runs the controllers and no games.
    pub is_system: bool,
    pub addresses: Vec<Address>,
}

impl Node {
    /// The address that players should use.
    pub fn best_address(&self) -> Option<&str> {
        ["ExternalDNS", "ExternalIP", "InternalDNS", "InternalIP"].into_iter().find_map(|kind| {
            let mut of_kind = self.addresses.iter().filter(|a| a.kind == kind).map(|a| a.address.as_str());
            of_kind.find(
                |text| if kind.ends_with("IP") { text.parse::<IpAddr>().is_ok() } else { !text.is_empty() },
            )
        })
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Stored {
    metadata: Metadata,
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
struct Spec {
    taints: Option<Vec<Taint>>,
}

#[derive(Deserialize)]
struct Taint {
    key: SmolStr,
}

#[derive(Default, Deserialize)]
struct Status {
    addresses: Option<Vec<Address>>,
}

impl From<Stored> for Node {
    fn from(Stored { metadata, spec, status }: Stored) -> Self {
        Self {
            key: metadata.key(),
            deleting: metadata.deletion_timestamp.is_some(),
            uid: metadata.uid,
            version: metadata.resource_version,
            is_system: spec.taints.iter().flatten().any(|taint| taint.key.starts_with("agones.dev/")),
            addresses: status.addresses.unwrap_or_default(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_best_address_is_the_most_public_one_that_is_well_formed() {
        let all = [
            ("Hostname", "node"),
            ("ExternalIP", "pending"),
            ("InternalIP", "fd00::1"),
            ("InternalDNS", "node.internal"),
            ("ExternalIP", "192.0.2.1"),
            ("ExternalDNS", "node.example.com"),
        ];
        for known in 1..=all.len() {
            let addresses = all[..known]
                .iter()
                .map(|&(kind, address)| Address { kind: kind.into(), address: address.into() });
            let node = Node { addresses: addresses.collect(), ..Node::default() };
            assert_eq!(node.best_address(), (known > 2).then_some(all[known - 1].1));
        }
    }
}
