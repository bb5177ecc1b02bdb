//! The controllers that keep game servers stocked.
