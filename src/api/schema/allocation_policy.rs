//! The GameServerAllocationPolicy's schema.

use super::field::{Field, int32, int64, object, string, strings};

pub fn root() -> Field {
    let endpoints = "The allocators of a remote cluster, as host or host:port (443 by default). Leave it out to \
                     allocate in this cluster.";
    let secret = "The Secret, in this policy's namespace, with the client certificate for the remote cluster: \
                  tls.crt, tls.key and optionally ca.crt.";
    let server_ca = "The certificate authorities to trust for the remote cluster, as base64 of PEM, together with \
                     the Secret's ca.crt. With neither, the system's are used.";
    let connection = object("Which cluster and namespace to allocate in, and how to reach it.")
        .require("namespace", string("The namespace to allocate in, in that cluster."))
        .and("clusterName", string("Names the cluster in replies, logs and metrics."))
        .and("allocationEndpoints", strings(endpoints).with("minItems", 1))
        .and("secretName", string(secret))
        .and("serverCa", string(server_ca).with("format", "byte"));
    let weight =
        "This cluster's share of the requests among policies of the same priority. With 0 it is never tried.";
    let spec = object("Where requests go, and in what order.")
        .require("priority", int32(0, "Lower is tried first. A higher one serves only when those cannot."))
        .require("weight", int64(0, weight))
        .and("connectionInfo", connection);
    let description = "A GameServerAllocationPolicy names one cluster that multi-cluster allocations in its \
                       namespace may be sent to. A request picks policies by their labels.";
    object(description).and("spec", spec)
}
