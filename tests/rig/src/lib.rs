//! What the tests and benchmarks run usher on.
