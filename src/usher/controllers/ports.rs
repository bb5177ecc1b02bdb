//! Hands out host ports.
//!
//! The scheduler finds a node where a Pod's ports are free, so all that matters is that no number is in use more
//! often than there are nodes. Always taking the least used number achieves that for any number of nodes, without
//! counting them. The pool is rebuilt from the GameServers, and stores nothing.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    ops::RangeInclusive,
};

use usher_api::{Port, PortPolicy};
use usher_kube::ObjectKey;

#[derive(Default)]
pub struct Pool {
    ranges: BTreeMap<String, Range>,
    held: HashMap<ObjectKey, Vec<u16>>,
    changes: u64,
}

struct Range {
    usage: HashMap<u16, Usage>,
    best_first: BTreeSet<(Usage, u16)>,
}

/// Of equally used numbers, the one that has rested longest goes first: players of the last match may still be
/// sending to a number that was just released.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Usage {
    holders: u32,
    changed: u64,
}

impl Pool {
    pub fn new(ranges: &BTreeMap<String, RangeInclusive<u16>>) -> Self {
        let range = |numbers: &RangeInclusive<u16>| Range {
            usage: numbers.clone().map(|number| (number, Usage::default())).collect(),
            best_first: numbers.clone().map(|number| (Usage::default(), number)).collect(),
        };
        let ranges = ranges.iter().map(|(name, numbers)| (name.clone(), range(numbers))).collect();
        Self { ranges, held: HashMap::new(), changes: 0 }
    }

    /// Gives each Dynamic and Passthrough port of `server` its own number, which it then holds.
    pub fn assign(&mut self, server: &ObjectKey, ports: &mut [Port]) -> Result<(), String> {
        let fixed = ports.iter().filter(|port| !port.is_assigned());
        let mut taken: Vec<u16> = fixed.filter_map(|port| port.host_port.try_into().ok()).collect();
        for port in ports.iter_mut().filter(|port| port.is_assigned()) {
            let name = port.range_name();
            let unknown = || format!("there is no port range named {name:?} (see --additional-port-ranges)");
            let range = self.ranges.get(name).ok_or_else(unknown)?;
            let free =
                range.best_first.iter().map(|&(_, number)| number).find(|number| !taken.contains(number));
            let number =
                free.ok_or_else(|| format!("the server needs more ports than range {name:?} has"))?;
            taken.push(number);
            port.host_port = number.into();
            if port.policy() == PortPolicy::Passthrough {
                port.container_port = port.host_port;
            }
        }
        self.hold(server, &taken);
        Ok(())
    }

    /// Records that `server` holds exactly these numbers, Static ones included, and releases any others.
    pub fn hold(&mut self, server: &ObjectKey, numbers: &[u16]) {
        let mut numbers = numbers.to_vec();
        numbers.sort_unstable();
        numbers.dedup();
        let before = self.held.remove(server).unwrap_or_default();
        if before != numbers {
            before.iter().for_each(|&number| self.count(number, -1));
            numbers.iter().for_each(|&number| self.count(number, 1));
        }
        if !numbers.is_empty() {
            self.held.insert(server.clone(), numbers);
        }
    }

    fn count(&mut self, number: u16, change: i32) {
        self.changes += 1;
        for range in self.ranges.values_mut() {
            if let Some(usage) = range.usage.get_mut(&number) {
                range.best_first.remove(&(*usage, number));
                *usage =
                    Usage { holders: usage.holders.saturating_add_signed(change), changed: self.changes };
                range.best_first.insert((*usage, number));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

    use super::*;

    fn pool() -> Pool {
        Pool::new(&[("default".into(), 7000..=7003), ("voice".into(), 9000..=9000)].into())
    }

    fn key(index: usize) -> ObjectKey {
        ObjectKey::new("", &index.to_string())
    }

    fn assign(pool: &mut Pool, index: usize, mut ports: Vec<Port>) -> Result<Vec<i32>, String> {
        pool.assign(&key(index), &mut ports).map(|()| ports.iter().map(|port| port.host_port).collect())
    }

    fn from(range: &str) -> Port {
        Port { range: range.into(), ..Port::default() }
    }

    #[test]
    fn numbers_found_on_existing_servers_and_static_ports_are_avoided() {
        let mut pool = pool();
        pool.hold(&key(0), &[7000, 7000, 7002, 443]);
        let fixed = Port { port_policy: Some(PortPolicy::Static), host_port: 7001, ..Port::default() };
        assert_eq!(assign(&mut pool, 1, vec![from(""), fixed, from("voice")]), Ok(vec![7003, 7001, 9000]));
    }

    #[test]
    fn a_released_number_rests_while_others_are_free() {
        let mut pool = pool();
        assert_eq!(assign(&mut pool, 0, vec![from("")]), Ok(vec![7000]));
        pool.hold(&key(0), &[]);
        assert_eq!(assign(&mut pool, 1, vec![from(""); 4]), Ok(vec![7001, 7002, 7003, 7000]));
    }

    #[test]
    fn a_request_that_cannot_be_met_names_the_range_and_holds_nothing() {
        let mut pool = pool();
        assert_eq!(
            assign(&mut pool, 0, vec![from(""), from("x")]),
            Err(r#"there is no port range named "x" (see --additional-port-ranges)"#.into())
        );
        assert_eq!(
            assign(&mut pool, 0, vec![from("voice"); 2]),
            Err(r#"the server needs more ports than range "voice" has"#.into())
        );
        assert!(pool.held.is_empty());
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_server_gets_distinct_numbers_and_none_more_used_than_one_left_out(steps in vec((0..12usize, 0..4usize), 1..60)) {
            let (mut pool, mut held) = (pool(), HashMap::<usize, Vec<i32>>::new());
            for (index, count) in steps {
                pool.hold(&key(index), &[]);
                held.remove(&index);
                let numbers = assign(&mut pool, index, vec![from(""); count]).unwrap();
                let uses = |number: &i32| held.values().flatten().filter(|held| *held == number).count();
                let least_left_out = (7000..=7003).filter(|n| !numbers.contains(n)).map(|n| uses(&n)).min().unwrap();
                prop_assert!(numbers.iter().all(|number| uses(number) <= least_left_out));
                prop_assert_eq!(BTreeSet::from_iter(&numbers).len(), count);
                held.insert(index, numbers);
            }
        }
    }
}
