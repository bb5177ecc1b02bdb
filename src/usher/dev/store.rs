//! The embedded store, which stands in for the API server.
//!
//! [`Store`] answers the part of the Kubernetes API that usher calls, from memory. It keeps the rules that
//! usher's safety rests on (versions, generations, finalizers, ordered watches), and refuses by name what it
//! does not implement. Checking objects against their [`schema`] is left to whoever wants it.

mod api;
mod defaults;
pub mod error;
mod handle;
mod kind;
mod objects;
mod rules;
pub mod schema;
mod selector;
#[cfg(test)]
mod tests;

pub use api::answer;
#[cfg(any(test, feature = "fuzzing"))]
pub use api::answer_buffered;
pub use handle::Store;
pub use kind::Kind;

use crate::wire::status::Status;
