use std::time::{Duration, Instant};

use serde_json::{Value, json};
use usher_api::{Counter, Gate, Gates, State, claim_window, keys};

use super::{Backend, CallError, CounterUpdate, ListUpdate, Now, Session};
use crate::sdk::{buffer::WriteBuffer, changes::Transition};

/// A session, the object as an API server would hold it, and a clock.
pub struct World {
    pub session: Session,
    pub object: Value,
    pub now: Now,
}

impl World {
    pub fn new(change: &Value) -> Self {
        let declared = json!({
            "counters": {"rooms": {"count": 1, "capacity": 10}},
            "lists": {"seats": {"capacity": 3, "values": ["a"]}},
        });
        let mut object =
            json!({"metadata": {"uid": "u", "resourceVersion": "1"}, "spec": declared, "status": declared});
        object["status"]["state"] = json!("Ready");
        object["spec"]["players"] = json!({"initialCapacity": 2});
        object["spec"]["health"] = json!({"disabled": true});
        json_patch::merge(&mut object, change);
        let now = Now { wall: "2030-01-01T00:00:00Z".parse().unwrap(), instant: Instant::now() };
        let gates = Gates::default().with(Gate::PlayerTracking, true);
        Self {
            session: Session::new(
                serde_json::from_value(object.clone()).unwrap(),
                Backend::Cluster,
                gates,
                now,
            ),
            object,
            now,
        }
    }

    /// Applies a merge patch as an API server does, and returns whether its condition held.
    pub fn store(&mut self, patch: &Value) -> bool {
        let version = self.object["metadata"]["resourceVersion"].clone();
        if patch.pointer("/metadata/resourceVersion").is_some_and(|condition| *condition != version) {
            return false;
        }
        let before = self.object.clone();
        json_patch::merge(&mut self.object, patch);
        if self.object != before {
            let next = version.as_str().unwrap().parse::<u64>().unwrap() + 1;
            self.object["metadata"]["resourceVersion"] = json!(next.to_string());
        }
        true
    }

    pub fn allocate(&mut self) {
        let mark = format!("after version {}", self.object["metadata"]["resourceVersion"]);
        self.store(&json!({"metadata": {"annotations": {keys::LAST_ALLOCATED: mark}}, "status": {"state": "Allocated"}}));
    }

    /// The watch delivers the current version.
    pub fn see(&mut self) {
        self.session.receive(
            serde_json::from_value(self.object.clone()).unwrap(),
            WriteBuffer::observe,
            self.now,
        );
    }

    pub fn next_patch(&mut self) -> Option<Value> {
        self.session.buffer.next_write(rand::random(), self.now.wall).map(|write| write.patch)
    }

    pub fn answer(&mut self) {
        let object = serde_json::from_value(self.object.clone()).unwrap();
        self.session.receive(object, WriteBuffer::write_succeeded, self.now);
    }

    /// Writes until nothing is pending.
    pub fn settle(&mut self) {
        while let Some(patch) = self.next_patch() {
            if self.store(&patch) { self.answer() } else { self.see() }
        }
    }

    /// Lets time pass, waking the session when it asks to be.
    pub fn wait(&mut self, seconds: u64) {
        let end = self.now.instant + Duration::from_secs(seconds);
        while let Some(next) = self.session.next_tick(self.now).filter(|next| *next <= end) {
            self.jump_to(next.max(self.now.instant));
            self.session.tick(self.now);
        }
        self.jump_to(end);
    }

    fn jump_to(&mut self, instant: Instant) {
        self.now = Now { wall: self.now.wall + (instant - self.now.instant), instant };
    }

    pub fn request_transition(&mut self, transition: Transition) {
        self.session.request_transition(transition, self.now);
    }

    pub fn step(&mut self, step: i64) -> Result<Counter, CallError> {
        self.session.edit().update_counter("rooms", CounterUpdate { step, ..CounterUpdate::default() })
    }

    /// The stored state, once all is written.
    pub fn state(&mut self) -> State {
        self.settle();
        serde_json::from_value(self.object["status"]["state"].clone()).unwrap()
    }
}

