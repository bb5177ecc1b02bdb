//! What admission does to an object: its defaults, and the reasons to refuse it. The rules are in `usher_api`.
//!
//! Objects stay JSON from end to end, so fields that usher does not know pass through untouched.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use usher_api::{
    Cause, Fleet, FleetAutoscaler, GameServer, GameServerSet, GameServerSpec, Gates, MissingFields, Verbatim,
    Violation, keys, normalize,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    GameServer,
    GameServerSet,
    Fleet,
    FleetAutoscaler,
    Pod,
}

impl Kind {
    /// `None` for a kind that admission leaves alone.
    pub fn find(group: &str, kind: &str) -> Option<Self> {
        Some(match (group, kind) {
            ("agones.dev", "GameServer") => Self::GameServer,
            ("agones.dev", "GameServerSet") => Self::GameServerSet,
            ("agones.dev", "Fleet") => Self::Fleet,
            ("autoscaling.agones.dev", "FleetAutoscaler") => Self::FleetAutoscaler,
            ("", "Pod") => Self::Pod,
            _ => return None,
        })
    }
}

#[derive(Clone, Debug, Default)]
pub struct Rules {
    pub gates: Gates,
    /// The names of the controllers' port ranges, if this process knows them.
    pub port_ranges: Option<BTreeSet<String>>,
}

impl Rules {
    /// Normalizes `object`, fills in its defaults, and returns warnings. An object that does not decode gets no
    /// defaults, and is left for the schema to refuse, which says more.
    pub fn mutate(&self, kind: Kind, object: &mut Value, is_update: bool) -> Vec<String> {
        // Missing fields are filled only where Agones fills them. Elsewhere a refusal is more useful.
        let warnings = match (kind, is_update) {
            (Kind::GameServer, false) => normalize("GameServer", object, MissingFields::Fill),
            (Kind::Fleet, false) => normalize("Fleet", object, MissingFields::Fill),
            (Kind::Fleet, true) => normalize("Fleet", object, MissingFields::Leave),
            (Kind::FleetAutoscaler, _) => normalize("FleetAutoscaler", object, MissingFields::Fill),
            _ => Vec::new(),
        };
        match (kind, is_update) {
            (Kind::GameServer, false) => {
                edit(object, |server: &mut GameServer| server.apply_defaults(self.gates));
            }
            (Kind::Fleet, false) => edit(object, Fleet::apply_defaults),
            (Kind::Fleet, true) => edit(object, Fleet::apply_update_defaults),
            (Kind::FleetAutoscaler, _) => default_sync(object),
            (Kind::Pod, false) => pass_ports_through(object),
            _ => {}
        }
        warnings
    }

    /// Every reason to refuse `object`. An update has an `old`.
    pub fn validate(
        &self,
        kind: Kind,
        object: &Value,
        old: Option<&Value>,
        now: Timestamp,
    ) -> Vec<Violation> {
        let gates = self.gates;
        match kind {
            Kind::GameServer if old.is_none() => check(object, None, |server: &GameServer, _| {
                [server.validate(gates), self.unknown_ranges("spec", &server.spec)].concat()
            }),
            Kind::GameServerSet => check(object, old, |set: &GameServerSet, old| match old {
                Some(old) => set.validate_update(old),
                None => set.validate(gates),
            }),
            Kind::Fleet => check(object, old, |fleet: &Fleet, old| {
                let ranges =
                    |fleet: &Fleet| self.unknown_ranges("spec.template.spec", &fleet.spec.template.spec);
                let inherited = old.map(ranges).unwrap_or_default();
                let mut found =
                    old.map_or_else(|| fleet.validate(gates), |old| fleet.validate_update(old, gates));
                found.extend(Violation::new_since(ranges(fleet), &inherited));
                found
            }),
            Kind::FleetAutoscaler => {
                let check_ca =
                    |pem: &[u8]| crate::tls::Trust::default().add_pem(pem).map_err(|error| error.to_string());
                check(object, old, |new: &FleetAutoscaler, old| new.validate(old, gates, now, check_ca))
            }
            // Clients write a server's state directly, so its updates are free.
            Kind::GameServer | Kind::Pod => vec![],
        }
    }

    fn unknown_ranges(&self, path: &str, spec: &GameServerSpec) -> Vec<Violation> {
        spec.validate_ranges(path, |name| {
            self.port_ranges.as_ref().is_none_or(|ranges| ranges.contains(name))
        })
    }
}

fn edit<T: Clone + PartialEq + Serialize + DeserializeOwned>(
    object: &mut Value,
    change: impl FnOnce(&mut T),
) {
    let Ok(mut view) = Verbatim::<T>::parse(object.clone()) else { return };
    let before = T::clone(&view);
    view.edit(change);
    if *view != before {
        *object = view.into_json();
    }
}

/// Writes `sync` alone: spelling out the rest of the spec would make an unchanged manifest look changed.
fn default_sync(object: &mut Value) {
    let Ok(mut autoscaler) = serde_json::from_value::<FleetAutoscaler>(object.clone()) else { return };
    autoscaler.apply_defaults();
    if let Some(spec) = object.get_mut("spec").and_then(Value::as_object_mut) {
        json_patch::merge(spec.entry("sync").or_insert(Value::Null), &json!(autoscaler.spec.sync));
    }
}

/// Gives each Passthrough port the host port that the platform has just chosen for it.
fn pass_ports_through(pod: &mut Value) {
    let listed = pod["metadata"]["annotations"][keys::PASSTHROUGH_PORTS].as_str().unwrap_or_default();
    let Ok(indexes) = serde_json::from_str::<BTreeMap<String, BTreeSet<usize>>>(listed) else { return };
    for list in ["/spec/containers", "/spec/initContainers"] {
        for container in pod.pointer_mut(list).and_then(Value::as_array_mut).into_iter().flatten() {
            let Some(listed) = container["name"].as_str().and_then(|name| indexes.get(name)) else {
                continue;
            };
            let ports = container.get_mut("ports").and_then(Value::as_array_mut).into_iter().flatten();
            for (_, port) in ports.enumerate().filter(|(index, _)| listed.contains(index)) {
                if let Value::Object(port) = port
                    && let Some(host_port) = port.get("hostPort").cloned()
                {
                    port.insert("containerPort".to_owned(), host_port);
                }
            }
        }
    }
}

/// By now the schema has passed the object, so one that still does not decode would be skipped by the controllers.
fn check<T: DeserializeOwned>(
    object: &Value,
    old: Option<&Value>,
    rules: impl FnOnce(&T, Option<&T>) -> Vec<Violation>,
) -> Vec<Violation> {
    match serde_path_to_error::deserialize(object) {
        Ok(new) => rules(&new, old.and_then(|old| T::deserialize(old).ok()).as_ref()),
        // Its finalizers must stay removable.
        Err(_) if old.is_some_and(|old| old.get("spec") == object.get("spec")) => vec![],
        Err(error) => {
            let message = format!("Invalid value: {}", error.inner());
            vec![Violation::new(error.path().to_string(), Cause::Invalid, message)]
        }
    }
}

#[cfg(test)]
mod tests;
