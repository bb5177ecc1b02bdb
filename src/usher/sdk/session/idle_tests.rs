//! The idle limit, which is 60 s in each test.

use serde_json::json;
use usher_api::{State, claim_window, matches::END_REASON};

use super::{CounterUpdate, ListUpdate, tests::World};
use crate::sdk::changes::Transition;

type Call = fn(&mut World);

fn limited(signal: &str, state: &str) -> World {
    let empty = json!({"counters": {"rooms": {"count": 0}}, "lists": {"seats": {"values": []}}});
    let annotations = json!({claim_window::IDLE_LIMIT: "60s", claim_window::SIGNAL: signal});
    let mut change = json!({"metadata": {"annotations": annotations}, "spec": empty, "status": empty});
    change["status"]["state"] = json!(state);
    World::new(&change)
}

fn allocate(world: &mut World) {
    world.allocate();
    world.see();
}

fn join(world: &mut World) {
    world.session.edit().add_to_list("seats", "p").unwrap();
}

fn leave(world: &mut World) {
    world.session.edit().remove_from_list("seats", "p").unwrap();
}

/// Its one player has just left.
fn emptied() -> World {
    let mut world = limited("list:seats", "Ready");
    for step in [allocate, join, leave, World::settle] {
        step(&mut world);
    }
    world
}

fn assert_ends_after(world: &mut World, seconds: u64) {
    world.wait(seconds - 1);
    assert_eq!(world.state(), State::Allocated);
    world.wait(1);
    assert_eq!(world.state(), State::Shutdown);
    assert_eq!(world.object["metadata"]["annotations"][END_REASON], "idle");
}

#[test]
fn the_clock_runs_from_when_the_game_reports_that_the_last_player_left() {
    let signals: [(&str, Call, Call); 3] = [
        ("list:seats", join, leave),
        ("counter:rooms", |w| assert!(w.step(1).is_ok()), |w| assert!(w.step(-1).is_ok())),
        (
            "player",
            |w| assert_eq!(w.session.edit().connect_player("p"), Ok(true)),
            |w| assert_eq!(w.session.edit().disconnect_player("p"), Ok(true)),
        ),
    ];
    for (signal, join, leave) in signals {
        let mut world = limited(signal, "Ready");
        for (step, seconds) in [(allocate as Call, 600), (join, 600), (leave, 59), (join, 0), (leave, 0)] {
            step(&mut world);
            world.wait(seconds);
            assert_eq!(world.state(), State::Allocated, "{signal}");
        }
        assert_ends_after(&mut world, 60);
    }
}

#[test]
fn saying_again_that_it_is_empty_does_not_restart_the_clock() {
    let mut world = emptied();
    world.wait(30);
    world.session.edit().update_list("seats", &ListUpdate { values: Some(vec![]), capacity: None }).unwrap();
    world.session.edit().remove_from_list("seats", "p").unwrap_err();
    assert_ends_after(&mut world, 30);
}

#[test]
fn every_allocation_restarts_the_clock_even_one_that_is_seen_only_by_the_conflict() {
    let allocations: [(u64, Call); 3] =
        [(59, allocate), (59, |w| w.request_transition(Transition::Allocate)), (60, World::allocate)];
    for (seconds, allocation) in allocations {
        let mut world = emptied();
        world.wait(seconds);
        allocation(&mut world);
        assert_eq!(world.state(), State::Allocated);
        assert!(world.object["metadata"]["annotations"][END_REASON].is_null());
        assert_ends_after(&mut world, 60);
    }
}

#[test]
fn after_a_conflict_the_shutdown_is_decided_again() {
    for (change, state) in [
        (json!({"status": {"lists": {"seats": {"values": ["late"]}}}}), State::Allocated),
        (json!({"metadata": {"annotations": {claim_window::IDLE_LIMIT: "1h"}}}), State::Allocated),
        (json!({"metadata": {"labels": {"unrelated": "yes"}}}), State::Shutdown),
    ] {
        let mut world = emptied();
        world.wait(60);
        world.store(&change);
        assert_eq!(world.state(), state, "{change}");
    }
}

#[test]
fn a_player_who_comes_before_the_shutdown_is_stored_cancels_it() {
    let mut world = emptied();
    world.wait(60);
    assert_eq!(world.next_patch().unwrap()["status"]["state"], "Shutdown");
    world.session.buffer.write_failed(true);
    join(&mut world);
    assert_eq!(world.state(), State::Allocated);
}

#[test]
fn a_count_that_may_be_wrong_ends_nothing() {
    fn set_capacity(world: &mut World, capacity: i64) {
        let update = CounterUpdate { capacity: Some(capacity), ..CounterUpdate::default() };
        world.session.edit().update_counter("rooms", update).unwrap();
    }
    let doubts: [(&str, &str, Call); 7] = [
        ("the sidecar has restarted", "Allocated", |w| assert!(w.step(1).and(w.step(-1)).is_ok())),
        ("the arrival was refused", "Ready", |w| {
            w.step(11).unwrap_err();
            w.step(1).and(w.step(-1)).unwrap();
        }),
        ("someone else filled it, and emptied it again", "Ready", |w| {
            w.step(1).and(w.step(-1)).unwrap();
            w.settle();
            for count in [1, 0] {
                w.store(&json!({"status": {"counters": {"rooms": {"count": count}}}}));
                w.see();
            }
        }),
        ("only the capacity was set", "Ready", |w| set_capacity(w, 5)),
        ("a lower capacity cut the count", "Ready", |w| {
            w.step(2).unwrap();
            set_capacity(w, 1);
            w.step(-1).unwrap();
        }),
        ("someone else emptied it", "Ready", |w| {
            w.step(1).unwrap();
            w.settle();
            w.store(&json!({"status": {"counters": {"rooms": {"count": 0}}}}));
            w.see();
        }),
        ("a player is connected", "Ready", |w| {
            w.step(1).and(w.step(-1)).unwrap();
            w.session.edit().connect_player("p").unwrap();
        }),
    ];
    for (doubt, state, act) in doubts {
        let mut world = limited("counter:rooms", state);
        allocate(&mut world);
        act(&mut world);
        world.wait(600);
        assert_eq!(world.state(), State::Allocated, "{doubt}");
    }
}

#[test]
fn the_next_match_is_judged_afresh() {
    let mut world = limited("list:seats", "Allocated");
    world.request_transition(Transition::Ready);
    for step in [World::settle, allocate, join, leave] {
        step(&mut world);
    }
    assert_ends_after(&mut world, 60);

    let mut world = emptied();
    world.request_transition(Transition::Ready);
    world.settle();
    allocate(&mut world);
    world.wait(600);
    assert_eq!(world.state(), State::Allocated);
}

#[test]
fn a_new_match_is_not_idle_by_a_report_from_the_pool_nor_within_its_claim_window() {
    let clear: Call = |world| {
        world
            .session
            .edit()
            .update_list("seats", &ListUpdate { values: Some(vec![]), capacity: None })
            .unwrap();
    };
    let mut world = limited("list:seats", "Ready");
    for step in [clear, World::settle, allocate] {
        step(&mut world);
    }
    world.wait(600);
    assert_eq!(world.state(), State::Allocated);

    let mut world = limited("list:seats", "Ready");
    world.store(&json!({"metadata": {"annotations": {claim_window::WINDOW: "100s"}}}));
    for step in [World::see, allocate, clear] {
        step(&mut world);
    }
    assert_ends_after(&mut world, 100);
}