#[test]
fn shutdown_is_final_and_otherwise_the_last_request_wins() {
    for (requests, state) in [
        ([Transition::Shutdown, Transition::Ready], State::Shutdown),
        ([Transition::Ready, Transition::Allocate], State::Allocated),
        ([Transition::Allocate, Transition::Ready], State::RequestReady),
        ([Transition::Ready, Transition::Reserve(None)], State::Reserved),
    ] {
        for write_between in [false, true] {
            let mut world = World::new(&json!({"status": {"state": "Scheduled"}}));
            for transition in requests {
                world.request_transition(transition);
                if write_between {
                    world.settle();
                }
            }
            assert_eq!(world.state(), state, "{requests:?}");
        }
    }
}

#[test]
fn ready_undoes_an_allocation_only_if_it_was_seen_first() {
    for transition in [Transition::Ready, Transition::Reserve(None)] {
        let mut world = World::new(&json!({}));
        for _first_and_then_shared in 0..2 {
            world.allocate();
            world.request_transition(transition);
            assert_eq!(world.state(), State::Allocated);
        }
        world.request_transition(transition);
        assert_ne!(world.state(), State::Allocated);
    }
}

#[test]
fn a_server_that_is_being_deleted_keeps_its_state_and_still_gets_its_labels() {
    let mut world = World::new(&json!({"metadata": {"deletionTimestamp": "2030-01-01T00:00:00Z"}}));
    world.session.edit().set_label("winner", "blue").unwrap();
    world.request_transition(Transition::Shutdown);
    assert_eq!(world.state(), State::Ready);
    assert_eq!(world.object["metadata"]["labels"]["agones.dev/sdk-winner"], "blue");
    assert!(world.session.game_is_over());
}

#[test]
fn a_reservation_ends_on_time_even_across_a_restart_unless_another_call_ends_it() {
    let reserved = || {
        let mut world = World::new(&json!({}));
        world.request_transition(Transition::Reserve(Some(Duration::from_secs(10))));
        world.settle();
        world
    };
    for mut world in [reserved(), World::new(&reserved().object)] {
        world.wait(9);
        assert_eq!(world.state(), State::Reserved);
        world.wait(1);
        assert_eq!((world.state(), world.object["status"].get("reservedUntil")), (State::RequestReady, None));
    }
    let endless = Transition::Reserve(Some(Duration::MAX));
    for (transition, state) in [
        (Transition::Allocate, State::Allocated),
        (Transition::Reserve(None), State::Reserved),
        (endless, State::Reserved),
    ] {
        let mut world = reserved();
        world.request_transition(transition);
        world.wait(60);
        assert_eq!(world.state(), state);
    }
}

fn checked(state: &str) -> World {
    World::new(
        &json!({"status": {"state": state}, "spec": {"health": {"disabled": false, "initialDelaySeconds": 60}}}),
    )
}

#[test]
fn silence_is_unhealthy_after_three_periods_but_only_once_the_game_is_known_to_run() {
    let mut world = checked("Scheduled");
    world.wait(3600);
    assert!(world.session.probe(world.now));
    world.session.ping(world.now);
    world.wait(19);
    assert_eq!(world.state(), State::Scheduled);
    world.wait(1);
    assert!(!world.session.probe(world.now));
    world.request_transition(Transition::Shutdown);
    assert_eq!(world.state(), State::Unhealthy);
}

#[test]
fn without_probes_a_ping_starts_the_checks_after_the_initial_delay() {
    let mut world = checked("Ready");
    world.session.ping(world.now);
    world.wait(69);
    assert_eq!(world.state(), State::Ready);
    world.wait(1);
    assert_eq!(world.state(), State::Unhealthy);
}

#[test]
fn a_stalled_or_restarted_sidecar_does_not_blame_the_game() {
    let mut stalled = checked("Ready");
    stalled.session.probe(stalled.now);
    stalled.jump_to(stalled.now.instant + Duration::from_secs(600));
    stalled.wait(1);
    assert_eq!(stalled.state(), State::Ready);

    let mut restarted = checked("Allocated");
    restarted.session.probe(restarted.now);
    restarted.wait(3600);
    assert_eq!(restarted.state(), State::Allocated);
    restarted.session.ping(restarted.now);
    restarted.wait(3600);
    assert_eq!(restarted.state(), State::Unhealthy);
}

