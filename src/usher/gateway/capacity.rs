//! `usher.v1.Capacity`, which other gateways call for the requests that wait with them.

use tonic::Status;
use usher_allocation::{Cause, Failure, MAX_BYTES_OF_SELECTOR_KEYS, SelectorKey, Violation};
use usher_api::syntax;

use super::{
    RequestBody,
    access::Operation,
    call::{Answer, Call},
    unary,
};
use crate::{
    routing::{Options, Router},
    wire::{allocation::read_request, failure::write_failure, matchmaking::read_demand, pb::usher as pb},
};

pub async fn offer(call: Call<'_>, body: impl RequestBody) -> Answer {
    let pb::OfferRequest { namespace, wants } = unary::read(body).await?;
    call.client.authorize(Operation::Receipts, &namespace, [])?;
    let keys = read_keys(call.router, wants).map_err(write_failure)?;
    let offers = call.router.vacancies(&namespace, &keys).await.map_err(write_failure)?.into_iter();
    let offers = offers.map(|names| pb::Vacancies { servers: names.into_iter().map(Into::into).collect() });
    Ok(unary::reply(&pb::OfferResponse { offers: offers.collect() }))
}

fn read_keys(router: &Router, wants: Vec<pb::Want>) -> Result<Vec<SelectorKey>, Failure> {
    let (mut keys, mut bytes) = (Vec::new(), 0);
    for pb::Want { request, fit } in wants {
        let request = read_request(request.unwrap_or_default())?.request;
        let options = Options { actions_must_fit: fit, ..Options::default() };
        bytes += keys.push_mut(SelectorKey::of(&router.check(request, &options)?)).size;
        if bytes > MAX_BYTES_OF_SELECTOR_KEYS {
            let rule = format!("must take at most {MAX_BYTES_OF_SELECTOR_KEYS} bytes");
            return Err(Violation::new("wants", Cause::TooLong, rule).into());
        }
    }
    Ok(keys)
}

pub async fn announce(call: Call<'_>, body: impl RequestBody) -> Answer {
    let pb::AnnounceRequest { namespace, source, fleets } = unary::read(body).await?;
    call.client.authorize(Operation::Receipts, &namespace, [])?;
    syntax::dns_label(&namespace).map_err(|rule| Status::invalid_argument(format!("namespace: {rule}")))?;
    let fleets = fleets.into_iter().map(|(fleet, demand)| (fleet, read_demand(demand))).collect();
    let stored = call.router.announce(&namespace, &source, &fleets).await;
    stored.map_err(|error| Status::unavailable(error.to_string()))?;
    Ok(unary::reply(&pb::AnnounceResponse {}))
}
