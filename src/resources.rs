//! The custom resources: their types, schemas, defaults and validation. Nothing here does I/O.
//!
//! Every type reads a missing or null field as empty, and ignores fields that it does not know. Where those
//! must survive a copy, the object is held in a [`Verbatim`].

mod allocation_policy;
mod autoscaler;
mod capacity;
mod fleet;
mod game_server;
mod json;
pub mod keys;
mod kind;
mod pod_template;
mod scheduling;
mod status;
pub mod syntax;
mod verbatim;
mod violation;

pub use allocation_policy::*;
pub use autoscaler::*;
pub use capacity::*;
pub use fleet::*;
pub use game_server::*;
pub use pod_template::*;
pub use scheduling::*;
pub use status::*;
pub use verbatim::*;
pub use violation::*;