#[test]
fn a_restart_that_cuts_off_the_pings_never_ends_a_match_that_begins_later() {
    let begins: [fn(&mut World); 3] = [
        |w| w.request_transition(Transition::Allocate),
        |w| w.request_transition(Transition::Reserve(None)),
        World::allocate,
    ];
    for (begin, silent_for) in begins.into_iter().zip([1, 1, 60]) {
        let mut world = checked("Ready");
        world.session.probe(world.now);
        world.wait(silent_for);
        begin(&mut world);
        world.wait(3600);
        assert!(world.state().is_in_use() && world.session.probe(world.now));
    }
    let mut world = checked("Reserved");
    world.session.probe(world.now);
    world.wait(3600);
    assert_eq!(world.state(), State::Reserved);
}

fn windowed(signal: &str, state: &str) -> World {
    let annotations = json!({claim_window::WINDOW: "30s", claim_window::SIGNAL: signal});
    World::new(&json!({"metadata": {"annotations": annotations}, "status": {"state": state}}))
}

fn allocated_unclaimed(signal: &str) -> World {
    let mut world = windowed(signal, "Ready");
    world.allocate();
    world.see();
    world
}

#[test]
fn only_the_named_signal_claims_a_server() {
    type Call = fn(&mut World);
    let calls: [(&str, Call); 4] = [
        ("player", |w| assert!(w.session.edit().connect_player("p").is_ok())),
        ("counter:rooms", |w| assert!(w.step(1).is_ok())),
        ("list:seats", |w| assert!(w.session.edit().add_to_list("seats", "a").is_err())),
        ("label:joined", |w| assert!(w.session.edit().set_label("joined", "").is_ok())),
    ];
    for (signal, _) in calls {
        for (given, call) in calls.into_iter().filter(|&(given, _)| given != "player" || signal == given) {
            let mut world = allocated_unclaimed(signal);
            world.wait(29);
            assert_eq!(world.state(), State::Allocated);
            call(&mut world);
            world.wait(1);
            let state = if given == signal { State::Allocated } else { State::Shutdown };
            assert_eq!(world.state(), state, "{given} for {signal}");
        }
    }
}

#[test]
fn a_gateway_is_told_at_once_whether_a_player_has_come_and_again_when_one_does() {
    let answer_to = |world: &mut World, question: &str| {
        world.store(&json!({"metadata": {"annotations": {claim_window::QUESTION: question}}}));
        world.see();
        assert!(world.session.is_urgent());
        world.settle();
        let answer = world.object["metadata"]["annotations"][claim_window::ANSWER].as_str().unwrap();
        claim_window::read_answer(question, answer)
    };
    let mut world = allocated_unclaimed("counter:rooms");
    assert_eq!(answer_to(&mut world, "a"), Some(true));
    assert!(!world.session.has_work());
    world.step(1).unwrap();
    assert_eq!(answer_to(&mut world, "a"), Some(false));

    assert_eq!(answer_to(&mut windowed("counter:rooms", "Allocated"), "b"), Some(false), "it restarted");
    let mut no_signal = World::new(&json!({}));
    no_signal.allocate();
    assert_eq!(answer_to(&mut no_signal, "c"), Some(false));
}

#[test]
fn the_claim_window_never_ends_a_match_that_may_be_in_play() {
    let survives = |mut world: World, case: &str| {
        world.wait(3600);
        assert_eq!(world.state(), State::Allocated, "{case}");
    };
    let mut world = windowed("counter:rooms", "Allocated");
    world.allocate();
    world.see();
    survives(world, "the sidecar restarted under the match");

    let mut world = windowed("counter:rooms", "Ready");
    world.allocate();
    world.step(1).unwrap();
    world.request_transition(Transition::Ready);
    world.see();
    survives(world, "the player was quicker than the watch");

    let mut world = allocated_unclaimed("counter:rooms");
    world.step(1).unwrap();
    world.allocate();
    world.see();
    survives(world, "a shared server was allocated again");

    let mut world = windowed("counter:rooms", "Ready");
    world.request_transition(Transition::Allocate);
    world.settle();
    survives(world, "the game allocated itself");

    let mut world = allocated_unclaimed("counter:rooms");
    world.wait(30);
    let late = world.next_patch().unwrap();
    world.session.buffer.write_failed(true);
    world.step(1).unwrap();
    world.settle();
    assert!(!world.store(&late));
    survives(world, "a player came while the shutdown was held up");

    let mut world = allocated_unclaimed("counter:rooms");
    world.store(
        &json!({"metadata": {"annotations": {claim_window::WINDOW: null, claim_window::SIGNAL: null}}}),
    );
    world.wait(30);
    survives(world, "the window was taken off");
}

