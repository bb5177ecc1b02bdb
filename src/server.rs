//! The accept loop that every listener shares.
