//! One call's authorization, which is reviewed when the rules change, and its audit record.

use std::{sync::Arc, time::Instant};

use futures::{FutureExt as _, future::Either};
use http::Request;
use opentelemetry::KeyValue;
use parking_lot::Mutex;
use tonic::{Status, metadata::MetadataValue};
use usher_allocation::{Allocator, Attempt};

use super::{
    Enforcer,
    rules::{Attributes, Operation, Refusal},
};
use crate::{
    net::Peer,
    routing::{ATTEMPT_LABEL, AuditHook, Routed},
    tls::Name,
    wire::quote,
    wire::{failure::DECLINED, headers},
};

/// Open to every trusted certificate: a gateway that is refused must still see that this cluster is healthy.
const HEALTH_CHECK: &str = "/grpc.health.v1.Health/Check";

/// Whoever made one call. The default may do anything, and leaves no record.
#[derive(Clone, Default)]
pub struct Client(Option<Arc<Checked>>);

struct Checked {
    enforcer: Arc<Enforcer>,
    peer: Option<Arc<Peer>>,
    attempt: Option<Attempt>,
    /// What it has been allowed, to be reviewed when the rules change.
    granted: Mutex<Option<Attributes>>,
}

impl Client {
    pub(super) fn new<B>(enforcer: Arc<Enforcer>, request: &Request<B>) -> Self {
        let attempt = request.headers().get(headers::ATTEMPT);
        let checked = Checked {
            enforcer,
            peer: request.extensions().get().cloned(),
            attempt: attempt.and_then(|secret| Attempt::parse(secret.as_bytes().trim_ascii())),
            granted: Mutex::default(),
        };
        Self((request.uri().path() != HEALTH_CHECK).then(|| Arc::new(checked)))
    }

    /// Runs the whole of a call, unless the client is in no rule. If new rules would refuse it, it is dropped,
    /// as when its caller leaves.
    pub fn while_allowed<F: Future>(
        &self,
        allocator: &Allocator,
        call: F,
    ) -> impl Future<Output = Result<F::Output, Status>> {
        match &self.0 {
            None => Either::Left(call.map(Ok)),
            Some(checked) => Either::Right(Box::pin(checked.supervise(allocator, call))),
        }
    }

    /// Authorizes the call, and counts it against the client's rate. `labels` are the keys that it would set.
    pub fn authorize<'a>(
        &self,
        operation: Operation,
        namespace: &str,
        labels: impl IntoIterator<Item = &'a String>,
    ) -> Result<(), Status> {
        let Some(checked) = &self.0 else { return Ok(()) };
        let is_forwarded = checked.attempt.is_some();
        // A forward's own label is taken off before anything is written.
        let labels = labels.into_iter().filter(|key| !(is_forwarded && *key == ATTEMPT_LABEL));
        checked.grant(Attributes {
            operation,
            namespace: namespace.to_owned(),
            labels: labels.cloned().collect(),
            is_forwarded,
        })
    }

    /// The same for a call that only gateways make.
    pub fn authorize_gateway(&self, operation: Operation, namespace: &str) -> Result<(), Status> {
        let attributes = || Attributes {
            operation,
            namespace: namespace.to_owned(),
            labels: Vec::new(),
            is_forwarded: true,
        };
        self.0.as_ref().map_or(Ok(()), |checked| checked.grant(attributes()))
    }

    /// Whether its rule has `operation` too, beside the call that was authorized.
    pub fn may(&self, operation: Operation) -> bool {
        self.0.as_ref().is_none_or(|checked| checked.enforcer.current().grants(checked.names(), operation))
    }

    /// Writes the audit line for what the call has done to a game server.
    pub fn audit(&self, cluster: &str, namespace: &str, game_server: &str) {
        let Some(checked) = &self.0 else { return };
        let operation = checked.granted.lock().as_ref().map(|attributes| <&str>::from(attributes.operation));
        tracing::info!(
            target: "usher::audit",
            client = checked.name(),
            address = checked.address(),
            forwarded = checked.attempt.is_some(),
            operation,
            cluster,
            namespace,
            game_server,
            "audit"
        );
    }

    /// Audits an allocation even if its caller has left by then, and will come back for it by its key.
    pub fn audit_hook(&self) -> Option<AuditHook> {
        let client = Self(Some(self.0.clone()?));
        Some(Arc::new(move |it: &Routed| client.audit(&it.cluster, &it.namespace, &it.allocation.name)))
    }
}

impl Checked {
    fn grant(&self, attributes: Attributes) -> Result<(), Status> {
        let verdict = self.enforcer.current().admit(self.names(), &attributes, Instant::now());
        verdict.map_err(|refusal| declined(self.refuse(&refusal)))?;
        *self.granted.lock() = Some(attributes);
        Ok(())
    }

    async fn supervise<F: Future>(&self, allocator: &Allocator, call: F) -> Result<F::Output, Status> {
        let refusal = tokio::select! {
            biased;
            refusal = self.refused() => refusal,
            output = call => return Ok(output),
        };
        let (status, granted) = (self.refuse(&refusal), self.granted.lock().clone());
        let is_nothing_written = match (granted, self.attempt) {
            (None, _) => true,
            // Revoking is the forwarding gateway's duty, but it may no longer be allowed to.
            (Some(attributes), Some(attempt)) => {
                allocator.revoke(&attributes.namespace, attempt).await.is_ok()
            }
            (Some(_), None) => false,
        };
        Err(if is_nothing_written { declined(status) } else { status })
    }

    /// Resolves when the rules, as they are or as they become, do not allow the call.
    async fn refused(&self) -> Refusal {
        let mut changes = self.enforcer.rules.subscribe();
        loop {
            let rules = changes.borrow_and_update().clone();
            if let Err(refusal) = rules.review(self.names(), self.granted.lock().as_ref()) {
                return refusal;
            }
            // The sender lives as long as `self`.
            let _ = changes.changed().await;
        }
    }

    /// Never RESOURCE_EXHAUSTED, which Agones' clients take to mean that there is no server.
    fn refuse(&self, refusal: &Refusal) -> Status {
        let client = self.name();
        self.enforcer.refusals.add(1, &[KeyValue::new("reason", <&str>::from(refusal))]);
        if self.enforcer.log_throttle.allows() {
            let reason = refusal.to_string();
            tracing::warn!(client, address = self.address(), reason, "refused a call");
        }
        let message = format!("client {} {refusal}", quote(client));
        let Refusal::RateLimited(pause) = refusal else { return Status::permission_denied(message) };
        let (mut status, millis) = (Status::unavailable(message), pause.as_millis() as u64 + 1);
        status.metadata_mut().insert("retry-after", millis.div_ceil(1000).into());
        status.metadata_mut().insert("grpc-retry-pushback-ms", millis.into());
        status
    }

    fn names(&self) -> &[Name] {
        self.peer.as_ref().map_or(&[], |peer| peer.names())
    }

    /// The name that a rule knows it by, or else its first.
    fn name(&self) -> &str {
        let first = self.names().first().map(|name| name.text.as_str());
        self.enforcer.current().name_of(self.names()).or(first).unwrap_or_default()
    }

    fn address(&self) -> Option<String> {
        self.peer.as_ref().map(|peer| peer.address.to_string())
    }
}

/// Tells a gateway that forwarded the call that nothing was allocated, and that this cluster is not at fault.
fn declined(mut status: Status) -> Status {
    status.metadata_mut().insert(headers::OUTCOME, MetadataValue::from_static(DECLINED));
    status
}
