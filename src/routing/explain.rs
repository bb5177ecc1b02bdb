//! A dry run: the plan that a request would follow, and what it would find in each cluster.

use std::{sync::Arc, time::Duration};

use futures::future::join_all;
use tokio::time::{Instant, timeout_at};
use tonic::Code;

use super::{
    Call, Error, Router,
    directory::{Target, Way},
    errand::{Errand, Sorted, nowhere_to_go},
    forward::needs_usher,
    regions::Rank,
};
use crate::{
    allocation::Inquiry,
    wire::{
        matchmaking::{write_funnel, write_options},
        pb::usher::{self as pb, Health, matchmaking_client::MatchmakingClient},
    },
};

/// The longest that a cluster is given to count its servers.
const PATIENCE: Duration = Duration::from_secs(3);
const CANNOT_COUNT: &str = "it runs stock Agones or an older usher, and cannot count its servers";

impl Router {
    /// It writes nothing, and neither earns nor costs a cluster any trust.
    pub async fn explain(&self, inquiry: Inquiry, call: &Call) -> Result<pb::Explanation, Error> {
        let policies = self.policies_for(inquiry.multi_cluster, call)?;
        let request = self.check(inquiry.request, call).map_err(Error::Invalid)?;
        let errand = Errand::new(self, &inquiry.namespace, policies, &request, call);
        let Some(selector) = &errand.policies else {
            let plan = vec![errand.step_here(self.describe_here(errand.namespace), errand.namespace).await];
            return Ok(pb::Explanation { summary: summary(&plan, call), plan, left_out: Vec::new() });
        };
        let Sorted { tried, left_out } = errand.sort(selector).await?;
        let mut plan = join_all(tried.iter().map(|(target, rank)| errand.step(target, *rank))).await;
        plan.sort_by_key(|step| health(step) == Health::Failing);
        let summary = match call.regions.field().filter(|_| plan.is_empty()) {
            Some(field) => format!("It would be refused. {}", nowhere_to_go(field, &left_out)),
            None => summary(&plan, call),
        };
        let left_out = left_out
            .into_iter()
            .map(|(target, reason)| pb::LeftOut { cluster: Some(self.describe(&target)), reason });
        Ok(pb::Explanation { summary, plan, left_out: left_out.collect() })
    }
}

impl Errand<'_> {
    async fn step(&self, target: &Arc<Target>, rank: Rank) -> pb::Step {
        let (cluster, namespace) = (self.router.describe(target), &target.policy.connection.namespace);
        let step = match &target.way {
            Way::Local => self.step_here(cluster, namespace).await,
            _ => self.step_at_remote(cluster, target).await,
        };
        pb::Step { worst_latency_ms: rank.worst_latency, ..step }
    }

    async fn step_here(&self, cluster: pb::Cluster, namespace: &str) -> pb::Step {
        let (selectors, note) = match self.router.allocator().funnels(namespace, self.request).await {
            Ok(funnels) => (funnels.into_iter().map(write_funnel).collect(), String::new()),
            Err(error) => (Vec::new(), error.to_string()),
        };
        pb::Step {
            cluster: Some(cluster),
            namespace: namespace.to_owned(),
            selectors,
            note,
            worst_latency_ms: None,
        }
    }

    async fn step_at_remote(&self, mut cluster: pb::Cluster, target: &Target) -> pb::Step {
        let namespace = target.policy.connection.namespace.clone();
        let Some(remote) = target.healthy_remote() else {
            return pb::Step { cluster: Some(cluster), namespace, ..pb::Step::default() };
        };
        let asking = async {
            let link = remote.link().await?;
            let message = write_options(&namespace, self.request, None, self.call.actions_must_fit);
            match link.client(MatchmakingClient::with_origin).explain(message).await {
                Ok(reply) => reply.into_inner().plan.pop().ok_or_else(|| "it sent no counts".to_owned()),
                Err(status) if status.code() != Code::Unimplemented => Err(status.message().to_owned()),
                Err(_) => Err(needs_usher(self.request, self.call).unwrap_or(CANNOT_COUNT).to_owned()),
            }
        };
        let answer = timeout_at(self.deadline.min(Instant::now() + PATIENCE), asking).await;
        let step = answer.unwrap_or_else(|_| Err("it did not answer in time".to_owned()));
        let step = step.unwrap_or_else(|note| pb::Step { note, ..pb::Step::default() });
        if let Some(itself) = &step.cluster {
            (cluster.health, cluster.reason) = (itself.health, itself.reason.clone());
        }
        pb::Step { cluster: Some(cluster), namespace, ..step }
    }
}

fn health(step: &pb::Step) -> Health {
    step.cluster.as_ref().map_or(Health::Unspecified, pb::Cluster::health)
}

fn summary(plan: &[pb::Step], call: &Call) -> String {
    let name =
        |step: &pb::Step| step.cluster.as_ref().map(|cluster| cluster.name.clone()).unwrap_or_default();
    let healthy: Vec<_> = plan.iter().filter(|step| health(step) == Health::Healthy).collect();
    let serving = healthy.iter().position(|step| step.selectors.iter().any(|count| count.matching > 0));
    let unknown = healthy.iter().take(serving.unwrap_or(usize::MAX)).filter(|step| step.selectors.is_empty());
    let unknown = unknown.map(|step| name(step)).collect::<Vec<_>>().join(" or ");
    let unless = if unknown.is_empty() { String::new() } else { format!(", unless {unknown} can serve it") };
    match serving.and_then(|at| healthy.get(at)) {
        Some(step) => format!("It would be served by {}{unless}.", name(step)),
        None if !call.wait.is_zero() => format!("It would wait for a server{unless}."),
        None if healthy.len() == plan.len() => format!("No server matches{unless}."),
        None => format!("No healthy cluster has a server that matches{unless}."),
    }
}
