//! `usher.v1.Receipts`. These calls are not shed under load: they are what makes shedding safe.

use tonic::Status;
use usher_allocation::{Attempt, Key, Revoked};

use super::access::{Client, Operation};
use crate::{
    routing::Router,
    wire::pb::usher::{FindRequest, FindResponse, RevokeRequest, RevokeResponse},
};

pub async fn revoke(
    router: &Router,
    client: &Client,
    request: RevokeRequest,
) -> Result<RevokeResponse, Status> {
    client.authorize(Operation::Receipts, &request.namespace, [])?;
    let attempt = Attempt::parse(request.attempt.as_bytes()).ok_or_else(|| {
        Status::invalid_argument("attempt: must be the 32 hexadecimal digits of usher-attempt")
    })?;
    let revoked = router.allocator().revoke(&request.namespace, attempt).await;
    Ok(RevokeResponse {
        stranded: revoked.map_err(|e| Status::unavailable(e.to_string()))? == Revoked::Stranded,
    })
}

pub async fn find(router: &Router, client: &Client, request: FindRequest) -> Result<FindResponse, Status> {
    client.authorize(Operation::Receipts, &request.namespace, [])?;
    let key = Key::parse(request.key.as_bytes())
        .map_err(|violation| Status::invalid_argument(violation.to_string()))?;
    let issued = router.allocator().find_receipt(&request.namespace, &key).await;
    Ok(FindResponse { issued: issued.map_err(|error| Status::unavailable(error.to_string()))? })
}
