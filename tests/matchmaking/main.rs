//! What `usher.v1` offers matchmakers, across two regions that each have their own API server.
//!
//! These tests check what happens, not how soon: `loadtest compare --only waiting` has the times.

mod acknowledgement;
mod demand;
mod drain;
mod explain;
mod fit;
mod game;
mod listing;
mod nodes;
mod regions;
mod release;
mod stock_agones;
mod terminal;
mod waiting;
mod watching;
mod world;
