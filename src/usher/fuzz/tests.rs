//! Every target, on its seeds and on a fixed series of small changes to them.

use std::panic::catch_unwind;

use rand::{RngExt as _, SeedableRng as _, rngs::StdRng};

use super::targets;

const ROUNDS: usize = 300;
const SPLICES: [&str; 12] =
    ["", "0", "-", "\"", "é", "\n", "*", "null", "[]", "1e999", "9223372036854775807", "\u{feff}"];

#[test]
fn every_seed_is_accepted() {
    for target in targets() {
        let seeds = (target.seeds)();
        assert!(!seeds.is_empty(), "{}", target.name);
        for seed in seeds {
            assert!((target.run)(&seed), "{}: {}", target.name, seed.escape_ascii());
        }
    }
}

#[test]
fn no_small_change_to_a_seed_breaks_a_parser() {
    for target in targets() {
        let (seeds, mut chance) = ((target.seeds)(), StdRng::seed_from_u64(1));
        for seed in seeds.iter().cycle().take(ROUNDS) {
            let mut input = seed.clone();
            for _ in 0..chance.random_range(1..=3) {
                let start = chance.random_range(0..=input.len());
                let end = input.len().min(start + chance.random_range(0..4));
                input.splice(start..end, SPLICES[chance.random_range(0..SPLICES.len())].bytes());
            }
            assert!(
                catch_unwind(|| (target.run)(&input)).is_ok(),
                "{}: {}",
                target.name,
                input.escape_ascii()
            );
        }
    }
}
