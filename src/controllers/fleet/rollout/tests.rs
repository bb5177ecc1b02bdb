use proptest::{collection::vec, prelude::*, strategy::Strategy as _, test_runner::RngSeed};

use super::*;
use crate::resources::{RollingUpdate, Strategy};

fn set(size: i64, ready: i64, in_use: i64) -> Set {
    Set { size, has: Census { ready, in_use, live: size.max(ready + in_use) } }
}

fn rolling(surge: IntOrString, unavailable: IntOrString) -> Strategy {
    let limits = RollingUpdate { max_surge: Some(surge), max_unavailable: Some(unavailable) };
    Strategy { kind: Some(StrategyKind::RollingUpdate), rolling_update: Some(limits) }
}

#[test]
fn a_rolling_update_surges_and_then_trades_old_ready_servers_for_new() {
    for (replicas, active, old, expected) in [
        (10, set(0, 0, 0), set(10, 10, 0), (3, 8)),
        (10, set(3, 0, 0), set(8, 8, 0), (5, 8)),
        (10, set(5, 5, 0), set(8, 8, 0), (5, 3)),
        (10, set(5, 5, 0), set(3, 3, 0), (10, 3)),
        (10, set(10, 10, 0), set(3, 3, 0), (10, 0)),
        // Every old server is in use: the new set grows as the matches end.
        (10, set(0, 0, 0), set(10, 0, 10), (0, 0)),
        (10, set(0, 0, 0), set(0, 0, 6), (4, 0)),
        (2, set(1, 1, 0), set(5, 0, 5), (0, 0)),
        (10, set(6, 6, 0), set(2, 0, 4), (6, 0)),
        // The new version has not started yet, so the old set still replaces its matches.
        (10, set(2, 0, 0), set(8, 0, 8), (2, 8)),
        (0, set(5, 0, 0), set(8, 8, 0), (0, 0)),
        // The last Ready server stays until its successor is Ready.
        (1, set(0, 0, 0), set(1, 1, 0), (1, 1)),
        (10, set(1, 0, 0), set(10, 1, 9), (1, 10)),
        (1, set(1, 1, 0), set(1, 1, 0), (1, 0)),
    ] {
        let sizes = sizes(replicas, &Strategy::default(), active, &[old]);
        assert_eq!((sizes.active, sizes.old[0]), expected, "{replicas} from {old:?} to {active:?}");
    }
}

#[test]
fn a_failed_version_gives_way_before_a_working_one() {
    let sizes = sizes(10, &Strategy::default(), Set::default(), &[set(5, 0, 0), set(8, 7, 0)]);
    assert_eq!(sizes.old, [0, 8]);
}

#[test]
fn recreate_replaces_every_free_server_at_once() {
    let recreate = Strategy { kind: Some(StrategyKind::Recreate), rolling_update: None };
    assert_eq!(sizes(10, &recreate, Set::default(), &[set(10, 7, 3)]), Sizes { active: 7, old: vec![0] });
}

/// A Fleet whose controllers, games and matchmaker take turns in any order. The last set is the active one.
#[derive(Debug)]
struct Model {
    replicas: i64,
    strategy: Strategy,
    sets: Vec<Set>,
    /// Whether the active set's servers ever become Ready. Those of the others do.
    starts: bool,
}

#[derive(Clone, Copy, Debug)]
enum Turn {
    Fleet,
    Set(usize),
    Start(usize),
    Allocate(usize),
    EndMatch(usize),
    Resize(i64),
    NewVersion,
}

impl Model {
    fn new(replicas: i64, strategy: Strategy, starts: bool) -> Self {
        Self { replicas, strategy, sets: vec![set(replicas, replicas, 0), Set::default()], starts }
    }

    fn total(&self, of: impl Fn(&Set) -> i64) -> i64 {
        self.sets.iter().map(of).sum()
    }

    fn take(&mut self, turn: Turn) {
        let count = self.sets.len();
        match turn {
            Turn::Fleet => self.resize_sets(),
            Turn::Resize(replicas) => self.replicas = replicas,
            Turn::NewVersion => self.sets.push(Set::default()),
            Turn::Set(index) => {
                let set = &mut self.sets[index % count];
                set.has = Census { ready: set.ready(), live: set.size.max(set.has.in_use), ..set.has };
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
    }

    /// Runs the decision, and checks both bounds on it.
    fn resize_sets(&mut self) {
        let ready_before = self.total(Set::ready);
        let (active, old) = self.sets.split_last_mut().unwrap();
        let sizes =
            sizes(self.replicas, &self.strategy, *active, &old.iter().rev().copied().collect::<Vec<_>>());
        let grows = sizes.active > active.size;
        active.size = sizes.active;
        for (set, size) in old.iter_mut().rev().zip(sizes.old) {
            assert!((0..=set.size).contains(&size));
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
            self.take(Turn::Fleet);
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
        let (_, old) = model.sets.split_last().unwrap();
        prop_assert!(old.iter().all(|set| set.size == 0 && set.has.live == set.has.in_use), "{model:?}");
        prop_assert_eq!(model.total(|set| set.has.live), model.replicas.max(model.total(|set| set.has.in_use)));

        model.settle(true);
        prop_assert_eq!(model.sets.pop(), Some(set(model.replicas, model.replicas, 0)));
        prop_assert!(model.sets.iter().all(|set| *set == Set::default()));
    }

    #[test]
    fn a_version_that_never_starts_costs_no_more_than_max_unavailable(
        replicas in 1..30i64,
        strategy in strategies(),
        turns in vec(play(), 0..300),
    ) {
        let mut model = Model::new(replicas, strategy, false);
        for turn in turns {
            // With every place in use there is no room to try the new version, and the old one drains untested.
            if !matches!(turn, Turn::Allocate(_)) || model.total(|set| set.has.in_use) + 1 < replicas {
                model.take(turn);
            }
        }
        model.settle(true);
        prop_assert!(model.sets[0].has.ready >= replicas - max_unavailable(&model.strategy, replicas), "{model:?}");
    }
}
