//! Whether an allocation would end as "no server", without making it.

use usher_api::receipt::Digest;

use super::Backend;
use crate::{Failure, ValidRequest, cache::Query};

/// False if it might end in any other way, such as a replay of `key`.
pub async fn is_full(
    Backend { context, health, .. }: &Backend,
    namespace: &str,
    request: &ValidRequest,
    key: Option<Digest>,
) -> Result<bool, Failure> {
    health.usable()?;
    health.until_current().await?;
    Ok(context.update(|cache, now| {
        !key.is_some_and(|key| cache.receipts().has(key))
            && cache.has_none_for(&mut Query::new(namespace, request, None), now)
    }))
}
