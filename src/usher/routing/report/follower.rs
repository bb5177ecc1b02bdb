//! The task that keeps one remote report current.

use std::{
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use tokio::time::{sleep, timeout};
use tonic::Code;
use usher_kube::Backoff;

use super::{MAX_KEYS, Report, STALE_AFTER};
use crate::{
    routing::upstream::{Connection, Endpoint},
    wire::pb::usher::{ReportRequest, capacity_client::CapacityClient},
};

/// Of all the reports that one replica follows. Each has an equal share.
const MAX_KEYS_IN_ALL: usize = 2_000_000;
const RETRY: Backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(5));
/// For a cluster that gives no report, or none to us.
const PAUSE_AFTER_REFUSAL: Duration = Duration::from_secs(30);
/// How often it looks, without any call, whether there is a connection to a usher, or still is.
const POLL: Duration = Duration::from_millis(250);

pub struct Follower {
    pub report: Arc<Report>,
    pub endpoints: Vec<Arc<Endpoint>>,
    pub namespace: String,
    /// How many reports this replica follows.
    pub reports: Arc<AtomicUsize>,
}

impl Follower {
    /// It uses the connections that the endpoints' probes open, and so says nothing of their health.
    pub async fn run(self) {
        let mut failures = 0;
        loop {
            let healthy = self.endpoints.iter().filter(|endpoint| endpoint.last_error().is_none());
            let connections: Vec<_> = healthy.filter_map(|endpoint| endpoint.open_pooled()).collect();
            let ushers: Vec<_> = connections.iter().filter(|connection| connection.is_usher()).collect();
            let Some(connection) = ushers.get(failures as usize % ushers.len().max(1)) else {
                if !connections.is_empty() {
                    self.report.refuse();
                }
                sleep(POLL).await;
                continue;
            };
            self.report.clear_refusal();
            // A connection that has only been replaced leaves the report current until the next snapshot.
            let Some(code) = self.follow(connection, &mut failures).await else { continue };
            self.report.interrupt();
            if code == Code::PermissionDenied {
                self.report.refuse();
            }
            let is_lasting = matches!(code, Code::PermissionDenied | Code::Unimplemented);
            sleep(if is_lasting { PAUSE_AFTER_REFUSAL } else { RETRY.jittered(failures) }).await;
            failures = failures.saturating_add(1);
        }
    }

    /// Returns how the stream ended, or None if its connection was replaced. One that has brought more than a snapshot
    /// clears `failures`.
    async fn follow(&self, connection: &Connection, failures: &mut u32) -> Option<Code> {
        let max_keys = || MAX_KEYS.min(MAX_KEYS_IN_ALL / self.reports.load(Relaxed).max(1));
        let request = ReportRequest { namespace: self.namespace.clone(), max_keys: max_keys() as i32 };
        let mut client = connection.client(CapacityClient::with_origin);
        let mut stream = match timeout(STALE_AFTER, client.report(request)).await {
            Ok(Ok(response)) => response.into_inner(),
            Ok(Err(status)) => return Some(status.code()),
            Err(_) => return Some(Code::DeadlineExceeded),
        };
        let mut replaced = pin!(async {
            while connection.is_usable() {
                sleep(POLL).await;
            }
        });
        loop {
            let was_current = self.report.is_current();
            let next = tokio::select! {
                biased;
                () = &mut replaced => return None,
                // A large snapshot may take a while. The report is stale meanwhile, which is safe.
                next = timeout(STALE_AFTER * 5, stream.message()) => next,
            };
            match next {
                Ok(Ok(Some(message))) => {
                    if !self.report.apply(message, max_keys()) {
                        return Some(Code::ResourceExhausted);
                    }
                }
                Ok(Ok(None)) => return Some(Code::Ok),
                Ok(Err(status)) => return Some(status.code()),
                Err(_) => return Some(Code::DeadlineExceeded),
            }
            if was_current {
                *failures = 0;
            }
        }
    }
}
