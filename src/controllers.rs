//! The controllers that keep game servers stocked.

mod backoff;
mod cache;
mod metrics;
mod ports;
mod queue;
mod records;
mod scale_down;
mod settings;

pub use settings::*;
