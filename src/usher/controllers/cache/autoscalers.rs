//! The FleetAutoscalers, and which of those that name a Fleet acts on it: the oldest.

use std::{collections::HashMap, sync::Arc};

use usher_api::FleetAutoscaler;
use usher_kube::{Change, ObjectKey};

use super::store::{Delta, Object as _, Store};

#[derive(Default)]
pub struct AutoscalerStore {
    pub objects: Store<FleetAutoscaler>,
    /// `creationTimestamp` is in whole seconds, so the order of the watch breaks a tie.
    arrivals: HashMap<ObjectKey, u64>,
    last_arrival: u64,
}

impl AutoscalerStore {
    pub fn apply(&mut self, mut change: Change<FleetAutoscaler>) -> Vec<Delta<FleetAutoscaler>> {
        if let Change::Listed(objects) = &mut change {
            // A list is in no order of age. The one that acted under the last leader goes on.
            objects.sort_by_key(|object| !object.status.able_to_scale);
        }
        let deltas = self.objects.apply(change);
        for delta in &deltas {
            match delta {
                (old, Some(new)) if old.as_ref().is_none_or(|old| old.uid() != new.uid()) => {
                    self.last_arrival += 1;
                    self.arrivals.insert(new.key(), self.last_arrival);
                }
                (Some(old), None) => drop(self.arrivals.remove(&old.key())),
                _ => {}
            }
        }
        deltas
    }

    /// All that name `fleet`.
    pub fn of_fleet(&self, fleet: &ObjectKey) -> impl Iterator<Item = &Arc<FleetAutoscaler>> {
        let namesakes = self.objects.owned_by(&fleet.name);
        namesakes.filter(|object| object.metadata.namespace.as_deref().unwrap_or_default() == fleet.namespace)
    }

    /// The one that acts on `fleet`.
    pub fn elected(&self, fleet: &ObjectKey) -> Option<ObjectKey> {
        let oldest = self.of_fleet(fleet).min_by_key(|object| {
            let created = object.metadata.creation_timestamp.as_ref().map(|time| time.0);
            (object.metadata.deletion_timestamp.is_some(), created, self.arrivals.get(&object.key()))
        });
        oldest.map(|object| object.key())
    }
}

pub fn scale_target(autoscaler: &FleetAutoscaler) -> ObjectKey {
    ObjectKey { name: autoscaler.spec.fleet_name.as_str().into(), ..autoscaler.key() }
}

/// The Fleets for which another autoscaler may be elected after this change.
pub fn reelections((old, new): &Delta<FleetAutoscaler>) -> impl Iterator<Item = ObjectKey> {
    let candidate = |object: &FleetAutoscaler| {
        (scale_target(object), object.uid().to_owned(), object.metadata.deletion_timestamp.is_some())
    };
    let [old, new] = [old, new].map(|object| object.as_deref().map(candidate));
    let has_changed = old != new;
    old.into_iter().chain(new).filter(move |_| has_changed).map(|(fleet, ..)| fleet)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use serde_json::json;

    use super::*;

    fn autoscaler(name: &str, fleet: &str, second: u8, is_able: bool) -> FleetAutoscaler {
        let metadata = json!({
            "name": name,
            "resourceVersion": format!("{fleet}-{is_able}"),
            "creationTimestamp": format!("2030-01-01T00:00:0{second}Z"),
        });
        let object =
            json!({"metadata": metadata, "spec": {"fleetName": fleet}, "status": {"ableToScale": is_able}});
        serde_json::from_value(object).unwrap()
    }

    #[test]
    fn the_oldest_acts_and_a_tie_goes_to_the_one_that_came_or_acted_first() {
        let mut store = AutoscalerStore::default();
        for (change, expected) in [
            (Change::Listed(vec![autoscaler("a", "x", 1, false), autoscaler("c", "x", 1, true)]), "x:c"),
            (Change::Applied(autoscaler("c", "x", 1, false)), ""),
            (Change::Applied(autoscaler("b", "x", 1, true)), "x:c"),
            (Change::Applied(autoscaler("z", "y", 0, true)), "y:z"),
            (Change::Applied(autoscaler("z", "x", 0, true)), "x:z y:"),
            (Change::Deleted(ObjectKey::new("", "z")), "x:c"),
            (Change::Listed(vec![autoscaler("b", "x", 1, true), autoscaler("a", "x", 1, false)]), "x:a"),
        ] {
            let fleets: BTreeSet<_> = store.apply(change).iter().flat_map(reelections).collect();
            let show = |fleet: &ObjectKey| {
                format!("{}:{}", fleet.name, store.elected(fleet).unwrap_or_default().name)
            };
            let elected: Vec<_> = fleets.iter().map(show).collect();
            assert_eq!(elected.join(" "), expected);
        }
    }

    #[test]
    fn an_autoscaler_does_not_act_on_a_fleet_of_that_name_in_another_namespace() {
        let mut store = AutoscalerStore::default();
        store.apply(Change::Applied(autoscaler("a", "x", 1, true)));
        assert_eq!(store.elected(&ObjectKey::new("other", "x")), None);
    }
}
