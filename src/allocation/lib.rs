//! Allocating a game server in one cluster, in the caller's own process.
//!
//! ```no_run
//! use usher_allocation::{Allocator, Request, Selector};
//!
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! let allocator = Allocator::new(kube::Client::try_default().await?).await?;
//! let server = allocator.allocate("default", &Request::new([Selector::fleet("arena")])).await?;
//! println!("{} is at {}", server.name, server.address);
//! # Ok(())
//! # }
//! ```
//!
//! Any number of allocators, gateways and Agones allocators can share a cluster. The crate `usher` has the same
//! interface as `usher::allocation`.

// The lint also covers hidden re-exports, unless the private module that they come from is hidden too.
#![warn(missing_docs)]

mod allocator;
#[cfg(any(test, feature = "testing"))]
#[doc(hidden)]
pub mod bench;
#[doc(hidden)]
mod cache;
#[doc(hidden)]
mod context;
mod error;
#[doc(hidden)]
mod failure;
#[cfg(feature = "testing")]
#[doc(hidden)]
pub mod fuzz;
mod hash;
#[doc(hidden)]
mod health;
#[doc(hidden)]
mod listing;
mod metrics;
#[doc(hidden)]
mod ops;
mod reply;
mod request;
mod write;

pub use self::{
    allocator::Allocator,
    error::Error,
    reply::Allocation,
    request::{
        CounterAction, CounterSelector, Expression, ListAction, ListSelector, Operator, PlayerSelector,
        Request, Selector, Step, WantedState,
    },
};
// For usher's own gateway. These are no part of the public interface, and change freely.
#[doc(hidden)]
pub use self::{
    cache::{Changes, KeyChanges},
    context::Settings,
    failure::{Failure, FailureKind, Message},
    hash::{mix, stable_hash},
    listing::{End, Ends, Listed, Selection, ServerChange},
    ops::{ACKNOWLEDGEMENT_TRIES, Funnel, Options, Page, PageRequest, ReleaseError, Released, Revoked},
    request::{
        Attempt, Key, LabelSelector, MAX_BYTES_OF_SELECTOR_KEYS, SelectorKey, ValidRequest, demand_of,
    },
};
pub use usher_api::{
    Address, Cause, Counter, List, Metadata, Order, Priority, PriorityKind, Scheduling, StatusPort, Violation,
};
