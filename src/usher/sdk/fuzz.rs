//! A game's REST calls, one to a line, on one session.

use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use tower::ServiceExt as _;
use usher_api::{Gate, Gates};

use super::{Backend, Sidecar, grpc::Service, local, rest};
use crate::fuzz::{Target, as_text, block_on, seeds};

const CALLS: [&str; 4] = [
    "POST /ready {}\nPOST /reserve {\"seconds\": 1}\nPUT /metadata/label {\"key\": \"a\", \"value\": \"b\"}\nGET /gameserver ",
    "POST /v1beta1/lists/players%3AaddValue {\"value\": \"a\"}\nPATCH /v1beta1/lists/players {\"capacity\": 9}",
    "PATCH /v1alpha1/lists/players?updateMask=values,capacity {\"capacity\": 2, \"values\": [\"a\"]}",
    "PATCH /v1beta1/counters/rooms {\"countDiff\": 1}\nGET /alpha/player/connected/a%20b ",
];

pub const TARGETS: &[Target] =
    &[Target { name: "sdk-rest", run: |input| as_text(input, calls), seeds: || seeds(CALLS) }];

fn calls(lines: &str) -> bool {
    let gates = Gates::default().with(Gate::PlayerTracking, true);
    let routes = rest::routes(Service {
        sidecar: Sidecar::new(local::built_in("uid".into()), Backend::Local, gates),
        checklist: None,
        websockets: Semaphore::new(0).into(),
        stop: CancellationToken::new(),
    });
    let is_served = |line: &&str| match line.splitn(3, ' ').collect::<Vec<_>>()[..] {
        // The watch never ends, but only its head is awaited.
        [method, uri, body] => {
            let request = http::Request::builder().method(method).uri(uri).body(body.to_owned());
            request.is_ok_and(|request| {
                block_on(routes.clone().oneshot(request)).is_ok_and(|it| it.status() == 200)
            })
        }
        _ => false,
    };
    lines.lines().filter(is_served).count() == lines.lines().count()
}
