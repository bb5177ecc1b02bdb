//! What an operator chooses for the controllers.

use std::{collections::BTreeMap, num::NonZeroUsize, ops::RangeInclusive, time::Duration};

use usher_api::{DEFAULT_PORT_RANGE, Gates, VERSION};

/// The port on which every sidecar answers the kubelet's probes, unless it is told another.
pub const DEFAULT_HEALTH_PORT: u16 = 8080;

#[derive(Clone, Debug)]
pub struct Settings {
    pub gates: Gates,
    /// The host ports to hand out, by the name of their range. Ranges do not overlap.
    pub port_ranges: BTreeMap<String, RangeInclusive<u16>>,
    pub sidecar: Sidecar,
    /// How many objects of each kind are worked on at once.
    pub workers: NonZeroUsize,
    pub creations: Batch,
    pub deletions: Batch,
    /// A set creates no more servers while this many of its own are on their way.
    pub max_pending: NonZeroUsize,
}

/// How many servers a set changes in one reconcile, and how many of those at once.
#[derive(Clone, Copy, Debug)]
pub struct Batch {
    pub size: NonZeroUsize,
    pub parallelism: NonZeroUsize,
}

#[derive(Clone, Debug)]
pub struct Sidecar {
    pub image: String,
    pub always_pull: bool,
    /// Quantities, by resource name.
    pub requests: BTreeMap<&'static str, String>,
    pub limits: BTreeMap<&'static str, String>,
    pub run_as_user: u32,
    /// The least time between two of its writes of labels, counters and the like.
    pub write_interval: Duration,
    pub health_port: u16,
    /// The account of a Pod whose template names none.
    pub service_account: String,
}

impl Default for Settings {
    fn default() -> Self {
        let count = |n| NonZeroUsize::new(n).unwrap_or(NonZeroUsize::MIN);
        let batch = Batch { size: count(64), parallelism: count(16) };
        Self {
            gates: Gates::default(),
            port_ranges: [(DEFAULT_PORT_RANGE.into(), 7000..=8000)].into(),
            sidecar: Sidecar {
                image: format!("usher:{VERSION}"),
                always_pull: false,
                requests: BTreeMap::new(),
                limits: BTreeMap::new(),
                run_as_user: 1000,
                write_interval: Duration::from_millis(500),
                health_port: DEFAULT_HEALTH_PORT,
                service_account: "agones-sdk".into(),
            },
            workers: count(32),
            creations: batch,
            deletions: batch,
            max_pending: count(5000),
        }
    }
}
