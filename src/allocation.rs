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

mod allocator;
#[doc(hidden)]
pub mod bench;
mod cache;
mod context;
mod error;
mod failure;
#[cfg(any(test, feature = "fuzzing"))]
pub(crate) mod fuzz;
mod hash;
mod health;
mod metrics;
mod ops;
mod reply;
mod request;
mod write;

pub use self::{
    allocator::Allocator,
    error::Error,
    reply::Allocation,
    request::{
        CounterAction, CounterSelector, Expression, ListAction, ListSelector, Metadata, Operator,
        PlayerSelector, Request, Selector, Step, WantedState,
    },
};
pub(crate) use self::{
    context::Settings,
    failure::{Failure, FailureKind, Message},
    hash::{mix, stable_hash},
    ops::{ACKNOWLEDGEMENT_TRIES, Funnel, Options, ReleaseError, Released, Revoked},
    request::{Attempt, Key, LabelSelector, MAX_BYTES_OF_SELECTOR_KEYS, SelectorKey, ValidRequest},
};
pub use crate::resources::{
    Address, Cause, Counter, List, Order, Priority, PriorityKind, Scheduling, StatusPort, Violation,
};
