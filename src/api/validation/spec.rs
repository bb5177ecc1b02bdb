//! The rules for a GameServer's spec, wherever it stands.

use std::collections::HashSet;

use serde_json::Value;

use super::Report;
use crate::{GameServerSpec, Gate, Gates, MAX_LIST_CAPACITY, Port, PortPolicy, Quantity};

pub fn gated_fields(report: &mut Report, path: &str, spec: &GameServerSpec, gates: Gates) {
    report.gated(format!("{path}.players"), spec.players.is_some(), Gate::PlayerTracking, gates);
    report.gated(format!("{path}.counters"), !spec.counters.is_empty(), Gate::CountsAndLists, gates);
    report.gated(format!("{path}.lists"), !spec.lists.is_empty(), Gate::CountsAndLists, gates);
}

/// The rules for a server that has a Pod.
pub fn pod(report: &mut Report, path: &str, spec: &GameServerSpec, ports_assigned: bool) {
    let field = format!("{path}.container");
    if spec.container.is_empty() && spec.template.containers().len() > 1 {
        report.required(&field, "Container is required when using multiple containers in the pod template");
    }
    if !spec.template.container_names().any(|name| name == spec.container) {
        report.invalid(
            field,
            &spec.container,
            format!("Could not find a container named {}", spec.container),
        );
    }
    let owners: HashSet<_> = spec.template.container_names().chain(spec.template.sidecar_names()).collect();
    for (index, port) in spec.ports.iter().enumerate() {
        let path = format!("{path}.ports[{index}]");
        port_numbers(report, &path, port, ports_assigned);
        if !spec.container.is_empty() && !owners.contains(port.container.as_str()) {
            let rule = "Container must be empty or the name of a container in the pod template";
            report.invalid(format!("{path}.container"), &port.container, rule);
        }
    }
    for (list, containers) in
        [("initContainers", spec.template.init_containers()), ("containers", spec.template.containers())]
    {
        for (index, container) in containers.iter().enumerate() {
            resources(
                report,
                &format!("{path}.template.spec.{list}[{index}].resources"),
                &container["resources"],
            );
        }
    }
}

pub fn pod_metadata(report: &mut Report, path: &str, spec: &GameServerSpec) {
    let metadata = &spec.template.0["metadata"];
    let strings = |map| entries(&metadata[map]).map(|(key, value)| (key, value.as_str().unwrap_or_default()));
    report.labels(&format!("{path}.template.metadata"), strings("labels"));
    report.annotations(&format!("{path}.template.metadata"), strings("annotations"));
}

pub fn starting_values(report: &mut Report, path: &str, spec: &GameServerSpec) {
    for (name, counter) in &spec.counters {
        if !(0..=counter.capacity).contains(&counter.count) {
            let rule = format!("must be from 0 to the capacity, {}", counter.capacity);
            report.invalid(format!("{path}.counters[{name}].count"), counter.count, rule);
        }
    }
    for (name, list) in &spec.lists {
        if !(0..=MAX_LIST_CAPACITY).contains(&list.capacity) {
            let rule = format!("must be from 0 to {MAX_LIST_CAPACITY}");
            report.invalid(format!("{path}.lists[{name}].capacity"), list.capacity, rule);
        } else if list.count() > list.capacity {
            let rule = format!("must have no more values than the capacity, {}", list.capacity);
            report.invalid(format!("{path}.lists[{name}].values"), list.count(), rule);
        }
    }
}

fn port_numbers(report: &mut Report, path: &str, port: &Port, assigned: bool) {
    let (container_port, host_port) = (format!("{path}.containerPort"), format!("{path}.hostPort"));
    match port.policy() {
        PortPolicy::Passthrough if port.container_port != 0 && !assigned => {
            report.required(
                container_port,
                "a Passthrough port takes the host port's number, so leave this out",
            );
        }
        PortPolicy::Dynamic | PortPolicy::Static | PortPolicy::None if port.container_port == 0 => {
            report.required(container_port, "every policy but Passthrough needs a containerPort");
        }
        _ => {}
    }
    if port.is_assigned() && port.host_port != 0 && !assigned {
        report.forbidden(host_port, "HostPort cannot be specified with a Dynamic or Passthrough PortPolicy");
    } else if port.policy() == PortPolicy::Static && port.host_port == 0 {
        report.required(host_port, "a Static port needs a hostPort");
    }
}

fn resources(report: &mut Report, path: &str, resources: &Value) {
    for (name, limit) in entries(&resources["limits"]) {
        amount(report, format!("{path}.limits[{name}]"), limit);
    }
    for (name, request) in entries(&resources["requests"]) {
        let limit = &resources["limits"][name];
        let requested = amount(report, format!("{path}.requests[{name}]"), request);
        if requested.zip(Quantity::from_json(limit).ok()).is_some_and(|(request, limit)| request > limit) {
            let rule = format!("must be less than or equal to {name} limit of {}", text(limit));
            report.invalid(format!("{path}.requests"), text(request), rule);
        }
    }
}

fn amount(report: &mut Report, field: String, value: &Value) -> Option<Quantity> {
    let amount = Quantity::from_json(value);
    match &amount {
        Ok(amount) if *amount >= Quantity::ZERO => {}
        Ok(_) => report.invalid(field, text(value), "must be greater than or equal to 0"),
        Err(rule) => report.invalid(field, text(value), rule),
    }
    amount.ok()
}

fn entries(map: &Value) -> impl Iterator<Item = (&String, &Value)> {
    map.as_object().into_iter().flatten()
}

fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}
