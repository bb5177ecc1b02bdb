//! The sidecar beside each game server: Agones' SDK over gRPC and REST on one side, the GameServer on the other.
//!
//! `session` and the files that it uses decide, with no I/O. [`Sidecar`] shares a session between the ports that
//! the game calls, the clock, and either a [`Link`] to a cluster or a [`local`] object.

mod changes;
mod claim;
mod conformance;
#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzz;
mod grpc;
mod health;
mod ledger;
mod link;
pub mod local;
mod occupancy;
mod patch;
mod ports;
mod rest;
mod session;
mod sidecar;
mod streams;
mod view;

pub use self::{
    conformance::Checklist,
    link::{DEFAULT_WRITE_DELAY, Link},
    ports::{Ports, answer_probe},
    session::{Home, Session},
    sidecar::Sidecar,
};
