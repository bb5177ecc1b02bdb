use std::collections::BTreeSet;

use super::*;
use crate::cache::Id;

const NOW: Timestamp = Timestamp::constant(1_800_000_000, 0);
const PER_NODE: usize = 50;

/// Three replicas that have heard of each other.
fn replicas(seed: u64) -> [Shards; 3] {
    let mut replicas = [0, 333, 666].map(|offset| Shards::new(seed + offset));
    for _ in 0..STAMPS_TO_COUNT {
        for stamp in replicas.each_mut().map(|shards| shards.stamp(NOW)) {
            replicas.iter_mut().for_each(|shards| shards.observe(&stamp, NOW));
        }
    }
    replicas
}

/// Servers rank by their node, and each replica breaks ties its own way.
fn take(shards: &Shards, free: &mut Vec<(usize, String)>, writing: usize) -> usize {
    let candidate = |server: usize| Candidate { id: Id::numbered(server), tier: (server / PER_NODE) as u64 };
    let candidates = free.iter().map(|(server, name)| (candidate(*server), name.as_str()));
    let chosen = shards.choose(candidates, || writing, 0, NOW).unwrap().id;
    free.remove(free.iter().position(|(server, _)| Id::numbered(*server) == chosen).unwrap()).0
}

fn stock(shards: &Shards, count: usize) -> Vec<(usize, String)> {
    let mut free: Vec<_> = (0..count).map(|server| (server, format!("arena-{server}"))).collect();
    free.sort_by_key(|(server, _)| (server / PER_NODE, mix((*server as u64) << 10 | shards.own as u64)));
    free
}

#[test]
fn a_replica_that_writes_nothing_keeps_to_the_best_node() {
    let [shards, ..] = replicas(1);
    let mut free = stock(&shards, 2 * PER_NODE);
    assert!((0..PER_NODE).all(|_| take(&shards, &mut free, 0) < PER_NODE));
}

#[test]
fn a_replica_that_has_run_out_takes_what_the_others_come_to_last() {
    for seed in 0..20 {
        let [ahead, behind @ ..] = replicas(seed);
        let mut free = stock(&ahead, PER_NODE);
        let taken: Vec<_> = (0..PER_NODE / 2).map(|_| take(&ahead, &mut free, 0)).collect();
        for shards in behind {
            let mut free = stock(&shards, PER_NODE);
            assert!((0..3).all(|_| !taken.contains(&take(&shards, &mut free, 0))), "seed {seed}");
        }
    }
}

/// Each replica sends a wave of writes before it sees any of the others'.
#[test]
fn a_burst_on_three_replicas_seldom_conflicts_and_still_packs() {
    const WAVE: usize = 13;
    const REQUESTS: usize = 1000;
    const SEEDS: u64 = 20;
    let mut conflicts = 0;
    for seed in 0..SEEDS {
        let mut replicas = replicas(seed).map(|shards| (stock(&shards, REQUESTS * 3 / 2), shards));
        let mut allocated = BTreeSet::new();
        while allocated.len() < REQUESTS {
            for call in 0..(3 * WAVE).min(REQUESTS - allocated.len()) {
                let (free, shards) = &mut replicas[call % 3];
                conflicts += usize::from(!allocated.insert(take(shards, free, 1 + call / 3)));
            }
            for (free, _) in &mut replicas {
                free.retain(|(server, _)| !allocated.contains(server));
            }
        }
        let nodes: BTreeSet<_> = allocated.iter().map(|server| server / PER_NODE).collect();
        assert!(nodes.len() <= REQUESTS / PER_NODE + 1, "seed {seed} used {} nodes", nodes.len());
    }
    assert!(conflicts * 50 <= REQUESTS * SEEDS as usize, "{conflicts} conflicts are over 1 in 50");
}

#[test]
fn replicas_with_one_number_stamp_differently_on_a_clock_that_counts_milliseconds() {
    let [mut first, mut second] = [7, 7 + 999].map(Shards::new);
    assert_eq!(first.own, second.own);
    assert_ne!(first.stamp(NOW), second.stamp(NOW));
}

#[test]
fn a_replica_gives_up_a_number_that_another_turns_out_to_have() {
    let [mut first, mut second] = [7, 7].map(Shards::new);
    let stamp = first.stamp(NOW);
    first.observe(&stamp, NOW);
    second.observe(&stamp, NOW);
    assert!(first.own == 8 && second.own != 8);
}
