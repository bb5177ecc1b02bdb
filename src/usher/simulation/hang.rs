//! An API server whose writes hang for minutes while its watches work, which is longer than any storm lasts.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use http::{Method, Request};
use tokio::time::{Instant, sleep};
use tower::BoxError;
use usher_allocation::{Allocator, Error};
use usher_kube::simulated;

use super::{games, millis, world::NAMESPACE};
use crate::dev::store::{Store, answer_buffered};

fn client(store: Store, hangs: Arc<AtomicBool>) -> kube::Client {
    let service = tower::service_fn(move |request: Request<kube::client::Body>| {
        let (store, hangs) = (store.clone(), hangs.clone());
        async move {
            let (head, body) = request.into_parts();
            if head.method == Method::PATCH && hangs.load(Relaxed) {
                return std::future::pending().await;
            }
            Ok::<_, BoxError>(answer_buffered(
                &store,
                &Request::from_parts(head, body.collect_bytes().await?),
            ))
        }
    });
    kube::Client::new(service, NAMESPACE)
}

#[tokio::test(start_paused = true)]
async fn no_caller_waits_on_an_api_server_whose_writes_go_on_hanging() {
    simulated::begin(0);
    let (store, hangs) = (Store::seeded(0), Arc::new(AtomicBool::new(true)));
    games::stock(&store, 0);
    let allocator = Allocator::new(client(store, hangs.clone())).await.unwrap();
    let request = usher_allocation::Request::new([usher_allocation::Selector::default()]);
    allocator.allocate(NAMESPACE, &request).await.expect_err("the first caller finds out");

    let start = Instant::now();
    while start.elapsed() < Duration::from_mins(3) {
        let (asked, answer) = (start.elapsed(), allocator.allocate(NAMESPACE, &request).await);
        assert!(matches!(answer, Err(Error::Unavailable(_))), "after {asked:?}: {answer:?}");
        assert_eq!(start.elapsed(), asked, "a caller was kept waiting");
        sleep(millis(100)).await;
    }

    hangs.store(false, Relaxed);
    sleep(Duration::from_secs(5)).await;
    allocator.allocate(NAMESPACE, &request).await.expect("a probe has been answered");
}
