//! Metrics, traces and logs.

mod logs;

pub use logs::{LogArgs, LogFormat, causes};
