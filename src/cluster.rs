//! The Kubernetes client, watches, events and the Lease.
