//! `usher.v1.Capacity`, which other gateways call for the requests that wait with them.

use tonic::Status;

use super::access::{Client, Operation};
use crate::{
    allocation::{Cause, MAX_BYTES_OF_WANTS, Violation},
    resources::syntax,
    routing::{Call, Error, Router},
    wire::{
        allocation::read_request,
        matchmaking::read_demand,
        pb::usher::{AnnounceRequest, AnnounceResponse, OfferRequest, OfferResponse, Vacancies, Want},
    },
};

pub async fn offer(router: &Router, client: &Client, request: OfferRequest) -> Result<OfferResponse, Status> {
    client.may(Operation::Receipts, &request.namespace, [])?;
    let mut bytes = 0;
    let read = |Want { request, fit }| {
        let request = read_request(request.unwrap_or_default())?.request;
        let checked = router.check(request, &Call { actions_must_fit: fit, ..Call::default() });
        let want = checked.map_err(Error::Invalid)?.want();
        bytes += want.size;
        let too_many = || {
            Violation::new("wants", Cause::TooLong, format!("must take at most {MAX_BYTES_OF_WANTS} bytes"))
        };
        if bytes <= MAX_BYTES_OF_WANTS { Ok(want) } else { Err(Error::from(too_many())) }
    };
    let wants: Vec<_> = request.wants.into_iter().map(read).collect::<Result<_, _>>()?;
    let offers = router.vacancies(&request.namespace, &wants).await?.into_iter();
    let offers = offers.map(|servers| Vacancies { servers: servers.into_iter().map(Into::into).collect() });
    Ok(OfferResponse { offers: offers.collect() })
}

pub async fn announce(
    router: &Router,
    client: &Client,
    AnnounceRequest { namespace, source, fleets }: AnnounceRequest,
) -> Result<AnnounceResponse, Status> {
    client.may(Operation::Receipts, &namespace, [])?;
    syntax::dns_label(&namespace).map_err(|rule| Status::invalid_argument(format!("namespace: {rule}")))?;
    let fleets = fleets.into_iter().map(|(fleet, demand)| (fleet, read_demand(demand))).collect();
    let stored = router.announce(&namespace, &source, &fleets).await;
    stored.map(|()| AnnounceResponse {}).map_err(|error| Status::unavailable(error.to_string()))
}
