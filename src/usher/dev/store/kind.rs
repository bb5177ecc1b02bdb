//! The kinds that the store holds, and what the API server does differently for each.

use strum::{EnumCount, EnumIter, EnumString, IntoStaticStr};

/// A kind of object that the store holds, spelled as in a manifest.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, EnumCount, EnumIter, EnumString, IntoStaticStr,
)]
pub enum Kind {
    Namespace,
    Node,
    Pod,
    Secret,
    ConfigMap,
    Event,
    Lease,
    GameServer,
    GameServerSet,
    Fleet,
    FleetAutoscaler,
    GameServerAllocationPolicy,
}

/// Every kind here is served at this one version.
pub const VERSION: &str = "v1";

impl Kind {
    pub fn name(self) -> &'static str {
        self.into()
    }

    pub fn plural(self) -> &'static str {
        self.resource_names().0
    }

    pub fn short_names(self) -> &'static [&'static str] {
        self.resource_names().1
    }

    fn resource_names(self) -> (&'static str, &'static [&'static str]) {
        match self {
            Self::Namespace => ("namespaces", &["ns"]),
            Self::Node => ("nodes", &["no"]),
            Self::Pod => ("pods", &["po"]),
            Self::Secret => ("secrets", &[]),
            Self::ConfigMap => ("configmaps", &["cm"]),
            Self::Event => ("events", &["ev"]),
            Self::Lease => ("leases", &[]),
            Self::GameServer => ("gameservers", &["gs"]),
            Self::GameServerSet => ("gameserversets", &["gss", "gsset"]),
            Self::Fleet => ("fleets", &["flt"]),
            Self::FleetAutoscaler => ("fleetautoscalers", &["fas"]),
            Self::GameServerAllocationPolicy => ("gameserverallocationpolicies", &["gsap"]),
        }
    }

    pub fn api_version(self) -> &'static str {
        match self {
            Self::Namespace | Self::Node | Self::Pod | Self::Secret | Self::ConfigMap | Self::Event => {
                VERSION
            }
            Self::Lease => "coordination.k8s.io/v1",
            Self::GameServer | Self::GameServerSet | Self::Fleet => "agones.dev/v1",
            Self::FleetAutoscaler => "autoscaling.agones.dev/v1",
            Self::GameServerAllocationPolicy => "multicluster.agones.dev/v1",
        }
    }

    /// Empty for the core group.
    pub fn group(self) -> &'static str {
        self.api_version().split_once('/').map_or("", |(group, _)| group)
    }

    pub fn is_custom(self) -> bool {
        self.group().ends_with("agones.dev")
    }

    pub fn is_namespaced(self) -> bool {
        !matches!(self, Self::Namespace | Self::Node)
    }

    /// Whether status is written only through its own path. A GameServer's is not, on purpose: one write
    /// changes its metadata and its state together.
    pub fn has_status_subresource(self) -> bool {
        use Kind::*;
        matches!(self, Namespace | Node | Pod | GameServerSet | Fleet | FleetAutoscaler)
    }

    pub fn has_generation(self) -> bool {
        self.is_custom() || self == Self::Pod
    }

    /// Whether a replace must say which version it replaces.
    pub fn requires_version(self) -> bool {
        self.is_custom() || self == Self::Lease
    }

    /// The field of `spec` and of `status` behind the scale subresource, if there is one.
    pub fn scale_field(self) -> Option<&'static str> {
        match self {
            Self::GameServer => Some("immutableReplicas"),
            Self::GameServerSet | Self::Fleet => Some("replicas"),
            _ => None,
        }
    }

    /// What a field selector may name, beside `metadata.name` and `metadata.namespace`.
    pub fn selectable_fields(self) -> &'static [&'static str] {
        match self {
            Self::Pod => &["spec.nodeName", "status.phase"],
            Self::Secret => &["type"],
            Self::Event => &[
                "involvedObject.kind",
                "involvedObject.name",
                "involvedObject.namespace",
                "involvedObject.uid",
                "reason",
                "type",
            ],
            Self::GameServer => &["status.nodeName", "status.state"],
            _ => &[],
        }
    }
}
