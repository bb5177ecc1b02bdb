//! What `usher dev` runs on in place of Kubernetes.
//!
//! [`Store`] answers the part of the Kubernetes API that usher calls, from memory. It keeps the rules that
//! usher's safety rests on (versions, generations, finalizers, ordered watches), and refuses by name what it
//! does not implement. Checking objects against their [`schema`] is left to whoever wants it.

mod api;
mod defaults;
mod kind;
mod objects;
pub mod processes;
mod refusal;
mod rules;
pub mod schema;
mod selector;
mod store;
#[cfg(test)]
mod tests;

pub use kind::Kind;
pub use refusal::Refusal;
pub use store::Store;
