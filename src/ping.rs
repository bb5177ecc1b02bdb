//! The latency endpoint.
