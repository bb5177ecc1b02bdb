//! Keeps a server's addresses in sync with its node and Pod.

use std::time::Duration;

use jiff::Timestamp;
use smol_str::SmolStr;
use usher_api::Address;

use crate::controllers::{
    records::{Node, Pod, Server, is_ipv6, is_superseded},
    requeue::remaining,
};

/// A cloud controller can drop one of a node's addresses for a moment, while it goes on working.
const MISSING_GRACE: Duration = Duration::from_secs(10);

#[derive(Debug, PartialEq)]
pub struct Placement {
    pub node: SmolStr,
    pub address: SmolStr,
    pub addresses: Vec<Address>,
}

/// How much longer to wait for the server's own address, or an external one, to return before settling for another.
pub fn hold(server: &Server, node: &Node, now: Timestamp) -> Option<Duration> {
    let matters = |lost: &Address| lost.is_external() || lost.address == server.address;
    let seen_to_go = node.missing.iter().filter(|(lost, _)| matters(lost)).map(|&(_, since)| since);
    // It may have gone before this process started.
    let since = seen_to_go.chain(lost(server, node).next().map(|_| node.first_seen)).max()?;
    remaining(MISSING_GRACE, since, now).filter(|_| !is_renumbered(server, node))
}

/// The address fields, if they need writing.
pub fn place(server: &Server, pod: &Pod, node: &Node) -> Option<Placement> {
    let is_placed = !server.node.is_empty();
    // A node loses its addresses as it is torn down, and what is left leads nowhere.
    let best = node.best_address().filter(|_| !(is_placed && node.deleting));
    let (address, of_node) = match best {
        Some(best) => (choose(server, node, best), &node.addresses),
        None if is_placed => (server.address.clone(), &server.addresses),
        None => return None,
    };
    let mut addresses = of_node.clone();
    let stored_ips = server.addresses.iter().filter(|known| known.kind == "PodIP").cloned();
    let ips = pod.ips.iter().map(|ip| Address { kind: "PodIP".into(), address: ip.to_string() });
    for ip in stored_ips.chain(ips) {
        if !addresses.contains(&ip) {
            addresses.push(ip);
        }
    }
    // A write seals the server's receipts, so a new order, or an unused internal address that comes or goes, is not worth one.
    let is_own_kind = |one: &Address| own(server).any(|own| own.kind == one.kind);
    let is_new = |one: &Address| {
        !server.addresses.contains(one) && (one.is_external() || one.kind == "PodIP" || is_own_kind(one))
    };
    let is_stale = |one: &Address| {
        (one.is_external() && !addresses.contains(one)) || is_superseded(one, &server.addresses, &addresses)
    };
    let is_stored = server.node == pod.node
        && server.address == address
        && !addresses.iter().any(is_new)
        && !server.addresses.iter().any(is_stale);
    (!is_stored).then(|| Placement { node: pod.node.clone(), address, addresses })
}

/// Whether the node has a new address in place of the server's, rather than merely lacking it.
pub fn has_moved(server: &Server, pod: &Pod, node: &Node) -> bool {
    !server.node.is_empty() && !node.deleting && (pod.node != server.node || is_renumbered(server, node))
}

fn is_renumbered(server: &Server, node: &Node) -> bool {
    lost(server, node).any(|own| is_superseded(own, &server.addresses, &node.addresses))
}

/// The entries for the address that players are given. One address can be listed under several kinds.
fn own(server: &Server) -> impl Iterator<Item = &Address> {
    server.addresses.iter().filter(|own| own.address == server.address)
}

/// The same, if the node no longer has that address.
fn lost<'a>(server: &'a Server, node: &Node) -> impl Iterator<Item = &'a Address> {
    let is_kept = node.addresses.iter().any(|known| known.address == server.address);
    own(server).filter(move |_| !is_kept)
}

/// A free server takes the best address. One in use keeps what its players were told, while that is as public and
/// of the preferred IP family. Neither changes for a new order of addresses that it already lists.
fn choose(server: &Server, node: &Node, best: &Address) -> SmolStr {
    let in_use = server.state.is_in_use();
    let is_as_good = |own: &Address| {
        let newly_first = node.first_of(&own.kind).filter(|first| !server.addresses.contains(first));
        (own.kind == best.kind || (in_use && own.is_external() == best.is_external()))
            && newly_first.is_none_or(|first| in_use && is_ipv6(first) == is_ipv6(own))
    };
    let keeps = node.addresses.iter().any(|own| own.address == server.address && is_as_good(own));
    if keeps { server.address.clone() } else { best.address.as_str().into() }
}

#[cfg(test)]
mod tests {
    use super::*;
    use usher_api::State::{Allocated, Ready};

    const INTERNAL: (&str, &str) = ("InternalIP", "10.0.0.1");
    const EXTERNAL: (&str, &str) = ("ExternalIP", "192.0.2.1");
    const SECOND: (&str, &str) = ("ExternalIP", "2001:db8::1");
    const OTHER: (&str, &str) = ("ExternalIP", "192.0.2.2");
    const INTERNAL_V6: (&str, &str) = ("InternalIP", "fd00::1");
    const NAME: (&str, &str) = ("ExternalDNS", "node.example.com");

