//! A Node's addresses and health, and since when this process has seen them so.

use std::net::IpAddr;

use jiff::Timestamp;
use serde::{Deserialize, Deserializer, de::Error as _};
use serde_json::value::RawValue;
use smol_str::SmolStr;
use usher_api::{Address, node::NodeSigns};
use usher_kube::{ObjectKey, clock};

use super::Metadata;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Node {
    pub key: ObjectKey,
    pub uid: SmolStr,
    pub version: SmolStr,
    pub deleting: bool,
    /// Tainted so that it runs the controllers and no games.
    pub is_system: bool,
    pub addresses: Vec<Address>,
    /// Since when it has been seen without an external address, while it has none.
    pub private_since: Option<Timestamp>,
    /// Whether it has ever been seen with one.
    pub was_external: bool,
    pub signs: NodeSigns,
    pub first_seen: Timestamp,
    /// When it was first seen with a sign, while it has any.
    pub unhealthy_since: Timestamp,
    /// When it was last seen to become less healthy.
    pub worsened: Option<Timestamp>,
}

impl Node {
    /// The address that players should use.
    pub fn best_address(&self) -> Option<&Address> {
        ["ExternalDNS", "ExternalIP", "InternalDNS", "InternalIP"].into_iter().find_map(|kind| {
            self.addresses.iter().filter(|known| known.kind == kind).find(|Address { address, .. }| {
                if kind.ends_with("IP") { address.parse::<IpAddr>().is_ok() } else { !address.is_empty() }
            })
        })
    }

    /// Carries over what was seen of the version before.
    pub fn succeed(&mut self, earlier: &Self) {
        self.private_since = self.private_since.map(|now| earlier.private_since.unwrap_or(now));
        self.was_external |= earlier.was_external;
        if !earlier.signs.signs.is_empty() {
            self.unhealthy_since = earlier.unhealthy_since;
        }
        let is_worse = self.signs.health() > earlier.signs.health();
        self.worsened = if is_worse { Some(self.first_seen) } else { earlier.worsened };
        self.first_seen = earlier.first_seen;
    }

    pub fn read(json: &str) -> serde_json::Result<Self> {
        let Stored { metadata, spec, status } = serde_json::from_str(json)?;
        let now = clock::now();
        let mut node = Self {
            key: metadata.key(),
            deleting: metadata.deletion_timestamp.is_some(),
            uid: metadata.uid,
            version: metadata.resource_version,
            is_system: spec.taints.iter().flatten().any(|taint| taint.key.starts_with("agones.dev/")),
            addresses: status.addresses.unwrap_or_default(),
            signs: serde_json::from_str(json)?,
            first_seen: now,
            unhealthy_since: now,
            ..Self::default()
        };
        node.was_external = node.best_address().is_some_and(Address::is_external);
        node.private_since = (!node.was_external).then_some(now);
        Ok(node)
    }
}

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        Self::read(<&RawValue>::deserialize(input)?.get()).map_err(D::Error::custom)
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
            assert_eq!(
                node.best_address().map(|best| best.address.as_str()),
                (known > 2).then_some(all[known - 1].1)
            );
        }
    }
}
