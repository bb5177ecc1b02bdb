//! Whether removing one Pod would admit another, by kube-scheduler's filters or by a ResourceQuota.
//!
//! The scheduler's message only counts the nodes for each reason, so it cannot tell which Pod is in the way. Volumes,
//! topology spread and affinity to other Pods are not checked here. A preemption's deadline covers a wrong guess.

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use k8s_openapi::{
    api::core::v1::{
        Container, ContainerPort, Node, NodeSelectorRequirement, NodeSelectorTerm, Pod, PodSpec,
        ResourceRequirements, Taint, Toleration,
    },
    apimachinery::pkg::api::resource,
};
use kube::core::{Selector, SelectorExt as _};
use usher_api::Quantity;

/// One Pod or object, in the billionths that amounts are counted in.
const ONE: i128 = 1_000_000_000;

type Amounts = BTreeMap<String, resource::Quantity>;
/// Requests or limits.
type Side = fn(&ResourceRequirements) -> Option<&Amounts>;
const REQUESTS: Side = |resources| resources.requests.as_ref();
const LIMITS: Side = |resources| resources.limits.as_ref();

/// Whether the scheduler says that some node failed only for the Pods that are on it.
pub fn is_about_room(message: &str) -> bool {
    ["free ports", "Insufficient ", "Too many pods", "anti-affinity"]
        .iter()
        .any(|words| message.contains(words))
}

/// Whether `victim`, which is one of the `pods` on `node`, is all that keeps `new` off it.
pub fn makes_room(victim: &Pod, new: &Pod, node: &Node, pods: &[Pod]) -> bool {
    let mut staying: Vec<_> = pods.iter().filter(|pod| !has_ended(pod)).collect();
    if !new.spec.as_ref().is_some_and(|spec| may_run_on(spec, node)) || fits_beside(new, node, &staying) {
        return false;
    }
    staying.retain(|pod| pod.metadata.uid != victim.metadata.uid);
    fits_beside(new, node, &staying)
}

/// One of the `unbound` Pods to which the scheduler might give the room that `victim` makes for `new`.
///
/// A Pod is no rival if its priority is below that of both, since `victim`'s version needs the room back if `new` fails.
pub fn rival<'a>(victim: &Pod, new: &Pod, node: &Node, pods: &[Pod], unbound: &'a [Pod]) -> Option<&'a Pod> {
    let priority = |pod: &Pod| pod.spec.as_ref().and_then(|spec| spec.priority).unwrap_or(0);
    let waits_for_more_than_room = |pod: &Pod| {
        let mut conditions = pod.status.iter().flat_map(|status| &status.conditions).flatten();
        let scheduled = conditions.find(|condition| condition.type_ == "PodScheduled");
        scheduled.and_then(|condition| condition.message.as_deref()).is_some_and(|why| !is_about_room(why))
    };
    let rivals: Vec<_> = (unbound.iter())
        .filter(|pod| priority(pod) >= priority(new).min(priority(victim)))
        .filter(|pod| {
            !has_ended(pod) && !waits_for_more_than_room(pod) && makes_room(victim, pod, node, pods)
        })
        .collect();
    let staying = pods.iter().filter(|pod| !has_ended(pod) && pod.metadata.uid != victim.metadata.uid);
    let all: Vec<_> = staying.chain(rivals.iter().copied()).collect();
    rivals.first().copied().filter(|_| !fits_beside(new, node, &all))
}

fn has_ended(pod: &Pod) -> bool {
    let phase = pod.status.as_ref().and_then(|status| status.phase.as_deref());
    pod.metadata.deletion_timestamp.is_some() || matches!(phase, Some("Succeeded" | "Failed"))
}

/// Whether `victim` uses as much as is lacking by a refusal such as `exceeded quota: games, requested:
/// pods=1,requests.cpu=2, used: pods=1,requests.cpu=2, limited: pods=1,requests.cpu=3`.
pub fn frees_quota(victim: &Pod, refusal: &str) -> bool {
    let column = |title: &str| -> Option<BTreeMap<&str, i128>> {
        let entries = refusal.split_once(title)?.1.split(", ").next()?.split(',');
        entries.map(|entry| entry.split_once('=').map(|(name, amount)| (name, billionths(amount)))).collect()
    };
    let [Some(requested), Some(used), Some(limited)] =
        [", requested: ", ", used: ", ", limited: "].map(column)
    else {
        return false;
    };
    requested.iter().all(|(name, more)| {
        let freed = match (*name, name.split_once('.')) {
            ("pods" | "count/pods" | "count/gameservers.agones.dev", _) => ONE,
            (_, Some(("limits", name))) => total(victim, LIMITS, name),
            (_, Some(("requests", name))) | (name, _) => total(victim, REQUESTS, name),
        };
        let after = used.get(name).map(|used| used.saturating_sub(freed).saturating_add(*more));
        after.zip(limited.get(name)).is_some_and(|(after, limit)| after <= *limit)
    })
}

fn may_run_on(pod: &PodSpec, node: &Node) -> bool {
    let label = |key: &str| node.metadata.labels.as_ref()?.get(key);
    let matches = |term: &NodeSelectorTerm| {
        let by_label = term.match_expressions.iter().flatten().map(|rule| holds(rule, label(&rule.key)));
        let by_name = term.match_fields.iter().flatten().map(|rule| holds(rule, node.metadata.name.as_ref()));
        by_label.chain(by_name).reduce(|a, b| a && b) == Some(true)
    };
    let affinity = pod.affinity.as_ref().and_then(|affinity| affinity.node_affinity.as_ref());
    let required = affinity.and_then(|a| a.required_during_scheduling_ignored_during_execution.as_ref());
    let is_tolerated = |taint: &Taint| {
        taint.effect == "PreferNoSchedule" || pod.tolerations.iter().flatten().any(|t| tolerates(t, taint))
    };
    let spec = node.spec.clone().unwrap_or_default();
    spec.unschedulable != Some(true)
        && spec.taints.iter().flatten().all(is_tolerated)
        && pod.node_selector.iter().flatten().all(|(key, value)| label(key) == Some(value))
        && required.is_none_or(|required| required.node_selector_terms.iter().any(matches))
}

