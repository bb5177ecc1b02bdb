//! The order in which servers are given up.

use std::{cmp::Ordering, collections::HashMap, sync::Arc};

use smol_str::SmolStr;
use usher_api::{Order, Priority, Scheduling};

use super::records::Server;

/// How many Ready and Allocated servers each node runs, over all Fleets and namespaces.
pub type NodeLoad = HashMap<SmolStr, u32>;

/// Puts the servers that should go first at the front.
///
/// Those that are not Ready yet always lead, so that scaling down never trades a Ready server for one that may
/// never start. A rollout's floor rests on that. Next come those whose node is dead, and then leaving.
pub fn sort(servers: &mut [Arc<Server>], scheduling: Scheduling, priorities: &[Priority], load: &NodeLoad) {
    let has_started = |server: &Server| !server.state.is_before_ready() && !server.state.is_terminal();
    let load_beside =
        |server: &Server| (!server.node.is_empty(), load.get(&server.node).copied().unwrap_or(0));
    servers.sort_unstable_by(|a, b| {
        let by_room =
            || priorities.iter().map(|p| by_priority(p, a, b)).fold(Ordering::Equal, Ordering::then);
        let by_strategy = || match scheduling {
            Scheduling::Packed => {
                load_beside(a).cmp(&load_beside(b)).then_with(|| a.node.cmp(&b.node)).then_with(by_room)
            }
            Scheduling::Distributed => by_room().then(a.created.cmp(&b.created)),
        };
        let by_health = has_started(a).cmp(&has_started(b)).then(b.displaced.cmp(&a.displaced));
        by_health.then_with(by_strategy).then_with(|| a.key.cmp(&b.key))
    });
}

/// In either direction, a server that has the key goes before one that lacks it.
fn by_priority(priority: &Priority, a: &Server, b: &Server) -> Ordering {
    let room = |server: &Server| server.tally(priority.kind, &priority.key).map(|tally| tally.room());
    match (room(a), room(b), priority.order) {
        (Some(a), Some(b), Order::Ascending) => a.cmp(&b),
        (Some(a), Some(b), Order::Descending) => b.cmp(&a),
        (a, b, _) => a.is_none().cmp(&b.is_none()),
    }
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;

    use super::*;
    use usher_api::{Counter, PriorityKind, State};
    use usher_kube::ObjectKey;

    fn order(scheduling: Scheduling, by_room: Option<Order>) -> String {
        let servers = [
            ("a", State::Ready, "busy", Some(1)),
            ("b", State::Ready, "quiet", None),
            ("c", State::Ready, "quiet", Some(9)),
            ("d", State::Ready, "quiet", Some(5)),
            ("e", State::Scheduled, "busy", None),
            ("f", State::Starting, "", None),
        ];
        let server = |((name, state, node, room), second): ((&str, State, &str, Option<i64>), i64)| Server {
            key: ObjectKey::new("", name),
            state,
            node: node.into(),
            created: Timestamp::from_second(second).unwrap(),
            counters: Vec::from_iter(room.map(|capacity| ("rooms".into(), Counter { count: 0, capacity }))),
            ..Server::default()
        };
        let mut servers: Vec<_> = servers.into_iter().zip(0..).map(server).map(Arc::new).collect();
        servers.reverse();
        let priority =
            by_room.map(|order| Priority { kind: PriorityKind::Counter, key: "rooms".into(), order });
        sort(
            &mut servers,
            scheduling,
            priority.as_slice(),
            &[("busy".into(), 9), ("quiet".into(), 3)].into(),
        );
        servers.iter().map(|server| server.key.name.as_str()).collect()
    }

    #[test]
    fn packed_empties_the_quietest_node_and_applies_priorities_within_it() {
        assert_eq!(order(Scheduling::Packed, None), "febcda");
        assert_eq!(order(Scheduling::Packed, Some(Order::Ascending)), "fedcba");
    }

    #[test]
    fn distributed_goes_by_priorities_and_then_by_age() {
        assert_eq!(order(Scheduling::Distributed, None), "efabcd");
        assert_eq!(order(Scheduling::Distributed, Some(Order::Descending)), "efcdab");
    }
}
