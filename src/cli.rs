//! The commands, and the one place that wires roles together.
