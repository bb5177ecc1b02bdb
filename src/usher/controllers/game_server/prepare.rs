//! Makes a new GameServer fit to have a Pod: for a set before it creates one, and else in one write afterwards.

use usher_api::{GameServer, Gates, Port, Protocol, State, Verbatim};
use usher_kube::ObjectKey;

use crate::controllers::ports::Pool;

/// Does what the admission webhooks would. The error lists the broken rules.
pub fn admit(server: &mut Verbatim<GameServer>, gates: Gates) -> Result<(), String> {
    server.edit(|server| server.apply_defaults(gates));
    let violations: Vec<_> = server.validate(gates).iter().map(ToString::to_string).collect();
    if violations.is_empty() { Ok(()) } else { Err(violations.join("; ")) }
}

/// Assigns host ports if they are due, splits TCPUDP ports, and moves on to Creating.
pub fn settle_ports(server: &mut Verbatim<GameServer>, pool: &mut Pool) -> Result<(), String> {
    server.edit(|server| {
        if server.status.state == State::PortAllocation {
            pool.assign(&ObjectKey::of(server), &mut server.spec.ports)?;
        }
        if server.dev_address().is_none() {
            split_protocols(&mut server.spec.ports);
        }
        server.status.state = State::Creating;
        Ok(())
    })
}

/// Clients index `status.ports`, so the TCP half stays in place and the UDP half goes last.
fn split_protocols(ports: &mut Vec<Port>) {
    let mut twins = Vec::new();
    for port in ports.iter_mut().filter(|port| port.protocol == Some(Protocol::TcpUdp)) {
        twins.push(Port {
            name: format!("{}-udp", port.name),
            protocol: Some(Protocol::Udp),
            ..port.clone()
        });
        port.name.push_str("-tcp");
        port.protocol = Some(Protocol::Tcp);
    }
    ports.append(&mut twins);
}
