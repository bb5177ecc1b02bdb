//! Giving up an attempt whose outcome is unknown: our own, or at the request of the gateway that made it.

use std::sync::Arc;

use jiff::SignedDuration;
use tokio::time::timeout;
use usher_api::receipt::Digest;

use super::Backend;
use crate::{
    Failure,
    context::{API_TIMEOUT, Context},
};

/// Other gateways' revocations are refused beyond this many, and so are asked for again later.
const MAX_REVOCATIONS: usize = 100_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Revoked {
    /// The attempt holds nothing now, and whatever it is later seen to hold will be given up.
    Done,
    /// The attempt alone holds an allocation that cannot be undone safely.
    Stranded,
}

pub async fn revoke(Backend { context, health, .. }: &Backend, attempt: Digest) -> Result<Revoked, Failure> {
    if context.read(|cache| cache.receipts().revocations()) >= MAX_REVOCATIONS {
        return Err(Failure::unavailable("too many revocations are being kept"));
    }
    start_revoking(context, attempt);
    health.until_current().await?;
    let done = timeout(API_TIMEOUT, context.while_blocked(|cache| cache.revoking_on(attempt))).await;
    done.map_err(|_| Failure::unconfirmed("the revocation has not been stored yet"))?;
    Ok(if context.read(|cache| cache.is_stranded(attempt)) { Revoked::Stranded } else { Revoked::Done })
}

fn start_revoking(context: &Arc<Context>, attempt: Digest) {
    let lifetime = SignedDuration::try_from(context.settings.receipt_lifetime).unwrap_or(SignedDuration::MAX);
    context.advance(|cache, now| cache.revoke(attempt, lifetime, now));
}

/// Revokes its attempt when dropped, so that a caller who leaves is covered like any other unknown outcome.
pub struct RevokeOnDrop<'a> {
    pub context: &'a Arc<Context>,
    pub attempt: Option<Digest>,
}

impl Drop for RevokeOnDrop<'_> {
    fn drop(&mut self) {
        if let Some(attempt) = self.attempt {
            start_revoking(self.context, attempt);
        }
    }
}
