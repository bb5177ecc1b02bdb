use proptest::prelude::*;

use super::{Bound::*, BufferSize::*, *};

fn policy(min_capacity: i64, max_capacity: i64) -> CapacityPolicy {
    CapacityPolicy { key: "rooms".into(), min_capacity, max_capacity, ..Default::default() }
}

/// Servers of capacity 10: first the Allocated ones, with their counts, and then `ready` empty ones.
fn members(allocated: &[i64], ready: usize) -> Vec<Member> {
    let member = |count, is_allocated: bool| Member {
        usage: Usage::new(count, 10),
        is_allocated,
        is_removable: !is_allocated,
    };
    allocated.iter().map(|&count| member(count, true)).chain(vec![member(0, false); ready]).collect()
}

fn plain(
    policy: &CapacityPolicy,
    spare: BufferSize,
    fresh: Usage,
    members: &[Member],
) -> Result<Size, NoRoom> {
    for_capacity(policy, spare, fresh, members, Floor::default())
}

#[test]
fn demand_raises_the_room_or_the_servers_up_to_the_maximum_and_may_empty_the_fleet() {
    let floor = |room, servers| Floor { room, servers, may_be_empty: false };
    for (spare, floor, allocated, ready, replicas) in [
        (5, floor(25, 0), &[10][..], 0, 4),
        (5, floor(0, 4), &[1], 0, 4),
        (5, floor(0, 3), &[1], 7, 3),
        (5, floor(500, 50), &[10], 0, 10),
        (0, Floor { may_be_empty: true, ..floor(0, 0) }, &[], 2, 0),
    ] {
        let size =
            for_capacity(&policy(0, 100), Fixed(spare), Usage::new(0, 10), &members(allocated, ready), floor);
        assert_eq!(size.unwrap().replicas, replicas, "{floor:?}");
    }
}

#[test]
fn the_fleet_keeps_its_buffer_within_its_bounds() {
    for (allocated, ready, spare, min, max, replicas, limit) in [
        (&[10, 10, 8][..], 0, Fixed(15), 0, 100, 5, None),
        (&[10, 10, 8], 0, Fixed(15), 0, 45, 4, Some(Maximum)),
        (&[10, 8], 4, Fixed(15), 0, 100, 4, None),
        (&[10, 10, 8], 0, Percent(20), 10, 100, 4, None),
        (&[], 0, Fixed(15), 25, 100, 3, Some(Minimum)),
        (&[], 6, Fixed(5), 30, 100, 3, Some(Minimum)),
        (&[], 3, Fixed(30), 0, 100, 3, None),
        (&[], 4, Percent(50), 5, 100, 1, Some(Minimum)),
        // Allocated servers stay counted, however empty they are.
        (&[0, 0, 0], 2, Percent(50), 5, 100, 3, None),
        // An overfull server takes no room from the others.
        (&[13], 1, Fixed(10), 0, 100, 2, None),
        // The maximum holds on the way down too, and over the minimum.
        (&[10, 10], 6, Fixed(20), 0, 30, 3, Some(Maximum)),
        (&[], 1, Fixed(1), 12, 18, 1, Some(Maximum)),
        (&[], 3, Fixed(2), 0, 3, 1, Some(Maximum)),
    ] {
        let size = plain(&policy(min, max), spare, Usage::new(0, 10), &members(allocated, ready));
        assert_eq!(size, Ok(Size { replicas, limit }), "{allocated:?} + {ready}, {spare:?} in {min}..={max}");
    }
}

#[test]
fn a_template_without_room_is_an_error_rather_than_endless_growth() {
    for fresh in [Usage::new(10, 10), Usage::new(0, 0)] {
        assert_eq!(plain(&policy(0, 100), Fixed(5), fresh, &members(&[10], 0)), Err(NoRoom("rooms".into())));
    }
}

#[test]
fn the_largest_numbers_do_not_overflow() {
    let full = Member { usage: Usage::new(i64::MAX, i64::MAX), is_allocated: true, is_removable: false };
    let size =
        plain(&policy(i64::MAX, i64::MAX), Percent(99), Usage::new(i64::MAX - 1, i64::MAX), &[full; 3]);
    assert_eq!(size, Ok(Size { replicas: 3, limit: Some(Maximum) }));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn an_answer_spares_matches_meets_the_policy_and_is_final(
        allocated in prop::collection::vec(0..=10i64, 0..8),
        ready in 0..12usize,
        spare in prop_oneof![(1..40i64).prop_map(Fixed), (1..99i64).prop_map(Percent)],
        min in 0..80i64,
        headroom in 1..200i64,
    ) {
        let max = min + headroom;
        let size = |ready| plain(&policy(min, max), spare, Usage::new(0, 10), &members(&allocated, ready)).unwrap();
        let answer = size(ready);
        let replicas = usize::try_from(answer.replicas).unwrap();
        let (capacity, used) = (i64::from(answer.replicas) * 10, allocated.iter().sum::<i64>());

        prop_assert!(replicas >= allocated.len().max(1));
        prop_assert!(capacity <= max || replicas == allocated.len().max(1));
        if answer.limit != Some(Maximum) {
            prop_assert!(capacity >= min && i128::from(capacity - used) >= spare.beside(used.into()));
        }
        prop_assert_eq!(size(replicas - allocated.len()).replicas, answer.replicas);
    }
}
