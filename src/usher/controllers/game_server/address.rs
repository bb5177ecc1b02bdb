//! Keeps a server's addresses in sync with its node and Pod.

use std::time::Duration;

use jiff::Timestamp;
use smol_str::SmolStr;
use usher_api::Address;

use super::health::remaining;
use crate::controllers::records::{Node, Pod, Server};

/// A cloud controller can drop a node's external address for a moment, while it goes on working.
const EXTERNAL_GRACE: Duration = Duration::from_secs(10);

#[derive(Debug, PartialEq)]
pub struct Placement {
    pub node: SmolStr,
    pub address: SmolStr,
    pub addresses: Vec<Address>,
}

/// How much longer to wait for the node's external address to return, before settling for an internal one.
pub fn hold(server: &Server, node: &Node, now: Timestamp) -> Option<Duration> {
    let had_one = node.was_external || server.addresses.iter().any(Address::is_external);
    remaining(EXTERNAL_GRACE, node.private_since.filter(|_| had_one)?, now)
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
    // A write seals the server's receipts, so a new order, or an internal address that comes or goes, is not worth one.
    let is_new =
        |one: &Address| !server.addresses.contains(one) && (one.is_external() || one.kind == "PodIP");
    let is_stale =
        |one: &Address| (one.is_external() && !addresses.contains(one)) || is_superseded(one, &addresses);
    let is_stored = server.node == pod.node
        && server.address == address
        && !addresses.iter().any(is_new)
        && !server.addresses.iter().any(is_stale);
    (!is_stored).then(|| Placement { node: pod.node.clone(), address, addresses })
}

/// Whether the node has another address of the same kind in place of the server's, rather than merely lacking it.
pub fn has_moved(server: &Server, pod: &Pod, node: &Node) -> bool {
    let is_kept = node.addresses.iter().any(|known| known.address == server.address);
    let mut own = server.addresses.iter().filter(|own| own.address == server.address);
    let is_replaced = !is_kept && own.any(|own| is_superseded(own, &node.addresses));
    !server.node.is_empty() && !node.deleting && (pod.node != server.node || is_replaced)
}

fn is_superseded(old: &Address, current: &[Address]) -> bool {
    !current.contains(old) && current.iter().any(|new| new.kind == old.kind)
}

/// A free server takes the best kind of address. One in use keeps what its players were told, while that works as well.
fn choose(server: &Server, node: &Node, best: &Address) -> SmolStr {
    let is_as_good = |own: &Address| {
        own.kind == best.kind || (server.state.is_in_use() && own.is_external() == best.is_external())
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
}
