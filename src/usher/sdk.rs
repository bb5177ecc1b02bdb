//! The sidecar beside each game server: Agones' SDK over gRPC and REST on one side, the GameServer on the other.
//!
//! `session` and the files that it uses decide, with no I/O. [`Sidecar`] shares a session between the ports that
//! the game calls, the clock, and either a [`Syncer`] to a cluster or a [`local`] object.

mod buffer;
mod changes;
mod claim;
mod conformance;
#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzz;
mod grpc;
mod health;
mod idle;
pub mod local;
mod occupancy;
mod patch;
mod ports;
mod rest;
mod session;
mod sidecar;
mod streams;
mod syncer;
mod view;

pub use self::{
    conformance::Checklist,
    ports::{Ports, answer_probe},
    session::{Backend, Session},
    sidecar::Sidecar,
    syncer::{DEFAULT_WRITE_DELAY, Syncer},
};