    fn addresses(all: &[(&str, &str)]) -> Vec<Address> {
        all.iter().map(|&(kind, address)| Address { kind: kind.into(), address: address.into() }).collect()
    }

    #[test]
    fn a_server_takes_up_a_better_address_and_is_not_written_for_an_equal_one() {
        for (state, stored, on_node, written) in [
            (Ready, vec![EXTERNAL, SECOND], vec![SECOND, EXTERNAL], None),
            (Ready, vec![INTERNAL], vec![INTERNAL, EXTERNAL], Some(EXTERNAL)),
            (Allocated, vec![INTERNAL], vec![INTERNAL, EXTERNAL], Some(EXTERNAL)),
            (Ready, vec![EXTERNAL], vec![EXTERNAL, NAME], Some(NAME)),
            (Allocated, vec![EXTERNAL], vec![EXTERNAL, NAME], Some(EXTERNAL)),
            (Allocated, vec![EXTERNAL, SECOND], vec![EXTERNAL], Some(EXTERNAL)),
            (Allocated, vec![EXTERNAL], vec![SECOND], Some(SECOND)),
            (Allocated, vec![EXTERNAL], vec![], None),
            (Ready, vec![SECOND], vec![EXTERNAL, SECOND], Some(EXTERNAL)),
            (Allocated, vec![SECOND], vec![EXTERNAL, SECOND], Some(EXTERNAL)),
            (Allocated, vec![SECOND], vec![NAME, EXTERNAL, SECOND], Some(NAME)),
            (Allocated, vec![INTERNAL_V6], vec![INTERNAL, INTERNAL_V6], Some(INTERNAL)),
            (Allocated, vec![INTERNAL], vec![INTERNAL, INTERNAL_V6], Some(INTERNAL)),
            (Ready, vec![OTHER], vec![EXTERNAL, OTHER], Some(EXTERNAL)),
            (Allocated, vec![OTHER], vec![EXTERNAL, OTHER], Some(OTHER)),
            (Allocated, vec![EXTERNAL, INTERNAL], vec![EXTERNAL], None),
            (Ready, vec![NAME, EXTERNAL], vec![EXTERNAL], Some(EXTERNAL)),
        ] {
            let (address, node) = (stored[0].1.into(), SmolStr::from("n"));
            let pod = Pod { node: node.clone(), ..Pod::default() };
            let server = Server { state, node, address, addresses: addresses(&stored), ..Server::default() };
            let node = Node { addresses: addresses(&on_node), ..Node::default() };
            assert_eq!(
                place(&server, &pod, &node).map(|place| (place.address, place.addresses)),
                written.map(|(_, address)| (address.into(), node.addresses.clone())),
                "{state} at {stored:?}, on {on_node:?}"
            );
        }
    }

    #[test]
    fn a_missing_address_is_waited_for_unless_a_new_one_of_its_kind_and_family_has_come() {
        let at = |second| Timestamp::from_second(second).unwrap();
        // Whether a server at the first address waits, whether a new server does, and whether the first has moved.
        for (before, after, expected) in [
            (vec![EXTERNAL, INTERNAL], vec![INTERNAL], (true, true, false)),
            (vec![EXTERNAL, SECOND], vec![SECOND], (true, true, false)),
            (vec![EXTERNAL, OTHER], vec![OTHER], (true, true, false)),
            (vec![NAME, EXTERNAL], vec![EXTERNAL], (true, true, false)),
            (vec![EXTERNAL], vec![SECOND], (true, true, false)),
            (vec![INTERNAL, INTERNAL_V6], vec![INTERNAL_V6], (true, false, false)),
            (vec![EXTERNAL, INTERNAL], vec![EXTERNAL], (false, false, false)),
            (vec![EXTERNAL, SECOND], vec![OTHER, SECOND], (false, false, true)),
            (vec![EXTERNAL, SECOND], vec![OTHER], (false, true, true)),
        ] {
            let (address, node) = (before[0].1.into(), SmolStr::from("n"));
            let pod = Pod { node: node.clone(), ..Pod::default() };
            let server = Server { node, address, addresses: addresses(&before), ..Server::default() };
            let mut node = Node { addresses: addresses(&after), first_seen: at(100), ..Node::default() };
            node.succeed(&Node { addresses: addresses(&before), ..Node::default() });
            let mut later = Node { first_seen: at(105), ..node.clone() };
            later.succeed(&node);

            let waits = |server: &Server, second| hold(server, &later, at(second)).is_some();
            let seen =
                (waits(&server, 109), waits(&Server::default(), 109), has_moved(&server, &pod, &later));
            assert_eq!(seen, expected, "{before:?} to {after:?}");
            assert!(!waits(&server, 110));
        }
    }
}
