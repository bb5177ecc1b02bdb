//! Allocating across clusters.
