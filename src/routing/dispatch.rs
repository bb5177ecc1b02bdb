//! One request: checked, sent here or by policy, and sent again while its caller is willing to wait.

use std::time::Duration;

use tokio::time::{Instant, sleep, timeout_at};

use super::{
    ATTEMPT_LABEL, Call, Error, Routed, Router,
    outcome::{Failure, Outcome},
    plan::plan,
    retry::put_receipt_first,
    walk::{Shortfall, Walk},
};
use crate::{
    allocation::{Cause, Inquiry, Key, LabelSelector, Request, ValidRequest, Violation},
    ambient,
    resources::keys,
    wire::headers::Certainty,
};

/// How long a request with nowhere else to go waits out the API server's `Retry-After`.
const THROTTLE_PATIENCE: Duration = Duration::from_secs(3);
const FIRST_POLL: Duration = Duration::from_millis(25);
const LONGEST_POLL: Duration = Duration::from_millis(400);

impl Router {
    pub(super) async fn dispatch(&self, inquiry: Inquiry, call: &Call) -> Result<Routed, Error> {
        let policy_selector = match inquiry.multi_cluster {
            _ if call.forwarded.is_some() => None,
            Some(setting) => setting.enabled.then_some(setting.policy_selector),
            None => self.0.settings.route_by_policy.then(LabelSelector::default),
        };
        let mut timer = self.0.metrics.time_request(policy_selector.is_some(), inquiry.request.scheduling);
        let request = self.check(inquiry.request, call);
        let result = match &request {
            Ok(request) => self.route(&inquiry.namespace, policy_selector, request, call).await,
            Err(violations) => Err(Error::Invalid(violations.clone())),
        };
        timer.finish(&result, &inquiry.namespace, request.as_ref().ok(), call.forwarded.is_some());
        if let (Some(witness), Ok(routed)) = (&call.witness, &result) {
            witness.saw(routed);
        }
        result
    }

