//! Proxies that break things on request: one for bytes, one for whole HTTP calls.

mod calls;
mod tcp;

pub use calls::{Calls, Fault, HttpProxy};
pub use tcp::TcpProxy;
