//! `usher dev`, the store that it runs on, and the client commands, as a user meets them.

mod allocate;
mod games;
mod manifests;
mod matchmaker;
mod running;
mod samples;
mod session;
mod store;
mod strays;
