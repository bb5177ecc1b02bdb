//! An autoscaler's defaults, and the settings that its spec and annotations spell as text.

use std::time::Duration;

use kube::ResourceExt as _;

use super::{AutoscalerSync, ChainEntry, FleetAutoscaler};
use crate::{DurationError, IntOrString, demand::Goal, parse_bool, parse_duration};

/// Annotation on autoscalers: `"true"` to grow the Fleet as it is used, without waiting for the next interval.
pub const SCALE_ON_ALLOCATION: &str = "usher.dev/scale-on-allocation";
/// Annotation on autoscalers: how long a smaller size must have been enough before the Fleet shrinks to it.
pub const SCALE_DOWN_WINDOW: &str = "usher.dev/scale-down-window";
/// Annotation on autoscalers: `"true"` to keep nothing spare while nothing is in use or asked for.
pub const SCALE_TO_ZERO: &str = "usher.dev/scale-to-zero";
/// Annotation on autoscalers: `"false"` for refused requests not to grow the Fleet.
pub const FOLLOW_DEMAND: &str = "usher.dev/follow-demand";
/// Annotation on autoscalers: the share of requests that should find a server, such as `99.9%`.
pub const SERVICE_LEVEL: &str = "usher.dev/service-level";
/// Annotation on autoscalers: `"true"` to keep enough spare for the loss of any one other cluster.
pub const FAILOVER_HEADROOM: &str = "usher.dev/failover-headroom";

pub const FIXED_INTERVAL: &str = "FixedInterval";
const DEFAULT_SECONDS: i32 = 30;

impl FleetAutoscaler {
    /// For creates and updates alike.
    pub fn apply_defaults(&mut self) {
        let sync = self.spec.sync.get_or_insert_with(AutoscalerSync::default);
        if sync.kind.is_empty() {
            sync.kind = FIXED_INTERVAL.to_owned();
        }
        if sync.fixed_interval.seconds == 0 {
            sync.fixed_interval.seconds = DEFAULT_SECONDS;
        }
    }

    /// The time between evaluations. It is sound even for an object that no webhook has seen.
    pub fn interval(&self) -> Duration {
        let seconds = self.spec.sync.as_ref().map(|sync| sync.fixed_interval.seconds).filter(|&s| s > 0);
        Duration::from_secs(seconds.unwrap_or(DEFAULT_SECONDS).unsigned_abs().into())
    }

    pub fn scales_on_allocation(&self) -> Result<bool, String> {
        self.switch(SCALE_ON_ALLOCATION, false)
    }

    pub fn scales_to_zero(&self) -> Result<bool, String> {
        self.switch(SCALE_TO_ZERO, false)
    }

    /// A malformed annotation asks for nothing, and so leaves the plain policy.
    pub fn goal(&self) -> Goal {
        Goal {
            follows_refusals: self.switch(FOLLOW_DEMAND, true) == Ok(true),
            service_level: self.service_level().unwrap_or_default(),
            keeps_headroom: self.switch(FAILOVER_HEADROOM, false) == Ok(true),
        }
    }

    /// Each of usher's annotations that is malformed, with the reason.
    pub fn annotation_faults(&self) -> impl Iterator<Item = (&'static str, String)> {
        let switches = [SCALE_ON_ALLOCATION, SCALE_TO_ZERO, FOLLOW_DEMAND, FAILOVER_HEADROOM];
        let others = [
            (SCALE_DOWN_WINDOW, self.scale_down_window().err().map(|error| error.to_string())),
            (SERVICE_LEVEL, self.service_level().err()),
        ];
        let all = switches.map(|key| (key, self.switch(key, false).err())).into_iter().chain(others);
        all.filter_map(|(key, fault)| Some((key, fault?)))
    }

    fn switch(&self, key: &str, unset: bool) -> Result<bool, String> {
        self.annotations().get(key).map_or(Ok(unset), |text| parse_bool(text))
    }

    fn service_level(&self) -> Result<Option<f64>, String> {
        let Some(text) = self.annotations().get(SERVICE_LEVEL) else { return Ok(None) };
        // Without the sign, 0.99 could be a share or a percentage.
        match text.trim().strip_suffix('%').map(|number| number.trim_end().parse::<f64>()) {
            Some(Ok(percent @ 50.0..=99.999)) => Ok(Some(percent / 100.0)),
            _ => Err("must be a percentage from 50% to 99.999%, such as 99.9%".to_owned()),
        }
    }

    pub fn scale_down_window(&self) -> Result<Duration, DurationError> {
        self.annotations().get(SCALE_DOWN_WINDOW).map_or(Ok(Duration::ZERO), |text| parse_duration(text))
    }
}

impl ChainEntry {
    /// Its `id`, or else its `index` in the chain.
    pub fn name(&self, index: usize) -> String {
        if self.id.is_empty() { index.to_string() } else { self.id.clone() }
    }
}

/// How much a policy keeps spare.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BufferSize {
    Fixed(i64),
    /// A share of the whole, from 1 to 99.
    Percent(i64),
}

impl BufferSize {
    pub fn parse(size: &IntOrString) -> Result<Self, &'static str> {
        match size {
            IntOrString::Int(count @ 0..) => Ok(Self::Fixed((*count).into())),
            IntOrString::Int(_) => Err("must not be negative"),
            IntOrString::String(text) => match text.strip_suffix('%').map(str::parse) {
                Some(Ok(percent @ 1..=99)) => Ok(Self::Percent(percent)),
                _ => Err("must be a number without quotes, or a percentage from 1% to 99%"),
            },
        }
    }

    /// What to keep spare while `used` is taken.
    pub fn beside(self, used: i128) -> i128 {
        match self {
            Self::Fixed(count) => count.into(),
            Self::Percent(percent) => {
                let rest = i128::from(100 - percent);
                (used * 100 + rest - 1) / rest - used
            }
        }
    }
}
