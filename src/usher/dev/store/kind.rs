//! The kinds that the store holds, and what the API server does differently for each.

/// A kind of object that the store holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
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
    pub const ALL: [Self; 12] = [
        Self::Namespace,
        Self::Node,
        Self::Pod,
        Self::Secret,
        Self::ConfigMap,
        Self::Event,
        Self::Lease,
        Self::GameServer,
        Self::GameServerSet,
        Self::Fleet,
        Self::FleetAutoscaler,
        Self::GameServerAllocationPolicy,
    ];

    /// The kind that a manifest calls `name`.
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.name() == name)
    }

    fn names(self) -> (&'static str, &'static str, &'static [&'static str]) {
        match self {
            Self::Namespace => ("Namespace", "namespaces", &["ns"]),
            Self::Node => ("Node", "nodes", &["no"]),
            Self::Pod => ("Pod", "pods", &["po"]),
            Self::Secret => ("Secret", "secrets", &[]),
            Self::ConfigMap => ("ConfigMap", "configmaps", &["cm"]),
            Self::Event => ("Event", "events", &["ev"]),
            Self::Lease => ("Lease", "leases", &[]),
            Self::GameServer => ("GameServer", "gameservers", &["gs"]),
            Self::GameServerSet => ("GameServerSet", "gameserversets", &["gss", "gsset"]),
            Self::Fleet => ("Fleet", "fleets", &["flt"]),
            Self::FleetAutoscaler => ("FleetAutoscaler", "fleetautoscalers", &["fas"]),
            Self::GameServerAllocationPolicy => {
                ("GameServerAllocationPolicy", "gameserverallocationpolicies", &["gsap"])
            }
        }
    }

    pub fn name(self) -> &'static str {
        self.names().0
    }

    pub fn plural(self) -> &'static str {
        self.names().1
    }

    pub fn short_names(self) -> &'static [&'static str] {
        self.names().2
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
