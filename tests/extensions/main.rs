//! The extensions role behind a real API server: admission, and GameServerAllocation.

mod admission;
mod allocation;
mod rendered;

use std::sync::Arc;

use rig::{Namespace, Result, Usher};

/// The one extensions process that the shared API server calls.
async fn extensions(ns: &Namespace) -> Result<Arc<Usher>> {
    let plane = ns.plane().clone();
    rig::shared("extensions", async move {
        let usher = Usher::serve(&plane, "extensions").start().await?;
        let address = usher.listener("extensions").await?;
        plane.register_webhooks(address).await?;
        plane.register_allocation_api(address).await?;
        Ok(usher)
    })
    .await
}
