//! A Node's addresses and health, and since when this process has seen them so.

use std::{collections::BTreeMap, net::IpAddr};

use jiff::Timestamp;
use k8s_openapi::api::core::v1::NodeSpec;
use serde::{Deserialize, Deserializer, de::Error as _};
use serde_json::value::RawValue;
use smol_str::SmolStr;
use usher_api::{
    Address,
    node::{NodeSigns, Sign},
};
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
    /// The addresses that it was seen to lose with none in their place, and when.
    pub missing: Vec<(Address, Timestamp)>,
    pub signs: NodeSigns,
    pub first_seen: Timestamp,
    /// When it was first seen with a sign, while it has any.
    pub unhealthy_since: Timestamp,
    /// When each sign was seen to appear, by its ID. One that is older than this process has no entry.
    pub appeared: BTreeMap<(SmolStr, Option<SmolStr>), Timestamp>,
}

impl Node {
    /// The address that players should use.
    pub fn best_address(&self) -> Option<&Address> {
        ["ExternalDNS", "ExternalIP", "InternalDNS", "InternalIP"]
            .into_iter()
            .find_map(|kind| self.first_of(kind))
    }

    /// The first well-formed address of a kind. A node lists its primary IP family first.
    pub fn first_of(&self, kind: &str) -> Option<&Address> {
        self.addresses.iter().filter(|known| known.kind == kind).find(|known| {
            if kind.ends_with("IP") { is_ipv6(known).is_some() } else { !known.address.is_empty() }
        })
    }

    /// Carries over what was seen of the version before.
    pub fn succeed(&mut self, earlier: &Self) {
        let now = std::mem::replace(&mut self.first_seen, earlier.first_seen);
        let present = earlier.addresses.iter().map(|address| (address.clone(), now));
        self.missing = earlier.missing.iter().cloned().chain(present).collect();
        let known: Vec<_> = self.missing.iter().map(|(address, _)| address.clone()).collect();
        self.missing
            .retain(|(old, _)| !self.addresses.contains(old) && !is_superseded(old, &known, &self.addresses));

        if !earlier.signs.signs.is_empty() {
            self.unhealthy_since = earlier.unhealthy_since;
        }
        let appeared = |id| {
            let is_new = earlier.signs.signs.iter().all(|sign| sign.id() != id);
            let time = if is_new { now } else { *earlier.appeared.get(&id)? };
            Some((id, time))
        };
        self.appeared = self.signs.signs.iter().map(Sign::id).filter_map(appeared).collect();
    }

    pub fn read(json: &str) -> serde_json::Result<Self> {
        let Stored { metadata, spec, status } = serde_json::from_str(json)?;
        let now = clock::now();
        Ok(Self {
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
        })
    }
}

/// `None` for anything but an IP address.
pub fn is_ipv6(address: &Address) -> Option<bool> {
    address.address.parse().ok().as_ref().map(IpAddr::is_ipv6)
}

/// Whether `old` is not in `current`, which has one of the same kind and IP family that is not `known` yet.
pub fn is_superseded(old: &Address, known: &[Address], current: &[Address]) -> bool {
    let takes_its_place =
        |new: &Address| new.kind == old.kind && is_ipv6(new) == is_ipv6(old) && !known.contains(new);
    !current.contains(old) && current.iter().any(takes_its_place)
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
    spec: NodeSpec,
    status: Status,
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
