//! What the buttons on a region's status page do.

use std::{net::SocketAddr, sync::Arc};

use super::{
    control::LinkCommand,
    event_log,
    proxy::{LinkHandle, LinkState},
    region::Region,
    topology::Name,
    traffic::Traffic,
};
use crate::{
    admin::{
        Controls,
        status::{Dev, DevRegion, Status},
    },
    routing::State,
};

/// Each region's link and status page.
#[derive(Clone)]
pub struct Links(Arc<[(Name, LinkHandle, SocketAddr)]>);

impl Links {
    pub fn of(regions: &[Region]) -> Self {
        Self(regions.iter().map(|region| (region.name, region.link.clone(), region.admin)).collect())
    }

    pub fn execute(&self, command: LinkCommand) {
        for (_, handle, _) in self.0.iter().filter(|(name, ..)| *name == command.region) {
            handle.send_replace(command.state);
        }
        event_log::line(Some(command.region), command.effect());
    }
}

/// A region that is cut off looks healthy to itself, so its page is told how its callers find it.
pub fn show_own_link(link: &LinkHandle, status: &mut Status) {
    let reason = match *link.borrow() {
        LinkState::Healthy => return,
        LinkState::Cut => "callers cannot reach its gateway, which closes every connection",
        LinkState::Silent => "callers cannot reach its gateway, which answers nothing",
    };
    let regions = status.allocation.iter_mut().flat_map(|overview| &mut overview.regions);
    for own in regions.filter(|region| region.endpoints.is_empty()) {
        (own.state, own.reason, own.loss) = (State::Failing, Some(reason.to_owned()), None);
    }
}

pub struct PageControls {
    pub links: Links,
    pub traffic: Traffic,
}

impl Controls for PageControls {
    fn state(&self) -> Dev {
        let regions = self.links.0.iter().map(|(name, handle, admin)| DevRegion {
            name: name.to_string(),
            order: handle.borrow().to_string(),
            page: format!("http://{admin}/"),
        });
        Dev { rate: self.traffic.rate(), regions: regions.collect() }
    }

    fn execute(&self, command: &str) -> Result<(), String> {
        match command.strip_prefix("traffic ") {
            Some(command) => self.traffic.execute(command),
            None => command.parse().map(|command| self.links.execute(command)),
        }
    }
}
