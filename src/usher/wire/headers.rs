//! The headers (in gRPC, metadata) that usher adds to Agones' protocol.

use std::time::Duration;

/// From a caller: its name for the request.
pub const KEY: &str = "idempotency-key";
/// From a caller: the key may already have been served, perhaps by another cluster.
pub const RETRY: &str = "usher-retry";
/// What a gRPC client's own retries carry. It means the same as [`RETRY`].
pub const GRPC_RETRY: &str = "grpc-previous-rpc-attempts";
/// From a caller: how long to wait while there is no server.
pub const WAIT: &str = "usher-wait";
/// From a caller: take only a server on which the actions fit.
pub const FIT: &str = "usher-fit";
/// From a caller: the only regions to try, best first.
pub const REGIONS: &str = "usher-regions";
/// From a caller: how long a game has to acknowledge the allocation.
pub const ACKNOWLEDGE: &str = "usher-acknowledge";
pub const TIMEOUT: &str = "grpc-timeout";
/// From a gateway: the secret of its attempt. It marks the request as forwarded.
pub const ATTEMPT: &str = "usher-attempt";
/// From a gateway: it has other clusters to try before a node that looks dead.
pub const LIVE_NODES_ONLY: &str = "usher-live-nodes-only";

/// To a caller: the cluster that served it.
pub const CLUSTER: &str = "usher-cluster";
/// To a caller: the secret with which it can release the allocation.
pub const RELEASE_TOKEN: &str = "usher-release-token";
/// On a health check's reply: the namespaces that hold a drain's mark.
pub const DRAINS: &str = "usher-drains";
/// On every reply. It is how a gateway tells usher from stock Agones.
pub const VERSION: &str = "usher-version";
/// On every reply: a random number for the process, by which a gateway tells the replicas behind an address apart.
pub const REPLICA: &str = "usher-replica";
/// On an error: what is certain about it. Without it, something may have been allocated.
pub const OUTCOME: &str = "usher-outcome";
/// On an error: its kind, where [`OUTCOME`] does not tell.
pub const CAUSE: &str = "usher-cause";
/// On an error: how much of its message is usher's own. The rest may quote the request, and is redacted in logs.
pub const OWN_BYTES: &str = "usher-own-bytes";

/// The gRPC health service name under which a gateway reports on its API server.
pub const CLUSTER_HEALTH: &str = "usher.v1.Cluster";

/// Reads gRPC's time-out syntax: up to eight digits, and a unit.
pub fn parse_timeout(text: &[u8]) -> Option<Duration> {
    let (unit, digits) = text.split_last()?;
    let is_number = (1..=8).contains(&digits.len()) && digits.iter().all(u8::is_ascii_digit);
    let amount: u64 = str::from_utf8(digits).ok().filter(|_| is_number)?.parse().ok()?;
    Some(match unit {
        b'H' => Duration::from_hours(amount),
        b'M' => Duration::from_mins(amount),
        b'S' => Duration::from_secs(amount),
        b'm' => Duration::from_millis(amount),
        b'u' => Duration::from_micros(amount),
        b'n' => Duration::from_nanos(amount),
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn time_outs_follow_grpc() {
        assert_eq!(parse_timeout(b"250m"), Some(Duration::from_millis(250)));
        assert_eq!(parse_timeout(b"99999999H"), Some(Duration::from_hours(99_999_999)));
        for malformed in ["", "5", "S", "5s", "-5S", "+5S", "1.5S", "123456789S"] {
            assert_eq!(parse_timeout(malformed.as_bytes()), None, "{malformed}");
        }
    }
}
