use proptest::{collection::vec, prelude::*, strategy::Strategy as _, test_runner::RngSeed};
use usher_api::{RollingUpdate, Strategy};

use super::{Condition::*, *};

fn set(size: i64, ready: i64, in_use: i64) -> Set {
    Set { size, has: Counts { ready, in_use, live: size.max(ready + in_use) } }
}

fn rolling(surge: IntOrString, unavailable: IntOrString) -> Strategy {
    let limits = RollingUpdate { max_surge: Some(surge), max_unavailable: Some(unavailable) };
    Strategy { kind: Some(StrategyKind::RollingUpdate), rolling_update: Some(limits) }
}

/// From one proven version, to one whose servers stay up once they have started.
fn step(replicas: i64, active: Set, old: Set, phase: Phase) -> (i64, i64) {
    step_in(if active.started() > 0 { Progressing } else { Unavailable }, replicas, active, old, phase)
}

fn step_in(condition: Condition, replicas: i64, active: Set, old: Set, phase: Phase) -> (i64, i64) {
    let (strategy, old) = (&Strategy::default(), &[old]);
    let sizes = Rollout { replicas, strategy, active, condition, old, fallback: Some(0), phase }.sizes();
    (sizes.active, sizes.old[0])
}

#[test]
fn the_old_version_holds_the_floor_while_the_new_one_is_unavailable_or_stalled() {
    for (condition, replicas, active, old, expected) in [
        (Unavailable, 4, set(2, 2, 0), set(3, 3, 0), (2, 3)),
        (Unavailable, 6, set(2, 0, 2), set(3, 3, 0), (5, 3)),
        (Unavailable, 1, set(1, 1, 0), set(1, 1, 0), (1, 1)),
        // Its servers are not shut down to pay for the old set's growth.
        (Unavailable, 4, set(4, 4, 0), set(0, 0, 0), (4, 3)),
        (Stalled, 4, set(2, 1, 0), set(3, 3, 0), (2, 2)),
        (Stalled, 7, set(3, 0, 1), set(2, 0, 2), (4, 5)),
        // Servers that are merely starting are waited for, or a busy Fleet would never finish.
        (Progressing, 7, set(3, 0, 1), set(2, 0, 2), (5, 0)),
    ] {
        let sizes = step_in(condition, replicas, active, old, Phase::Rolling);
        assert_eq!(sizes, expected, "{replicas} from {old:?} to {active:?}, which is {condition:?}");
    }
}

#[test]
fn a_version_is_proven_when_its_working_servers_reach_the_highest_floor() {
    for (condition, replicas, active, peak_floor, expected) in [
        (Unavailable, 4, set(4, 2, 2), 3, false),
        (Stalled, 4, set(1, 1, 0), 3, false),
        (Stalled, 4, set(4, 3, 0), 3, true),
        (Progressing, 7, set(7, 0, 3), 3, true),
        (Progressing, 4, set(1, 1, 0), 0, true),
        // The Fleet has shrunk since.
        (Progressing, 1, set(1, 1, 0), 3, true),
    ] {
        let (strategy, old, phase) = (&Strategy::default(), &[set(3, 0, 3)], Phase::Rolling);
        let rollout = Rollout { replicas, strategy, active, condition, old, fallback: Some(0), phase };
        assert_eq!(rollout.is_proof(peak_floor), expected, "{rollout:?}");
    }
}

#[test]
fn a_rolling_update_surges_and_then_trades_old_ready_servers_for_new() {
    for (replicas, active, old, expected) in [
        (10, set(0, 0, 0), set(10, 10, 0), (3, 8)),
        (10, set(3, 0, 0), set(8, 8, 0), (5, 8)),
        (10, set(5, 5, 0), set(8, 8, 0), (5, 3)),
        (10, set(5, 5, 0), set(3, 3, 0), (10, 3)),
        (10, set(10, 10, 0), set(3, 3, 0), (10, 0)),
        // Every old server is in use: one more proves the new version, which then grows as the matches end.
        (10, set(0, 0, 0), set(10, 0, 10), (1, 10)),
        (10, set(1, 1, 0), set(10, 0, 10), (1, 0)),
        (10, set(1, 1, 0), set(0, 0, 6), (4, 0)),
        (2, set(0, 0, 0), set(5, 0, 5), (0, 2)),
        (10, set(6, 6, 0), set(2, 0, 4), (6, 0)),
        // The new version has not started yet, so the old set grows to hold the floor.
        (10, set(2, 0, 0), set(8, 0, 8), (2, 9)),
        (7, set(2, 0, 0), set(3, 0, 3), (3, 6)),
        (20, set(5, 0, 0), set(8, 8, 0), (10, 15)),
        (20, set(5, 1, 0), set(8, 8, 0), (17, 8)),
        (0, set(5, 0, 0), set(8, 8, 0), (0, 0)),
        // The last Ready server stays until its successor is Ready.
        (1, set(0, 0, 0), set(1, 1, 0), (1, 1)),
        (10, set(1, 0, 0), set(10, 1, 9), (1, 10)),
        (1, set(1, 1, 0), set(1, 1, 0), (1, 0)),
    ] {
        assert_eq!(
            step(replicas, active, old, Phase::Rolling),
            expected,
            "{replicas} from {old:?} to {active:?}"
        );
    }
}

