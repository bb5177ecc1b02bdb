//! A checked request: what it asks for, with which options, where it may go and by when.

use tokio::time::Instant;
use usher_allocation::{Cause, Failure, LabelSelector, ValidRequest, Violation};
use usher_api::{Gate, keys};
use usher_kube::random;

use super::{ATTEMPT_LABEL, Options, Settings};
use crate::wire::{allocation::MultiClusterSetting, headers};

pub struct Request<'a> {
    pub namespace: &'a str,
    pub spec: ValidRequest,
    pub options: &'a Options,
    /// None if it is not routed by policy.
    pub policies: Option<LabelSelector>,
    pub began: Instant,
    pub deadline: Instant,
    /// Draws its order of clusters, which is then the same each time.
    pub seed: u64,
}

impl<'a> Request<'a> {
    pub fn new(
        namespace: &'a str,
        spec: usher_allocation::Request,
        multi_cluster: Option<MultiClusterSetting>,
        options: &'a Options,
        settings: &Settings,
    ) -> Result<Self, Failure> {
        let spec = check(spec, options, settings)?;
        let policies = policies_for(multi_cluster, options, settings)?;
        let began = Instant::now();
        let longest = began + settings.total_timeout + options.wait + options.time_to_acknowledge();
        let deadline = options.deadline.map_or(longest, |deadline| deadline.min(longest));
        let key = options.key.as_ref().filter(|_| policies.is_some());
        let seed = key.map_or_else(random::draw, |key| key.digest("").as_seed());
        Ok(Self { namespace, spec, options, policies, began, deadline, seed })
    }

    pub fn is_routed(&self) -> bool {
        self.policies.is_some()
    }

    /// Whether it has only this cluster, and no queue to wait in. A gateway that forwarded it has other clusters.
    pub fn has_nowhere_else(&self) -> bool {
        !self.is_routed() && self.options.forwarded.is_none() && self.options.wait.is_zero()
    }
}

/// Which policies a request is routed by. None if it stays in this cluster.
pub fn policies_for(
    setting: Option<MultiClusterSetting>,
    options: &Options,
    settings: &Settings,
) -> Result<Option<LabelSelector>, Violation> {
    match (setting, options.regions.field()) {
        _ if options.forwarded.is_some() => Ok(None),
        (Some(MultiClusterSetting { enabled: true, policy_selector }), _) => Ok(Some(policy_selector)),
        (Some(_), None) => Ok(None),
        (Some(_), Some(field)) => {
            let rule = "cannot apply while multiClusterSetting.enabled is false";
            Err(Violation::new(field, Cause::Forbidden, rule))
        }
        (None, field) => Ok((field.is_some() || settings.route_by_policy).then(LabelSelector::default)),
    }
}

/// Everything that is done to a spec before a cluster is asked.
pub fn check(
    mut spec: usher_allocation::Request,
    options: &Options,
    settings: &Settings,
) -> Result<ValidRequest, Vec<Violation>> {
    let forbidden = |field: &str, rule: &str| Err(vec![Violation::new(field, Cause::Forbidden, rule)]);
    if options.forwarded.is_some() {
        spec.metadata.labels.remove(ATTEMPT_LABEL);
    }
    if !settings.gates.enabled(Gate::CountsAndLists) {
        if options.actions_must_fit && !(spec.counters.is_empty() && spec.lists.is_empty()) {
            let rule = "actions cannot be made to fit without the feature gate CountsAndLists";
            return forbidden(headers::FIT, rule);
        }
        // The front door has the gate, so its caller relies on them.
        if options.forwarded.is_some() && spec.uses_counts_or_lists() {
            return forbidden("spec", "cannot use counters or lists without the feature gate CountsAndLists");
        }
        spec = spec.without_counts_and_lists();
    }
    let spec = if options.actions_must_fit { spec.validate_to_fit() } else { spec.validate() }?;
    if options.key.is_some() || options.needs_receipt() {
        spec.check_receipt_size().map_err(|violation| vec![violation])?;
    }
    let is_protected = |key: &&String| key.starts_with("agones.dev/") && !key.starts_with(keys::SDK_PREFIX);
    for (field, entries) in [("labels", &spec.metadata.labels), ("annotations", &spec.metadata.annotations)] {
        if settings.protect_agones_metadata
            && let Some(key) = entries.keys().find(is_protected)
        {
            let rule = format!("{key} belongs to the controllers, and cannot be set");
            return forbidden(&format!("spec.metadata.{field}"), &rule);
        }
    }
    Ok(spec)
}
