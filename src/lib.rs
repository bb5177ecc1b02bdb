//! usher gives a matchmaker a dedicated game server from whichever Kubernetes cluster should serve it.
//!
//! Most users run the `usher` binary. A Rust program can also allocate in its own process, with no gateway,
//! through [`allocation`].

#![warn(missing_docs)]

pub mod allocation;
#[doc(hidden)]
pub mod cli;
#[cfg(any(test, feature = "fuzzing"))]
#[doc(hidden)]
pub mod fuzz;

mod admin;
mod ambient;
mod cluster;
mod config;
mod controllers;
mod embedded;
mod extensions;
mod gateway;
mod ping;
mod rate;
mod resources;
mod routing;
mod sdk;
mod server;
#[cfg(test)]
mod simulation;
mod telemetry;
mod tls;
mod wire;
