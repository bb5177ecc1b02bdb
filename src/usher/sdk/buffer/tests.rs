use std::collections::BTreeSet;

use proptest::{collection, prelude::*, test_runner::RngSeed};
use serde_json::{Value, json};
use usher_api::State;

use super::WriteBuffer;
use crate::sdk::{
    changes::Transition,
    session::{CounterUpdate, ListUpdate, tests::World},
};

#[test]
fn a_patch_holds_its_condition_its_stamp_and_only_what_changed() {
    let mut world =
        World::new(&json!({"metadata": {"labels": {"theirs": "1"}}, "status": {"state": "Scheduled"}}));
    world.session.edit().set_label("map", "dust").unwrap();
    world.request_transition(Transition::Ready);
    assert_eq!(
        world.session.buffer.next_write(255, world.now.wall).unwrap().patch,
        json!({"status": {"state": "RequestReady"}, "metadata": {
            "resourceVersion": "1",
            "labels": {"agones.dev/sdk-map": "dust"},
            "annotations": {usher_api::keys::SDK_WRITE: "00000000000000ff"},
        }})
    );
}

#[test]
fn setting_a_label_to_its_value_makes_no_new_version_unless_our_copy_was_stale() {
    let mut world = World::new(&json!({"metadata": {"labels": {"agones.dev/sdk-open": "yes"}}}));
    let open = |world: &mut World| {
        world.session.edit().set_label("open", "yes").unwrap();
        world.settle();
    };
    open(&mut world);
    assert_eq!(world.object["metadata"]["resourceVersion"], "1");
    world.store(&json!({"metadata": {"labels": {"agones.dev/sdk-open": "no"}}}));
    open(&mut world);
    assert_eq!(world.object["metadata"]["labels"]["agones.dev/sdk-open"], "yes");
}

#[test]
fn setting_a_count_keeps_an_allocation_that_the_game_has_not_seen() {
    let mut world = World::new(&json!({}));
    world.store(&json!({"status": {"counters": {"rooms": {"count": 3}}}}));
    let empty = CounterUpdate { count: Some(0), ..CounterUpdate::default() };
    world.session.edit().update_counter("rooms", empty).unwrap();
    world.settle();
    assert_eq!(world.object["status"]["counters"]["rooms"]["count"], 2);
}

#[test]
fn a_lower_capacity_cuts_only_what_the_game_has_seen() {
    let mut world = World::new(&json!({"status": {"lists": {"seats": {"values": ["a", "b"]}}}}));
    world.store(&json!({"status": {"lists": {"seats": {"values": ["a", "b", "unseen"]}}}}));
    world.session.edit().update_list("seats", &ListUpdate { capacity: Some(1), values: None }).unwrap();
    world.settle();
    assert_eq!(world.object["status"]["lists"]["seats"], json!({"capacity": 1, "values": ["a", "unseen"]}));
}

#[test]
fn a_refused_write_costs_only_the_change_at_fault() {
    let mut world = World::new(&json!({}));
    for key in ["a", "banned", "c"] {
        world.session.edit().set_label(key, "1").unwrap();
    }
    world.step(1).unwrap();
    world.request_transition(Transition::Shutdown);
    let mut dropped = Vec::new();
    while let Some(patch) = world.next_patch() {
        if patch.to_string().contains("banned") {
            dropped.extend(
                world.session.buffer.write_refused().into_iter().flat_map(|change| change.labels.into_keys()),
            );
        } else {
            assert!(world.store(&patch));
            world.answer();
        }
    }
    assert_eq!(dropped, ["agones.dev/sdk-banned"]);
    assert_eq!(world.object["metadata"]["labels"], json!({"agones.dev/sdk-a": "1", "agones.dev/sdk-c": "1"}));
    assert_eq!(world.object["status"]["counters"]["rooms"]["count"], 2);
    assert_eq!(world.state(), State::Shutdown);
}

#[derive(Clone, Copy, Debug)]
enum Step {
    GameAdds,
    GameRemoves,
    GameIsReady,
    Allocation,
    /// The watch delivers its next version, or skips to the newest.
    Watch {
        skip: bool,
    },
    Write {
        stored: bool,
        answered: bool,
    },
    /// A write that was given up on reaches the API server after all.
    Straggler,
}

