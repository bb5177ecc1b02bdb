//! How each cluster and region stands, from what this gateway already knows. Nothing here calls anyone.

use std::collections::BTreeMap;

use super::{
    Error, Reason, Router,
    directory::{Target, Way},
};
use crate::wire::pb::usher::{self as pb, Health};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Condition {
    Healthy,
    Drained,
    Failing(String),
}

impl Condition {
    /// Why it takes no new match.
    pub fn trouble(self) -> Option<String> {
        match self {
            Self::Healthy => None,
            Self::Drained => Some(Reason::DRAINED.to_owned()),
            Self::Failing(reason) => Some(reason),
        }
    }

    fn describe(self, cluster: pb::Cluster) -> pb::Cluster {
        let health = match self {
            Self::Healthy => Health::Healthy,
            Self::Drained => Health::Drained,
            Self::Failing(_) => Health::Failing,
        };
        pb::Cluster { health: health.into(), reason: self.trouble().unwrap_or_default(), ..cluster }
    }
}

impl Router {
    pub fn condition_here(&self, namespace: &str) -> Condition {
        match self.trouble_here() {
            Some(trouble) => Condition::Failing(trouble),
            None if self.0.directory.drains().cover(namespace) => Condition::Drained,
            None => Condition::Healthy,
        }
    }

    pub(super) fn trouble_here(&self) -> Option<String> {
        self.allocator().vitals().usable().err().map(|error| error.to_string())
    }

    /// That of its best endpoint. A remote's drain is known from its last health check.
    pub fn condition(&self, target: &Target) -> Condition {
        let namespace = &target.policy.connection.namespace;
        let of_remote = |remote: &std::sync::Arc<super::remote::Remote>| match remote.trouble() {
            Some(reason) => Condition::Failing(reason),
            None if remote.is_drained(namespace) => Condition::Drained,
            None => Condition::Healthy,
        };
        match &target.way {
            Way::Local => self.condition_here(namespace),
            Way::Remote(remotes) => remotes.iter().map(of_remote).min().unwrap_or(Condition::Healthy),
            Way::Pending => Condition::Failing(Reason::PENDING.to_owned()),
            Way::Broken(reason) => Condition::Failing(reason.clone()),
        }
    }

    pub(super) fn describe_here(&self, namespace: &str) -> pb::Cluster {
        let cluster =
            pb::Cluster { name: self.0.settings.cluster_name.to_string(), ..pb::Cluster::default() };
        self.condition_here(namespace).describe(cluster)
    }

    pub(super) fn describe(&self, target: &Target) -> pb::Cluster {
        let policy = &target.policy;
        let cluster = pb::Cluster {
            name: policy.cluster.to_string(),
            region: policy.region.to_string(),
            priority: policy.priority,
            weight: policy.weight.try_into().unwrap_or(i64::MAX),
            health: Health::Disabled.into(),
            reason: Reason::UNUSED.to_owned(),
        };
        if policy.weight == 0 { cluster } else { self.condition(target).describe(cluster) }
    }

    /// The regions of a namespace's policies, by name.
    pub async fn regions(&self, namespace: &str) -> Result<Vec<pb::Region>, Error> {
        let targets = self.0.directory.targets_in(namespace).await?;
        let mut regions: BTreeMap<&str, pb::Region> = BTreeMap::new();
        for target in targets.iter() {
            let (cluster, name) = (self.describe(target), &*target.policy.region);
            let first =
                || pb::Region { name: name.to_owned(), health: cluster.health, ..pb::Region::default() };
            let region = regions.entry(name).or_insert_with(first);
            // The values are numbered from the best.
            region.health = region.health.min(cluster.health);
            region.clusters.push(cluster);
            for address in &target.policy.ping_addresses {
                if !region.ping_addresses.contains(address) {
                    region.ping_addresses.push(address.clone());
                }
            }
        }
        Ok(regions.into_values().collect())
    }
}
