use proptest::prelude::*;

use super::*;

const DEFAULT: Goal = Goal { follows_refusals: true, service_level: None, keeps_headroom: false };
const LEVEL: Goal = Goal { service_level: Some(0.999), ..DEFAULT };

fn steady(rate: f64) -> Arrivals {
    Arrivals { rate, served: rate, served_anywhere: rate, quiet: Some(0.0), ..Arrivals::default() }
}

fn refused(arrivals: Arrivals) -> Arrivals {
    Arrivals { was_refused: true, ..arrivals }
}

/// A buffer of 5, and a lead time of 10 s.
fn seen(arrivals: &Arrivals) -> Observation<'_> {
    Observation {
        arrivals,
        lead_time: 10.0,
        share: 1.0,
        in_use: 0.0,
        buffer: 5.0,
        interval: 30.0,
        is_limited: false,
    }
}

/// The spare servers after each step has lasted its seconds.
fn spare_after(goal: Goal, steps: &[(u32, Arrivals)]) -> Option<i64> {
    let (mut sizer, mut stock) = (Sizer::default(), None);
    for (seconds, arrivals) in steps {
        (0..*seconds).for_each(|_| stock = sizer.update(goal, seen(arrivals), 1.0));
    }
    stock.map(|stock| stock.spare.ceil() as i64)
}

#[test]
fn the_stock_agrees_with_erlang_b_tables() {
    for (load, loss, servers) in
        [(4.46, 0.01, 10.0), (9.41, 0.001, 20.0), (84.0, 0.01, 100.0), (0.0, 0.01, 0.0)]
    {
        assert!((erlang_servers(load, loss) - servers).abs() < 0.1, "{load} at {loss}");
    }
}

#[test]
fn by_default_it_applies_from_a_refusal_and_for_as_long_as_the_buffer_is_too_small() {
    let quiet = Arrivals { quiet: Some(31.0), ..steady(4.0) };
    for (goal, steps, expected) in [
        (DEFAULT, vec![(60, steady(4.0))], None),
        (DEFAULT, vec![(1, refused(steady(4.0))), (600, steady(4.0))], Some(58)),
        (DEFAULT, vec![(1, refused(steady(4.0))), (5, steady(0.01))], Some(46)),
        (DEFAULT, vec![(1, refused(steady(4.0))), (90, steady(0.01))], None),
        // Five are enough for a lead time, but not until the policy's next interval.
        (DEFAULT, vec![(1, refused(steady(0.1))), (90, steady(0.1))], Some(6)),
        (DEFAULT, vec![(1, refused(steady(4.0))), (1, quiet)], None),
        (Goal::default(), vec![(60, refused(steady(4.0)))], None),
        (LEVEL, vec![(1, steady(4.0))], Some(60)),
        (LEVEL, vec![(1, Arrivals::default())], Some(0)),
        (LEVEL, vec![(1, steady(4.0)), (150, Arrivals::default())], Some(0)),
    ] {
        assert_eq!(spare_after(goal, &steps), expected, "{goal:?} {steps:?}");
    }
}

#[test]
fn refusals_count_for_four_times_what_is_served_or_one_buffer_in_a_lead_time() {
    for (served, anywhere, counted) in
        [(0.0, 0.0, 0.5), (0.0, 2.0, 8.0), (1.0, 1.0, 5.0), (30.0, 30.0, 100.0)]
    {
        let arrivals = Arrivals { served, served_anywhere: anywhere, missed: 99.0, ..refused(steady(100.0)) };
        for goal in [DEFAULT, LEVEL] {
            let stock = Sizer::default().update(goal, seen(&arrivals), 1.0).unwrap();
            assert_eq!(stock.rate, counted, "{served} of {anywhere}");
        }
    }
    let looping = Arrivals { served: 0.0, served_anywhere: 0.0, missed: 100.0, ..refused(steady(100.0)) };
    assert_eq!(spare_after(LEVEL, &[(3600, Arrivals { variance: 50.0, ..looping })]), Some(14));
}

#[test]
fn only_a_service_level_follows_the_trend_and_learns_from_misses() {
    let (rising, missing) = (Arrivals { trend: 2.0, ..steady(4.0) }, Arrivals { missed: 0.1, ..steady(4.0) });
    for arrivals in [rising, missing.clone()] {
        assert_eq!(spare_after(DEFAULT, &[(240, refused(arrivals.clone()))]), Some(58));
        assert!(spare_after(LEVEL, &[(240, arrivals)]) > Some(66));
    }
    assert_eq!(spare_after(LEVEL, &[(240, missing), (1500, steady(4.0))]), Some(60));
}

#[test]
fn misses_teach_nothing_while_the_fleet_cannot_grow() {
    let (mut sizer, missing) = (Sizer::default(), Arrivals { missed: 0.1, ..steady(4.0) });
    let stocks =
        (0..240).map(|_| sizer.update(LEVEL, Observation { is_limited: true, ..seen(&missing) }, 1.0));
    assert_eq!(stocks.fold(0.0, |_, stock| stock.unwrap().spare.ceil()), 60.0);
}

#[test]
fn headroom_adds_the_largest_loss_of_one_cluster() {
    let arrivals = Arrivals { failover: [("eu".into(), 1.0), ("us".into(), 3.0)].into(), ..steady(1.0) };
    let goal = Goal { keeps_headroom: true, ..LEVEL };
    assert_eq!(spare_after(goal, &[(1, arrivals.clone())]), spare_after(LEVEL, &[(1, steady(4.0))]));
    assert_eq!(spare_after(LEVEL, &[(1, arrivals)]), spare_after(LEVEL, &[(1, steady(1.0))]));
}

#[test]
fn the_places_of_a_mass_disconnect_are_kept_for_two_minutes_and_those_of_a_slow_evening_are_not() {
    let in_use_after = |uses: &mut dyn Iterator<Item = f64>| {
        let (mut sizer, arrivals) = (Sizer::default(), steady(1.0));
        let uses = std::iter::repeat_n(1000.0, 600).chain(uses);
        let stocks = uses.map(|in_use| sizer.update(LEVEL, Observation { in_use, ..seen(&arrivals) }, 1.0));
        stocks.fold(0.0, |_, stock| stock.unwrap().in_use.round())
    };
    assert_eq!(in_use_after(&mut std::iter::repeat_n(300.0, 110)), 1000.0);
    assert_eq!(in_use_after(&mut std::iter::repeat_n(300.0, 130)), 300.0);
    assert_eq!(in_use_after(&mut (300..1000).rev().map(f64::from)), 300.0);
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 64, rng_seed: proptest::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
    })]

    #[test]
    fn any_announcement_gives_a_finite_stock(numbers in prop::array::uniform7(prop::num::f64::ANY)) {
        let [rate, variance, trend, served, missed, served_anywhere, lost] = numbers;
        let failover = [("eu".into(), lost)].into();
        let mut arrivals = Arrivals::default();
        arrivals.add(&Arrivals { rate, variance, trend, served, missed, served_anywhere, failover, ..steady(0.0) });
        let stock = Sizer::default().update(Goal { keeps_headroom: true, ..LEVEL }, seen(&arrivals), 1.0).unwrap();
        prop_assert!((0.0..1e7).contains(&stock.spare), "{stock:?}");
    }
}
