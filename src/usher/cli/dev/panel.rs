//! What the buttons on a region's status page do.

use std::{net::SocketAddr, sync::Arc};

use super::{control::Order, feed, link::Switch, region::Region, topology::Name, traffic::Traffic};
use crate::admin::{
    Controls,
    status::{Dev, DevRegion},
};

const HIGHEST_RATE: u32 = 50;

/// Each region's link and status page.
#[derive(Clone)]
pub struct Switchboard(Arc<[(Name, Switch, SocketAddr)]>);

impl Switchboard {
    pub fn of(regions: &[Region]) -> Self {
        Self(regions.iter().map(|region| (region.name, region.link.switch(), region.admin)).collect())
    }

    pub fn obey(&self, order: Order) {
        for (_, switch, _) in self.0.iter().filter(|(name, ..)| *name == order.region) {
            switch.send_replace(order.condition);
        }
        feed::say(Some(order.region), order.effect());
    }
}

pub struct Panel {
    pub switchboard: Switchboard,
    pub traffic: Traffic,
}

impl Controls for Panel {
    fn state(&self) -> Dev {
        let regions = self.switchboard.0.iter().map(|(name, switch, admin)| DevRegion {
            name: name.to_string(),
            order: Order { region: *name, condition: *switch.borrow() }.verb().to_owned(),
            page: format!("http://{admin}/"),
        });
        Dev { rate: self.traffic.rate(), regions: regions.collect() }
    }

    fn obey(&self, order: &str) -> Result<(), String> {
        match order.strip_prefix("traffic ") {
            Some("once") => self.traffic.send_one(),
            Some(rate) => {
                let rate = rate.parse().ok().filter(|rate| *rate <= HIGHEST_RATE);
                self.traffic.set_rate(rate.ok_or(format!("the rate must be from 0 to {HIGHEST_RATE}"))?);
            }
            None => self.switchboard.obey(order.parse()?),
        }
        Ok(())
    }
}