#[test]
fn a_preemption_gives_up_one_server_and_a_back_off_restores_them_all() {
    let (pending, making_room) = (set(1, 0, 0), |victim| Phase::MakingRoom { victim });
    for (replicas, active, old, phase, expected) in [
        (1, pending, set(1, 1, 0), making_room(Some(0)), (1, 0)),
        (1, pending, set(1, 0, 1), making_room(Some(0)), (1, 0)),
        (10, pending, set(10, 1, 9), making_room(Some(0)), (1, 9)),
        (10, pending, set(9, 0, 9), making_room(None), (1, 9)),
        // The old Pods that wait would take the room.
        (10, set(5, 0, 0), set(8, 4, 0), making_room(Some(0)), (5, 3)),
        (1, pending, set(0, 0, 0), Phase::Starting, (1, 0)),
        (1, pending, set(0, 0, 0), Phase::BackingOff, (0, 1)),
        (4, set(2, 0, 0), set(3, 2, 0), Phase::BackingOff, (0, 4)),
        (4, set(2, 1, 0), set(2, 2, 0), Phase::BackingOff, (1, 3)),
    ] {
        assert_eq!(step(replicas, active, old, phase), expected, "{phase:?} from {old:?} to {active:?}");
    }
}

fn start(strategy: &Strategy, old: &[Set], fallback: usize) -> Sizes {
    let (active, fallback) = (Set::default(), Some(fallback));
    Rollout { replicas: 10, strategy, active, condition: Unavailable, old, fallback, phase: Phase::Rolling }
        .sizes()
}

#[test]
fn a_failed_version_gives_way_before_a_working_one() {
    for proven in [set(8, 7, 0), set(3, 3, 0)] {
        assert_eq!(start(&Strategy::default(), &[set(5, 0, 0), proven], 1).old, [0, 8]);
    }
}

#[test]
fn recreate_replaces_every_free_server_at_once() {
    let recreate = Strategy { kind: Some(StrategyKind::Recreate), rolling_update: None };
    assert_eq!(start(&recreate, &[set(10, 7, 3)], 0), Sizes { active: 7, old: vec![0] });
}

/// A Fleet whose controllers, games and matchmaker take turns in any order. The last set is the active one.
#[derive(Debug)]
struct Model {
    replicas: i64,
    strategy: Strategy,
    sets: Vec<Set>,
    /// Whether the active set's servers ever become Ready. Those of the others do.
    starts: bool,
    /// The last set that proved itself.
    proven: usize,
    condition: Condition,
    peak_floor: i64,
}

#[derive(Clone, Copy, Debug)]
enum Turn {
    Fleet,
    /// The active set's servers have stayed up, and the rest are stalled or not.
    Last(bool),
    Set(usize),
    Start(usize),
    Allocate(usize),
    EndMatch(usize),
    Resize(i64),
    NewVersion,
}

impl Model {
    fn new(replicas: i64, strategy: Strategy, starts: bool) -> Self {
        let sets = vec![set(replicas, replicas, 0), Set::default()];
        Self { replicas, strategy, sets, starts, proven: 0, condition: Unavailable, peak_floor: 0 }
    }

    fn total(&self, of: impl Fn(&Set) -> i64) -> i64 {
        self.sets.iter().map(of).sum()
    }

    fn take(&mut self, turn: Turn) {
        let count = self.sets.len();
        match turn {
            Turn::Fleet => self.resize_sets(),
            Turn::Last(is_stalled) => self.condition = if is_stalled { Stalled } else { Progressing },
            Turn::Resize(replicas) => self.replicas = replicas,
            Turn::NewVersion => {
                self.sets.push(Set::default());
                self.peak_floor = 0;
            }
            Turn::Set(index) => {
                let set = &mut self.sets[index % count];
                set.has = Counts { ready: set.ready(), live: set.size.max(set.has.in_use), ..set.has };
            }
            Turn::Start(index) if self.starts || index % count < count - 1 => {
                let has = &mut self.sets[index % count].has;
                has.ready = (has.ready + 1).min(has.live - has.in_use);
            }
            Turn::Start(_) => {}
            Turn::Allocate(index) => {
                let has = &mut self.sets[index % count].has;
                (has.ready, has.in_use) = (has.ready - has.ready.min(1), has.in_use + has.ready.min(1));
            }
            Turn::EndMatch(index) => {
                let has = &mut self.sets[index % count].has;
                (has.live, has.in_use) = (has.live - has.in_use.min(1), has.in_use - has.in_use.min(1));
            }
        }
        if self.sets.last().unwrap().started() == 0 {
            self.condition = Unavailable;
        }
    }

