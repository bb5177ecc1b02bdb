//! `usher dev`: three regions on one machine, with no cluster.
//!
//! Each region runs the roles of `usher serve` on an embedded [`store`] and a [`node`] that runs Pods as processes.
//! Regions reach each other over mTLS, through proxies that inject faults.

mod banner;
pub mod control;
pub mod directory;
mod event_log;
pub mod example_game;
pub mod manifests;
mod node;
mod page_controls;
mod ports;
mod proxy;
mod region;
mod session;
pub mod standalone;
pub mod store;
mod topology;
mod traffic;

pub use self::{
    proxy::LinkState,
    region::status_page,
    session::{Config, run},
    topology::Name,
};
