use proptest::{collection::vec, prelude::*, sample::select, test_runner::RngSeed};
use serde_json::json;

use super::*;
use State::{Allocated, Error, Ready, Reserved, Scheduled, Shutdown, Starting, Unhealthy};
use usher_api::{AllocationOverflow, Scheduling};
use usher_kube::ObjectKey;

fn set(replicas: i32) -> GameServerSet {
    let mut set = GameServerSet::default();
    set.spec.replicas = replicas;
    set
}

fn members(counts: &[(State, usize)]) -> Vec<Arc<Server>> {
    let states = counts.iter().flat_map(|&(state, count)| vec![state; count]);
    let server = |(index, state): (usize, State)| Server {
        key: ObjectKey::new("", &index.to_string()),
        node: (index % 3).to_string().into(),
        state,
        ..Server::default()
    };
    states.enumerate().map(server).map(Arc::new).collect()
}

fn plan_at(set: &GameServerSet, members: &[Arc<Server>], expected: usize, second: i64) -> Plan {
    let load = [("0".into(), 1), ("1".into(), 5)].into();
    plan(set, members, expected, false, &load, &Settings::default(), Timestamp::from_second(second).unwrap())
}

#[test]
fn a_set_creates_and_retires_up_to_its_size_in_batches() {
    for (replicas, has, expected, create, retire) in [
        (10, vec![(Allocated, 3), (Ready, 4), (Unhealthy, 1)], 0, 3, 1),
        (2, vec![(Allocated, 3), (Reserved, 1), (Ready, 4)], 0, 0, 4),
        (3, vec![(Shutdown, 3)], 0, 3, 0),
        (10, vec![(Starting, 4)], 5, 1, 0),
        (4, vec![(Ready, 4)], 5, 0, 0),
        (200, vec![], 0, 64, 0),
        (0, vec![(Ready, 200)], 0, 0, 64),
        (6000, vec![(Starting, 4990), (Ready, 100)], 3, 7, 0),
    ] {
        let plan = plan_at(&set(replicas), &members(&has), expected, 0);
        assert_eq!((plan.create, plan.retire.len()), (create, retire), "{replicas} of {has:?}");
    }
}

fn displaced(counts: &[(State, usize)], health: NodeHealth) -> impl Iterator<Item = Arc<Server>> {
    members(counts).into_iter().map(move |server| {
        let key = ObjectKey::new(&format!("{health:?}"), &server.key.name);
        Arc::new(Server { key, displaced: Some(health), ..(*server).clone() })
    })
}

#[test]
fn a_displaced_server_goes_only_when_a_ready_one_has_taken_its_place() {
    for (replicas, sound, on_bad_node, create, retire) in [
        (4, vec![(Ready, 1)], vec![(Ready, 2), (Allocated, 1)], 2, 0),
        (4, vec![(Ready, 1), (Starting, 2)], vec![(Ready, 2), (Allocated, 1)], 0, 0),
        (4, vec![(Ready, 2), (Starting, 1)], vec![(Ready, 2), (Allocated, 1)], 0, 1),
        (4, vec![(Ready, 3)], vec![(Ready, 1), (Reserved, 1)], 0, 1),
        (1, vec![], vec![(Ready, 3)], 1, 2),
        (0, vec![], vec![(Ready, 3)], 0, 3),
    ] {
        let all: Vec<_> = displaced(&on_bad_node, NodeHealth::Leaving).chain(members(&sound)).collect();
        let plan = plan_at(&set(replicas), &all, 0, 0);
        assert_eq!((plan.create, plan.retire.len()), (create, retire), "{sound:?} and {on_bad_node:?}");
        assert!(plan.retire.iter().all(|server| server.awaits_replacement()));
    }
}

#[test]
fn servers_on_a_dead_node_go_first_and_hold_no_rollouts_floor() {
    let on = |health| displaced(&[(Ready, 1)], health);
    let all: Vec<_> =
        on(NodeHealth::Leaving).chain(on(NodeHealth::Dead)).chain(members(&[(Ready, 1)])).collect();
    let retired: Vec<_> = plan_at(&set(2), &all, 0, 0).retire.iter().map(|server| server.displaced).collect();
    assert_eq!(retired, [Some(NodeHealth::Dead)]);
    assert_eq!(Counts::of(all.iter(), 0).ready, 2);
}

#[test]
fn a_full_quota_retires_spare_servers_ahead_of_their_replacements_only_on_a_dead_node() {
    for (health, is_quota_full, retire) in
        [(NodeHealth::Dead, true, 2), (NodeHealth::Dead, false, 0), (NodeHealth::Leaving, true, 0)]
    {
        let all: Vec<_> = displaced(&[(Ready, 2), (Allocated, 1), (Reserved, 1)], health).collect();
        let plan = plan(
            &set(4),
            &all,
            0,
            is_quota_full,
            &NodeLoad::new(),
            &Settings::default(),
            Timestamp::UNIX_EPOCH,
        );
        assert_eq!((plan.create, plan.retire.len()), (2, retire), "{health:?}, {is_quota_full}");
    }
}

#[test]
fn a_server_in_error_holds_its_place_for_thirty_seconds() {
    let errored =
        [Arc::new(Server { state: Error, errored_at: Some(Timestamp::UNIX_EPOCH), ..Server::default() })];
    let young = plan_at(&set(1), &errored, 0, 10);
    assert_eq!((young.create, young.retire.len(), young.requeue), (0, 0, Some(Duration::from_secs(20))));
    for plan in [plan_at(&set(1), &errored, 0, 30), plan_at(&set(1), &members(&[(Error, 1)]), 0, 0)] {
        assert_eq!((plan.create, plan.retire.len(), plan.requeue), (1, 1, None));
    }
}

#[test]
fn overflow_marks_only_the_allocated_servers_in_excess_that_lack_them() {
    let mut set = set(2);
    let labels = [("old".to_owned(), "yes".to_owned())].into();
    set.spec.allocation_overflow = Some(AllocationOverflow { labels, ..AllocationOverflow::default() });
    let mut members = members(&[(Allocated, 4), (Reserved, 1)]);
    let marked =
        json!({"metadata": {"name": "marked", "labels": {"old": "yes"}}, "status": {"state": "Allocated"}});
    members.push(Arc::new(Server::read(&marked.to_string()).unwrap()));
    let plan = plan_at(&set, &members, 0, 0);
    assert_eq!(plan.mark.len(), 2);
    assert!(plan.mark.iter().all(|server| server.state == Allocated && server.key.name != "marked"));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn a_plan_spares_servers_in_use_keeps_ready_ones_longest_and_reaches_the_size(
        replicas in 0..30,
        has in vec((select(vec![Starting, Scheduled, Ready, Reserved, Allocated, Unhealthy, Error, Shutdown]), 0..6usize), 0..10),
        scheduling in select(vec![Scheduling::Packed, Scheduling::Distributed]),
    ) {
        let (mut set, members) = (set(replicas), members(&has));
        set.spec.scheduling = Some(scheduling);
        let plan = plan_at(&set, &members, 0, 0);
        prop_assert!(plan.retire.iter().all(|server| !server.state.is_in_use() && !server.is_leaving()));

        let before = Counts::of(members.iter(), 0);
        let after = Counts::of(members.iter().filter(|s| !plan.retire.iter().any(|r| r.key == s.key)), plan.create);
        prop_assert_eq!(after.live, before.in_use.max(replicas.into()));
        prop_assert_eq!(after.ready, before.ready.min(after.live - after.in_use));
    }
}
