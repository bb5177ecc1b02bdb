//! Allocating a game server in one cluster.
