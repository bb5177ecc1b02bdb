//! The gateway as a matchmaker meets it: a real process, real TLS, and both kinds of store.

mod actions;
mod bad_input;
mod clients;
mod concurrency;
mod hubs;
mod keys;
mod lifecycle;
mod policies;
mod protocols;
mod selection;
mod support;
mod tls;
