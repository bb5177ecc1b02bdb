//! The rules for a FleetAutoscaler.

use std::collections::HashSet;

use jiff::Timestamp;

use super::Report;
use crate::{
    BufferSize, CapacityPolicy, Cause, ChainEntry, Endpoint, FIXED_INTERVAL, FleetAutoscaler, Gate, Gates,
    IntOrString, ScalingPolicy, ScalingPolicyKind as Kind, SchedulePolicy, Violation, WasmPolicy,
};

/// Says why a PEM bundle could not be trusted. The caller brings it, since this crate knows nothing of TLS.
pub type CheckCa = fn(&[u8]) -> Result<(), String>;

impl FleetAutoscaler {
    /// Checks an autoscaler after defaulting. On an update, only what differs from `old` can be refused, so an
    /// object stays editable after one of its schedules has ended.
    pub fn validate(
        &self,
        old: Option<&Self>,
        gates: Gates,
        now: Timestamp,
        check_ca: CheckCa,
    ) -> Vec<Violation> {
        let stored = old.map(|old| &old.spec.policy);
        let check = |autoscaler: &Self| {
            let mut checker = Checker {
                report: Report::default(),
                gates,
                now: now.as_second(),
                stored,
                in_schedule: false,
                check_ca,
            };
            checker.policy("spec.policy", &autoscaler.spec.policy);
            checker.pacing(autoscaler);
            checker.report.0
        };
        Violation::new_since(check(self), &old.map(check).unwrap_or_default())
    }
}

impl Kind {
    /// The gate without which a policy of this kind is refused.
    pub fn gate(self) -> Option<Gate> {
        match self {
            Self::Buffer | Self::Webhook => None,
            Self::Counter | Self::List => Some(Gate::CountsAndLists),
            Self::Schedule | Self::Chain => Some(Gate::ScheduledAutoscaler),
            Self::Wasm => Some(Gate::WasmAutoscaler),
        }
    }
}

struct Checker<'a> {
    check_ca: CheckCa,
    report: Report,
    gates: Gates,
    now: i64,
    stored: Option<&'a ScalingPolicy>,
    in_schedule: bool,
}

