//! Whether an allocation would end as "no server", without making it.

use tokio::task::yield_now;
use usher_api::receipt::Digest;

use super::Backend;
use crate::{
    Failure, ValidRequest,
    cache::{Miss, Query},
};

/// False if it might end in any other way, such as a replay of `key`.
pub async fn is_full(
    Backend { context, health, .. }: &Backend,
    namespace: &str,
    request: &ValidRequest,
    key: Option<Digest>,
) -> Result<bool, Failure> {
    health.usable()?;
    health.until_current().await?;
    if key.is_some_and(|key| context.read(|cache| cache.receipts().has(key))) {
        return Ok(false);
    }
    let mut query = Query::new(namespace, request, None);
    loop {
        match context.update(|cache, now| cache.miss(&mut query, now)) {
            Some(Miss::Indexing) => yield_now().await,
            miss => return Ok(matches!(miss, Some(Miss::None))),
        }
    }
}