fn any_step() -> impl Strategy<Value = Step> {
    prop_oneof![
        2 => Just(Step::GameAdds),
        1 => Just(Step::GameRemoves),
        1 => Just(Step::GameIsReady),
        1 => Just(Step::Allocation),
        2 => any::<bool>().prop_map(|skip| Step::Watch { skip }),
        3 => any::<(bool, bool)>().prop_map(|(stored, answered)| Step::Write { stored, answered }),
        1 => Just(Step::Straggler),
    ]
}

/// Each party takes a room and a seat together, so the count must end as the number of seats.
struct Race {
    world: World,
    capacity: i64,
    seats: BTreeSet<String>,
    games_own: Vec<String>,
    unseen: Vec<Value>,
    stragglers: Vec<Value>,
    /// The latest allocation, until the game calls Ready having seen it.
    protected: Option<Value>,
}

impl Race {
    fn take(&mut self, number: usize, step: Step) {
        let (world, seat) = (&mut self.world, number.to_string());
        let before = world.object.clone();
        match step {
            Step::GameAdds => {
                let (room, permit) = (world.step(1), world.session.edit().add_to_list("seats", &seat));
                assert_eq!(room.is_ok(), permit.is_ok());
                if room.is_err() {
                    return;
                }
                self.games_own.push(seat.clone());
                self.seats.insert(seat);
            }
            Step::GameRemoves => {
                let Some(seat) = self.games_own.pop() else { return };
                world.step(-1).unwrap();
                world.session.edit().remove_from_list("seats", &seat).unwrap();
                self.seats.remove(&seat);
            }
            Step::GameIsReady => {
                let seen = json!(world.session.buffer.stored().annotation("agones.dev/last-allocated"));
                self.protected.take_if(|latest| *latest == seen);
                world.request_transition(Transition::Ready);
            }
            Step::Allocation
                if before["status"]["counters"]["rooms"]["count"].as_i64() >= Some(self.capacity) => {}
            Step::Allocation => {
                world.allocate();
                let status = &mut world.object["status"];
                status["lists"]["seats"]["values"].as_array_mut().unwrap().push(json!(seat));
                let count = &mut status["counters"]["rooms"]["count"];
                *count = json!(count.as_i64().unwrap() + 1);
                self.protected =
                    Some(world.object["metadata"]["annotations"]["agones.dev/last-allocated"].clone());
                self.seats.insert(seat);
            }
            Step::Watch { skip } => {
                let delivered = if skip { self.unseen.len() } else { self.unseen.len().min(1) };
                let Some(object) = self.unseen.drain(..delivered).next_back() else { return };
                world.session.receive(
                    serde_json::from_value(object).unwrap(),
                    WriteBuffer::observe,
                    world.now,
                );
            }
            Step::Write { stored, answered } => {
                let Some(patch) = world.next_patch() else { return };
                let accepted = stored && world.store(&patch);
                match (answered, stored, accepted) {
                    (true, _, true) => world.answer(),
                    (true, true, false) => {}
                    (answered, ..) => world.session.buffer.write_failed(!answered),
                }
                self.stragglers.extend((!answered).then_some(patch));
            }
            Step::Straggler => drop(self.stragglers.pop().map(|patch| world.store(&patch))),
        }
        self.unseen.extend((world.object != before).then(|| world.object.clone()));
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 300, rng_seed: RngSeed::Fixed(6), ..Default::default() })]

    #[test]
    fn every_change_lands_once_and_no_unseen_allocation_is_undone(capacity in prop_oneof![1..6_i64, Just(100)], steps in collection::vec(any_step(), 1..40)) {
        let world = World::new(&json!({"status": {
            "counters": {"rooms": {"count": 0, "capacity": capacity}},
            "lists": {"seats": {"capacity": capacity, "values": []}},
        }}));
        let (seats, games_own, unseen, stragglers) = Default::default();
        let mut race = Race { world, capacity, seats, games_own, unseen, stragglers, protected: None };
        for (number, step) in steps.into_iter().enumerate() {
            race.take(number, step);
        }
        race.world.settle();
        for patch in race.stragglers {
            race.world.store(&patch);
        }

        let status = race.world.object["status"].clone();
        let stored: BTreeSet<String> = serde_json::from_value(status["lists"]["seats"]["values"].clone()).unwrap();
        prop_assert_eq!(&status["counters"]["rooms"]["count"], race.seats.len());
        prop_assert_eq!(stored, race.seats);
        prop_assert!(race.protected.is_none() || status["state"] == "Allocated");
    }
}
