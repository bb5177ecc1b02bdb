//! Which of the autoscalers that name a Fleet acts on it: the oldest.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use usher_api::FleetAutoscaler;
use usher_kube::{Change, ObjectKey};

#[derive(Default)]
pub struct Election {
    candidates: BTreeMap<ObjectKey, Candidate>,
    arrivals: u64,
}

#[derive(Clone, PartialEq)]
struct Candidate {
    fleet: ObjectKey,
    uid: Option<String>,
    is_deleted: bool,
    created: Option<Timestamp>,
    /// `created` is in whole seconds, so the order of the watch breaks a tie.
    arrival: u64,
}

pub fn fleet_key(autoscaler: &FleetAutoscaler) -> ObjectKey {
    ObjectKey { name: autoscaler.spec.fleet_name.as_str().into(), ..ObjectKey::of(autoscaler) }
}

impl Election {
    /// Returns each Fleet whose candidates have changed, with the one that now acts.
    pub fn observe(&mut self, change: &Change<FleetAutoscaler>) -> Vec<(ObjectKey, Option<ObjectKey>)> {
        let (mut objects, gone): (Vec<_>, Vec<_>) = match change {
            Change::Applied(object) => (vec![object], vec![]),
            Change::Deleted(key) => (vec![], vec![key.clone()]),
            Change::Listed(objects) => {
                let listed: BTreeSet<_> = objects.iter().map(ObjectKey::of).collect();
                let gone = self.candidates.keys().filter(|key| !listed.contains(key));
                (objects.iter().collect(), gone.cloned().collect())
            }
        };
        let mut fleets: BTreeSet<_> =
            gone.iter().filter_map(|key| self.candidates.remove(key)).map(|gone| gone.fleet).collect();
        // A list is in no order of age. The one that acted under the last leader goes on.
        objects.sort_by_key(|object| !object.status.able_to_scale);
        for object in objects {
            self.arrivals += 1;
            let (key, metadata) = (ObjectKey::of(object), &object.metadata);
            let known = self.candidates.get(&key).filter(|known| known.uid == metadata.uid);
            let candidate = Candidate {
                fleet: fleet_key(object),
                uid: metadata.uid.clone(),
                is_deleted: metadata.deletion_timestamp.is_some(),
                created: metadata.creation_timestamp.as_ref().map(|time| time.0),
                arrival: known.map_or(self.arrivals, |known| known.arrival),
            };
            let before = self.candidates.insert(key, candidate.clone());
            if before.as_ref() != Some(&candidate) {
                fleets.extend(before.into_iter().chain([candidate]).map(|candidate| candidate.fleet));
            }
        }
        fleets.into_iter().map(|fleet| (fleet.clone(), self.oldest_for(&fleet))).collect()
    }

    fn oldest_for(&self, fleet: &ObjectKey) -> Option<ObjectKey> {
        let from_namespace = self.candidates.range(ObjectKey::new(&fleet.namespace, "")..);
        (from_namespace.take_while(|(key, _)| key.namespace == fleet.namespace))
            .filter(|(_, candidate)| candidate.fleet == *fleet)
            .min_by_key(|(_, candidate)| (candidate.is_deleted, candidate.created, candidate.arrival))
            .map(|(key, _)| key.clone())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn autoscaler(name: &str, fleet: &str, second: u8, is_able: bool) -> FleetAutoscaler {
        let metadata = json!({"name": name, "creationTimestamp": format!("2030-01-01T00:00:0{second}Z")});
        let object =
            json!({"metadata": metadata, "spec": {"fleetName": fleet}, "status": {"ableToScale": is_able}});
        serde_json::from_value(object).unwrap()
    }

    #[test]
    fn the_oldest_acts_and_a_tie_goes_to_the_one_that_came_or_acted_first() {
        let mut election = Election::default();
        for (change, expected) in [
            (Change::Listed(vec![autoscaler("a", "x", 1, false), autoscaler("c", "x", 1, true)]), "x:c"),
            (Change::Applied(autoscaler("c", "x", 1, false)), ""),
            (Change::Applied(autoscaler("b", "x", 1, true)), "x:c"),
            (Change::Applied(autoscaler("z", "y", 0, true)), "y:z"),
            (Change::Applied(autoscaler("z", "x", 0, true)), "x:z y:"),
            (Change::Deleted(ObjectKey::new("", "z")), "x:c"),
            (Change::Listed(vec![autoscaler("b", "x", 1, true), autoscaler("a", "x", 1, false)]), "x:a"),
        ] {
            let show = |(fleet, acting): (ObjectKey, Option<ObjectKey>)| {
                format!("{}:{}", fleet.name, acting.unwrap_or_default().name)
            };
            let elected: Vec<_> = election.observe(&change).into_iter().map(show).collect();
            assert_eq!(elected.join(" "), expected);
        }
    }
}
