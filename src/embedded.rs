//! What `usher dev` runs on in place of Kubernetes.
