//! `usher.v1.Receipts`. These calls are not shed under load: they are what makes shedding safe.

use tonic::Status;
use usher_allocation::{Attempt, Key, Revoked};

use super::{
    RequestBody,
    access::Operation,
    call::{Answer, Call},
    unary,
};
use crate::wire::pb::usher::{FindRequest, FindResponse, RevokeRequest, RevokeResponse};

pub async fn revoke(call: Call<'_>, body: impl RequestBody) -> Answer {
    let RevokeRequest { namespace, attempt } = unary::read(body).await?;
    call.client.authorize(Operation::Receipts, &namespace, [])?;
    let invalid = || Status::invalid_argument("attempt: must be the 32 hexadecimal digits of usher-attempt");
    let attempt = Attempt::parse(attempt.as_bytes()).ok_or_else(invalid)?;
    let revoked = call.router.allocator().revoke(&namespace, attempt).await;
    let revoked = revoked.map_err(|error| Status::unavailable(error.to_string()))?;
    Ok(unary::reply(&RevokeResponse { stranded: revoked == Revoked::Stranded }))
}

pub async fn find(call: Call<'_>, body: impl RequestBody) -> Answer {
    let FindRequest { namespace, key } = unary::read(body).await?;
    // First, since gateways send an empty request to learn who is there, and that should count as no refusal.
    let key = Key::parse(key.as_bytes()).map_err(|fault| Status::invalid_argument(fault.to_string()))?;
    call.client.authorize(Operation::Receipts, &namespace, [])?;
    let issued = call.router.allocator().find_receipt(&namespace, &key).await;
    let issued = issued.map_err(|error| Status::unavailable(error.to_string()))?;
    Ok(unary::reply(&FindResponse { issued }))
}
