//! `usher.v1.Capacity`, which other gateways call for the requests that wait with them.

use tonic::Status;
use usher_allocation::{Cause, Failure, MAX_BYTES_OF_SELECTOR_KEYS, Violation};
use usher_api::syntax;

use super::access::{Client, Operation};
use crate::{
    routing::{Options, Router},
    wire::{
        allocation::read_request,
        failure::write_failure,
        matchmaking::read_demand,
        pb::usher::{AnnounceRequest, AnnounceResponse, OfferRequest, OfferResponse, Vacancies, Want},
    },
};

pub async fn offer(router: &Router, client: &Client, request: OfferRequest) -> Result<OfferResponse, Status> {
    client.authorize(Operation::Receipts, &request.namespace, [])?;
    let mut bytes = 0;
    let read = |Want { request, fit }| {
        let request = read_request(request.unwrap_or_default())?.request;
        let checked = router.check(request, &Options { actions_must_fit: fit, ..Options::default() });
        let key = checked?.selector_key();
        bytes += key.size;
        let too_many = || {
            Violation::new(
                "wants",
                Cause::TooLong,
                format!("must take at most {MAX_BYTES_OF_SELECTOR_KEYS} bytes"),
            )
        };
        if bytes <= MAX_BYTES_OF_SELECTOR_KEYS { Ok(key) } else { Err(Failure::from(too_many())) }
    };
    let keys: Vec<_> =
        request.wants.into_iter().map(read).collect::<Result<_, Failure>>().map_err(write_failure)?;
    let offers = router.vacancies(&request.namespace, &keys).await.map_err(write_failure)?.into_iter();
    let offers = offers.map(|servers| Vacancies { servers: servers.into_iter().map(Into::into).collect() });
    Ok(OfferResponse { offers: offers.collect() })
}

pub async fn announce(
    router: &Router,
    client: &Client,
    AnnounceRequest { namespace, source, fleets }: AnnounceRequest,
) -> Result<AnnounceResponse, Status> {
    client.authorize(Operation::Receipts, &namespace, [])?;
    syntax::dns_label(&namespace).map_err(|rule| Status::invalid_argument(format!("namespace: {rule}")))?;
    let fleets = fleets.into_iter().map(|(fleet, demand)| (fleet, read_demand(demand))).collect();
    let stored = router.announce(&namespace, &source, &fleets).await;
    stored.map(|()| AnnounceResponse {}).map_err(|error| Status::unavailable(error.to_string()))
}
