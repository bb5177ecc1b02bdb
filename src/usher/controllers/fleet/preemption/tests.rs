use proptest::{collection::vec, prelude::*, sample::select, test_runner::RngSeed};

use super::*;

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

fn short(victim: Victim, is_starting: bool) -> Progress {
    Progress { is_below_floor: true, is_starting, victim, ..Progress::default() }
}

/// Takes each step through the annotation, and checks the phase that it leads to.
fn follow(mut state: Preemption, steps: &[(i64, Progress, Phase)]) -> Preemption {
    for (second, progress, phase) in steps {
        let stored = state.next(progress, DEFAULT_DEADLINE, at(*second)).to_annotation();
        state = stored.map(|text| serde_json::from_str(&text).unwrap()).unwrap_or_default();
        assert_eq!(state.phase(progress, DEFAULT_DEADLINE, at(*second)), *phase, "at {second}: {state:?}");
    }
    state
}

fn begun(before: &Preemption) -> Preemption {
    before.begin("old".into(), &Progress::default())
}

#[test]
fn the_deadline_runs_from_when_the_room_is_free_and_a_ready_server_ends_it() {
    let playing = Progress { victim: Victim::InUse(0), ..Progress::default() };
    let steps = [
        (0, playing, Phase::MakingRoom { victim: Some(0) }),
        (900, playing, Phase::MakingRoom { victim: Some(0) }),
        (910, short(Victim::Leaving, false), Phase::MakingRoom { victim: None }),
        (1000, short(Victim::Gone, false), Phase::MakingRoom { victim: None }),
        (1059, short(Victim::Gone, true), Phase::Starting),
        (1061, Progress { started: 1, ..Progress::default() }, Phase::Rolling),
    ];
    assert_eq!(follow(begun(&Preemption::default()), &steps), Preemption::default());
}

#[test]
fn a_new_server_that_starts_elsewhere_has_its_deadline_while_the_victim_lingers() {
    for victim in [Victim::Leaving, Victim::InUse(0), Victim::Free(0)] {
        let starting = short(victim, true);
        let steps = [
            (0, starting, Phase::Starting),
            (59, starting, Phase::Starting),
            (60, starting, Phase::BackingOff),
        ];
        follow(begun(&Preemption::default()), &steps);
    }
}

#[test]
fn a_server_that_is_ready_at_the_deadline_gets_five_seconds_to_stay_up() {
    let settling = Progress { is_settling: true, ..short(Victim::Gone, true) };
    let steps =
        [(0, settling, Phase::Starting), (64, settling, Phase::Starting), (65, settling, Phase::BackingOff)];
    follow(begun(&Preemption::default()), &steps);
}

#[test]
fn each_missed_deadline_doubles_the_next_one_and_the_pause_before_it() {
    let (mut state, starting) = (Preemption::default(), short(Victim::Gone, true));
    for (allowed, pause) in [(1, 10), (2, 20), (4, 40), (8, 80), (16, 160), (16, 320)] {
        let (late, again) = (allowed * 60, (allowed + pause) * 60);
        let steps = [
            (0, starting, Phase::Starting),
            (late - 1, starting, Phase::Starting),
            (late, starting, Phase::BackingOff),
            (again - 1, Progress::default(), Phase::BackingOff),
            (again, Progress::default(), Phase::Rolling),
        ];
        state = follow(begun(&state), &steps);
        assert_eq!(
            [again - 1, again].map(|second| state.may_begin(DEFAULT_DEADLINE, at(second))),
            [false, true]
        );
    }
}

#[test]
fn room_that_the_new_version_came_by_has_a_deadline_only_while_the_old_one_needs_it() {
    let (slow, rolling) = (short(Victim::Gone, true), Phase::Rolling);
    let crowded = Progress { is_crowded: true, ..slow };
    let relieved = Progress { is_below_floor: false, ..slow };
    follow(Preemption::default(), &[(0, slow, rolling), (900, slow, rolling)]);
    follow(Preemption::default(), &[(0, crowded, rolling), (30, relieved, rolling), (60, slow, rolling)]);
    follow(Preemption::default(), &[(0, crowded, rolling), (60, slow, Phase::BackingOff)]);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    /// Each change is a write that starts another reconcile, so a state that never rests would be a busy loop.
    #[test]
    fn the_state_comes_to_rest_and_no_victim_is_taken_in_a_pause(
        steps in vec((0..400i64, 0..2i64, any::<[bool; 5]>(), select(vec![Victim::Free(0), Victim::InUse(0), Victim::Leaving, Victim::Gone])), 0..60),
    ) {
        let (mut state, mut second) = (Preemption::default(), 0);
        for (wait, started, [is_starting, is_settling, is_below_floor, is_crowded, is_blocked], victim) in steps {
            second += wait;
            let progress = Progress { started, is_starting, is_settling, is_below_floor, is_crowded, victim };
            let next = |state: &Preemption| state.next(&progress, DEFAULT_DEADLINE, at(second));
            if is_blocked && state.may_begin(DEFAULT_DEADLINE, at(second)) {
                state = state.begin("old".into(), &progress);
            }
            state = next(&next(&state));
            prop_assert_eq!(&next(&state), &state);
            prop_assert!(state.victim.is_none() || !state.is_backing_off(DEFAULT_DEADLINE, at(second)));
        }
    }
}
