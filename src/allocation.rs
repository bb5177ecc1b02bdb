//! Allocating a game server in one cluster, in the caller's own process.
//!
//! ```no_run
//! use usher::allocation::{Allocator, Request, Selector};
//!
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! let allocator = Allocator::new(kube::Client::try_default().await?).await?;
//! let server = allocator.allocate("default", &Request::new([Selector::fleet("arena")])).await?;
//! println!("{} is at {}", server.name, server.address);
//! # Ok(())
//! # }
//! ```
//!
//! Any number of allocators, gateways and Agones allocators can share a cluster.

// Deciding, with no I/O.
mod actions;
mod annotations;
mod attempt;
mod breakers;
mod desk;
mod draft;
mod funnel;
#[cfg(any(test, feature = "fuzzing"))]
pub(crate) mod fuzz;
mod index;
mod lanes;
mod outcome;
mod record;
mod release;
mod request;
mod selector;
mod sharing;
mod sightings;
mod table;
mod task;
mod trace;
mod validation;
mod want;

// Waiting and writing.
mod acknowledgement;
mod allocator;
mod census;
mod claiming;
mod engine;
mod keyed;
mod metrics;
mod releasing;
mod vacancies;
mod vitals;
mod writer;

#[doc(hidden)]
pub mod bench;

pub(crate) use self::{
    acknowledgement::ACKNOWLEDGEMENT_TRIES,
    attempt::{Attempt, Key},
    engine::Settings,
    funnel::Funnel,
    keyed::{Revoked, Terms},
    releasing::{ReleaseError, Released},
    request::{Inquiry, MultiClusterSetting, ValidRequest},
    selector::LabelSelector,
    table::{mix, stable_hash},
    validation::describe_violations,
    want::{MAX_BYTES_OF_WANTS, Want},
};
pub use self::{
    actions::{CounterAction, ListAction, Step},
    allocator::Allocator,
    outcome::{Allocation, Error},
    request::{Metadata, Request},
    selector::{CounterSelector, Expression, ListSelector, Operator, PlayerSelector, Selector, WantedState},
};
pub use crate::resources::{
    Address, Cause, Counter, List, Order, Priority, PriorityKind, Scheduling, StatusPort, Violation,
};