    /// Runs the decision, and checks both bounds on it.
    fn resize_sets(&mut self) {
        let ready_before = self.total(Set::ready);
        let (active, old) = self.sets.split_last_mut().unwrap();
        let fallback = old.len().checked_sub(self.proven + 1);
        let rollout = Rollout {
            replicas: self.replicas,
            strategy: &self.strategy,
            active: *active,
            condition: self.condition,
            old: &old.iter().rev().copied().collect::<Vec<_>>(),
            fallback,
            phase: Phase::Rolling,
        };
        self.peak_floor = self.peak_floor.max(rollout.floor());
        if rollout.is_proof(self.peak_floor) {
            self.proven = old.len();
        }
        let sizes = rollout.sizes();
        let grows = sizes.active > active.size;
        active.size = sizes.active;
        for (index, (set, size)) in old.iter_mut().rev().zip(sizes.old).enumerate() {
            let may_grow = fallback == Some(index) && self.condition != Progressing;
            assert!((0..=if may_grow { self.replicas } else { set.size }).contains(&size));
            set.size = size;
        }
        let most = sizes.active + old.iter().map(|set| set.size.max(set.has.live)).sum::<i64>();
        assert!(
            !grows || most <= self.replicas + max_surge(&self.strategy, self.replicas),
            "surge: {self:?}"
        );

        let wanted = (self.replicas - self.total(|set| set.has.in_use)).max(0);
        let floor = wanted - max_unavailable(&self.strategy, wanted);
        assert!(self.total(Set::ready) >= floor.min(ready_before), "unavailability: {self:?}");
    }

    /// Lets everyone but the matchmaker take turns, for long enough to replace each server one at a time.
    fn settle(&mut self, matches_end: bool) {
        for _ in 0..200 {
            [Turn::Fleet, Turn::Last(false)].into_iter().for_each(|turn| self.take(turn));
            for index in 0..self.sets.len() {
                [Turn::Set(index), Turn::Start(index)].into_iter().for_each(|turn| self.take(turn));
                if matches_end {
                    self.take(Turn::EndMatch(index));
                }
            }
        }
    }
}

fn strategies() -> impl proptest::strategy::Strategy<Value = Strategy> {
    let limit = || {
        prop_oneof![
            (1..8).prop_map(IntOrString::Int),
            (1..100).prop_map(|p| IntOrString::String(format!("{p}%")))
        ]
    };
    (limit(), limit()).prop_map(|(surge, unavailable)| rolling(surge, unavailable))
}

fn play() -> impl proptest::strategy::Strategy<Value = Turn> {
    let of_a_set = |turn: fn(usize) -> Turn| (0..12usize).prop_map(turn);
    prop_oneof![
        Just(Turn::Fleet),
        any::<bool>().prop_map(Turn::Last),
        of_a_set(Turn::Set),
        of_a_set(Turn::Start),
        of_a_set(Turn::Allocate),
        of_a_set(Turn::EndMatch)
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::with_cases(500) })]

    #[test]
    fn every_rollout_stays_within_its_bounds_and_ends(
        replicas in 0..30i64,
        strategy in strategies(),
        turns in vec(prop_oneof![30 => play(), 1 => (0..30i64).prop_map(Turn::Resize), 1 => Just(Turn::NewVersion)], 0..200),
    ) {
        let mut model = Model::new(replicas, strategy, true);
        turns.into_iter().for_each(|turn| model.take(turn));

        model.settle(false);
        let (active, old) = model.sets.split_last().unwrap();
        // If matches take up the surge too, there is no server to prove the new version with until some end.
        let is_full = model.total(|set| set.has.in_use) >= model.replicas + max_surge(&model.strategy, model.replicas);
        prop_assert!(old.iter().all(|set| set.has.live == set.has.in_use), "{model:?}");
        prop_assert!(old.iter().all(|set| set.size == 0) || (is_full && active.started() == 0), "{model:?}");
        // While old matches hold every replica, the one server of the surge stays until its version is proven.
        let in_use = model.total(|set| set.has.in_use);
        let is_proving = model.proven < old.len() && in_use >= model.replicas && model.replicas > 0;
        let extra = i64::from(is_proving && active.has.in_use == 0 && active.has.ready > 0);
        prop_assert_eq!(model.total(|set| set.has.live), model.replicas.max(in_use) + extra, "{:?}", model);

        model.settle(true);
        prop_assert_eq!(model.sets.pop(), Some(set(model.replicas, model.replicas, 0)));
        prop_assert!(model.sets.iter().all(|set| *set == Set::default()));
    }

    #[test]
    fn a_version_that_never_starts_costs_no_more_than_max_unavailable(
        replicas in 1..30i64,
        strategy in strategies(),
        turns in vec(prop_oneof![30 => play(), 1 => (1..30i64).prop_map(Turn::Resize)], 0..300),
    ) {
        let mut model = Model::new(replicas, strategy, false);
        turns.into_iter().for_each(|turn| model.take(turn));
        for matches_end in [false, true] {
            model.settle(matches_end);
            let wanted = (model.replicas - model.sets[0].has.in_use).max(0);
            prop_assert!(model.sets[0].has.ready >= wanted - max_unavailable(&model.strategy, wanted), "{model:?}");
        }
        prop_assert!(model.sets[1].size > 0, "{model:?}");
        prop_assert!(model.total(|set| set.size) <= model.replicas + max_surge(&model.strategy, model.replicas));
    }
}