#[test]
fn each_allocation_of_an_unclaimed_server_and_each_new_match_gets_a_whole_window() {
    let mut again = allocated_unclaimed("counter:rooms");
    again.allocate();
    again.wait(30);
    again.settle();

    let mut next_match = allocated_unclaimed("counter:rooms");
    next_match.step(1).unwrap();
    next_match.request_transition(Transition::Ready);
    next_match.settle();
    next_match.allocate();
    next_match.see();

    for mut world in [again, next_match] {
        world.wait(29);
        assert_eq!(world.state(), State::Allocated);
        world.wait(1);
        assert_eq!(world.state(), State::Shutdown);
    }
}

#[test]
fn a_counter_update_applies_capacity_then_count_then_step_or_nothing() {
    for (capacity, count, step, expected) in [
        (Some(0), None, 0, Some((0, 0))),
        (Some(20), Some(15), 5, Some((20, 20))),
        (None, Some(0), 0, Some((0, 10))),
        (Some(20), Some(15), 6, None),
        (Some(-1), None, 0, None),
        (None, Some(11), -1, None),
        (Some(i64::MAX), None, i64::MAX, None),
        (None, None, i64::MIN, None),
        (None, None, 0, None),
    ] {
        let mut world = World::new(&json!({}));
        let reply = world.session.edit().update_counter("rooms", CounterUpdate { capacity, count, step });
        assert_eq!(reply.ok().map(|counter| (counter.count, counter.capacity)), expected);
        world.settle();
        let (count, capacity) = expected.unwrap_or((1, 10));
        assert_eq!(
            world.object["status"]["counters"]["rooms"],
            json!({"count": count, "capacity": capacity})
        );
    }
}

#[test]
fn a_list_update_keeps_old_values_in_order_and_never_cuts_a_new_one() {
    for (capacity, values, expected) in [
        (None, Some("c b c a"), Some("a b c")),
        (None, Some(""), Some("")),
        (Some(1), None, Some("a")),
        (Some(1), Some("b a"), Some("a")),
        (Some(2), Some("a b c"), None),
        (Some(1001), None, None),
    ] {
        let mut world = World::new(&json!({}));
        world.session.edit().add_to_list("seats", "b").unwrap();
        let values = values.map(|values| values.split_whitespace().map(String::from).collect());
        let reply = world.session.edit().update_list("seats", &ListUpdate { capacity, values });
        assert_eq!(reply.ok().map(|list| list.values.join(" ")).as_deref(), expected);
        world.settle();
        let stored: Vec<_> = expected.unwrap_or("a b").split_whitespace().collect();
        assert_eq!(world.object["status"]["lists"]["seats"]["values"], json!(stored));
    }
}

#[test]
fn what_kubernetes_could_not_store_is_refused_at_the_call() {
    let mut world = World::new(&json!({}));
    assert_eq!(world.session.edit().set_label(&"k".repeat(59), ""), Ok(()));
    world.settle();

    let (session, large) = (&mut world.session, "<".repeat(200_000));
    for refused in [
        session.edit().set_label(&"k".repeat(60), ""),
        session.edit().set_label("a/b", ""),
        session.edit().set_label("", ""),
        session.edit().set_annotation("k", &large.repeat(2)),
        session.edit().add_to_list("seats", &large).map(drop),
        session.edit().connect_player(&large).map(drop),
    ] {
        assert!(refused.unwrap_err().to_string().len() < 300);
    }
    assert!(!session.has_work() && session.players().unwrap().ids.is_empty());
}
