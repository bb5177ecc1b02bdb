//! The sidecar beside each game server.
