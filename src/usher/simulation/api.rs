//! The network from one replica to its API server, which drops, delays and refuses requests.

use std::sync::Arc;

use bytes::Bytes;
use futures::{StreamExt as _, stream};
use http::{Request, Response, StatusCode};
use http_body_util::{BodyExt as _, BodyStream, Full, StreamBody};
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::sync::CancellationToken;
use tonic::body::Body;
use tower::BoxError;

use super::{below, millis, up_to, world::World};
use crate::dev::store::answer_buffered;

pub fn client(world: Arc<World>, region: usize, crashed: CancellationToken) -> kube::Client {
    let service = tower::service_fn(move |request: Request<kube::client::Body>| {
        let (world, crashed) = (world.clone(), crashed.clone());
        async move {
            let (head, body) = request.into_parts();
            let request = Request::from_parts(head, body.collect_bytes().await?);
            if crashed.is_cancelled() {
                return std::future::pending().await;
            }
            // Once sent, a request carries on whatever becomes of its sender.
            tokio::spawn(exchange(world, region, request)).await?
        }
    });
    kube::Client::new(service, "default")
}

async fn exchange(
    world: Arc<World>,
    region: usize,
    request: Request<Bytes>,
) -> Result<Response<Body>, BoxError> {
    let outages = *world.regions[region].outages.lock();
    let is_watch = request.uri().query().is_some_and(|query| query.contains("watch=true"));
    if request.uri().path().ends_with("/events") {
        return Ok(status(StatusCode::FORBIDDEN));
    }
    let fault = (world.fault() && !is_watch).then(|| below(8));
    sleep(up_to(millis(6))).await;
    sleep_until(outages.api_hung).await;
    match fault {
        _ if Instant::now() < outages.api_down => return Err("the API server is down".into()),
        Some(0) => return Err("the request was lost".into()),
        Some(1) => return Ok(status(StatusCode::TOO_MANY_REQUESTS)),
        Some(2) => sleep(up_to(millis(6000))).await,
        Some(3) => {
            // The connection breaks, and yet the request arrives.
            let (store, delay) = (world.regions[region].store.clone(), up_to(millis(500)));
            tokio::spawn(async move {
                sleep(delay).await;
                drop(answer_buffered(&store, &request));
            });
            return Err("the connection broke".into());
        }
        _ => {}
    }
    let response = answer_buffered(&world.regions[region].store, &request);
    sleep(up_to(millis(6))).await;
    match fault {
        Some(4..=5) => Err("the reply was lost".into()),
        Some(6) => Ok(status(StatusCode::INTERNAL_SERVER_ERROR)),
        Some(7) => std::future::pending().await,
        _ if is_watch => Ok(response.map(|events| lagging(world, region, Body::new(events)))),
        _ => Ok(response.map(Body::new)),
    }
}

fn lagging(world: Arc<World>, region: usize, events: Body) -> Body {
    let frames = stream::unfold((world, BodyStream::new(events)), move |(world, mut frames)| async move {
        let frame = frames.next().await?;
        let outages = *world.regions[region].outages.lock();
        sleep_until(outages.watches_stalled).await;
        sleep(up_to(millis(if world.fault() { 400 } else { 8 }))).await;
        let is_cut = Instant::now() < outages.api_down || (world.fault() && world.fault());
        (!is_cut).then_some((frame, (world, frames)))
    });
    Body::new(StreamBody::new(frames).boxed_unsync())
}

fn status(status: StatusCode) -> Response<Body> {
    Response::builder().status(status).body(Body::new(Full::new(Bytes::new()))).unwrap()
}
