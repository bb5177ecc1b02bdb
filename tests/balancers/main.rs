//! Regions with several replicas, behind haproxy, nginx and names.
//!
//! These tests check where calls go, not how soon: `loadtest faults` has the times.

mod idle;
mod names;
mod replicas;
mod world;
