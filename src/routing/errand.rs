//! A checked request: where it may go, by when, and one try at going there.

use std::{collections::BTreeSet, sync::Arc};

use tokio::time::Instant;

use super::{
    Call, Error, Reason, Routed, Router, directory::Target, plan::plan, regions::Rank,
    retry::put_receipt_first, shortfall::Shortfall, walk::Walk,
};
use crate::{
    allocation::{Cause, LabelSelector, ValidRequest, Violation},
    ambient,
};

pub struct Errand<'a> {
    pub router: &'a Router,
    pub namespace: &'a str,
    /// None if it is not routed by policy.
    pub policies: Option<LabelSelector>,
    pub request: &'a ValidRequest,
    pub call: &'a Call,
    pub began: Instant,
    pub deadline: Instant,
    /// Draws its order of clusters, which is then the same each time.
    seed: u64,
}

pub enum Plan {
    /// The request's own namespace, in this cluster.
    Here,
    Clusters(Vec<Arc<Target>>),
}

/// A namespace's policies, as one request sees them.
pub struct Sorted {
    /// In the order to try them.
    pub tried: Vec<(Arc<Target>, Rank)>,
    pub left_out: Vec<(Arc<Target>, String)>,
}

impl<'a> Errand<'a> {
    pub fn new(
        router: &'a Router,
        namespace: &'a str,
        policies: Option<LabelSelector>,
        request: &'a ValidRequest,
        call: &'a Call,
    ) -> Self {
        let began = Instant::now();
        let longest = began + router.0.settings.total_timeout + call.wait + call.time_to_acknowledge();
        let deadline = call.deadline.map_or(longest, |deadline| deadline.min(longest));
        let key = call.key.as_ref().filter(|_| policies.is_some());
        let seed = key.map_or_else(ambient::random, |key| key.digest("").as_seed());
        Self { router, namespace, policies, request, call, began, deadline, seed }
    }

    /// By the policies as they are now.
    pub async fn plan(&self) -> Result<Plan, Error> {
        let Some(selector) = &self.policies else { return Ok(Plan::Here) };
        let Sorted { tried, left_out } = self.sort(selector).await?;
        match self.call.regions.field() {
            Some(field) if tried.is_empty() => Err(nowhere_to_go(field, &left_out).into()),
            _ => Ok(Plan::Clusters(tried.into_iter().map(|(target, _)| target).collect())),
        }
    }

    /// The same, but a marked retry goes first to the cluster that has its receipt.
    pub async fn first_plan(&self) -> Result<Plan, Error> {
        let mut plan = self.plan().await?;
        if let (Plan::Clusters(targets), Some(key)) = (&mut plan, &self.call.key)
            && self.call.is_retry
            && targets.len() > 1
        {
            Box::pin(put_receipt_first(self.router, targets, key, self.deadline)).await;
        }
        Ok(plan)
    }

    pub async fn follow(&self, plan: &Plan) -> Result<Routed, Shortfall> {
        let Self { router, request, call, deadline, .. } = *self;
        match plan {
            Plan::Here => router.here(self.namespace, request, call, deadline).await,
            Plan::Clusters(targets) => {
                Box::pin(Walk::new(router, targets, request, call, deadline).run()).await
            }
        }
    }

    pub async fn sort(&self, selector: &LabelSelector) -> Result<Sorted, Error> {
        let violations = selector.violations("spec.multiClusterSetting.policySelector");
        if !violations.is_empty() {
            return Err(Error::Invalid(violations));
        }
        let targets = self.router.0.directory.targets_in(self.namespace).await?;
        let (selected, unselected): (Vec<_>, Vec<_>) =
            targets.iter().cloned().partition(|target| selector.matches(&target.policy.labels));
        if selected.is_empty() {
            return Err(Error::NoPolicy);
        }
        let regions: BTreeSet<&str> = targets.iter().map(|target| &*target.policy.region).collect();
        let ratings = self.call.regions.rate(&regions)?;

        let because = |reason: &'static str| move |target| (target, reason.to_owned());
        let mut left_out: Vec<_> =
            unselected.into_iter().map(because("policySelector rules it out")).collect();
        let disabled = selected.iter().filter(|target| target.policy.weight == 0).cloned();
        left_out.extend(disabled.map(because(Reason::UNUSED)));
        let mut rated = Vec::new();
        for target in selected {
            match ratings.get(&*target.policy.region) {
                Some(Ok(rank)) => rated.push((target, *rank)),
                Some(Err(reason)) if target.policy.weight > 0 => left_out.push((target, reason.clone())),
                _ => {}
            }
        }
        let mut tried = plan(rated, |(target, _)| &target.policy, self.seed);
        tried.sort_by_key(|(_, rank)| *rank);
        Ok(Sorted { tried, left_out })
    }
}

pub fn nowhere_to_go(field: &str, left_out: &[(Arc<Target>, String)]) -> Violation {
    let reasons: Vec<_> =
        left_out.iter().map(|(target, why)| Reason::new(&target.policy.region, why)).collect();
    Violation::new(field, Cause::Invalid, format!("no region can be tried: {}", Reason::describe(&reasons)))
}