impl Checker<'_> {
    fn policy(&mut self, parent: &str, policy: &ScalingPolicy) {
        let Some(kind) = policy.kind else {
            return self.report.required(format!("{parent}.type"), "a policy needs a type");
        };
        let path = &format!("{parent}.{}", kind.to_string().to_lowercase());
        if let Some(gate) = kind.gate().filter(|gate| !self.gates.enabled(*gate)) {
            return self.report.gated(path, true, gate, self.gates);
        }
        let checked = match kind {
            Kind::Buffer => policy.buffer.as_ref().map(|buffer| {
                let (min, max) = (buffer.min_replicas.into(), buffer.max_replicas.into());
                self.bounds(path, &buffer.buffer_size, ("minReplicas", min), ("maxReplicas", max));
            }),
            Kind::Counter => policy.counter.as_ref().map(|counter| self.capacity(path, counter)),
            Kind::List => policy.list.as_ref().map(|list| self.capacity(path, list)),
            Kind::Webhook => policy.webhook.as_ref().map(|webhook| self.endpoint(path, webhook)),
            Kind::Wasm => policy.wasm.as_ref().map(|wasm| self.wasm(path, wasm)),
            Kind::Schedule => policy.schedule.as_ref().map(|schedule| self.schedule(path, schedule)),
            Kind::Chain => (!policy.chain.is_empty()).then(|| self.chain(path, &policy.chain)),
        };
        if checked.is_none() {
            self.report.required(path, &format!("a {kind} policy takes its settings from here"));
        }
    }

    fn capacity(&mut self, path: &str, policy: &CapacityPolicy) {
        if policy.key.is_empty() {
            self.report.required(format!("{path}.key"), "name the counter or list to scale by");
        }
        let (min, max) = (policy.min_capacity, policy.max_capacity);
        self.bounds(path, &policy.buffer_size, ("minCapacity", min), ("maxCapacity", max));
    }

    fn bounds(
        &mut self,
        path: &str,
        size: &IntOrString,
        (floor, min): (&str, i64),
        (ceiling, max): (&str, i64),
    ) {
        let report = &mut self.report;
        if min > max {
            report.invalid(format!("{path}.{floor}"), min, format_args!("must not exceed {ceiling}"));
        }
        if let Err(rule) = BufferSize::parse(size) {
            let shown = match size {
                IntOrString::Int(count) => count.to_string(),
                IntOrString::String(text) => text.clone(),
            };
            report.invalid(format!("{path}.bufferSize"), shown, rule);
        }
        match size {
            // Agones lets a schedule keep no buffer, as for the night.
            IntOrString::Int(0) if !self.in_schedule => {
                let rule = "must be at least 1; to idle at zero, see the annotation usher.dev/scale-to-zero";
                report.invalid(format!("{path}.bufferSize"), 0, rule);
            }
            IntOrString::Int(count) => {
                if max < i64::from(*count) {
                    report.invalid(format!("{path}.{ceiling}"), max, "must be at least bufferSize");
                }
                // Such a minimum is merely idle, and Agones lets schedules have one, so manifests in use do.
                if min != 0 && min < i64::from(*count) && !self.in_schedule {
                    report.invalid(format!("{path}.{floor}"), min, "must be 0 or at least bufferSize");
                }
            }
            IntOrString::String(_) if min < 1 => {
                let rule =
                    "must be at least 1 when bufferSize is a percentage, or an idle Fleet would never grow";
                report.invalid(format!("{path}.{floor}"), min, rule);
            }
            IntOrString::String(_) => {}
        }
    }

    fn endpoint(&mut self, path: &str, endpoint: &Endpoint) {
        let report = &mut self.report;
        match (&endpoint.url, &endpoint.service, endpoint.uri()) {
            (None, None, _) => report.required(path, "give url or service"),
            (Some(_), Some(_), _) => {
                report.add(
                    format!("{path}.url"),
                    Cause::Duplicate,
                    "Duplicate value: give url or service, not both",
                );
            }
            (Some(url), None, Err(rule)) => report.invalid(format!("{path}.url"), url, rule),
            (None, Some(service), Err(rule)) => {
                report.invalid(format!("{path}.service"), &service.name, rule);
            }
            _ => {}
        }
        if !endpoint.ca_bundle.is_empty() {
            let pem = endpoint.ca_pem().map_err(str::to_owned);
            if let Err(rule) = pem.and_then(|pem| (self.check_ca)(&pem)) {
                report.invalid(format!("{path}.caBundle"), &endpoint.ca_bundle, rule);
            }
        }
    }

    fn wasm(&mut self, path: &str, wasm: &WasmPolicy) {
        match &wasm.from.url {
            Some(source) => self.endpoint(&format!("{path}.from.url"), source),
            None => self.report.required(format!("{path}.from"), "say where to fetch the module"),
        }
    }

    fn schedule(&mut self, path: &str, schedule: &SchedulePolicy) {
        let end = &schedule.between.end;
        match schedule.timetable() {
            Err(faults) => {
                for fault in faults {
                    self.report.invalid(format!("{path}.{}", fault.field), fault.value, fault.rule);
                }
            }
            Ok(times) if times.end.is_some_and(|at| at < self.now && !self.stored_ends().contains(&at)) => {
                self.report.invalid(format!("{path}.between.end"), end, "is in the past");
            }
            Ok(times) if times.start.zip(times.end).is_some_and(|(start, end)| end < start) => {
                self.report.invalid(format!("{path}.between"), end, "end must not come before start");
            }
            Ok(_) => {}
        }
        self.in_schedule = true;
        self.policy(&format!("{path}.policy"), &schedule.policy);
        self.in_schedule = false;
    }

    /// Found by value, since an entry may have moved within its chain.
    fn stored_ends(&self) -> Vec<i64> {
        let policies =
            self.stored.into_iter().flat_map(|top| top.chain.iter().map(|e| &e.policy).chain([top]));
        policies.filter_map(|policy| policy.schedule.as_ref()?.timetable().ok()?.end).collect()
    }

    fn chain(&mut self, path: &str, entries: &[ChainEntry]) {
        let mut names = HashSet::new();
        for (index, entry) in entries.iter().enumerate() {
            if !names.insert(entry.name(index)) {
                self.report.invalid(path, entry.name(index), "each entry needs an id of its own");
            }
            let is_bare =
                entry.policy == ScalingPolicy { kind: entry.policy.kind, ..ScalingPolicy::default() };
            if entry.policy.kind.is_none() || is_bare {
                self.report
                    .required(format!("{path}[{index}]"), "an entry needs a type and that type's settings");
            } else {
                // Entries have no `policy` key, but this is the path that Agones reports.
                self.policy(&format!("{path}[{index}].policy"), &entry.policy);
            }
        }
    }

    fn pacing(&mut self, autoscaler: &FleetAutoscaler) {
        let report = &mut self.report;
        let sync = autoscaler.spec.sync.as_ref().filter(|sync| sync.kind == FIXED_INTERVAL);
        if let Some(seconds @ ..=0) = sync.map(|sync| sync.fixed_interval.seconds) {
            report.invalid("spec.sync.fixedInterval.seconds", seconds, "must be at least 1");
        }
        for (key, fault) in autoscaler.annotation_faults() {
            report.add(
                format!("metadata.annotations.{key}"),
                Cause::Invalid,
                format!("Invalid value: {fault}"),
            );
        }
    }
}

#[cfg(test)]
mod tests;