    /// Everything that is done to a request before a cluster is asked, which is all that a dry run does.
    pub fn check(&self, mut request: Request, call: &Call) -> Result<ValidRequest, Vec<Violation>> {
        if call.forwarded.is_some() {
            request.metadata.labels.remove(ATTEMPT_LABEL);
        }
        if !self.0.settings.counts_and_lists {
            request = request.without_counts_and_lists();
        }
        let request = if call.actions_must_fit { request.where_actions_fit() } else { request }.validate()?;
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

    async fn route(
        &self,
        namespace: &str,
        policy_selector: Option<LabelSelector>,
        request: &ValidRequest,
        call: &Call,
    ) -> Result<Routed, Error> {
        let began = Instant::now();
        let longest = began + self.0.settings.total_timeout + call.wait;
        let deadline = call.deadline.map_or(longest, |deadline| deadline.min(longest));
        let mut poll = FIRST_POLL;
        loop {
            let result = match &policy_selector {
                Some(selector) => self.by_policy(namespace, selector, request, call, deadline).await,
                None => self.here(namespace, request, call, deadline).await,
            };
            let Shortfall { error, may_repeat, retry_after } = match result {
                Ok(routed) => return Ok(routed),
                Err(shortfall) => shortfall,
            };
            // A gateway that forwarded the request has other clusters to try, and does its own waiting.
            let (pause, patience) = match retry_after {
                Some(pause) if call.forwarded.is_none() => (pause, call.wait.max(THROTTLE_PATIENCE)),
                _ => (poll.min(call.wait.saturating_sub(began.elapsed())), call.wait),
            };
            let is_worth_it = began.elapsed() < patience
                && pause <= patience
                && Instant::now() + pause + FIRST_POLL < deadline;
            if !(may_repeat && is_worth_it) || call.left.is_cancelled() {
                return Err(error);
            }
            sleep(pause).await;
            poll = LONGEST_POLL.min(poll * 2);
        }
    }

    async fn by_policy(
        &self,
        namespace: &str,
        selector: &LabelSelector,
        request: &ValidRequest,
        call: &Call,
        deadline: Instant,
    ) -> Result<Routed, Shortfall> {
        let mut violations = selector.violations("spec.multiClusterSetting.policySelector");
        if namespace.is_empty() {
            violations.push(Violation::new("namespace", Cause::Required, "must name where the policies are"));
        }
        if !violations.is_empty() {
            return Err(Error::Invalid(violations).into());
        }
        let targets = self.0.directory.targets_in(namespace).await?;
        let selected: Vec<_> =
            targets.iter().filter(|target| selector.matches(&target.policy.labels)).cloned().collect();
        if selected.is_empty() {
            return Err(Error::NoPolicy.into());
        }
        let seed = call.key.as_ref().map_or_else(ambient::random, |key| key.digest("").as_seed());
        let mut plan = plan(selected, |target| &target.policy, seed);
        if let Some(key) = call.key.as_ref().filter(|_| call.is_retry && plan.len() > 1) {
            put_receipt_first(self, &mut plan, key, deadline).await;
        }
        Walk::new(self, &plan, request, call, deadline).run().await
    }

    async fn here(
        &self,
        namespace: &str,
        request: &ValidRequest,
        call: &Call,
        deadline: Instant,
    ) -> Result<Routed, Shortfall> {
        let unavailable = |failure: Failure, certainty: Option<Certainty>| Shortfall {
            error: Error::Unavailable { message: failure.reason, certainty },
            may_repeat: certainty.is_some(),
            retry_after: failure.retry_after,
        };
        Err(match self.allocate_locally(namespace, request, call, deadline).await {
            Outcome::Allocated(allocation) => {
                let (source, cluster) = ("local".to_owned(), self.0.settings.cluster_name.clone());
                let (allocation, namespace) = (*allocation, namespace.to_owned());
                return Ok(Routed { allocation, source, cluster, namespace, passed_over: Vec::new() });
            }
            Outcome::Full => Shortfall { error: Error::Full, may_repeat: true, retry_after: None },
            Outcome::NotWritten(failure) if failure.is_clusters_fault => {
                unavailable(failure, Some(Certainty::NotWritten))
            }
            Outcome::NotWritten(failure) => unavailable(failure, Some(Certainty::Declined)),
            Outcome::Unknown(failure) if Instant::now() >= deadline => {
                Error::DeadlineExceeded(failure.reason).into()
            }
            Outcome::Unknown(failure) => unavailable(failure, None),
            Outcome::KeyRefused { message, may_retry } => Error::KeyRefused { message, may_retry }.into(),
        })
    }

    pub(super) async fn allocate_for_policy(
        &self,
        namespace: &str,
        request: &ValidRequest,
        call: &Call,
        deadline: Instant,
    ) -> Outcome {
        match self.0.local_places.try_acquire() {
            Ok(_place) => self.allocate_locally(namespace, request, call, deadline).await,
            Err(_) => Outcome::NotWritten(Failure::of_cluster("too many calls to it are in flight")),
        }
    }

    async fn allocate_locally(
        &self,
        namespace: &str,
        request: &ValidRequest,
        call: &Call,
        deadline: Instant,
    ) -> Outcome {
        if Instant::now() >= deadline {
            return Outcome::Unknown(Failure::of_request("no time was left"));
        }
        let allocator = &self.0.allocator;
        let allocating = async {
            match call.key.clone().or_else(|| call.forwarded.map(|_| Key::random())) {
                Some(key) => allocator.allocate_keyed(namespace, request, &key, call.forwarded).await,
                None => allocator.allocate_unkeyed(namespace, request).await,
            }
        };
        match timeout_at(deadline, allocating).await {
            Ok(result) => Outcome::of_local(result),
            Err(_) => Outcome::Unknown(Failure::of_request("the API server did not confirm in time")),
        }
    }
}
