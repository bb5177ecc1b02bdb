//! A dry run: the plan that a request would follow, and what it would find in each cluster.

use std::time::Duration;

use futures::future::join_all;
use tokio::time::{Instant, timeout_at};
use tonic::Code;
use usher_allocation::Failure;

use super::{
    Options, describe,
    regions::Rank,
    request::Request,
    table::{Route, RouteTable},
    upstream::{Upstream, needs_usher},
};
use crate::wire::{
    matchmaking::{write_funnel, write_options},
    pb::usher::{self as pb, Health, matchmaking_client::MatchmakingClient},
};

/// The longest that a cluster is given to count its servers.
const COUNT_TIMEOUT: Duration = Duration::from_secs(3);
const CANNOT_COUNT: &str = "it runs stock Agones, and cannot count its servers";

pub async fn explain(table: &RouteTable, request: &Request<'_>) -> Result<pb::Explanation, Failure> {
    let ranked = table.rank(request).await?;
    let mut plan = join_all(ranked.tried.iter().map(|(route, rank)| step(route, *rank, request))).await;
    plan.sort_by_key(|step| health(step) == Health::Failing);
    let summary = match ranked.refusal(request) {
        Some(violation) => format!("It would be refused. {violation}"),
        None => summary(&plan, request.options),
    };
    let left_out = ranked.left_out.into_iter();
    let left_out = left_out
        .map(|(route, why)| pb::LeftOut { cluster: Some(describe::cluster(&route)), reason: why.into() });
    Ok(pb::Explanation { summary, plan, left_out: left_out.collect() })
}

async fn step(route: &Route, rank: Rank, request: &Request<'_>) -> pb::Step {
    let (mut cluster, namespace) = (describe::cluster(route), route.namespace().to_owned());
    let counted = match &route.upstream {
        Upstream::Local(local) => match local.allocator().explain(&namespace, &request.spec).await {
            Ok(funnels) => Ok(pb::Step {
                selectors: funnels.into_iter().map(write_funnel).collect(),
                ..pb::Step::default()
            }),
            Err(failure) => Err(failure.to_string()),
        },
        _ => {
            let asking =
                timeout_at(request.deadline.min(Instant::now() + COUNT_TIMEOUT), ask(route, request));
            asking.await.unwrap_or_else(|_| Err("it did not answer in time".to_owned()))
        }
    };
    let step = counted.unwrap_or_else(|note| pb::Step { note, ..pb::Step::default() });
    if let Some(itself) = &step.cluster {
        (cluster.health, cluster.reason) = (itself.health, itself.reason.clone());
    }
    pb::Step { cluster: Some(cluster), namespace, worst_latency_ms: rank.worst_latency, ..step }
}

/// A remote cluster's own account of itself.
async fn ask(route: &Route, request: &Request<'_>) -> Result<pb::Step, String> {
    let Some(endpoint) = route.healthy_endpoint() else { return Ok(pb::Step::default()) };
    let message = write_options(route.namespace(), &request.spec, None, request.options.actions_must_fit);
    match endpoint.connection().await?.client(MatchmakingClient::with_origin).explain(message).await {
        Ok(reply) => reply.into_inner().plan.pop().ok_or_else(|| "it sent no counts".to_owned()),
        Err(status) if status.code() != Code::Unimplemented => Err(status.message().to_owned()),
        Err(_) => Err(needs_usher(request).unwrap_or(CANNOT_COUNT).to_owned()),
    }
}

fn health(step: &pb::Step) -> Health {
    step.cluster.as_ref().map_or(Health::Unspecified, pb::Cluster::health)
}

fn summary(plan: &[pb::Step], options: &Options) -> String {
    let name =
        |step: &pb::Step| step.cluster.as_ref().map(|cluster| cluster.name.clone()).unwrap_or_default();
    let healthy: Vec<_> = plan.iter().filter(|step| health(step) == Health::Healthy).collect();
    let serving = healthy.iter().position(|step| step.selectors.iter().any(|count| count.matching > 0));
    let unknown = healthy.iter().take(serving.unwrap_or(usize::MAX)).filter(|step| step.selectors.is_empty());
    let unknown = unknown.map(|step| name(step)).collect::<Vec<_>>().join(" or ");
    let unless = if unknown.is_empty() { String::new() } else { format!(", unless {unknown} can serve it") };
    match serving.and_then(|at| healthy.get(at)) {
        Some(step) => format!("It would be served by {}{unless}.", name(step)),
        None if !options.wait.is_zero() => format!("It would wait for a server{unless}."),
        None if healthy.len() == plan.len() => format!("No server matches{unless}."),
        None => format!("No healthy cluster has a server that matches{unless}."),
    }
}