fn holds(rule: &NodeSelectorRequirement, value: Option<&String>) -> bool {
    let values = rule.values.as_deref().unwrap_or_default();
    let number = |text: Option<&String>| text?.parse::<i64>().ok();
    let numbers = number(value).zip(number(values.first()));
    match rule.operator.as_str() {
        "In" => value.is_some_and(|value| values.contains(value)),
        "NotIn" => value.is_none_or(|value| !values.contains(value)),
        "Exists" => value.is_some(),
        "DoesNotExist" => value.is_none(),
        "Gt" => numbers.is_some_and(|(value, bound)| value > bound),
        "Lt" => numbers.is_some_and(|(value, bound)| value < bound),
        _ => false,
    }
}

fn tolerates(toleration: &Toleration, taint: &Taint) -> bool {
    let covers = |field: &Option<String>, value| field.as_deref().is_none_or(|f| f.is_empty() || f == value);
    let [tolerated, value] =
        [&toleration.value, &taint.value].map(|value| value.as_deref().unwrap_or_default());
    covers(&toleration.effect, &taint.effect)
        && covers(&toleration.key, &taint.key)
        && (toleration.operator.as_deref() == Some("Exists") || tolerated == value)
}

fn fits_beside(new: &Pod, node: &Node, others: &[&Pod]) -> bool {
    let allocatable =
        |name: &str| amount(node.status.as_ref().and_then(|status| status.allocatable.as_ref()), name);
    let has_enough = |name: &String| {
        let wanted = total(new, REQUESTS, name);
        let all = others.iter().map(|pod| total(pod, REQUESTS, name)).fold(wanted, i128::saturating_add);
        wanted == 0 || all <= allocatable(name)
    };
    let clashes = |other: &&Pod| {
        host_ports(new).any(|ours| host_ports(other).any(|theirs| is_same_port(ours, theirs)))
            || repels(new, other)
            || repels(other, new)
    };
    let of_pod = new.spec.iter().flat_map(|spec| &spec.resources);
    let resources = containers(new).flat_map(|container| &container.resources).chain(of_pod);
    (others.len() as i128) < allocatable("pods") / ONE
        && resources.filter_map(REQUESTS).flat_map(BTreeMap::keys).all(has_enough)
        && !others.iter().any(clashes)
}

/// Whether `pod` has a required anti-affinity to `other`, which would be on its node.
fn repels(pod: &Pod, other: &Pod) -> bool {
    let rules = pod.spec.as_ref().and_then(|spec| spec.affinity.as_ref()?.pod_anti_affinity.as_ref());
    let mut terms =
        rules.iter().flat_map(|r| &r.required_during_scheduling_ignored_during_execution).flatten();
    terms.any(|term| {
        let is_in_scope = match (&term.namespaces, &other.metadata.namespace) {
            _ if term.namespace_selector.is_some() => true,
            (Some(namespaces), Some(namespace)) => namespaces.contains(namespace),
            (_, namespace) => *namespace == pod.metadata.namespace,
        };
        let selector = term.label_selector.clone().and_then(|selector| Selector::try_from(selector).ok());
        is_in_scope && selector.is_some_and(|s| s.matches(&other.metadata.labels.clone().unwrap_or_default()))
    })
}

fn containers(pod: &Pod) -> impl Iterator<Item = &Container> {
    pod.spec.iter().flat_map(|spec| spec.init_containers.iter().flatten().chain(&spec.containers))
}

fn host_ports(pod: &Pod) -> impl Iterator<Item = &ContainerPort> {
    containers(pod).flat_map(|container| &container.ports).flatten().filter(|port| port.host_port > Some(0))
}

fn is_same_port(a: &ContainerPort, b: &ContainerPort) -> bool {
    let is_everywhere = |port: &ContainerPort| matches!(port.host_ip.as_deref(), None | Some("" | "0.0.0.0"));
    (a.host_port, &a.protocol) == (b.host_port, &b.protocol)
        && (is_everywhere(a) || is_everywhere(b) || a.host_ip == b.host_ip)
}

/// The most of a resource that a Pod needs at any time: sidecars run on, and other init containers one by one.
fn total(pod: &Pod, side: Side, name: &str) -> i128 {
    let Some(spec) = &pod.spec else { return 0 };
    let of = |container: &Container| amount(container.resources.as_ref().and_then(side), name);
    let (mut running, mut peak) = (0_i128, 0);
    for container in spec.init_containers.iter().flatten() {
        let with_it = running.saturating_add(of(container));
        peak = peak.max(with_it);
        if container.restart_policy.as_deref() == Some("Always") {
            running = with_it;
        }
    }
    let of_containers = spec.containers.iter().map(of).fold(running, i128::saturating_add).max(peak);
    let of_pod = amount(spec.resources.as_ref().and_then(side), name);
    of_containers.max(of_pod).saturating_add(amount(spec.overhead.as_ref(), name))
}

fn amount(amounts: Option<&Amounts>, name: &str) -> i128 {
    amounts.and_then(|amounts| amounts.get(name)).map_or(0, |amount| billionths(&amount.0))
}

fn billionths(text: &str) -> i128 {
    text.parse().map_or(0, Quantity::billionths)
}
