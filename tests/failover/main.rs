//! Failover, with real processes and API servers behind fault proxies.
//!
//! These tests check what happens, not how soon: `loadtest faults` has the times. On a busy machine a healthy
//! region can look silent, so they insist on what must hold even then. Nearly all end by checking that the
//! Allocated servers are exactly those that callers were given.

mod api_server;
mod learning;
mod long_plans;
mod overload;
mod receipts;
mod regions;
mod repeats;
mod stock_agones;
mod strays;
mod world;
