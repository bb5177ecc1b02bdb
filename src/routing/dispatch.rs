//! One request, from its arrival to its verdict.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::{ATTEMPT_LABEL, Call, Error, Pass, Routed, Router, errand::Errand, shortfall::Shortfall};
use crate::{
    allocation::{
        Cause, Inquiry, LabelSelector, MultiClusterSetting, Request, Selector, ValidRequest, Violation,
    },
    resources::keys,
    wire::headers,
};

/// How long a request with nowhere else to go waits out the API server's `Retry-After`.
const THROTTLE_PATIENCE: Duration = Duration::from_secs(3);

impl Router {
    pub(super) async fn dispatch(
        &self,
        inquiry: Box<Inquiry>,
        call: &Call,
        pass: Pass,
    ) -> Result<Routed, Error> {
        let Inquiry { namespace, multi_cluster, request } = *{ inquiry };
        let policies = self.policies_for(multi_cluster, call);
        let mut timer = self.0.metrics.time_request(matches!(policies, Ok(Some(_))), request.scheduling);
        let request = self.check(request, call);
        let result = match (&request, policies) {
            (Err(violations), _) => Err(Error::Invalid(violations.clone())),
            (_, Err(violation)) => Err(violation.into()),
            (Ok(request), Ok(policies)) => {
                let errand = Errand::new(self, &namespace, policies, request, call);
                // Both are boxed, so that a request which waits holds no memory for a walk meanwhile.
                if call.wait.is_zero() {
                    Box::pin(run(errand)).await
                } else {
                    Box::pin(errand.wait(pass)).await
                }
            }
        };
        timer.finish(&result, &namespace, request.as_ref().ok(), call.forwarded.is_some());
        if let (Some(witness), Ok(routed)) = (&call.witness, &result) {
            witness.saw(routed);
        }
        result
    }

    /// Which policies a request is routed by. None if it stays in this cluster.
    pub(super) fn policies_for(
        &self,
        setting: Option<MultiClusterSetting>,
        call: &Call,
    ) -> Result<Option<LabelSelector>, Violation> {
        match (setting, call.regions.field()) {
            _ if call.forwarded.is_some() => Ok(None),
            (Some(MultiClusterSetting { enabled: true, policy_selector }), _) => Ok(Some(policy_selector)),
            (Some(_), None) => Ok(None),
            (Some(_), Some(field)) => Err(Violation::new(
                field,
                Cause::Forbidden,
                "cannot apply while multiClusterSetting.enabled is false",
            )),
            (None, field) => {
                Ok((field.is_some() || self.0.settings.route_by_policy).then(LabelSelector::default))
            }
        }
    }

    /// Everything that is done to a request before a cluster is asked.
    pub fn check(&self, mut request: Request, call: &Call) -> Result<ValidRequest, Vec<Violation>> {
        if call.forwarded.is_some() {
            request.metadata.labels.remove(ATTEMPT_LABEL);
        }
        if !self.0.settings.counts_and_lists {
            if call.actions_must_fit && !(request.counters.is_empty() && request.lists.is_empty()) {
                let rule = "actions cannot be made to fit without the feature gate CountsAndLists";
                return Err(vec![Violation::new(headers::FIT, Cause::Forbidden, rule)]);
            }
            // The front door has the gate, so its caller relies on them.
            if call.forwarded.is_some() && request.selectors.iter().any(Selector::tests_counts_or_lists) {
                let rule = "cannot test counters or lists without the feature gate CountsAndLists";
                return Err(vec![Violation::new("spec.selectors", Cause::Forbidden, rule)]);
            }
            request = request.without_counts_and_lists();
        }
        let request = if call.actions_must_fit { request.validate_to_fit() } else { request.validate() }?;
        let metadata = [("labels", &request.metadata.labels), ("annotations", &request.metadata.annotations)];
        for (field, entries) in metadata.into_iter().filter(|_| self.0.settings.protect_agones_metadata) {
            if let Some(key) = entries
                .keys()
                .find(|key| key.starts_with("agones.dev/") && !key.starts_with(keys::SDK_PREFIX))
            {
                let message = format!("{key} belongs to the controllers, and cannot be set");
                return Err(vec![Violation::new(
                    format!("spec.metadata.{field}"),
                    Cause::Forbidden,
                    message,
                )]);
            }
        }
        Ok(request)
    }
}

/// Tries each cluster once, and again only if an API server has asked for a short pause.
async fn run(errand: Errand<'_>) -> Result<Routed, Error> {
    loop {
        let plan = errand.first_plan().await?;
        let Shortfall { error, may_repeat, retry_after, .. } = match errand.follow(&plan).await {
            Ok(routed) => return Ok(routed),
            Err(shortfall) => shortfall,
        };
        // A gateway that forwarded the request has other clusters to try.
        let is_patient = may_repeat
            && errand.call.forwarded.is_none()
            && !errand.call.left.is_cancelled()
            && errand.began.elapsed() < THROTTLE_PATIENCE;
        match retry_after
            .filter(|pause| *pause <= THROTTLE_PATIENCE && Instant::now() + *pause < errand.deadline)
        {
            Some(pause) if is_patient => sleep(pause).await,
            _ => return Err(error),
        }
    }
}
